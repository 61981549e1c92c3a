import numpy as np

from operators.rows import Case, Cases, Rejects, array, integers, uniform

WIDE, POSITIVE, SPECIAL = uniform((2, 3), -3, 3), uniform((2, 3), 0.5, 3), array([0, 1.5, np.nan, np.inf, -np.inf])
WHOLE, TRUTHS = integers((2, 3), 1, 9, "int32"), array([[1, 0, 1], [0, 0, 1]], "bool")
DOMAINS = {
    "absolute negative square sign rint ceil floor trunc fix sin cos sinh cosh tanh arctan arcsinh": WIDE,
    "degrees radians exp expm1 cbrt": WIDE,
    "tan arcsin arccos arctanh": uniform((2, 3), -0.9, 0.9),
    "log log2 log10 log1p sqrt reciprocal": POSITIVE,
    "arccosh": uniform((2, 3), 1.5, 3),
}
UNARY = [Cases(f"_npi_{name}", Case("matrix", x)) for names, x in DOMAINS.items() for name in names.split()]
ACTIVATIONS = [Cases(name, Case("matrix", WIDE), Case("scalar", ())) for name in ("_npx_relu", "_npx_sigmoid")]
TESTS = [
    Cases(f"_npi_{name}", Case("special values", SPECIAL).forward_only())
    for name in ("logical_not", "isnan", "isinf", "isposinf", "isneginf", "isfinite")
]
BITWISE_NOT = Cases("_npi_bitwise_not", Case("integers", WHOLE), Case("booleans", TRUTHS))
AROUND = Cases(
    "_npi_around",
    Case("halves go to even", array([0.5, 1.5, 2.5, -2.5])).forward_only(),
    Case("places", WIDE, decimals=1).forward_only(),
    Case("tens", array([14, 26], "int32"), decimals=-1).computes(lambda x: x.round(-1)),
)
NAN_TO_NUM = Cases(
    "_npi_nan_to_num", Case("defaults", SPECIAL), Case("given values", SPECIAL, nan=1.0, posinf=2.0, neginf=-3.0)
)

ARITHMETIC = [
    Cases(
        f"_npi_{name}",
        Case("broadcasts", POSITIVE, uniform((3,), 0.5, 2)),
        Case("scalar and matrix", uniform((), 1, 2), POSITIVE),
        Case("integers", WHOLE, WHOLE),
        Case("float and integer", POSITIVE, integers((2, 3), 1, 3, "int64")).forward_only(),
        Case("two floats", POSITIVE, uniform((2, 3), 0.5, 2, "float64")).computes(getattr(np, name)).within(1e-4),
        Rejects("shapes", (2, 3), (2,), says="do not broadcast"),
    )
    for name in ("add", "subtract", "multiply", "true_divide", "mod", "power")
]
ON_BOOLEANS = [
    Cases(f"_npi_{name}", Case("booleans", TRUTHS, array([1, 0, 0], "bool"))) for name in ("add", "multiply")
]
WITH_SCALAR = [
    Cases(
        f"_npi_{name}_scalar",
        Case("floats", POSITIVE, scalar=1.5, is_int=False),
        Case("integers", WHOLE, scalar=3, is_int=True),
        Case("integers and a fraction", WHOLE, scalar=2.5, is_int=False),
    )
    for name in "add subtract rsubtract multiply true_divide rtrue_divide mod rmod power rpower".split()  # noqa: SIM905
]
REAL = [Cases(f"_npi_{name}", Case("matrices", WIDE, WIDE)) for name in ("copysign", "ldexp", "arctan2", "hypot")]
REAL_WITH_SCALAR = [
    *(
        Cases(f"_npi_{name}_scalar", Case("floats", WIDE, scalar=-1.5, is_int=False))
        for name in ("ldexp", "rldexp", "arctan2")
    ),
    Cases("_npi_rarctan2_scalar", Case("floats", WIDE, scalar=-1.5).computes(lambda x: np.arctan2(-1.5, x))),
    Cases("_npi_copysign_scalar", Case("floats", WIDE, scalar=-1.5).computes(lambda x: np.copysign(x, -1))),
    Cases("_npi_rcopysign_scalar", Case("floats", WIDE, scalar=-1.5, is_int=False).forward_only()),
]
ON_INTEGERS = [
    table
    for name in ("lcm", "bitwise_and", "bitwise_or", "bitwise_xor")
    for table in (
        Cases(f"_npi_{name}", Case("broadcasts", WHOLE, array([4, 6, 3], "int32"))),
        Cases(f"_npi_{name}_scalar", Case("integers", WHOLE, scalar=6)),
    )
]
COMPARISONS = [
    table
    for name in ("equal", "not_equal", "greater", "greater_equal", "less", "less_equal")
    for table in (
        Cases(f"_npi_{name}", Case("broadcasts", array([[1], [2]]), array([1, 2, 3])).forward_only()),
        Cases(
            f"_npi_{name}_scalar",
            Case("floats", array([1, 2, 3]), scalar=2).forward_only(),
            Case("integers and a fraction", array([1, 2, 3], "int32"), scalar=2.5, is_int=False),
        ),
    )
]

WHERE = [
    Cases("_npi_where", Case("broadcasts", TRUTHS, (3,), (2, 1))),
    Cases("_npi_where_lscalar", Case("matrix", TRUTHS, (2, 3), scalar=5.0).computes(lambda c, x: np.where(c, 5, x))),
    Cases("_npi_where_rscalar", Case("matrix", TRUTHS, (2, 3), scalar=5.0).computes(lambda c, x: np.where(c, x, 5))),
    Cases("_npi_where_scalar2", Case("matrix", TRUTHS, x=1.0, y=-2.0)),
]
POLYVAL = Cases("_npi_polyval", Case("cubic", (4,), (2, 3)))
CONSTRAINT = Cases(
    "_npx_constraint_check",
    Case("holds", array([1, 1], "bool")),
    Rejects("fails", TRUTHS, msg="not all true", says="not all true"),
)
SHARE_MEMORY = Cases("_npi_share_memory", Case("two arrays", (2,), (2,)).forward_only())
