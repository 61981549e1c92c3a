import numpy as np

from operators.rows import Case, Cases, Rejects, array, integers, uniform


def cross_entropy(data, label):
    return (np.log(np.exp(data).sum(1)) - data[[0, 1], label]).sum(keepdims=True)


ROWS = {"data": (4, 3), "label": array([0, 2, 1, 2])}
PIXELS = {"data": (2, 3, 2, 2), "label": integers((2, 2, 2), 0, 3), "multi_output": True}
NORMALIZATIONS = ("null", "batch", "valid")

SOFTMAX_OUTPUT = Cases(
    "SoftmaxOutput",
    Case("plain", **ROWS),
    *(
        Case(f"ignoring, {way}", **ROWS, use_ignore=True, ignore_label=2, normalization=way, grad_scale=3)
        for way in NORMALIZATIONS
    ),
    *(Case(f"pixels, {way}", **PIXELS, use_ignore=True, ignore_label=1, normalization=way) for way in NORMALIZATIONS),
    Case("smoothed", **ROWS, smooth_alpha=0.2),
    Case("uses the head gradient", **ROWS, out_grad=True).differs("MXNet 1.9 multiplies by the output instead"),
    Case("probabilities as labels", data=(2, 3), label=uniform((2, 3), 0, 1), grad_scale=2),
    Case(
        "classes on the last axis",
        data=(2, 2, 3),
        label=integers((2, 2), 0, 3),
        preserve_shape=True,
        normalization="batch",
    ),
    Rejects("a label too few", data=(4, 3), label=(3,), says="label is (3,)"),
)

REGRESSIONS = [
    Cases(
        f"{kind}RegressionOutput",
        Case("rows", data=(2, 3), label=(2, 3), grad_scale=2),
        Case("a column", data=(3, 1), label=(3,)),
        Rejects("a label too few", data=(2, 3), label=(2, 2), says="label is (2, 2)"),
    )
    for kind in ("Linear", "MAE", "Logistic")
]

SVM = Cases(
    "SVMOutput",
    Case("squared", **ROWS, margin=0.5, regularization_coefficient=2),
    Case("linear", **ROWS, margin=0.5, use_linear=True),
)

SCALED = Cases(
    "MakeLoss",
    *(Case(way, data=(2, 2, 3), grad_scale=3, valid_thresh=0.1, normalization=way) for way in NORMALIZATIONS),
)
PLAIN = Cases("make_loss", Case("ignores the head gradient", data=(2, 3)))
CROSS_ENTROPY = Cases(
    "softmax_cross_entropy",
    Case("sums over rows", **ROWS).forward_only(),
    Case("gradient", data=(2, 3), label=array([2, 0], "int32")).computes(cross_entropy),
)
SPARSENESS = Cases(
    "IdentityAttachKLSparseReg", Case("keeps the values", (3, 2), (2,)).computes(lambda x, _: x).forward_only()
)
