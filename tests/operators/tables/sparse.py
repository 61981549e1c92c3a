"""What the operators for sparse arrays mean on dense ones. ``tests/sparse`` has them on sparse ones."""

import numpy as np

from operators.rows import Case, Cases, Rejects, array, integers

SCATTER = [
    Cases("_scatter_plus_scalar", Case("dense", (2, 3), scalar=2.5)),
    Cases("_scatter_minus_scalar", Case("dense", (2, 3), scalar=2.5)),
    Cases("_scatter_elemwise_div", Case("dense", (2, 2), array([[1.0, 2.0], [-4.0, 0.5]]))),
]
RETAIN = Cases(
    "_sparse_retain",
    Case("rows", (4, 2), array([3.0, 1.0]))
    .forward_only()
    .computes(lambda x, rows: x * (np.arange(4)[:, None] % 2 == 1)),
    Rejects("no such row", (4, 2), array([4.0]), says="out of range for 4 rows"),
)
COUNT = Cases(
    "_contrib_getnnz",
    Case("by row", array([[0.0, 2.0], [1.0, 3.0]]), axis=1).forward_only().computes(lambda x: np.array([1, 2])),
    Rejects("no matrix", (3,), says="must be 2D"),
)
EMBEDDING = Cases(
    "_contrib_SparseEmbedding",
    Case("rows", integers((3,), 0, 4), (4, 2), input_dim=4, output_dim=2)
    .forward_only()
    .computes(lambda rows, weight: weight[rows.astype(int)]),
)
