import numpy as np

from operators.rows import Case, Cases, Rejects, array, integers, uniform

TAKE = Cases(
    "take",
    Case("rows", a=(4, 3), indices=integers((2, 2), 0, 4)),
    Case("truncates and clips", a=(3,), indices=array([-1, 1.9, 5])),
    Case("wraps on the last axis", a=(2, 3), indices=array([-1, 4], "int32"), axis=-1, mode="wrap"),
    Case("integers", a=integers((3, 2), -9, 9, "int64"), indices=array([2, 0], "int64"), mode="raise"),
    Rejects("no such axis", a=(4, 3), indices=(2,), axis=2, says="axis is 2"),
    Rejects("out of bounds", a=(3,), indices=array([3]), mode="raise", says="index 3 is out of bounds"),
    Rejects("misspelt mode", a=(3,), indices=(1,), mode="warp", says="Did you mean 'wrap'?"),
)
PICK = Cases(
    "pick",
    Case("clips", data=(3, 4), index=array([-1, 2, 9])),
    Case("wraps and keeps the axis", data=(3, 2), index=array([-1, 4]), axis=0, keepdims=True, mode="wrap"),
    Case("index with the axis", data=(2, 3, 2), index=integers((2, 1, 2), 0, 3), axis=1),
    Case("of a vector", data=(3,), index=array([2])),
    Rejects("too few indices", data=(3, 4), index=(2,), says="index is (2,), but must be (3,)"),
)
BATCH_TAKE = Cases("batch_take", Case("columns", a=(3, 4), indices=array([3, 0, 1], "int32")).forward_only())
FILL = Cases("fill_element_0index", Case("columns", lhs=(2, 3), mhs=(2,), rhs=array([2, 0])).forward_only())
ONE_HOT = Cases(
    "one_hot",
    Case("ignores those outside", indices=array([[-1, 1], [2.5, 3]]), depth=3),
    Case("other values", indices=array([1, 0], "int32"), depth=2, on_value=5, off_value=-1, dtype="int8"),
)
ONE_HOT_ENCODE = Cases(
    "_onehot_encode",
    Case("rows", lhs=array([2, 0]), rhs=(2, 3)).computes(lambda *_: array([[0, 0, 1], [1, 0, 0]])),
)
GATHER = Cases(
    "gather_nd",
    Case("elements, one twice", data=(3, 4), indices=array([[0, 2, 0], [1, 3, 1]])),
    Case("slices", data=(3, 2, 2), indices=integers((1, 2, 2), 0, 3, "int32")),
    Case("from the end", data=(3, 4), indices=array([[-1, 0], [1, -2]], "int32")).computes(lambda x, i: x[tuple(i)]),
    Rejects("out of bounds", data=(3, 4), indices=array([[0], [4]]), says="index 4 is out of bounds for axis 1"),
    Rejects("too many coordinates", data=(3,), indices=(2, 1), says="a size of at most 1"),
)
SCATTER = Cases(
    "scatter_nd",
    Case("elements", data=(2,), indices=array([[1, 0], [2, 1]]), shape=(2, 3)),
    Case("rows", data=(2, 3), indices=array([[2, 0]], "int64"), shape=(3, 3)),
    Case("a negative index steps back", data=(1,), indices=array([[1], [-1]]), shape=(2, 3)).forward_only(),
    Rejects("out of bounds", data=(1,), indices=array([[5]]), shape=(2,), says="out of bounds"),
)
SCATTER_ADD = Cases("_backward_gather_nd", Case("adds", data=(3,), indices=array([[1, 0, 1]]), shape=(3,)))
SCATTER_SET = Cases(
    "_scatter_set_nd",
    Case("keeps the rest", lhs=(3,), rhs=(2,), indices=array([[2, 0]], "int32"), shape=(3,)).computes(
        lambda lhs, rhs, _: np.stack([rhs[1], lhs[1], rhs[0]])
    ),
)
RAVEL = Cases(
    "_ravel_multi_index", Case("unknown first size", data=array([[3, 0], [1, 2]]), shape=(-1, 4)).forward_only()
)
UNRAVEL = Cases("_unravel_index", Case("three axes", data=array([0, 7, 23], "int32"), shape=(2, 3, 4)))
WHERE = Cases(
    "where",
    Case("by element", condition=integers((2, 3), -1, 2), x=(2, 3), y=(2, 3)),
    Case("by row", condition=array([0, 2], "int32"), x=(2, 2), y=(2, 2)),
    Rejects("no broadcasting", condition=(2, 1), x=(2, 3), y=(2, 3), says="must be the same"),
)
BOOLEAN_MASK = Cases(
    "_contrib_boolean_mask",
    Case("rows", data=uniform((4, 2)), index=array([1, 0, 0, 2])),
    Rejects("short mask", data=(4, 2), index=(3,), says="each of the 4 slices"),
)
INDEX_COPY = Cases(
    "_contrib_index_copy",
    Case("rows", old_tensor=(4, 2), index_vector=array([3, 1], "int32"), new_tensor=(2, 2)),
    Rejects("out of bounds", old_tensor=(2,), index_vector=array([2]), new_tensor=(1,), says="out of bounds"),
)
