import numpy as np

from operators.rows import Case, Cases, Rejects, array

LENGTHS = {"sequence_length": array([1, 3]), "use_sequence_length": True}

SEQUENCES = [
    Cases(
        name,
        Case("whole", data=(3, 2, 2)).computes(whole),
        Case("with lengths", data=(3, 2, 2), **LENGTHS),
        Rejects("a length too many", data=(3, 1, 2), **LENGTHS, says="sequence_length is (2,)"),
    )
    for name, whole in (
        ("SequenceMask", lambda x: x),
        ("SequenceLast", lambda x: x[-1]),
        ("SequenceReverse", lambda x: x[::-1]),
    )
]
MASK = Cases("SequenceMask", Case("batch first", data=(2, 3), **LENGTHS, axis=1, value=-7))
LAST = Cases(
    "SequenceLast",
    Case("batch first", data=(2, 3, 2), **LENGTHS, axis=1),
    Rejects("length past the end", data=(2, 2), **LENGTHS, says="sequence_length holds 3"),
)


def network(mode, layers=1, directions=1, projection=None, **settings):
    """A call on 3 steps of 2 samples with 2 features, and a state size of 3."""
    rows, width = 3 * {"lstm": 4, "gru": 3}.get(mode, 1), projection or 3
    inputs = [2] + [width * directions] * (layers - 1)
    size = directions * sum(rows * (features + width + 2) + 3 * (projection or 0) for features in inputs)
    call = {"data": (3, 2, 2), "parameters": (size,), "state": (layers * directions, 2, width)}
    if mode == "lstm":
        call["state_cell"] = (layers * directions, 2, 3)
    attrs = {"mode": mode, "state_size": 3, "num_layers": layers, "bidirectional": directions == 2}
    return call | attrs | {"state_outputs": True, "projection_size": projection} | settings


def lstm(directions=1, bound=np.inf):
    """One layer, written out a sample and a step at a time."""

    def formula(data, parameters, hidden, memory, lengths=(3, 3)):
        weights, biases = (
            parameters[: 60 * directions].reshape(-1, 60),
            parameters[60 * directions :].reshape(-1, 2, 12),
        )
        output, hidden, memory = np.zeros((3, 2, directions, 3), data.dtype), hidden.copy(), memory.copy()
        for way, sample in np.ndindex(directions, 2):
            from_input, from_state = weights[way, :24].reshape(12, 2), weights[way, 24:].reshape(12, 3)
            for step in range(round(float(lengths[sample])))[:: -1 if way else 1]:
                gates = (
                    from_input @ data[step, sample] + from_state @ hidden[way, sample] + biases[way].sum(0)
                ).reshape(4, 3)
                enter, stay, _, leave = 1 / (1 + np.exp(-gates))
                memory[way, sample] = np.clip(stay * memory[way, sample] + enter * np.tanh(gates[2]), -bound, bound)
                hidden[way, sample] = output[step, sample, way] = leave * np.tanh(memory[way, sample])
        return [output.reshape(3, 2, -1), hidden, memory]

    return formula


CLIPPED = {"lstm_state_clip_min": -0.2, "lstm_state_clip_max": 0.2}
UNEVEN = {"sequence_length": array([2, 0], "int32"), "use_sequence_length": True}

# On a CPU, MXNet has no sequence lengths, no clipping, and no gradient for a projection.
RNN = Cases(
    "RNN",
    *(Case(mode, **network(mode)).training() for mode in ("rnn_relu", "rnn_tanh", "gru", "lstm")),
    *(Case(f"deep bidirectional {mode}", **network(mode, 2, 2)).training() for mode in ("rnn_tanh", "gru", "lstm")),
    Case("output alone", **network("gru", state_outputs=False)).training(),
    Case("no dropout in prediction", **network("lstm", 2, p=0.5)).forward_only(),
    Case("projection", **network("lstm", 2, 2, projection=2)).forward_only(),
    Case("lengths", **network("lstm", 1, 2, **UNEVEN)).computes(lstm(2)),
    Case("clipping", **network("lstm", **CLIPPED)).computes(lstm(bound=0.2)),
    Case("clipping with lengths", **network("lstm", 1, 2, **CLIPPED, **UNEVEN)).computes(lstm(2, 0.2)),
    Rejects("too few parameters", **network("gru", parameters=(5,)), says="parameters is (5,)"),
    Rejects("clipping a GRU", **network("gru", **CLIPPED), says="'lstm'"),
)

SCORES = (5, 2, 4)

CTC = Cases(
    "CTCLoss",
    Case("blank first", data=SCORES, label=array([[1, 1, 2], [3, 0, 0]])).training(),
    Case("blank last", data=SCORES, label=array([[0, 2, -1], [1, -1, -1]], "int32"), blank_label="last").training(),
    Case(
        "with lengths",
        data=SCORES,
        label=array([[1, 2, 3], [3, 2, 1]]),
        data_lengths=array([5, 3]),
        label_lengths=array([3, 1]),
        use_data_lengths=True,
        use_label_lengths=True,
    ).training(),
    Case("a label that cannot fit", data=(2, 1, 4), label=array([[1, 1]])).forward_only(),
    Rejects("label past the alphabet", data=SCORES, label=array([[1], [9]]), says="label holds 9"),
)
