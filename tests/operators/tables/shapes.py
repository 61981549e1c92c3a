import numpy as np

from operators.rows import Case, Cases, Rejects, array, integers, uniform

RESHAPE = Cases(
    "Reshape",
    Case("keeps and infers", (2, 3, 2), shape=(0, -1)),
    Case("splits, then copies the rest", (4, 3), shape=(-4, -1, 2, -2)),
    Case("merges", (2, 3, 2), shape=(-3, 0)),
    Case("from the right", (2, 3, 2), shape=(-1, 0), reverse=True),
    Rejects("another size", (2, 3), shape=(4, 2), says="has size 6"),
)
RESHAPE_LIKE = Cases(
    "reshape_like",
    Case("whole", (6,), (2, 3)),
    Case("a run of axes", (2, 4), (2, 2, 5), lhs_begin=1, rhs_begin=0, rhs_end=2),
)
FLATTEN = Cases("Flatten", Case("three axes", (2, 3, 2)), Case("a vector", (3,)))
EXPAND_DIMS = Cases("expand_dims", Case("from the end", (2, 3), axis=-2))
SQUEEZE = Cases("squeeze", Case("all", (1, 2, 1)), Case("one", (1, 2, 1), axis=-1), Case("keeps one axis", (1, 1)))
TRANSPOSE = Cases(
    "transpose",
    Case("reverses", (2, 3, 2)),
    Case("an order", (2, 3, 1), axes=(1, 2, 0)),
    Rejects("an axis twice", (2, 3), axes=(0, 0), says="each of the 2 axes once"),
)
SWAP = Cases("SwapAxis", Case("outer axes", (2, 1, 3), dim1=0, dim2=-1))
REVERSE = Cases("reverse", Case("two axes", (2, 2, 3), axis=(0, 2)))
TILE = Cases("tile", Case("fewer counts", (2, 2), reps=(2,)), Case("more counts", (2,), reps=(2, 1, 2)))
REPEAT = Cases("repeat", Case("flattens", (2, 2), repeats=2), Case("rows", (2, 2), repeats=3, axis=-2))
PAD = Cases(
    "Pad",
    *(
        Case(mode, (1, 2, 3, 3), mode=mode, pad_width=(0, 0, 0, 0, 1, 0, 2, 1), constant_value=3)
        for mode in ("constant", "edge", "reflect")
    ),
    Case("volumes", (1, 1, 2, 2, 2), mode="edge", pad_width=(0, 0, 0, 0, 1, 0, 0, 1, 1, 1)),
    Rejects("too wide", (1, 1, 2, 2), mode="reflect", pad_width=(0, 0, 0, 0, 2, 0, 0, 0), says="narrower"),
    Rejects("too few counts", (1, 1, 2, 2), mode="constant", pad_width=(1, 1), says="two counts for each"),
)
DEPTH_TO_SPACE = Cases(
    "depth_to_space",
    Case("two channels", (1, 8, 1, 2), block_size=2),
    Rejects("odd channels", (1, 6, 1, 1), block_size=2, says="does not divide by 4"),
)
SPACE_TO_DEPTH = Cases("space_to_depth", Case("two channels", (1, 2, 2, 4), block_size=2))
DIAG = Cases(
    "diag",
    Case("from a vector", (2,), k=-1),
    Case("above", (3, 4), k=2),
    Case("other axes", (2, 2, 3), k=-1, axis1=2, axis2=0),
    Rejects("outside", (2, 3), k=5, says="no diagonal 5"),
)
BROADCAST_TO = Cases(
    "broadcast_to",
    Case("0 keeps a size", (1, 2, 1), shape=(2, 0, 3)),
    Rejects("not of size 1", (2,), shape=(4,), says="its size is not 1"),
)
BROADCAST_AXIS = Cases("broadcast_axis", Case("two axes", (1, 2, 1), axis=(0, 2), size=(2, 3)))
BROADCAST_LIKE = Cases(
    "broadcast_like",
    Case("whole", (1, 3), (2, 3)),
    Case("adds leading axes", (3,), (2, 3)).computes(lambda lhs, rhs: np.broadcast_to(lhs, rhs.shape)),
    Case("paired axes", (2, 1), (3, 1, 1), lhs_axes=(-1,), rhs_axes=(0,)),
)
CONCAT = Cases(
    "Concat",
    Case("axis 1 by default", (2, 1), (2, 3)),
    Case("from the end", (1, 2), (2, 2), (1, 2), dim=-2),
    Rejects("other sizes", (2, 1), (3, 1), says="must agree on every axis but dim=1"),
    Rejects("vectors", (2,), (2,), says="dim is 1"),
)
RNN_PARAMETERS = Cases("_rnn_param_concat", Case("vectors", (2,), (3,), dim=0))
STACK = Cases(
    "stack", Case("last", (2, 2), (2, 2), axis=-1), Rejects("other shapes", (2,), (3,), says="must be the same")
)
SPLIT = Cases(
    "SliceChannel",
    Case("halves", (2, 4), num_outputs=2),
    Case("squeezes", (3, 2), num_outputs=3, axis=0, squeeze_axis=True),
    Case("one part", (2, 2), num_outputs=1),
    Rejects("uneven", (2, 5), num_outputs=2, says="does not split into 2"),
)
SPLIT_AT = Cases(
    "_split_v2",
    Case("positions", (2, 5), indices=(0, 1, 3)).computes(lambda x: np.split(x, [1, 3], 1)),
    Case("sections", (3, 2), indices=(), sections=3, axis=0, squeeze_axis=True).computes(list),
    Rejects("falling", (2, 5), indices=(0, 3, 1), says="must rise"),
)
SLICE = Cases(
    "slice",
    Case("open ends", (3, 4), begin=(None, 1), end=(2, None)),
    Case("backwards", (4, 3), begin=(-1, 0), end=(0, 9), step=(-2, 2)),
    Case("leading axis only", (3, 2), begin=(1,), end=(2,)),
    Rejects("no step", (3,), begin=(0,), end=(2,), step=(0,), says="must not contain 0"),
)
SLICE_ASSIGN = Cases(
    "_slice_assign", Case("backwards", (3, 2), (2, 1), begin=(2, 1), end=(0, 2), step=(-1, 1)).forward_only()
)
SLICE_FILL = Cases("_slice_assign_scalar", Case("a row", (3, 2), scalar=5, begin=(1,), end=(2,)).forward_only())
SLICE_AXIS = Cases(
    "slice_axis",
    Case("to the end", (2, 4), axis=-1, begin=-3, end=None),
    Rejects("past the end", (2, 4), axis=1, begin=0, end=5, says="whose size is 4"),
)
SLICE_LIKE = Cases(
    "slice_like",
    Case("all axes", (3, 4), (2, 3)),
    Case("the last axis", (3, 4), (1, 2), axes=(-1,)),
    Rejects("larger", (2,), (3,), says="cannot be cut"),
)
CROP = Cases(
    "Crop",
    Case("at an offset", (1, 1, 3, 4), num_args=1, h_w=(2, 2), offset=(1, 1)),
    Case("centred, like another", (1, 1, 4, 5), (1, 1, 2, 2), num_args=2, center_crop=True),
    Rejects("outside", (1, 1, 3, 3), num_args=1, h_w=(2, 2), offset=(2, 0), says="does not fit"),
)
COPIES = [Cases(name, Case("values", (2, 2))) for name in ("_copy", "BlockGrad", "zeros_like", "ones_like")]
COPY_TO = Cases("_copyto", Case("values", (2, 2)).computes(np.copy))
IDENTITY_LIKE = Cases("_identity_with_attr_like_rhs", Case("values", (2,), (2,)))
CAST = Cases(
    "Cast",
    Case("truncates", uniform((4,), -9, 9), dtype="int32").forward_only(),
    Case("widens", (3,), dtype="float64").within(1e-6),
    Rejects("misspelt", (1,), dtype="flaot32", says="Did you mean 'float32'?"),
)
CAST_STORAGE = Cases("cast_storage", Case("dense", (2, 2), stype="default").computes(np.copy))
AMP_CAST = Cases(
    "amp_cast",
    Case("floats", (3,), dtype="float64").computes(lambda x: x.astype(float)).within(1e-6),
    Case("leaves integers", integers((3,), 0, 9, "int32"), dtype="float16"),
)
MIXED = uniform((2,), dtype="float16"), uniform((3,)), integers((1,), 0, 9, "int32")
AMP_MULTICAST = Cases(
    "amp_multicast",
    Case("widest", *MIXED, num_outputs=3).computes(lambda a, b, c: [a.astype(b.dtype), b, c]),
    Case("narrowest", *MIXED, num_outputs=3, cast_narrow=True)
    .computes(lambda a, b, c: [a, b.astype(a.dtype), c])
    .forward_only(),
)
GRADIENT_MULTIPLIER = Cases("_contrib_gradientmultiplier", Case("reverses", (3,), scalar=-0.5, is_int=False))
SIZES = [Cases(name, Case("int64", (2, 3)).forward_only()) for name in ("shape_array", "size_array")]
INDEX_ARRAY = Cases(
    "_contrib_index_array",
    Case("all axes", (2, 2)).forward_only(),
    Case("some", (2, 1, 2), axes=(-1, 0)).forward_only(),
)
ARANGE_LIKE = Cases(
    "_contrib_arange_like", Case("whole", (2, 3), start=1, step=0.5, repeat=2), Case("one axis", (2, 3), axis=-1)
)
FILLED = [
    Cases(
        "_zeros", Case("integers", shape=(2, 1), dtype="int8"), Rejects("negative", shape=(-2,), says="negative size")
    ),
    Cases("_zeros_without_dtype", Case("no code", shape=(2,), dtype=-1).computes(lambda: array([0, 0]))),
    Cases("_ones", Case("float32", shape=(2,))),
    Cases("_full", Case("truncates", shape=(2,), value=2.7, dtype="int32")),
    Cases("_set_value", Case("one element", src=3).computes(lambda: array([3]))),
    Cases("_eye", Case("above", N=2, M=4, k=1)),
    Cases(
        "_arange",
        Case("down", start=3, stop=0, step=-0.75, repeat=2),
        Rejects("still", start=1, step=0, says="not be 0"),
    ),
    Cases("_linspace", Case("closed", start=0, stop=1, num=4), Case("open", start=0, stop=1, num=4, endpoint=False)),
]
