"""Whether training needs a store, and whether the optimizer runs in it."""

import os
from collections.abc import Mapping
from typing import Any

from mxnet.kvstore.base import KVStoreBase, create
from reglue.core.errors import MXNetTypeError

_LARGE = 2**24  # elements; MXNet updates on the devices if a 'local' store would hold a larger parameter


def choose(kvstore: Any, num_device: int, arg_params: Mapping[str, Any]) -> tuple[Any, bool]:
    """Return the store or None, and whether it should update the weights."""
    if not (kvstore is None or isinstance(kvstore, str | KVStoreBase)):
        raise MXNetTypeError(f"kvstore must be a name, a KVStore or None, but it is {kvstore!r}.")
    if kvstore is None or (isinstance(kvstore, str) and num_device == 1 and "dist" not in kvstore):
        return None, False
    store = create(kvstore) if isinstance(kvstore, str) else kvstore
    large = kvstore == "local" and any(array.size > _LARGE for array in arg_params.values())
    wanted = int(os.environ.get("MXNET_UPDATE_ON_KVSTORE", "1")) and not large
    return store, bool(wanted and store.is_capable(KVStoreBase.OPTIMIZER))
