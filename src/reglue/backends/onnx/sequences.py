"""ONNX forms of the fused recurrent network, padded sequences and attention."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from reglue.backends.onnx import extremes
from reglue.backends.onnx.arithmetic import swapped
from reglue.backends.onnx.lowering import OnnxBuilder, lowers
from reglue.backends.onnx.moves import sliced
from reglue.backends.registry import Unsupported
from reglue.ops.families.recurrent import Network
from reglue.ops.rules import Attrs

# ONNX's operator for each mode, and MXNet's gates in ONNX's order.
_CELLS = {"lstm": ("LSTM", [0, 3, 1, 2]), "gru": ("GRU", [1, 0, 2]), "rnn_relu": ("RNN", [0]), "rnn_tanh": ("RNN", [0])}


def _unusual_network(attrs: Attrs) -> str | None:
    if attrs.projection_size is not None:
        return "it has a projection"
    return None if attrs.lstm_state_clip_min is None else "it clips its state"


def _with_nan(
    b: OnnxBuilder, data: str, first: Sequence[str], lengths: str, ways: int, output: str, last: Sequence[str]
) -> list[str]:
    """ONNX Runtime's gates turn NaN into a number. Put it back, from the step at which it enters a sequence."""

    def within(values: str) -> str:
        if not lengths:
            return values
        steps = b.reshape(b.cast(b.count_to(b.sizes()[0]), torch.int32), [-1, 1, 1, 1])
        return b.add("Where", b.add("Less", steps, b.reshape(lengths, [-1, 1])), values, b.constant(0))

    entering = within(b.add("Unsqueeze", extremes.nan_along(b, data, [2]), b.integers([1])))
    since = b.add("Concat", *(b.add("CumSum", entering, b.integers(0), reverse=way) for way in range(ways)), axis=1)
    initial = extremes.nan_along(b, b.add("Concat", *first, axis=2), [2])
    ever = b.add("Add", b.add("ReduceSum", entering, b.integers([0]), keepdims=0), initial)
    return [b.add("Add", output, within(b.add("Add", since, initial))), *(b.add("Add", each, ever) for each in last)]


@lowers("RNN", unless=_unusual_network)
def rnn(b: OnnxBuilder, attrs: Attrs, data: str, parameters: str, *others: str) -> Sequence[str]:
    network = Network(attrs.mode, attrs.state_size, attrs.num_layers, 1 + attrs.bidirectional, None)
    (op_type, gates), ways, known = _CELLS[attrs.mode], network.directions, b.value(parameters)
    if known is not None and not b.is_finite(parameters):
        raise Unsupported(f"the weights of {b.node.name} are not all finite")
    # Weights that arrive when the model runs are gathered by their positions.
    source = torch.arange(b.weight_shape(1)[0]) if known is None else known
    pieces = [
        each.unflatten(0, (len(gates), -1))[gates].flatten(0, 1)
        for each in network.unpack(source, b.weight_shape(0)[2])
    ]

    def weight(parts: Sequence[Tensor]) -> str:
        name = b.tensor(torch.stack(list(parts)))
        return b.add("Gather", parameters, name) if known is None else name

    states, lengths = (others[:-1], b.cast(others[-1], torch.int32)) if attrs.use_sequence_length else (others, "")
    settings: dict[str, Any] = {"hidden_size": network.hidden, "direction": "bidirectional" if ways == 2 else "forward"}
    if op_type != "LSTM":
        activations = [attrs.mode.removeprefix("rnn_").title()] * ways
        settings |= {"linear_before_reset": 1} if op_type == "GRU" else {"activations": activations}
    finals = []
    for layer in range(network.layers):
        own = pieces[4 * ways * layer : 4 * ways * (layer + 1)]
        weights = weight(own[::4]), weight(own[1::4]), weight([torch.cat(pair) for pair in zip(own[2::4], own[3::4])])
        first = [sliced(b, each, {0: (layer * ways, (layer + 1) * ways, 1)}) for each in states]
        output, *last = b.add_multiple(op_type, [data, *weights, lengths, *first], 1 + len(states), **settings)
        if not all(map(b.is_finite, (data, *first))):
            output, *last = _with_nan(b, data, first, lengths, ways, output, last)
        data = b.reshape(b.add("Transpose", output, perm=[0, 2, 1, 3]), [0, 0, -1])
        if lengths:  # the state of an empty sequence stands still
            empty = b.reshape(b.add("Equal", lengths, b.constant(0, torch.int32)), [-1, 1])
            last = [b.add("Where", empty, old, new) for old, new in zip(first, last)]
        finals.append(last)
    return [data, *(b.add("Concat", *each, axis=0) for each in zip(*finals))]


