import numpy as np

from operators.rows import Case, Cases, Rejects, array, integers

CREATION = [
    *(
        Cases(name, Case("scalar", shape=()), Case("empty", shape=(0, 2)), Case("typed", shape=(2,), dtype="bool"))
        for name in ("_npi_zeros", "_npi_ones")
    ),
    Cases("_npi_arange", Case("falls", start=3, stop=0, step=-0.75), Case("empty", start=2, stop=2)),
    Cases("_npi_identity", Case("integers", shape=(2, 2), dtype="int32")),
    Cases("_npi_eye", Case("square", N=2, M=None), Case("wide", N=2, M=4, k=1), Case("no columns", N=2, M=0)),
    Cases("_npi_logspace", Case("open end", start=0, stop=2, num=4, base=3, endpoint=False)),
    *(Cases(f"_npi_{name}", Case("five", M=5), Case("one", M=1)) for name in ("hanning", "hamming", "blackman")),
    Cases("_npi_indices", Case("grid", dimensions=(2, 3))),
    Cases(
        "_npi_full_like",
        Case("same type", (2,), fill_value=2.5),
        Case("cast", (2,), fill_value=2.5, dtype="int32").forward_only(),
    ),
    Cases("_npi_diag_indices_from", Case("cube", (2, 2, 2)).forward_only(), Rejects("oblong", (2, 3), says="one size")),
]

MOVES = [
    Cases("_np_copy", Case("scalar", ())),
    Cases(
        "_np_reshape",
        Case("a free size", (2, 3), newshape=(-1, 2)),
        Case("to a scalar", (1, 1), newshape=()),
        Case("0 is empty", (0, 3), newshape=(3, 0)).forward_only(),
        Rejects("0 keeps no axis", (2, 3), newshape=(0, -1), says="npx.reshape"),
    ),
    Cases(
        "_npx_reshape",
        Case("keep, drop, rest", (2, 1, 3, 1), newshape=(-2, -3, -4)),
        Case("merge and split", (2, 1, 4), newshape=(-5, -6, 2, -1)),
        Case("from the right", (2, 2, 3), newshape=(-1, -2), reverse=True),
        Rejects("drops a long axis", (2, 3), newshape=(-3, -1), says="size 1"),
    ),
    Cases("_np_squeeze", Case("to a scalar", (1, 1)), Case("one axis", (1, 2, 1), axis=-1)),
    Cases(
        "_np_transpose",
        Case("reverses", (2, 1, 3)),
        Case("given order", (2, 1, 3), axes=(0, -1, 1)),
        Rejects("an axis twice", (2, 3), axes=(0, 0), says="once"),
    ),
    Cases("_np_moveaxis", Case("two", (2, 1, 3), source=(0, 1), destination=(-1, 0))),
    Cases("_np_roll", Case("flattened", (2, 3), shift=2), Case("two axes", (2, 3), shift=(1, -1), axis=(0, 1))),
    Cases("_npi_flip", Case("all axes", (2, 3), axis=None), Case("one", (2, 3), axis=1)),
    Cases("_npi_rot90", Case("three turns", (2, 3, 1), k=3, axes=(0, 1)).computes(lambda a: np.rot90(a, 3))),
    Cases(
        "_npi_broadcast_to",
        Case("new axis", (2, 1), shape=(2, 2, 3)),
        Case("keeps a size", (2, 1), shape=(-2, 3)),
        Rejects("shrinks", (3,), shape=(1,), says="does not broadcast"),
    ),
    *(Cases(f"_np_atleast_{n}d", Case("mixed", (), (2,), (2, 3), num_args=3).forward_only()) for n in (1, 2, 3)),
    Cases("_npi_tril", Case("stack", (2, 2, 3), k=1), Case("vector", (3,))),
    Cases("_np_diag", Case("of a matrix", (3, 3), k=-1), Case("of a vector", (2,), k=1)),
    Cases("_np_diagflat", Case("matrix", (2, 1), k=1)),
    *(Cases(name, Case("outer axes", (2, 2, 3), offset=1, axis1=0, axis2=2)) for name in ("_np_diagonal", "_np_trace")),
]

