import numpy as np

from operators.rows import Case, Cases, Rejects, array, integers, uniform

DOMAINS = {
    (
        -3,
        3,
    ): "abs negative square relu sin cos sinh cosh tanh arctan arcsinh degrees radians exp expm1 sigmoid softsign erf",
    (-0.9, 0.9): "tan arcsin arccos arctanh erfinv log1p",
    (0.2, 4): "log log2 log10 sqrt rsqrt cbrt rcbrt reciprocal gamma gammaln",
    (1.1, 4): "arccosh",
}
SMOOTH = [
    Cases(
        name, Case("float32", uniform((2, 3), *domain)), Case("float64", uniform((3,), *domain, "float64")).within(1e-6)
    )
    for domain, names in DOMAINS.items()
    for name in names.split()
]
HALVES = array([-2.5, -1.5, -0.7, -0.5, 0, 0.49999997, 0.5, 1.5, 2.5, 2.7])
STEPS = [
    Cases(name, Case("around halves", HALVES))
    for name in [
        "sign",
        "round",
        "rint",
        "ceil",
        "floor",
        "trunc",
        "fix",
        "logical_not",
        "_contrib_round_ste",
        "_contrib_sign_ste",
    ]
]
ON_INTEGERS = [
    Cases(name, Case("integers", array([1, 8, 9, 27], "int32")))
    for name in ["abs", "negative", "square", "relu", "sign", "floor", "round", "sqrt", "cbrt", "log", "logical_not"]
]
ON_HALVES = [Cases(name, Case("float16", uniform((4,), 0.5, 2, "float16"))) for name in ("exp", "sqrt", "tanh")]
LEFT_OF_ZERO = [
    Cases(name, Case("negative", array([-2.5, -1.5, -0.3]))) for name in ("gamma", "gammaln", "cbrt", "rcbrt")
]
AT_KINKS = [Cases(name, Case("at 0", array([0]))) for name in ("abs", "relu")]
CLIP = Cases(
    "clip",
    Case("the bounds pass gradients", array([-1, 0, 0.5, 1, 2]), a_min=0, a_max=1),
    Case("open above", (4,), a_min=0, a_max=1e30),
    Case("integers", integers((6,), -9, 9, "int32"), a_min=-2, a_max=3),
    Case("beyond the type", array([0, 200], "uint8"), a_min=-5, a_max=999).computes(np.copy),
    Rejects("one bound", (2,), a_min=0, says="a_max is required"),
)
HARD_SIGMOID = Cases("hard_sigmoid", Case("defaults", uniform((6,), -4, 4)), Case("steep", (6,), alpha=2, beta=0.1))
SMOOTH_L1 = Cases("smooth_l1", Case("both parts", (8,), scalar=1.5))
QUADRATIC = Cases("_contrib_quadratic", Case("all terms", (2, 2), a=2, b=-1, c=0.5))
DIV_SQRT_DIM = Cases("_contrib_div_sqrt_dim", Case("last axis", (2, 3)))