@lowers("SequenceMask")
def sequence_mask(b: OnnxBuilder, attrs: Attrs, data: str, *lengths: str) -> str:
    if not lengths:
        return data

    def along(values: str, axis: int) -> str:
        return b.reshape(values, [-1 if each == axis else 1 for each in range(b.rank())])

    steps = along(b.count_to(b.sizes()[attrs.axis]), attrs.axis)
    within = b.add("Less", steps, along(b.cast(lengths[0], torch.int64), 1 - attrs.axis))
    return b.add("Where", within, data, b.constant(attrs.value))


@lowers("SequenceLast")
def sequence_last(b: OnnxBuilder, attrs: Attrs, data: str, *lengths: str) -> str:
    if not lengths:
        return b.add("Gather", data, b.integers(-1), axis=attrs.axis)
    last = b.add("Max", b.add("Sub", b.cast(lengths[0], torch.int64), b.integers(1)), b.integers(0))
    by_sample = data if attrs.axis else swapped(b, data, b.rank(), 0, 1)
    return b.add("GatherND", by_sample, b.reshape(last, [-1, 1]), batch_dims=1)


@lowers("SequenceReverse")
def sequence_reverse(b: OnnxBuilder, attrs: Attrs, data: str, *lengths: str) -> str:
    if not lengths:
        return sliced(b, data, {attrs.axis: (None, None, -1)})
    counts = b.cast(lengths[0], torch.int64)
    return b.add("ReverseSequence", data, counts, time_axis=attrs.axis, batch_axis=1 - attrs.axis)


def _part(b: OnnxBuilder, packed: str, heads: int, parts: int, which: int, order: Sequence[int] = (1, 2, 0, 3)) -> str:
    """One projection, by default as (batch, heads, length, size)."""
    chosen = b.add("Gather", b.reshape(packed, [0, 0, heads, parts, -1]), b.integers(which), axis=3)
    return b.add("Transpose", chosen, perm=list(order))


@lowers("_contrib_interleaved_matmul_selfatt_qk", "_contrib_interleaved_matmul_encdec_qk")
def scores(b: OnnxBuilder, attrs: Attrs, *packed: str) -> str:
    query_parts, key_parts = (3, 3) if len(packed) == 1 else (1, 2)
    size = b.calculate("Div", b.sizes(0)[2], attrs.heads * query_parts)
    queries = b.over_root(_part(b, packed[0], attrs.heads, query_parts, 0), size)
    keys = _part(b, packed[-1], attrs.heads, key_parts, key_parts - 2, (1, 2, 3, 0))
    return b.reshape(b.add("MatMul", queries, keys), [-1, b.sizes(0)[0], b.sizes(-1)[0]])


@lowers("_contrib_interleaved_matmul_selfatt_valatt", "_contrib_interleaved_matmul_encdec_valatt")
def weighted_values(b: OnnxBuilder, attrs: Attrs, packed: str, attention: str) -> str:
    parts = 3 if "selfatt" in b.node.op else 2
    weights = b.reshape(attention, [-1, attrs.heads, *b.sizes(1)[1:]])
    mixed = b.add("MatMul", weights, _part(b, packed, attrs.heads, parts, parts - 1))
    return b.reshape(b.add("Transpose", mixed, perm=[2, 0, 1, 3]), [0, 0, -1])
