"""The fused recurrent network."""

import math
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from reglue.core.errors import Invalid
from reglue.ops import multiplying, recurrence, rules
from reglue.ops.attributes import Positive, Shape
from reglue.ops.families.dropout import drop
from reglue.ops.families.sequence import checked_lengths, reverse_within
from reglue.ops.gradients import clamp
from reglue.ops.registry import Kernel, Run, op
from reglue.ops.rules import Attrs, Shapes

GATES = {"rnn_relu": 1, "rnn_tanh": 1, "lstm": 4, "gru": 3}
_FUSED: dict[str, Kernel] = {
    "rnn_relu": torch.rnn_relu,
    "rnn_tanh": torch.rnn_tanh,
    "lstm": torch.lstm,
    "gru": torch.gru,
}

# cuDNN orders its weights differently, so torch copies them and advises a call that our users cannot make.
warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous chunk", module=__name__)


class Network(NamedTuple):
    mode: str
    hidden: int
    layers: int
    directions: int
    projection: int | None

    @property
    def width(self) -> int:
        """The size of one direction's output."""
        return self.projection or self.hidden

    def pieces(self, features: int) -> Iterator[tuple[int, int, Shape]]:
        """For each piece of the parameter vector in turn: its cell, its place among torch's weights, and its shape."""
        rows, cells = GATES[self.mode] * self.hidden, range(self.layers * self.directions)
        for cell in cells:
            yield cell, 0, (rows, features if cell < self.directions else self.width * self.directions)
            yield cell, 1, (rows, self.width)
            if self.projection:
                yield cell, 4, (self.projection, self.hidden)
        for cell in cells:
            yield cell, 2, (rows,)
            yield cell, 3, (rows,)

    def size(self, features: int) -> int:
        stacks = (self._replace(layers=layers).pieces(features) for layers in (1, 2))  # the later layers are alike
        one, two = (sum(math.prod(shape) for _, _, shape in pieces) for pieces in stacks)
        return one + (two - one) * (self.layers - 1)

    def unpack(self, parameters: Tensor, features: int) -> list[Tensor]:
        pieces = list(self.pieces(features))
        parts = parameters.contiguous().split([math.prod(shape) for _, _, shape in pieces])
        return [part.view(piece[2]) for piece, part in sorted(zip(pieces, parts), key=lambda pair: pair[0])]


class _Clip(NamedTuple):
    low: float
    high: float
    nan: bool


