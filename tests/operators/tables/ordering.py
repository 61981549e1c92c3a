from operators.rows import Case, Cases, Rejects, array, integers

TIES = array([1, 3, 3, 2, 3])
SORT = Cases(
    "sort",
    Case("rows", (2, 4), axis=-1),
    Case("columns, falling", (3, 2), axis=0, is_ascend=False),
    Case("flat", (2, 2), axis=None),
)
ARGSORT = Cases(
    "argsort",
    Case("ties keep their order", TIES, is_ascend=False),
    Case("flat", integers((2, 3), 0, 99, "int32"), axis=None, dtype="int32"),
    Rejects("too narrow a type", (300,), dtype="uint8", says="cannot hold every position"),
)
TOPK = Cases(
    "topk",
    Case("the first of ties", TIES),
    Case("both, with ties", TIES, k=2, ret_typ="both"),
    Case("smallest values", (3, 2), axis=0, k=2, ret_typ="value", is_ascend=True),
    Case("a mask over all", (2, 3), axis=None, k=2, ret_typ="mask"),
    Case("few of many", (20,), k=2, dtype="int32").forward_only(),
    Case("all", (3,), k=0),
    Rejects("too many", (3,), k=4, says="only 3 elements"),
)
