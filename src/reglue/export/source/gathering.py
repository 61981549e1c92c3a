"""PyTorch forms of the operators that choose or replace elements by their positions or their order."""

from typing import Any

import torch

from reglue.export.source.arithmetic import number
from reglue.export.source.moves import box, forwards
from reglue.export.source.writer import Writer, call, literal, writes
from reglue.ops.rules import Attrs


def _positions(w: Writer, size: str, mode: str) -> str:
    indices = w.indices(1)
    return w.let({"clip": f"{indices}.clamp(0, {size} - 1)", "wrap": f"{indices} % {size}", "raise": indices}[mode])


@writes("take")
def take(w: Writer, attrs: Attrs, data: str, indices: str) -> str:
    axis = attrs.axis % w.rank()
    return f"{data}[{':, ' * axis}{_positions(w, f'{data}.shape[{axis}]', attrs.mode)}]"


@writes("pick", "batch_take")
def pick(w: Writer, attrs: Attrs, data: str, index: str) -> str:
    axis, mode = (attrs.axis, attrs.mode) if w.node.op == "pick" else (-1, "clip")
    chosen = _positions(w, f"{data}.shape[{axis}]", mode)
    if w.node.op == "batch_take":
        return f"{data}.flatten(0, -2).gather(1, {chosen}.reshape(-1, 1)).reshape_as({index})"
    picked = f"{data}.gather({axis}, {chosen}{f'.unsqueeze({axis})' * (w.rank(1) < w.rank())})"
    return picked + f".squeeze({axis})" * (w.rank(None) < w.rank())


@writes("one_hot")
def one_hot(w: Writer, attrs: Attrs, indices: str) -> str:
    hot = f"{w.indices(0)}[..., None] == torch.arange({attrs.depth}, device={indices}.device)"
    if (attrs.on_value, attrs.off_value) != (1, 0):
        hot = call("torch.where", w.let(hot), attrs.on_value, attrs.off_value)
    return w.cast(hot, w.dtype(None))


@writes("gather_nd")
def gather_nd(w: Writer, attrs: Attrs, data: str, indices: str) -> str:
    return f"{data}[{w.indices(1)}.unbind()]"


@writes("scatter_nd", "_backward_gather_nd", "_scatter_set_nd")
def scatter_nd(w: Writer, attrs: Attrs, *inputs: str) -> str:
    base = inputs[0] if len(inputs) == 3 else f"{inputs[0]}.new_zeros({literal(attrs.shape)})"
    adds = w.node.op == "_backward_gather_nd", False
    return call("scatter", base, w.indices(len(inputs) - 1), inputs[-2], accumulate=adds)


@writes("_contrib_index_copy")
def index_copy(w: Writer, attrs: Attrs, old: str, indices: str, new: str) -> str:
    return f"{old}.index_copy(0, {w.indices(1)}, {new}.type_as({old}))"


@writes("_slice_assign", "_slice_assign_scalar")
def slice_assign(w: Writer, attrs: Attrs, data: str, *value: str) -> str:
    flips, spans = forwards(box(attrs))
    key = [call("slice", *bounds[: 2 + bool(bounds[2])]) for bounds in spans.values()]
    return call("assigned", data + flips, key, *value or [number(attrs.scalar, w.dtype())]) + flips


@writes("where")
def where(w: Writer, attrs: Attrs, condition: str, x: str, y: str) -> str:
    by_row = f"[:{', None' * (w.rank(1) - 1)}]" * (w.rank(0) < w.rank(1))
    return f"torch.where({w.cast(condition, torch.bool, w.dtype())}{by_row}, {x}, {y})"


@writes("_contrib_boolean_mask")
def boolean_mask(w: Writer, attrs: Attrs, data: str, index: str) -> str:
    return f"{data}.index_select({attrs.axis}, {index}.nonzero()[:, 0])"


def _lines(attrs: Attrs, data: str) -> tuple[str, int]:
    return (f"{data}.flatten()", 0) if attrs.axis is None else (data, attrs.axis)


@writes("sort", "argsort")
def sort(w: Writer, attrs: Attrs, data: str) -> str:
    lines, axis = _lines(attrs, data)
    found = call(f"{lines}.{w.node.op}", dim=(axis, -1), descending=(not attrs.is_ascend, False), stable=(True, False))
    return f"{found}.values" if w.node.op == "sort" else w.cast(found, w.dtype(None), torch.int64)


@writes("topk")
def topk(w: Writer, attrs: Attrs, data: str) -> Any:
    (lines, axis), values, indices = _lines(attrs, data), w.fresh("values"), w.fresh("indices")
    count = attrs.k if attrs.k > 0 else None
    w.assign(f"{values}, {indices}", call("stable_topk", lines, count, axis, largest=(not attrs.is_ascend, True)))
    if attrs.ret_typ == "mask":
        return f"torch.zeros_like({lines}).scatter({axis}, {indices}, 1).reshape_as({data})"
    both = [values, w.cast(indices, attrs.dtype, torch.int64)]
    return {"value": both[0], "indices": both[1], "both": both}[attrs.ret_typ]