JOINS = [
    Cases(
        "_npi_concatenate",
        Case("last axis", (2, 1), (2, 2), axis=-1),
        Case("flattened", (2, 1), (3,), axis=None),
        Rejects("other axes differ", (2, 1), (3, 2), axis=0, says="axis=0"),
    ),
    Cases("_npi_stack", Case("scalars", (), ()), Case("last axis", (2,), (2,), axis=-1)),
    *(
        Cases(f"_npi_{name}", Case("vectors", (2,), (2,)), Case("matrices", (2, 2), (2, 2)))
        for name in ("vstack", "hstack", "dstack", "column_stack")
    ),
    Cases("_npi_hsplit", Case("halves", (2, 4), indices=(), sections=2), Case("vector", (4,), indices=(0, 1))),
    Cases("_npi_dsplit", Case("at a position", (1, 2, 3), indices=(0, 2), axis=2)),
]

MASK, PLACES = array([[1, 0, 1], [0, 0, 1]], "bool"), array([2, 0, 2], "int64")
EDITS = [
    Cases(
        "_npi_delete",
        Case("one", (2, 3), int_ind=-1, axis=1).forward_only(),
        Case("a slice", (2, 3), start=4, stop=None, step=-2).forward_only(),
        Case("some twice", (2, 3), PLACES, axis=1).forward_only(),
    ),
    Cases(
        "_npi_insert_scalar",
        Case("a number", (3,), val=7, int_ind=1, axis=0).forward_only(),
        Case("a column", (2, 3), (2,), int_ind=-1, axis=1).forward_only(),
        Rejects("beyond the end", (2,), val=1, int_ind=3, says="out of range"),
    ),
    Cases("_npi_insert_slice", Case("every other", (4,), (2,), start=0, stop=None, step=2).forward_only()),
    Cases("_npi_insert_tensor", Case("in any order", (3,), (3,), PLACES).forward_only()),
    Cases(
        "_npi_pad",
        *(
            Case(mode, (2, 3), pad_width=((1, 0), (2, 1)), mode=mode)
            .computes(lambda a, mode=mode: np.pad(a, ((1, 0), (2, 1)), mode))
            .forward_only()
            for mode in ("edge", "reflect", "symmetric", "maximum", "minimum")
        ),
        Case("constant", (2, 3), pad_width=((1, 0), (2, 1)), constant_value=4).computes(
            lambda a: np.pad(a, ((1, 0), (2, 1)), constant_values=4)
        ),
    ),
    Cases("_npi_diff", Case("twice", (2, 4), n=2)),
    Cases(
        "_npi_ediff1d",
        Case("plain", (2, 2)),
        Case("with both ends", (3,), (2,), to_begin_arr_given=True, to_end_scalar=5.0),
    ),
    Cases(
        "_npi_unique",
        Case(
            "everything", integers((2, 4), 0, 4), return_index=True, return_inverse=True, return_counts=True
        ).forward_only(),
        Case("rows", array([[2, 1], [1, 3], [2, 1]]), return_counts=True, axis=0).forward_only(),
    ),
    Cases(
        "_npi_bincount",
        Case("counts", PLACES, minlength=5),
        Case("weights", PLACES, (3,), has_weights=True).forward_only(),
    ),
    Cases("_npx_nonzero", Case("mask", MASK), Case("scalar", array(2)).forward_only()),
    Cases(
        "_npi_boolean_mask_assign_scalar",
        Case("inner axes", (2, 2, 3), MASK, value=5, start_axis=1).computes(lambda a, mask: np.where(mask, 5, a)),
        Rejects("mask of another shape", (3, 2), MASK, value=1, start_axis=0, says="does not fit"),
    ),
    Cases(
        "_npi_boolean_mask_assign_tensor",
        Case("one value each", (2, 3), MASK, (3,), start_axis=0).computes(
            lambda a, mask, value: np.where(mask, value[mask.cumsum().reshape(2, 3) - 1], a)
        ),
    ),
]
