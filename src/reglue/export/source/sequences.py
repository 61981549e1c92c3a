"""PyTorch forms of the fused recurrent network, padded sequences, attention and control flow."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from reglue.export.source.layers import dtype_of
from reglue.export.source.writer import Writer, call, literal, writes
from reglue.graph.control_flow import wiring
from reglue.ops.families.recurrent import Network
from reglue.ops.rules import Attrs

_SLOTS = "weight_ih", "weight_hh", "bias_ih", "bias_hh", "weight_hr"


def _recurrent_layer(w: Writer, attrs: Attrs, network: Network) -> str | None:
    if (parameters := w.stored(1)) is None:
        return None
    features, count = w.shape()[2], 5 if network.projection else 4
    arrays: dict[str, Any] = {}
    for index, piece in enumerate(network.unpack(parameters, features)):
        layer, backwards = divmod(index // count, network.directions)
        arrays[f"{_SLOTS[index % count]}_l{layer}{'_reverse' * backwards}"] = 1, piece.clone()
    constructor = call(
        f"nn.{attrs.mode.partition('_')[0].upper()}",
        features,
        network.hidden,
        num_layers=(network.layers, 1),
        nonlinearity=("'relu'" if attrs.mode == "rnn_relu" else None, None),
        dropout=(attrs.p if network.layers > 1 else 0, 0),
        bidirectional=(attrs.bidirectional, False),
        proj_size=(network.projection, None),
        dtype=dtype_of(parameters),
    )
    return w.layer(constructor, **arrays)


def _unpacked(w: Writer, network: Network, parameters: str) -> list[list[str]]:
    """The weights of each cell, cut from a vector that is computed when the model runs."""
    pieces = list(network.pieces(w.shape()[2]))
    parts = w.let(call(f"{parameters}.split", [math.prod(shape) for _, _, shape in pieces]))
    cells: dict[int, list[str]] = {}
    for index, (cell, _, shape) in sorted(enumerate(pieces), key=lambda pair: pair[1]):
        cells.setdefault(cell, []).append(call(f"{parts}[{index}].view", *shape))
    return list(cells.values())


@writes("RNN", unless=lambda attrs: attrs.lstm_state_clip_nan and "it clips NaN in its state")
def rnn(w: Writer, attrs: Attrs, data: str, parameters: str, *others: str) -> Sequence[str]:
    network = Network(attrs.mode, attrs.state_size, attrs.num_layers, 1 + attrs.bidirectional, attrs.projection_size)
    states, lengths = (others[:-1], others[-1]) if attrs.use_sequence_length else (others, None)
    results = [w.fresh(f"{w.node.name}_{each}") for each in ("output", "hidden", "cell")[: 1 + len(states)]]
    layer, is_lstm = _recurrent_layer(w, attrs, network), attrs.mode == "lstm"
    first, last = (literal(each) if is_lstm else each[0] for each in (states, results[1:]))
    clip = None if attrs.lstm_state_clip_min is None else (attrs.lstm_state_clip_min, attrs.lstm_state_clip_max)
    if lengths or clip:
        cells = f"{layer}.all_weights" if layer else _unpacked(w, network, parameters)
        settings: dict[str, Any] = {
            "lengths": (lengths, None),
            "clip": (clip, None),
            "bidirectional": (attrs.bidirectional, False),
        }
        settings["dropout"] = f"{attrs.p} * self.training" if attrs.p else 0, 0
        w.assign(literal(results), call("run_steps", repr(attrs.mode), data, states, cells, **settings))
    elif layer:
        from_zeros = all("zeros" in entry.node.op for entry in w.node.inputs[2:])
        w.assign(
            f"{results[0]}, {last if attrs.state_outputs else '_'}", call(layer, data, *[first] * (not from_zeros))
        )
    else:
        flat = f"[{', '.join(each for cell in _unpacked(w, network, parameters) for each in cell)}]"
        options = (
            True,
            network.layers,
            f"{attrs.p} * self.training",
            "torch.is_grad_enabled()",
            attrs.bidirectional,
            False,
        )
        w.assign(literal(results), call(f"torch.{attrs.mode}", data, first, flat, *options))
    return results


@writes("SequenceMask")
def sequence_mask(w: Writer, attrs: Attrs, data: str, *lengths: str) -> str:
    value = (
        torch.tensor(attrs.value, dtype=torch.float64).to(w.dtype()).item() if abs(attrs.value) > 6e4 else attrs.value
    )
    return call("mask_sequences", data, *lengths, value=(value, 0), axis=(attrs.axis, 0)) if lengths else data


@writes("SequenceLast")
def sequence_last(w: Writer, attrs: Attrs, data: str, *lengths: str) -> str:
    return call("last_steps", data, *lengths, axis=(attrs.axis, 0)) if lengths else f"{data}[{':, ' * attrs.axis}-1]"


@writes("SequenceReverse")
def sequence_reverse(w: Writer, attrs: Attrs, data: str, *lengths: str) -> str:
    return call("reverse_sequences", data, *lengths, axis=(attrs.axis, 0)) if lengths else f"{data}.flip({attrs.axis})"


def _parts(w: Writer, packed: str, heads: int, *titles: str) -> list[str]:
    """Both products of an attention layer share one split."""
    if (split := f"split_heads({packed}, {heads}, {len(titles)})") not in w.notes:
        w.notes[split] = [w.fresh(title) for title in titles]
        w.assign(literal(w.notes[split]), split)
    return w.notes[split]


@writes("_contrib_interleaved_matmul_selfatt_qk", "_contrib_interleaved_matmul_encdec_qk")
def scores(w: Writer, attrs: Attrs, *packed: str) -> str:
    if len(packed) == 1:
        queries, keys, _ = _parts(w, packed[0], attrs.heads, "queries", "keys", "values")
    else:
        (queries,), (keys, _) = (
            _parts(w, packed[0], attrs.heads, "queries"),
            _parts(w, packed[1], attrs.heads, "keys", "values"),
        )
    return f"{queries} / {queries}.shape[-1] ** 0.5 @ {keys}.mT"


@writes("_contrib_interleaved_matmul_selfatt_valatt", "_contrib_interleaved_matmul_encdec_valatt")
def weighted_values(w: Writer, attrs: Attrs, packed: str, attention: str) -> str:
    *_, values = _parts(w, packed, attrs.heads, *["queries"] * ("selfatt" in w.node.op), "keys", "values")
    return f"join_heads({attention} @ {values}, {attrs.heads})"


def _all_outputs(w: Writer, results: str) -> str:
    return results if len(w.node.outputs) > 1 else f"{results}[0]"


def _with(module: str, others: Sequence[str]) -> str:
    """A function that calls a subgraph's module with its own arguments, and then the values from outside."""
    return f"lambda *inner: {module}(*inner, {', '.join(others)})" if others else module


