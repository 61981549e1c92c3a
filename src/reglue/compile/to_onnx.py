"""A model as an ONNX file."""

import contextlib
import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import torch

from reglue.backends import onnxruntime
from reglue.backends.onnx import lowering
from reglue.backends.onnx.lowering import Builder, Size, Target
from reglue.backends.registry import Unsupported
from reglue.compile.model import Model
from reglue.core.errors import Invalid, MXNetError, MXNetValueError
from reglue.core.report import operator_error
from reglue.graph.inference import Inference
from reglue.graph.node import Entry, Node
from reglue.ops.rules import Spec

Axes = Mapping[str, Collection[int]]


class FixedSize(MXNetError):
    """An axis cannot be dynamic."""


def _refusal(node: Node, reason: object) -> MXNetError:
    problem = Invalid(
        f"cannot export {node.name} to ONNX: {reason}.", fix="Cut the graph before it, with get_internals()."
    )
    return operator_error(node.op, problem, (), node.origin, node.name)


def _at_other_sizes(model: Model, given: Mapping[str, Spec], dynamic: Axes) -> list[Inference]:
    """Infer with all the dynamic axes grown, and with each alone where that fits, to learn what depends on which."""

    def grown(axes: Collection[tuple[str, int]], factor: int) -> Inference:
        return model.specs(
            {
                name: Spec(tuple(size * factor ** ((name, i) in axes) for i, size in enumerate(shape or ())), dtype)
                for name, (shape, dtype) in given.items()
            }
        )

    everything = [(name, axis) for name in dynamic for axis in dynamic[name]]
    try:
        found = [grown(everything, factor) for factor in (2, 3)] if everything else []
    except MXNetError as error:
        raise FixedSize(f"The model does not take other sizes on its dynamic axes. {error}") from None
    by_position = ([each for each in everything if each[1] == axis] for axis in {axis for _, axis in everything})
    for axes in [*([each] for each in everything), *by_position] if len(everything) > 1 else ():
        with contextlib.suppress(MXNetError):
            found.append(grown(axes, 2))
    return found


def _output_names(heads: Sequence[Entry], taken: Collection[str]) -> list[str]:
    names: list[str] = []
    for head in heads:
        name = "".join(head.name.rsplit("_output", 1))
        while name in names or name in taken:
            name += "_"
        names.append(name)
    return names


def _warn_unless_it_loads(model: Any) -> None:
    """ONNX allows more types than runtimes have kernels for. The file is still right, and another may run it."""
    try:
        onnxruntime.new_session(model)
    except Exception as error:  # its exceptions have no base class of their own
        reason = str(error).rpartition(" : ")[2].rstrip(".")
        warnings.warn(f"ONNX Runtime cannot load this model: {reason}. Cast it to float32 first.", stacklevel=1)


def to_onnx(model: Model, given: Mapping[str, Spec], dynamic: Axes) -> Any:
    """Return the checked ONNX model for inputs of these shapes and dtypes, whose ``dynamic`` axes take any size."""
    import onnx

    if missing := [node.name for node in model.inputs if node.name not in given]:
        raise MXNetValueError(f"There is neither a value nor an input shape for {', '.join(missing[:8])}.")
    graph, specs = model.graph, model.specs(given)
    others = _at_other_sizes(model, given, dynamic)
    by_name = {node.name: node for node in graph.variables}

    def history(entry: Entry, axis: int) -> tuple[int, ...]:
        return tuple((each[entry].shape or (0,) * 64)[axis] for each in (specs, *others))

    sources = {
        history(Entry(by_name[name]), axis): (name, axis) for name in reversed(list(dynamic)) for axis in dynamic[name]
    }

    def open_size(builder: Builder, axis: int) -> Size:
        sizes = history(Entry(builder.node), axis)
        if len(set(sizes)) == 1:
            return sizes[0]
        if sizes not in sources:
            raise Unsupported(f"the size of its axis {axis} is not that of an input's")
        name, position = sources[sizes]
        return builder.add("Shape", builder.names[Entry(by_name[name])], start=position, end=position + 1)

    def described(entry: Entry, name: str) -> tuple[str, list[Size]]:
        sizes = [history(entry, axis) for axis in range(len(specs[entry].shape or ()))]
        labels = ("{}_dim{}".format(*sources.get(each, (name, axis))) for axis, each in enumerate(sizes))
        return name, [each[0] if len(set(each)) == 1 else label for each, label in zip(sizes, labels)]

    builder = lowering.Builder(specs, Target(dynamic=bool(others)), open_size if others else None)
    try:
        builder.lower(
            graph,
            {
                node: model.weights[name]
                for name, node in by_name.items()
                if name in model.weights and name not in given
            },
        )
    except Unsupported as reason:
        raise _refusal(builder.node, reason) from None
    for node, entry, axis in builder.pinned:
        if len(set(history(entry, axis))) > 1:
            raise FixedSize(
                *_refusal(node, f"its ONNX form needs axis {axis} to have one size, but it is dynamic").args
            )
    inputs = {by_name[name]: described(Entry(by_name[name]), name) for name in given}
    result = builder.model(inputs, list(map(described, graph.heads, _output_names(graph.heads, by_name))))
    try:
        onnx.checker.check_model(result, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        culprit = next((node for node in graph.operators if f"name: {node.name}_" in str(error)), graph.heads[0].node)
        raise _refusal(culprit, str(error).strip().splitlines()[0]) from None
    if any(spec.dtype is not torch.float32 for spec in (*given.values(), *map(specs.__getitem__, graph.uses))):
        _warn_unless_it_loads(result)
    return result
