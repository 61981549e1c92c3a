import numpy as np

from operators.rows import Case, Cases, Rejects, array, integers, uniform

REDUCTIONS = [
    Cases(
        name,
        Case("all axes", (2, 3)),
        Case("two axes, kept", (2, 3, 2), axis=(0, -1), keepdims=True),
        Case("all but one", (2, 3, 2), axis=1, exclude=True),
        Case("no axis left", (2, 2), axis=(0, 1), exclude=True),
        Case("integers", integers((2, 3), 1, 5, "int32"), axis=1),
        Rejects("no such axis", (2, 3), axis=2, says="axis is 2, but must be from -2 to 1"),
        Rejects("an axis twice", (2, 3), axis=(1, -1), says="twice"),
    )
    for name in ("sum", "mean", "prod", "nansum", "nanprod", "max", "min")
]
WITH_NAN = [Cases(name, Case("skips NaN", array([[2, np.nan], [3, 4]]), axis=1)) for name in ("nansum", "nanprod")]
TIES = [Cases(name, Case("ties", array([1, 3, 3, 1]))) for name in ("max", "min", "argmax", "argmin")]
PRODUCT = Cases("prod", Case("gradient at a zero", array([2, 0, 3])).computes(lambda x: x.prod(keepdims=True)))
SQUARE_SUM = Cases("_square_sum", Case("rows", (2, 3), axis=1).computes(lambda x: (x * x).sum(1)))
NORM = Cases(
    "norm",
    Case("all axes", (2, 3)),
    Case("L1 of rows", (2, 3), ord=1, axis=-1, keepdims=True),
    Case("two axes", (2, 3, 2), axis=(1, 2)),
    Case("wider", (3,), out_dtype="float64")
    .computes(lambda x: np.sqrt((x.astype(float) ** 2).sum(keepdims=True)))
    .within(1e-6),
    Rejects("L3", (2,), ord=3, says="ord must be 1 or 2"),
)
MOMENTS = Cases("moments", Case("columns", (3, 2), axes=(0,)), Case("kept", (2, 3, 2), axes=(0, 2), keepdims=True))
POSITIONS = [
    Cases(name, Case("rows", (2, 4), axis=-1), Case("kept", integers((3, 2), 0, 99, "int32"), axis=0, keepdims=True))
    for name in ("argmax", "argmin")
]
CHANNEL = Cases("argmax_channel", Case("axis 1", (2, 3, 2)).forward_only())
CUMSUM = Cases(
    "cumsum", Case("flattens", (2, 3)), Case("columns", integers((3, 2), 0, 9, "int32"), axis=0, dtype="int64")
)
ALL_CLOSE = Cases(
    "_contrib_allclose",
    Case("close", array([1, 2]), array([1, 2.1]), rtol=0.1).forward_only(),
    Case("apart", array([1, 2]), array([1, 2.1]), atol=0.01).forward_only(),
)
VALUES = uniform((3, 5), 0, 4)
HISTOGRAM = Cases(
    "_histogram",
    Case("equal bins", data=VALUES, bin_cnt=3, range=(0.5, 3.5))
    .computes(lambda x: [np.histogram(x, 3, (0.5, 3.5))[0], array([0.5, 1.5, 2.5, 3.5])])
    .forward_only(),
    Case("the last bin is closed", data=array([0, 1, 5, 6]), bins=array([0, 1, 5]))
    .computes(np.histogram)
    .forward_only(),
    Rejects("a backward range", data=VALUES, bin_cnt=3, range=(1, 0), says="range (low, high)"),
)
