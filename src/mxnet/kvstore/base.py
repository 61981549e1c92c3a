"""What a store must do for a trainer, and how stores are found by name."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, TypeVar

from mxnet import registry
from mxnet._frontend.types import Path
from mxnet.base import _as_list
from mxnet.ndarray.ndarray import NDArray
from reglue.core.checks import one_of
from reglue.core.errors import MXNetError, MXNetTypeError, entry_point, suggestion

if TYPE_CHECKING:
    from mxnet.optimizer import Optimizer

if TYPE_CHECKING:
    from mxnet.kvstore.kvstore import KVStore

__all__ = ["KVStoreBase", "TestStore", "create"]

K = TypeVar("K", bound=type)
Keys = int | str | Sequence[int] | Sequence[str]
Values = NDArray | Sequence[NDArray | Sequence[NDArray]]  # for each key, an array or one for each device
_LOCAL = ("local", "device", "local_update_cpu", "local_allreduce_cpu", "local_allreduce_device")
DISTRIBUTED = ("dist_sync", "dist_device_sync", "nccl", "horovod", "dist", "dist_sync_device")


class KVStoreBase:
    """The interface of a store, which sums gradients over devices and hands out the result."""

    OPTIMIZER = "optimizer"
    kv_registry: ClassVar[dict[str, Any]] = {}

    @staticmethod
    def register(klass: K) -> K:
        """Decorate a subclass, so that ``create`` knows its lower-case name."""
        registry.enter(KVStoreBase.kv_registry, "kvstore", klass, klass.__name__)
        return klass

    def _lacks(self, what: str) -> NoReturn:
        raise NotImplementedError(f"{self.__class__.__name__} does not provide {what}.")

    def broadcast(self, key: Keys, value: Values, out: Values, priority: int = 0) -> None:
        """Copy the first worker's ``value`` into each array of ``out``."""
        self._lacks("broadcast")

    def pushpull(self, key: Keys, value: Values, out: Values | None = None, priority: int = 0) -> None:
        """Sum the arrays of ``value`` into each array of ``out``, or else back into ``value``."""
        self._lacks("pushpull")

    def is_capable(self, capability: str) -> bool:
        """Say whether the store has a capability. The only one is ``OPTIMIZER``."""
        self._lacks("is_capable")

    def set_optimizer(self, optimizer: Optimizer) -> None:
        """Make the store treat what is pushed as gradients of what it holds."""
        self._lacks("set_optimizer")

    def save_optimizer_states(self, fname: Path, dump_optimizer: bool = False) -> None:
        """Write the optimizer's states, and with ``dump_optimizer`` its settings too."""
        self._lacks("save_optimizer_states")

    def load_optimizer_states(self, fname: Path) -> None:
        """Read what ``save_optimizer_states`` wrote."""
        self._lacks("load_optimizer_states")

    @property
    def type(self) -> str:
        """The name of this kind of store."""
        self._lacks("type")

    @property
    def rank(self) -> int:
        """The number of this worker, from 0."""
        self._lacks("rank")

    @property
    def num_workers(self) -> int:
        """How many processes share the store."""
        self._lacks("num_workers")


def total(arrays: Any) -> Any:
    """Add up arrays on the context of the first."""
    first, *others = _as_list(arrays)
    return sum((other.as_in_context(first.context) for other in others), first)


def hand_out(value: Any, targets: Any) -> None:
    for target in _as_list(targets):
        if target is not value:
            value.copyto(target)


@KVStoreBase.register
class TestStore(KVStoreBase):
    """The smallest store that a trainer can use. It keeps nothing, and shows what a custom store needs."""

    __test__ = False
    type, rank, num_workers = "teststore", 0, 1

    def broadcast(self, key: Keys, value: Values, out: Values, priority: int = 0) -> None:
        """Copy ``value`` into each array of ``out``."""
        hand_out(value, out)

    def pushpull(self, key: Keys, value: Values, out: Values | None = None, priority: int = 0) -> None:
        """Sum the arrays of ``value`` into each array of ``out``, or else back into ``value``."""
        hand_out(total(value), value if out is None else out)

    @staticmethod
    def is_capable(capability: str) -> bool:
        """It cannot run an optimizer."""
        one_of("capability", capability.lower(), [KVStoreBase.OPTIMIZER])
        return False


@entry_point
def create(name: str = "local") -> KVStore:
    """Return a new store, which sums gradients over devices and workers. A Trainer or a Module also takes the name
    itself.

    Args:
        name: "local" or "device" for the devices of one process; "dist_sync", "dist_device_sync", "nccl" or "horovod"
            for several processes; or the name of a registered class. There is no "dist_async".

    Example:
        >>> store = mx.kv.create("local")
        >>> store.type, store.rank, store.num_workers
        ('local', 0, 1)
    """
    # Imported late, since they subclass KVStoreBase.
    from mxnet.kvstore.distributed import DistributedStore
    from mxnet.kvstore.kvstore import KVStore

    if not isinstance(name, str):
        raise MXNetTypeError(f"name must be a string, but it is {name!r}.")
    name, custom = name.lower(), KVStoreBase.kv_registry
    if name in custom:
        return custom[name]()  # type: ignore[no-any-return]
    if name in DISTRIBUTED:
        return DistributedStore(name)
    if "async" in name:
        raise MXNetError(f"{name} needs parameter servers, which reglue does not have. Use dist_sync.")
    if name not in _LOCAL:
        known = [*_LOCAL[:2], *DISTRIBUTED[:4], *custom]
        raise MXNetError(f"There is no kvstore {name!r}.{suggestion(name, known)} The choices are {', '.join(known)}.")
    return KVStore(name)
