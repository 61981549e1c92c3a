"""Names for the arrays that an iterator is given."""

from typing import Any

from mxnet.ndarray.ndarray import NDArray, array
from reglue.core.checks import require
from reglue.core.errors import MXNetTypeError


def _init_data(data: Any, allow_empty: bool, default_name: str) -> list[tuple[str, Any]]:
    """Return pairs of name and array, sorted by name. HDF5 data sets stay on disk."""
    if hasattr(data, "shape") or data is None:
        data = [] if data is None else [data]
    if isinstance(data, list):
        data = {default_name if len(data) == 1 else f"_{i}_{default_name}": each for i, each in enumerate(data)}
    if not isinstance(data, dict):
        raise MXNetTypeError(
            f"{default_name} must be an array, or a list or dict of them, not a {type(data).__name__}."
        )
    require(data or allow_empty, f"There are no arrays for {default_name}.")
    return [(name, data[name] if _is_ready(data[name]) else array(data[name])) for name in sorted(data)]


def _is_ready(source: Any) -> bool:
    return isinstance(source, NDArray) or type(source).__module__.startswith("h5py.")
