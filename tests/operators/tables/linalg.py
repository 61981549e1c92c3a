from itertools import product

import numpy as np

from operators.rows import Case, Cases, Rejects, array

FLAGS = list(product((False, True), repeat=2))


def positive_definite(stream):
    a = stream.uniform(-1, 1, (2, 3, 3))
    return array(a @ a.swapaxes(1, 2) + np.eye(3))


def triangular(lower):
    return lambda stream: array((np.tril if lower else np.triu)(stream.uniform(-1, 1, (2, 2, 2))) + 2 * np.eye(2))


def operands(a, b, batch=()):
    return (*batch, *((3, 2) if a else (2, 3))), (*batch, *((4, 3) if b else (3, 4)))


DOT = Cases(
    "dot",
    *(Case(f"transposed {a} {b}", *operands(a, b), transpose_a=a, transpose_b=b) for a, b in FLAGS),
    Case("vectors", (3,), (3,)),
    Case("a matrix and a vector", (2, 3), (3,)),
    Case("more axes", (2, 1, 3), (3, 2, 2)),
    Case("more axes, transposed", (3, 1, 2), (2, 2, 3), transpose_a=True, transpose_b=True),
    Rejects("inner sizes", (2, 3), (4, 2), says="lhs has 3 elements, but rhs has 4"),
)
BATCH_DOT = Cases(
    "batch_dot",
    *(Case(f"transposed {a} {b}", *operands(a, b, (2,)), transpose_a=a, transpose_b=b) for a, b in FLAGS),
    Case("two batch axes", (2, 1, 1, 2), (2, 1, 2, 2)),
    Rejects("no broadcasting", (1, 2, 2), (3, 2, 2), says="batch axes must be the same"),
)
KHATRI_RAO = Cases(
    "khatri_rao",
    Case("three", (2, 2), (1, 2), (3, 2)).computes(lambda *m: np.einsum("ac,bc,dc->abdc", *m).reshape(6, 2)),
    Rejects("other columns", (2, 2), (2, 3), says="same number of columns"),
)
GEMM2 = Cases(
    "_linalg_gemm2",
    *(Case(f"transposed {a} {b}", *operands(a, b), transpose_a=a, transpose_b=b, alpha=2) for a, b in FLAGS),
    Case("rows first", (2, 2, 1, 3), (3, 2, 1, 2), axis=0),
)
GEMM = Cases(
    "_linalg_gemm",
    Case("scaled", (2, 2, 3), (2, 1, 3), (2, 2, 1), transpose_b=True, alpha=2, beta=-3),
    Rejects("another C", (2, 3), (3, 2), (1, 2), says="C is (1, 2), but must be (2, 2)"),
)
SYRK = Cases("_linalg_syrk", Case("rows", (2, 3), alpha=2), Case("columns", (2, 1, 2), transpose=True))
TRIANGULAR = [
    Cases(
        name,
        *(
            Case(
                f"transposed {t}, right {r}, lower {low}",
                triangular(low),
                (2, 2, 2),
                transpose=t,
                rightside=r,
                lower=low,
                alpha=2,
            )
            for (t, r), low in product(FLAGS, (False, True))
        ),
    )
    for name in ("_linalg_trmm", "_linalg_trsm")
]
POTRF = Cases(
    "_linalg_potrf",
    Case("lower", positive_definite),
    Case("upper", positive_definite, lower=False),
    Rejects("indefinite", array([[1, 2], [2, 1]]), says="not positive definite"),
    Rejects("not square", (2, 3), says="must be square"),
)
POTRI = Cases("_linalg_potri", Case("lower", triangular(True)), Case("upper", triangular(False), lower=False))
INVERSE = Cases(
    "_linalg_inverse", Case("a batch", triangular(True)), Rejects("singular", array([[1, 1], [1, 1]]), says="singular")
)
NUMBERS = [
    Cases(name, Case("a batch", positive_definite), Case("one matrix", array([[1, 3], [2, 1]])))
    for name in ("_linalg_det", "_linalg_slogdet", "_linalg_sumlogdiag")
]
GELQF = Cases(
    "_linalg_gelqf", Case("wide", (2, 2, 3)).within(1e-4), Rejects("tall", (3, 2), says="more rows than columns")
)
SYEVD = Cases("_linalg_syevd", Case("a batch", positive_definite).within(1e-3))
OFFSETS = [{"offset": 0}, {"offset": 1}, {"offset": -1}]
PARTS = [
    Cases(name, *(Case(str(attrs), shape, **attrs) for attrs in OFFSETS + more))
    for name, shape, more in (
        ("_linalg_extractdiag", (2, 3, 3), []),
        ("_linalg_makediag", (2, 2), []),
        ("_linalg_extracttrian", (3, 3), [{"lower": False}]),
        ("_linalg_maketrian", (2, 3), [{"lower": False}]),
    )
]
