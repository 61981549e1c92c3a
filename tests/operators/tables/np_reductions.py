import numpy as np

from operators.rows import Case, Cases, Rejects, array, integers, uniform

WHOLE, TRUTHS = integers((2, 3), 1, 9, "int32"), array([[1, 0, 1], [0, 0, 1]], "bool")

OVER_AXES = [
    Cases(
        name,
        Case("everything gives a scalar", (2, 3)),
        Case("two axes, kept", (2, 3, 2), axis=(0, -1), keepdims=True),
        Rejects("no such axis", (2, 3), axis=2, says="axis is 2"),
    )
    for name in ("_np_sum", "_np_prod", "_np_max", "_np_min", "_npi_mean")
]
SUM = Cases(
    "_np_sum",
    Case("no axes", (2, 3), axis=()),
    Case("counts booleans", TRUTHS),
    Case("keeps an integer type", WHOLE, axis=0),
    Case("of nothing", (0, 3), axis=0).forward_only(),
    Case("from a start", (2, 3), axis=1, initial=2).computes(lambda a: a.sum(1, initial=2)),
)
MAX = Cases(
    "_np_max",
    Case("ties all get the gradient", array([1, 3, 3])),
    Case("from a start", array([[1, 2], [3, 4]]), axis=1, initial=2.5).computes(lambda a: a.max(1, initial=2.5)),
    Rejects("of nothing", (0, 3), axis=0, says="empty"),
)
MEAN = Cases("_npi_mean", Case("of integers", WHOLE, axis=1), Case("of booleans", TRUTHS))
TRUTH = [Cases(name, Case("all axes", TRUTHS), Case("one axis", TRUTHS, axis=0)) for name in ("_np_all", "_np_any")]
POSITIONS = [
    Cases(name, Case("flattened", (2, 3)).forward_only(), Case("one axis", (2, 3), axis=-1).forward_only())
    for name in ("_npi_argmax", "_npi_argmin")
]
SPREAD = [
    Cases(
        f"_npi_{name}",
        Case("everything", (2, 3)).forward_only(),
        Case("unbiased", (2, 3), axis=1, ddof=1).computes(lambda a, name=name: getattr(np, name)(a, 1, ddof=1)),
    )
    for name in ("std", "var")
]
AVERAGE = Cases(
    "_npi_average",
    Case("plain", (2, 3), axis=0, weighted=False),
    Case("weights along an axis", (2, 3), uniform((3,), 1, 2), axis=1),
    Case("with the sum of the weights", (2, 3), uniform((2, 3), 1, 2), returned=True).forward_only(),
    Rejects("weights that do not fit", (2, 3), (2,), axis=1, says="weights is (2,)"),
)
PERCENTILE = Cases(
    "_npi_percentile",
    *(
        Case(way, (2, 6), q_scalar=35, axis=1, interpolation=way).forward_only()
        for way in ("linear", "lower", "higher", "midpoint", "nearest")
    ),
    Case("several", (2, 6), array([0, 50, 100]), keepdims=True).forward_only(),
    Rejects("beyond 100", (3,), q_scalar=101, says="from 0 to 100"),
)

DOT = Cases(
    "_np_dot",
    Case("vectors", (3,), (3,)),
    Case("matrices", (2, 3), (3, 2)),
    Case("a scalar", (), (2, 2)),
    Case("stacks", (2, 2, 3), (2, 3, 2)),
    Rejects("sizes", (2, 3), (2, 3), says="same sizes"),
)
MATMUL = Cases(
    "_npi_matmul",
    Case("broadcasts", (2, 1, 2, 3), (2, 3, 1)).computes(np.matmul),
    Case("a vector first", (3,), (2, 3, 2)),
    Case("a vector last", (2, 3), (3,)),
    Rejects("a scalar", (), (2,), says="no scalars"),
)
TENSORDOT = [
    Cases("_npi_tensordot", Case("two pairs", (2, 3, 4), (3, 2, 2), a_axes_summed=(1, 0), b_axes_summed=(0, -1))),
    Cases("_npi_tensordot_int_axes", Case("outer", (2,), (3,), axes=0), Case("two", (2, 2, 3), (2, 3), axes=2)),
]
EINSUM = Cases(
    "_npi_einsum",
    Case("batched", (2, 2, 3), (2, 3), subscripts="...ij,...j->...i", num_args=2),
    Case("trace", (3, 3), subscripts="ii", num_args=1),
)


def definite(stream):
    root = stream.uniform(-1, 1, (2, 3, 3))
    return (root @ root.transpose(0, 2, 1) + np.eye(3)).astype("float32")


NORM = Cases(
    "_npi_norm",
    Case("flattened", (2, 3), flag=-2).forward_only(),
    Case("of rows", (2, 3), ord=3, axis=(1,)).computes(lambda a: np.linalg.norm(a, 3, 1)),
    Case("largest row sum", (2, 3), ord=np.inf, axis=(0, 1)).computes(lambda a: np.linalg.norm(a, np.inf)),
    Case("nuclear", (2, 3), axis=(0, 1), flag=2).computes(lambda a: np.linalg.norm(a, "nuc")),
)
DIAGONAL = array([[2, 0], [0, 3]])
LINALG = [
    Cases("_npi_svd", Case("wide", (2, 2, 3)).within(1e-3), Rejects("tall", (3, 2), says="no more rows")),
    Cases("_npi_cholesky", Case("stack", definite), Rejects("not square", (2, 3), says="square")),
    Cases("_npi_eig", Case("diagonal", DIAGONAL).forward_only()),
    Cases("_npi_eigvals", Case("triangular", array([[2, 1], [0, 3]])).forward_only()),
    Cases("_npi_eigh", Case("reads one triangle", array([[2, 9], [0, 3]]), UPLO="L").forward_only()),
    Cases("_npi_eigvalsh", Case("stack", definite, UPLO="U").forward_only()),
    Cases("_npi_pinv", Case("tall", (3, 2), array(1e-6)).forward_only()),
    Cases("_npi_pinv_scalar_rcond", Case("cuts off", array([[2, 0, 0], [0, 0.1, 0]]), rcond=0.5).forward_only()),
    Cases(
        "_npi_solve",
        Case("vectors", definite, (2, 3)).computes(lambda a, b: np.linalg.solve(a, b[..., None])[..., 0]).within(1e-4),
        Case("matrices", definite, (2, 3, 2)),
        Rejects("singular", array([[1, 1], [1, 1]]), (2,), says="singular"),
    ),
    Cases("_npi_tensorinv", Case("one leading axis", uniform((4, 2, 2), -2, 2), ind=1).within(1e-3)),
    Cases("_npi_tensorsolve", Case("moves an axis", (4, 2, 2), (2, 2), a_axes=(0,)).within(1e-3)),
]
