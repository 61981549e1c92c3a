from math import gamma, pi, sqrt

from operators.rows import Case, Cases, Rejects, array

MANY, TWO_ROWS = (4000,), (2, 2000)
COLUMN = array([[1], [3]])

CONTINUOUS = [
    Cases(
        "_npi_uniform",
        Case("numbers", low=1, high=4, size=MANY).draws(2.5, 0.75),
        Case("an array", COLUMN, low=0, high=None, size=TWO_ROWS).draws([0.5, 1.5], [1 / 12, 0.75]),
        Rejects("size", (3,), low=None, high=1, size=(2,), says="broadcast"),
    ),
    Cases("_npi_uniform_n", Case("leading axes", array([0, 0]), low=None, high=2, size=(2000,)).draws(1, 1 / 3)),
    Cases(
        "_npi_normal",
        Case("two arrays", COLUMN, COLUMN, loc=None, scale=None, size=TWO_ROWS).draws([1, 3], [1, 9]),
        Rejects("negative scale", loc=0, scale=-1, says="scale must be at least 0"),
    ),
    Cases("_npi_normal_n", Case("numbers", loc=1, scale=2, size=MANY, dtype="float64").draws(1, 4)),
    Cases("_npi_gumbel", Case("numbers", loc=1, scale=2, size=MANY).draws(1 + 2 * 0.5772157, 4 * pi**2 / 6)),
    Cases("_npi_logistic", Case("numbers", loc=1, scale=2, size=MANY).draws(1, 4 * pi**2 / 3)),
    Cases("_npi_gamma", Case("an array", COLUMN, shape=None, scale=2, size=TWO_ROWS).draws([2, 6], [4, 12])),
    Cases("_npi_exponential", Case("number", scale=2, size=MANY).draws(2, 4)),
    Cases("_npi_rayleigh", Case("number", scale=2, size=MANY).draws(2 * sqrt(pi / 2), 2 * (4 - pi))),
    Cases("_npi_weibull", Case("number", a=2, size=MANY).draws(gamma(1.5), 1 - gamma(1.5) ** 2)),
    Cases("_npi_pareto", Case("number", a=11, size=MANY).draws(0.1, 11 / 900), Rejects("zero", a=0, says="above 0")),
    Cases("_npi_powerd", Case("number", a=3, size=MANY).draws(0.75, 3 / 80)),
]

DISCRETE = [
    Cases(
        "_npi_bernoulli",
        Case("a probability", prob=0.2, logit=None, is_logit=False, size=MANY).draws(0.2, 0.16),
        Case("logits", array([0]), prob=None, logit=None, is_logit=True, size=MANY).draws(0.5, 0.25),
    ),
    Cases(
        "_npi_choice",
        Case("evenly", a=4, size=MANY).draws(1.5, 1.25),
        Case("with chances", array([0.2, 0, 0.8]), a=3, size=MANY, weighted=True).draws(1.6, 0.64),
        Case("without replacement", a=2000, size=(1000,), replace=False).draws(999.5, 2000**2 / 12),
        Rejects("too many", a=2, size=(3,), replace=False, says="3 different items"),
    ),
    # Over all three counts: the mean is 10 / 3, and the mean square is that of 4 + 1.6, 9 + 2.1 and 25 + 2.5.
    Cases("_npi_multinomial", Case("dice", n=10, pvals=(0.2, 0.3, 0.5), size=MANY).draws(10 / 3, 44.2 / 3 - 100 / 9)),
]
