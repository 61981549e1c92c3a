"""The table that ``Block.summary`` prints."""

from contextlib import ExitStack
from typing import Any

from reglue.array.array import Array
from reglue.core.modes import switched

_ROW = "{:>20}  {:>42} {:>15}"


def _shapes(tree: Any) -> str:
    if isinstance(tree, list | tuple):
        return ", ".join(f"[{_shapes(each)}]" if isinstance(each, list | tuple) else _shapes(each) for each in tree)
    return str(tuple(tree._data.shape) if isinstance(tree, Array) else tree)


def summarize(root: Any, inputs: tuple[Any, ...]) -> str:
    rows: list[tuple[str, str, list[Any]]] = [("Input", _shapes(inputs), [])]

    def note(block: Any, _: Any, output: Any) -> None:
        rows.append((f"{type(block).__name__}-{len(rows)}", _shapes(output), list(block.params.values())))

    with ExitStack() as stack, switched(dry=True, recording=False):
        for block in {id(block): block for _, block in root._blocks_by_path()}.values():
            if not any(cls.__name__ in ("Sequential", "HybridSequential") for cls in type(block).__mro__):
                stack.enter_context(block.register_forward_hook(note))
        root(*inputs)

    def count(parameters: Any) -> int:
        return sum(parameter._copies()[0].size for parameter in parameters if parameter._data is not None)

    used = [parameter for _, _, parameters in rows for parameter in parameters]
    total, unique = count(used), count(set(used))
    trainable = count(parameter for parameter in used if parameter.grad_req != "null")
    return "\n".join(
        [
            "-" * 80,
            _ROW.format("Layer (type)", "Output Shape", "Param #"),
            "=" * 80,
            *(_ROW.format(name, shapes, count(parameters)) for name, shapes, parameters in rows),
            "=" * 80,
            "Parameters in forward computation graph, duplicate included",
            f"   Total params: {total}",
            f"   Trainable params: {trainable}",
            f"   Non-trainable params: {total - trainable}",
            f"Shared params in forward computation graph: {total - unique}",
            f"Unique parameters in model: {unique}",
            "-" * 80,
        ]
    )
