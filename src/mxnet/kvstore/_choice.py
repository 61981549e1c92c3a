"""Whether training needs a store, and whether the optimizer runs in it."""

from collections.abc import Mapping
from typing import Any

from mxnet.kvstore.base import DISTRIBUTED, KVStoreBase, create
from mxnet.kvstore.distributed import DistributedStore
from reglue.core import settings
from reglue.core.errors import MXNetTypeError

_LARGE = 2**24  # elements; MXNet updates on the devices if a 'local' store would hold a larger parameter


def is_distributed(kvstore: Any) -> bool:
    name = kvstore if isinstance(kvstore, str) else kvstore.type if isinstance(kvstore, DistributedStore) else ""
    return name.lower() in DISTRIBUTED or name.startswith("dist")


def sum_gradients(store: Any, keys: list[Any], gradients: list[Any], weights: list[Any] | None) -> None:
    """Leave the sums in ``gradients``, or, if the store runs the optimizer, the new values in ``weights``."""
    if isinstance(store, DistributedStore):
        if keys:
            store.pushpull(keys, gradients, out=weights)
    else:  # a custom store need only take one key at a time
        for place, key in enumerate(keys):
            store.pushpull(key, gradients[place], out=weights and weights[place], priority=-place)


def choose(kvstore: Any, num_device: int, arg_params: Mapping[str, Any]) -> tuple[Any, bool]:
    """Return the store or None, and whether it should update the weights."""
    if not (kvstore is None or isinstance(kvstore, str | KVStoreBase)):
        raise MXNetTypeError(f"kvstore must be a name, a KVStore or None, but it is {kvstore!r}.")
    if kvstore is None or (isinstance(kvstore, str) and num_device == 1 and not is_distributed(kvstore)):
        return None, False
    store = create(kvstore) if isinstance(kvstore, str) else kvstore
    large = kvstore == "local" and any(array.size > _LARGE for array in arg_params.values())
    if any(array._is_sparse for array in arg_params.values()) and store.is_capable(KVStoreBase.OPTIMIZER):
        return store, True  # so that the contexts need only the rows that they use
    wanted = settings.UPDATE_ON_KVSTORE.get() and not large
    # Every worker has the same sums, so each can update its own weights.
    return store, bool(wanted and not is_distributed(store) and store.is_capable(KVStoreBase.OPTIMIZER))
