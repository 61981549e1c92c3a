from operators.rows import Case, Cases, Rejects, array, integers, uniform

# Each function's elementwise, broadcasting and scalar operators.
SMOOTH = {
    "elemwise_add": ("broadcast_add", "_plus_scalar"),
    "elemwise_sub": ("broadcast_sub", "_minus_scalar", "_rminus_scalar"),
    "elemwise_mul": ("broadcast_mul", "_mul_scalar"),
    "elemwise_div": ("broadcast_div", "_div_scalar", "_rdiv_scalar"),
    "_mod": ("broadcast_mod", "_mod_scalar", "_rmod_scalar"),
    "_power": ("broadcast_power", "_power_scalar", "_rpower_scalar"),
    "_hypot": ("broadcast_hypot", "_hypot_scalar"),
    "_maximum": ("broadcast_maximum", "_maximum_scalar"),
    "_minimum": ("broadcast_minimum", "_minimum_scalar"),
}
TESTS = [
    "equal",
    "not_equal",
    "greater",
    "greater_equal",
    "lesser",
    "lesser_equal",
    "logical_and",
    "logical_or",
    "logical_xor",
]


def forms(elementwise, broadcasting, *scalars, values, scalar):
    yield Cases(
        elementwise,
        Case("one shape", values((2, 3)), values((2, 3))),
        Rejects("shapes that only broadcast", (2, 3), (1, 3), says=f"use {broadcasting}"),
    )
    yield Cases(broadcasting, Case("both sides stretch", values((2, 1, 2)), values((3, 1))))
    yield from (Cases(name, Case("a number", values((5,)), scalar=scalar)) for name in scalars)


FUNCTIONS = [
    table
    for name, others in SMOOTH.items()
    for table in forms(name, *others, values=lambda shape: uniform(shape, 0.5, 3), scalar=1.7)
]
PREDICATES = [
    table
    for name in TESTS
    for table in forms(f"_{name}", f"broadcast_{name}", f"_{name}_scalar", values=lambda s: integers(s, 0, 3), scalar=1)
]
SIGNED = array([7, -7, 7, -7], "int32"), array([2, 2, -3, -3], "int32")
ON_INTEGERS = [
    Cases(name, Case("integers", *SIGNED)) for name in ("broadcast_div", "broadcast_mod", "broadcast_greater")
]
TIES = [Cases(name, Case("a tie", array([1, 2]), array([1, 3]))) for name in ("_maximum", "_minimum")]
SCALAR_TYPE = Cases("_mul_scalar", Case("takes the array's type", SIGNED[0], scalar=2))
BY_ZERO = Cases("broadcast_mod", Case("by zero", array([7, -7]), array([0])).forward_only())
MISMATCHES = Cases(
    "broadcast_add",
    Rejects("shapes", (2, 3), (2,), says="3 meets 2"),
    Rejects("types", (2,), uniform((2,), dtype="float64"), says="Types are never promoted"),
)
ADD_N = Cases("add_n", Case("three", (2, 2), (2, 2), (2, 2)), Case("one", (2,)))