@op(
    "RNN",
    aliases=["_npx_rnn"],
    present={
        "state_cell": lambda attrs: attrs.mode == "lstm",
        "sequence_length": lambda attrs: attrs.use_sequence_length,
    },
    outputs=lambda attrs: (3 if attrs.mode == "lstm" else 2) if attrs.state_outputs else 1,
    output_names=("output", "state_output", "statecell_output"),
    no_gradient=["sequence_length"],
    random=lambda attrs: attrs.p > 0 and attrs.num_layers > 1 and "training",
    widen="half",
    multiplies=True,
)
def rnn(
    data: Tensor,
    parameters: Tensor,
    state: Tensor,
    state_cell: Tensor | None = None,
    sequence_length: Tensor | None = None,
    *,
    state_size: Positive,
    num_layers: Positive,
    bidirectional: bool = False,
    mode: Literal["gru", "lstm", "rnn_relu", "rnn_tanh"],
    p: float = 0.0,
    state_outputs: bool = False,
    projection_size: Positive | None = None,
    lstm_state_clip_min: float | None = None,
    lstm_state_clip_max: float | None = None,
    lstm_state_clip_nan: bool = False,
    use_sequence_length: bool = False,
    run: Run,
) -> Tensor | list[Tensor]:
    """Run a stack of recurrent layers over ``data`` of shape (steps, batch, features).

    The output is (steps, batch, directions * size), where size is ``projection_size`` if given, or else ``state_size``.

    Args:
        data: The sequences.
        parameters: One vector. For each layer and direction in turn it has the input weights, then the recurrent ones.
            The biases follow in the same order. ``sym.RNN(...).infer_shape`` gives its length.
        state: The first hidden state, of shape (num_layers * directions, batch, size).
        state_cell: Only for an LSTM: the first memory, of shape (num_layers * directions, batch, state_size).
        sequence_length: With ``use_sequence_length``, the steps of each example, of shape (batch,). Beyond them its
            output is zero and its states stand still.
        state_size: The number of hidden units.
        num_layers: How many layers to stack.
        bidirectional: Run each layer in both directions, and join the two outputs.
        mode: "lstm", "gru", "rnn_tanh" or "rnn_relu".
        p: The dropout between layers, in training.
        state_outputs: Also return the last hidden state, and for an LSTM the last memory.
        projection_size: For an LSTM, project the hidden state to this size.
        lstm_state_clip_min: With the next one, the range to clip an LSTM's memory to at each step.
        lstm_state_clip_max: The top of that range.
        lstm_state_clip_nan: Have clipping replace NaN with the bottom of the range.
        use_sequence_length: Whether ``sequence_length`` is given.

    Example:
        >>> x, state = nd.ones((5, 2, 3)), nd.zeros((1, 2, 4))
        >>> parameters = nd.zeros(3 * 4 * (3 + 4 + 2))  # three gates, each with two weights and two biases
        >>> output, last = nd.RNN(x, parameters, state, mode="gru", state_size=4, num_layers=1, state_outputs=True)
        >>> output.shape, last.shape
        ((5, 2, 4), (1, 2, 4))
    """
    network = Network(mode, state_size, num_layers, 1 + bidirectional, projection_size)
    weights = network.unpack(parameters, data.shape[2])
    states = [state] if state_cell is None else [state, state_cell]
    lengths = None if sequence_length is None else checked_lengths(sequence_length, len(data))
    clip = None
    if lstm_state_clip_min is not None and lstm_state_clip_max is not None:
        clip = _Clip(lstm_state_clip_min, lstm_state_clip_max, lstm_state_clip_nan)
    # torch lacks clipping, has no fused projection on a CPU, and would draw dropout from its global generator.
    stepwise = clip is not None or (projection_size is not None and not data.is_cuda)
    dropping = p > 0 and run.training and num_layers > 1
    if not (stepwise or dropping):
        results = _fused(network, data, states, weights, lengths)
        return results if state_outputs else results[0]
    layer, per_layer, finals = network._replace(layers=1), len(weights) // num_layers, []
    for depth, first in enumerate(zip(*(each.chunk(num_layers) for each in states))):
        own = weights[depth * per_layer : (depth + 1) * per_layer]
        if depth and dropping:
            data = drop(data, p, run)
        data, *last = (
            _stepwise(data, first, own, lengths, clip) if stepwise else _fused(layer, data, first, own, lengths)
        )
        finals.append(last)
    return [data, *(torch.cat(each) for each in zip(*finals))] if state_outputs else data


def _fused(
    network: Network, data: Tensor, states: Sequence[Tensor], weights: list[Tensor], lengths: Tensor | None
) -> list[Tensor]:
    tracked = any(each.requires_grad for each in (data, weights[0], *states))

    def call(*inputs: Tensor, first: Sequence[Tensor], **layout: bool) -> Any:
        hidden = [each.contiguous() for each in first] if network.mode == "lstm" else first[0].contiguous()
        settings = True, network.layers, 0.0, tracked, network.directions == 2
        return _FUSED[network.mode](*inputs, hidden, weights, *settings, **layout)

    # torch fuses an LSTM itself, and its plain RNN is slow only in backward.
    gains = network.mode == "gru" or (network.mode != "lstm" and tracked)
    if gains and lengths is None and data.numel() and multiplying.is_tunable(data):
        return recurrence.run_layers(network.mode, data, states[0], weights, network.directions)
    if lengths is None:
        return list(call(data, first=states, batch_first=False))
    packed = pack_padded_sequence(data, lengths.clamp_min(1).cpu(), enforce_sorted=False)
    values, *last = call(packed.data, packed.batch_sizes, first=[each[:, packed.sorted_indices] for each in states])
    output, _ = pad_packed_sequence(packed._replace(data=values), total_length=len(data))
    empty = (lengths == 0)[:, None]
    last = [torch.where(empty, old, new[:, packed.unsorted_indices]) for old, new in zip(states, last)]
    return [output.masked_fill(empty, 0), *last]


