"""Updates with sparse arrays. The optimizer works on dense ones, which in a lazy update are the gradient's rows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal

from mxnet.ndarray.ndarray import NDArray
from reglue.array.array import Array
from reglue.array.sparse import SparseArray, warn_of_densifying, whole
from reglue.core.checks import require
from reglue.ops.sparse.layouts import Rows
from reglue.ops.sparse.updates import lending_rows
from reglue.trace.tree import mapped

# What a row_sparse gradient updates: every row; its own rows; or its own rows, at a rate that depends on them all.
Reach = Literal["all", "rows", "rows by norms"]


def _mapped(function: Callable[[Any], Any], state: Any) -> Any:
    return mapped(lambda each: function(each) if isinstance(each, Array) else each, state)


def has_sparse(*arrays: Any) -> bool:
    return any(
        has_sparse(*each) if isinstance(each, tuple | list) else isinstance(each, SparseArray) for each in arrays
    )


@contextmanager
def as_dense(name: str, reach: Reach, weight: Any, grad: Any, state: Any) -> Iterator[tuple[Any, Any, Any]]:
    """Yield a dense weight, gradient and state. What is written to them reaches the real ones."""
    layout = grad._data.contents if isinstance(grad, SparseArray) else None
    require(grad.shape == weight.shape, f"A weight is {weight.shape}, but its gradient is {grad.shape}.")
    if not isinstance(layout, Rows) or reach == "all":
        if layout is not None:
            warn_of_densifying(name, [layout])
            grad = NDArray._wrap(layout.dense(), grad._ctx)
        weight, state = _mapped(lambda array: array._wrap(whole(array), array._ctx), (weight, state))
        yield weight, grad, state
        return
    compact = reach == "rows"
    with lending_rows(layout.keys(), compact) as lend:
        weight, state = _mapped(lambda array: NDArray._wrap(lend(whole(array)), array._ctx), (weight, state))
        yield weight, NDArray._wrap(layout.values if compact else layout.dense(), grad._ctx), state
