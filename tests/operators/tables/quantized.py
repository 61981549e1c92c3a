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
HALF_A_UNIT = "MXNet's MKL-DNN kernels take the largest value to be 127.5, and its other kernels 127"
CONVOLVED = uint8(1, 4, 2, 2), int8(4, 4, 2, 2), *UNSIGNED, *SIGNED
WINDOW = {"kernel": (2, 2), "num_filter": 4, "no_bias": True}


def convolved(data, weight, *ranges):
    largest = 3 / 255 * 2 / 127 * (2**31 - 1)
    return [(data.astype(int) * weight).sum((1, 2, 3), "int32").reshape(1, 4, 1, 1), *span(-largest, largest)]


TABLES = [
    rows("quantize", Case("int8", (2, 3), *span(-1, 1), out_type="int8")),
    rows(
        "quantize_v2",
        Case("measures the range", array([-2, 0.5])).computes(lambda x: [array([-127, 32], "int8"), *span(-2, 0.5)]),
        Case("as MKL-DNN", array([-3.97]), min_calib_range=-4, max_calib_range=4).differs(HALF_A_UNIT),
    ),
    rows(
        "dequantize",
        Case("int8", int8(2, 3), *SIGNED).computes(lambda x, *_: array(x * (2 / 127))),
        Case("uint8", uint8(2, 3), *UNSIGNED).computes(lambda x, *_: array(x * (3 / 255))),
        Case("as MKL-DNN", int8(2, 3), *SIGNED).differs(HALF_A_UNIT),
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
        Case("no bias", *CONVOLVED, **WINDOW).computes(convolved),
        Case("as MKL-DNN", *CONVOLVED, **WINDOW).differs("MXNet's output range takes uint8 data to end at 127"),
    ),
]