def _stepwise(
    data: Tensor, states: Sequence[Tensor], weights: list[Tensor], lengths: Tensor | None, clip: _Clip | None
) -> list[Tensor]:
    """One LSTM layer, in one direction or two."""

    def mirrored(values: Tensor) -> Tensor:
        return values.flip(0) if lengths is None else reverse_within(values, lengths)

    count, results = len(weights) // len(states[0]), []
    for backwards, (hidden, memory) in enumerate(zip(*states)):
        own = weights[backwards * count : (backwards + 1) * count]
        output, hidden, memory = _lstm_steps(mirrored(data) if backwards else data, hidden, memory, own, lengths, clip)
        results.append((mirrored(output) if backwards else output, hidden, memory))
    outputs, hiddens, memories = zip(*results)
    return [torch.cat(outputs, 2), torch.stack(hiddens), torch.stack(memories)]


def _lstm_steps(
    data: Tensor, hidden: Tensor, memory: Tensor, weights: list[Tensor], lengths: Tensor | None, clip: _Clip | None
) -> tuple[Tensor, Tensor, Tensor]:
    i2h, h2h, i2h_bias, h2h_bias, *projection = weights
    outputs = []
    for step, from_input in enumerate(F.linear(data, i2h, i2h_bias + h2h_bias)):
        enter, stay, candidate, leave = torch.addmm(from_input, hidden, h2h.T).chunk(4, 1)
        updated = stay.sigmoid() * memory + enter.sigmoid() * candidate.tanh()
        if clip is not None:
            updated = clamp(updated.nan_to_num(clip.low) if clip.nan else updated, clip.low, clip.high)
        output = leave.sigmoid() * updated.tanh()
        if projection:
            output = F.linear(output, projection[0])
        if lengths is None:
            hidden, memory = output, updated
        else:
            live = (step < lengths)[:, None]
            hidden, memory = torch.where(live, output, hidden), torch.where(live, updated, memory)
            output = output.masked_fill(~live, 0)
        outputs.append(output)
    return torch.stack(outputs), hidden, memory


def _check_settings(attrs: Attrs) -> None:
    low, high = attrs.lstm_state_clip_min, attrs.lstm_state_clip_max
    if attrs.mode != "lstm" and (attrs.projection_size, low, high) != (None, None, None):
        raise Invalid(f"projection and state clipping need mode 'lstm', but it is {attrs.mode!r}.")
    if (low is None) != (high is None) or (low is not None and low > high):
        raise Invalid(f"lstm_state_clip_min and lstm_state_clip_max must give a range, but they are {low} and {high}.")
    if not 0 <= attrs.p <= 1:
        raise Invalid(f"p must be from 0 to 1, but it is {attrs.p}.")


@rnn.shapes
def _(shapes: Shapes, attrs: Attrs) -> list[Shape]:
    _check_settings(attrs)
    network = Network(attrs.mode, attrs.state_size, attrs.num_layers, 1 + attrs.bidirectional, attrs.projection_size)
    steps, batch, features = shapes.ranked("data", 3)
    cells = network.layers * network.directions
    states: list[Shape] = [(cells, batch, network.width), (cells, batch, network.hidden)]
    for name, shape in zip(("state", "state_cell", "sequence_length"), (*states, (batch,))):
        if name in shapes:
            shapes.unify(name, shape)
    if features != -1:
        fix = f"That size is for {features} input features. Check the last axis of data against input_size."
        shapes.unify("parameters", (network.size(features),), fix=fix)
    return [(steps, batch, network.width * network.directions), *states][: len(shapes.outputs)]


@rnn.dtypes
def _(types: rules.DTypes, attrs: Attrs) -> Any:
    return rules.dtype_with_labels(*(name for name in types.names if name != "sequence_length"))(types, attrs)