@writes("_foreach")
def foreach(w: Writer, attrs: Attrs, *inputs: str) -> str:
    sliced, carried = len(attrs.in_data_locs), len(attrs.in_data_locs) + len(attrs.in_state_locs)
    step = _with(*w.body(0, "step", wiring(attrs)[0], range(carried)))
    body = w.sizes.within(w.node, 0)
    scalar_rows = any(body.specs[node.outputs[0]].shape == () for node in body.graph.variables)
    sequences = [each + "[:, None]" * (w.rank(i) == 1 and not scalar_rows) for i, each in enumerate(inputs[:sliced])]
    return _all_outputs(w, call("for_each", step, sequences, inputs[sliced:carried]))


@writes("_while_loop")
def while_loop(w: Writer, attrs: Attrs, *inputs: str) -> str:
    states = [attrs.func_input_locs[place] for place in attrs.func_var_locs]
    condition = _with(*w.body(0, "condition", attrs.cond_input_locs, states))
    step = _with(*w.body(1, "step", attrs.func_input_locs, states))
    return _all_outputs(w, call("repeat_while", condition, step, [inputs[i] for i in states], attrs.max_iterations))


@writes("_cond")
def cond(w: Writer, attrs: Attrs, *inputs: str) -> str:
    titles = "condition", "then", "otherwise"
    bodies = [w.body(number, title, places, ()) for number, (title, places) in enumerate(zip(titles, wiring(attrs)))]
    test, then, otherwise = (call(module, *others) for module, others in bodies)
    return _all_outputs(w, f"choose({test}, lambda: {then}, lambda: {otherwise})")
