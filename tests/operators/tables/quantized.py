import numpy as np

from operators.rows import Case, Cases, array, integers


def span(low, high):
    return array([low]), array([high])


def rows(name, *cases):
    return Cases(f"_contrib_{name}", *(case.forward_only() for case in cases))


def int8(*shape):
    return integers(shape, -127, 128, "int8")


def uint8(*shape):
    return integers(shape, 0, 128, "uint8")


SIGNED, UNSIGNED = span(-2, 2), span(0, 3)
STATISTICS = array([1, 2]), array([0, 1]), array([0.5, 0]), array([1, 2])
LSTM = {"state_size": 1, "num_layers": 1, "mode": "lstm"}
CONVOLVED = uint8(1, 4, 2, 2), int8(4, 4, 2, 2), *UNSIGNED, *SIGNED
WINDOW = {"kernel": (2, 2), "num_filter": 4, "no_bias": True}


def convolved(data, weight, *ranges):
    largest = 3 / 255 * 2 / 127 * (2**31 - 1)
    return [(data.astype(int) * weight).sum((1, 2, 3), "int32").reshape(1, 4, 1, 1), *span(-largest, largest)]


def lstm_step(data, parameters, state, memory, scale, shift):
    i2h, h2h, *biases = parameters.reshape(4, 4)
    gates = i2h * ((data - shift) / scale).item() + h2h * state.item() + sum(biases)
    enter, stay, _, leave = 1 / (1 + np.exp(-gates))
    return array(leave * np.tanh(stay * memory + enter * np.tanh(gates[2])))


TABLES = [
    rows(
        "quantize",
        Case("int8", (2, 3), *span(-1, 1), out_type="int8"),
        Case("uneven", (2, 3), *span(-1, 3), out_type="int8"),
    ),
    rows(
        "quantize_v2",
        Case("measures the range", array([2, -0.5])),
        Case("calibrated", array([-3.97, 1.1]), min_calib_range=-4, max_calib_range=2),
        Case("unsigned", array([3.97, 1.1, 9]), min_calib_range=0, max_calib_range=4, out_type="auto"),
    ),
    rows("dequantize", Case("int8", int8(2, 3), *SIGNED), Case("uint8", uint8(2, 3), *UNSIGNED)),
    rows(
        "quantize_asym",
        Case("calibrated", (1, 2, 3), min_calib_range=-4, max_calib_range=6),
        Case("measures", (1, 2, 3)),
    ),
    rows(
        "quantized_elemwise_mul",  # MXNet cannot run it eagerly
        Case("wide", int8(2, 3), int8(2, 3), *SIGNED, *SIGNED).computes(
            lambda a, b, *_: [a.astype("int32") * b, *span(-((2 / 127) ** 2) * 2**31, (2 / 127) ** 2 * 2**31)]
        ),
        Case("float", int8(2, 3), int8(2, 3), *SIGNED, *SIGNED, enable_float_output=True).computes(
            lambda a, b, *_: array(a * (2 / 127.5) ** 2 * b)
        ),
    ),
    rows("quantized_embedding", Case("rows", integers((3,), 0, 4), int8(4, 2), *SIGNED, input_dim=4, output_dim=2)),
    rows(
        "quantized_batch_norm",
        Case(
            "calibrated", int8(1, 2, 2, 2), *STATISTICS, *SIGNED, min_calib_range=-3, max_calib_range=4, fix_gamma=False
        ),
    ),
    rows(
        "quantized_rnn",
        Case("one step", uint8(1, 1, 1), (16,), (1, 1, 1), (1, 1, 1), *span(50, 60), **LSTM).computes(lstm_step),
    ),
    rows(
        "calibrate_entropy",
        Case(
            "a bell", array([1, 0, 3, 40, 300, 500, 310, 50, 2, 1, 1]), array(range(-11, 12, 2)), num_quantized_bins=3
        ).within(1e-4),
    ),
    rows(
        "requantize",
        Case("calibrated", integers((2, 3), -(10**9), 10**9, "int32"), *SIGNED, min_calib_range=-1, max_calib_range=1),
    ),
    rows("quantized_flatten", Case("int8", int8(2, 2, 2), *SIGNED)),
    rows("quantized_act", Case("relu", int8(2, 3), *SIGNED, act_type="relu")),
    rows("quantized_pooling", Case("max", int8(1, 1, 3, 3), *SIGNED, kernel=(2, 2), pool_type="max")),
    rows("quantized_concat", Case("one range", int8(1, 2), int8(1, 3), *SIGNED, *SIGNED, num_args=2)),
    rows(
        "quantized_elemwise_add",
        Case("calibrated", int8(2, 3), int8(2, 3), *SIGNED, *SIGNED, min_calib_range=-2, max_calib_range=2),
    ),
    rows(
        "quantized_fully_connected",
        Case("no bias", uint8(2, 3), int8(2, 3), *UNSIGNED, *SIGNED, num_hidden=2, no_bias=True),
    ),
    rows(
        "quantized_conv",
        Case("no bias", *CONVOLVED, **WINDOW).computes(convolved),  # MXNet's range is twice too wide for uint8
    ),
]
