import numpy as np

from operators.rows import Case, Cases, Rejects, array, integers, uniform

N = 4000
# The attributes, the names that they have as inputs, and the mean and variance.
DISTRIBUTIONS = {
    "uniform": ({"low": -1, "high": 5}, "low high", 2, 3),
    "normal": ({"loc": 1, "scale": 2}, "mu sigma", 1, 4),
    "gamma": ({"alpha": 3, "beta": 2}, "alpha beta", 6, 12),
    "exponential": ({"lam": 4}, "lam", 1 / 4, 1 / 16),
    "poisson": ({"lam": 3}, "lam", 3, 3),
    "negative_binomial": ({"k": 3, "p": 0.25}, "k p", 9, 36),
    "generalized_negative_binomial": ({"mu": 2, "alpha": 0.5}, "mu alpha", 2, 4),
}
SAMPLERS = [
    table
    for name, (attrs, inputs, *moments) in DISTRIBUTIONS.items()
    for table in (
        Cases(
            f"_random_{name}", *(Case(t, **attrs, shape=(N,), dtype=t).draws(*moments) for t in ("float16", "float64"))
        ),
        Cases(f"_random_{name}_like", Case("a matrix", (2, N), **attrs).draws(*moments)),
        Cases(
            f"_sample_{name}",
            Case("arrays", **{k: array([v]) for k, v in zip(inputs.split(), attrs.values())}, shape=(N,)).draws(
                *moments
            ),
        ),
    )
]
ROWS = Cases(
    "_sample_normal",
    Case("each row has its own", array([0, 10]), array([1, 3]), shape=(2, N)).draws([0, 10], [1, 9]),
    Rejects("other shapes", (2,), (3,), says="must be the same"),
)
POISSON_LIMIT = Cases(
    "_random_generalized_negative_binomial", Case("no dispersion", mu=3, alpha=0, shape=(N,)).draws(3, 3)
)
BAD_PARAMETERS = Cases(
    "_random_normal",
    Rejects("a negative scale", scale=-1, shape=(2,), says="scale must be above 0"),
    Rejects("integers", shape=(2,), dtype="int32", says="floating-point"),
)
RANDINT = Cases(
    "_random_randint",
    Case("a die", low=1, high=7, shape=(N,)).draws(3.5, 35 / 12),
    Rejects("an empty range", low=1, high=1, shape=(1,), says="low must be below high"),
)
MULTINOMIAL = Cases(
    "_sample_multinomial",
    Case("rows", array([[0.5, 0, 0.5], [0.1, 0.9, 0]]), shape=(N,)).draws([1, 0.9], [1, 0.09]),
    Case("a certain draw", array([[0, 1], [1, 0]]), shape=(2,), get_prob=True),
)
SHUFFLE = Cases("_shuffle", Case("keeps the values", array(np.arange(N) % 4)).draws(1.5, 1.25))
CHANCES = np.diff(np.log(np.arange(1, 7))) / np.log(6)
MEAN = CHANCES @ np.arange(5)
ZIPFIAN = Cases(
    "_sample_unique_zipfian",
    Case("first draws", range_max=5, shape=(N, 1)).draws(MEAN, CHANCES @ (np.arange(5) - MEAN) ** 2),
    Case("each class once", range_max=4, shape=(N, 4)).draws(1.5, 1.25),
    Rejects("more than there are", range_max=2, shape=(1, 3), says="at most 2"),
)
REAL, COUNTS, POSITIVE, CHANCE = (
    uniform((2, 3), 1, 2),
    integers((2, 3), 0, 5),
    uniform((2,), 1, 3),
    uniform((2,), 0.2, 0.8),
)
DENSITIES = [
    Cases(f"_random_pdf_{name}", Case("density", *inputs), Case("logarithm", *inputs, is_log=True))
    for name, inputs in {
        "uniform": (REAL, CHANCE, uniform((2,), 2, 3)),
        "normal": (REAL, (2,), POSITIVE),
        "gamma": (REAL, POSITIVE, POSITIVE),
        "exponential": (REAL, POSITIVE),
        "poisson": (COUNTS, POSITIVE),
        "negative_binomial": (COUNTS, POSITIVE, CHANCE),
        "generalized_negative_binomial": (COUNTS, POSITIVE, CHANCE),
        "dirichlet": (array([[[0.2, 0.8], [0.5, 0.5]], [[0.9, 0.1], [0.3, 0.7]]]), uniform((2, 2), 1, 3)),
    }.items()
]
