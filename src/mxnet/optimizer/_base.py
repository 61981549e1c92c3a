"""What all optimizers share: rates, counts and states.

Saved states hold optimizers whole, so the names of their fields are part of a file format.
"""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any, ClassVar, TypedDict, TypeVar

import torch

from mxnet import registry
from mxnet.lr_scheduler import LRScheduler
from mxnet.ndarray.ndarray import NDArray
from mxnet.optimizer._rows import Reach, as_dense, has_sparse
from mxnet.symbol.symbol import Symbol
from reglue.array import tape
from reglue.array.sparse import SparseArray
from reglue.core import settings
from reglue.core.checks import one_of, refuse_keywords, require
from reglue.core.errors import MXNetTypeError
from reglue.core.modes import state as modes
from reglue.core.storage import writable
from reglue.ops.formulas import Hyperparameters, Tensors

K = TypeVar("K", bound=type)
_HALVES = (torch.float16, torch.bfloat16)


class CommonOptions(TypedDict, total=False):
    """The keywords of ``Optimizer`` that no subclass names in its own signature."""

    rescale_grad: float
    param_idx2name: dict[Any, str] | None
    wd: float
    clip_gradient: float | None
    lr_scheduler: LRScheduler | None
    sym: Symbol | None
    begin_num_update: int
    param_dict: dict[Any, Any] | None


class OtherOptions(CommonOptions, total=False):
    """All keywords of ``Optimizer`` but the rate, for a subclass that has its own default."""

    multi_precision: bool


class Options(OtherOptions, total=False):
    """All keywords of ``Optimizer``."""

    learning_rate: float | None


class Optimizer:
    """The base of optimizers, whose arguments they all take. A subclass writes ``create_state`` and ``update``.

    Give one, or its lower-case name, to ``gluon.Trainer`` or ``Module.fit``. In the formulas of the subclasses,
    ``grad`` is the gradient after ``rescale_grad`` and ``clip_gradient``, ``t`` counts the updates from 1, and states
    start at zero.

    Args:
        rescale_grad: A factor on every gradient. ``Trainer.step`` divides it by the batch size.
        param_idx2name: The names of the parameters by their indices. Of those named here, only the ones that end in
            "_weight" or "_gamma" decay by default. A Module gives this; under a Trainer, every parameter decays.
        wd: The weight decay. Each optimizer's formula shows where it enters.
        clip_gradient: Limit each element of the rescaled gradient to this size. To limit the norm, use
            ``gluon.utils.clip_global_norm``.
        learning_rate: The rate, ``lr``. None means the scheduler's, or else 0.01.
        lr_scheduler: A schedule from ``mx.lr_scheduler``. A ``learning_rate`` replaces its ``base_lr``, even one that
            is only a default, as Adam's is. So give both the same rate.
        sym: A Symbol whose variables' ``lr_mult`` and ``wd_mult`` apply.
        begin_num_update: The count of updates to start from, when resuming.
        multi_precision: Update half-precision weights through a float32 copy.
        param_dict: Gluon parameters by their indices, whose ``lr_mult`` and ``wd_mult`` apply. A Trainer gives this.

    Example:
        >>> class Plain(mx.optimizer.Optimizer):
        ...     def update(self, index, weight, grad, state):
        ...         weight -= self.learning_rate * self.rescale_grad * grad
        >>> weight = nd.array([1])
        >>> mx.optimizer.get_updater(Plain(learning_rate=0.25))(0, nd.array([2]), weight)
        >>> weight.asnumpy().tolist()
        [0.5]
    """

    opt_registry: ClassVar[dict[str, type["Optimizer"]]] = {}
    _decayed: ClassVar[tuple[str, ...]] = ("_weight", "_gamma")  # which names in param_idx2name decay by default
    _master_position: ClassVar[int] = 0  # 0 if a state is (float32 copy, state), and 1 if it is the reverse

    def __init__(
        self,
        rescale_grad: float = 1.0,
        param_idx2name: dict[Any, str] | None = None,
        wd: float = 0.0,
        clip_gradient: float | None = None,
        learning_rate: float | None = None,
        lr_scheduler: LRScheduler | None = None,
        sym: Symbol | None = None,
        begin_num_update: int = 0,
        multi_precision: bool = False,
        param_dict: dict[Any, Any] | None = None,
        **unknown: Any,
    ) -> None:
        refuse_keywords(type(self), unknown)
        self.rescale_grad, self.wd, self.clip_gradient = rescale_grad, wd, clip_gradient
        self.lr: Any = 0.01 if learning_rate is None and lr_scheduler is None else learning_rate
        self.lr_scheduler = lr_scheduler
        if lr_scheduler is not None and learning_rate is not None and lr_scheduler.base_lr != learning_rate:
            problem = f"learning_rate ({learning_rate}) replaces the scheduler's base_lr ({lr_scheduler.base_lr})."
            warnings.warn(problem, stacklevel=3)
            lr_scheduler.base_lr = learning_rate
        self.num_update = self.begin_num_update = begin_num_update
        self._all_index_update_counts: dict[int, dict[Any, int]] = {}
        self._set_current_context(0)
        self.multi_precision, self.aggregate_num, self.allow_np_array = multi_precision, 0, modes.np_array
        self.idx2name, self.param_dict = dict(param_idx2name or {}), param_dict or {}
        self.sym_info: tuple[Any, ...] = () if sym is None else (sym.attr_dict(), sym.list_arguments())
        self.set_lr_mult({})
        self.set_wd_mult({})

    @staticmethod
    def register(klass: K) -> K:
        """Decorate a subclass, so that its lower-case name stands for it."""
        registry.enter(Optimizer.opt_registry, "optimizer", klass, klass.__name__)
        return klass

    @staticmethod
    def create_optimizer(name: str, **kwargs: Any) -> "Optimizer":
        """Make an optimizer by its name. ``mx.optimizer.create`` is the same function.

        Args:
            name: The name of a registered class, in any case, such as "sgd" or "adam".
            **kwargs: The arguments of that class.

        Example:
            >>> mx.optimizer.create("sgd", learning_rate=0.1, momentum=0.9).momentum
            0.9
        """
        one_of("optimizer", str(name).lower(), Optimizer.opt_registry)
        return Optimizer.opt_registry[name.lower()](**kwargs)

    # What a subclass writes

    def create_state(self, index: Any, weight: NDArray) -> Any:
        """Return whatever ``update`` has to remember about one parameter."""

    def update(self, index: Any, weight: NDArray, grad: NDArray, state: Any) -> None:
        """Change ``weight`` and ``state`` in place."""
        raise NotImplementedError(f"{type(self).__name__} must define update(self, index, weight, grad, state).")

    def _has_master(self, weight: Any) -> bool:
        return self.multi_precision and weight._data.dtype in _HALVES

    def create_state_multi_precision(self, index: Any, weight: NDArray) -> Any:
        """Return the state, paired with a float32 copy of the weight if one is needed."""
        if self._has_master(weight):
            master = weight.astype("float32")
            state = self.create_state(index, master)
            return (state, master) if self._master_position else (master, state)
        if weight._data.dtype is torch.float16:
            warnings.warn("Small updates get lost in float16. Give the optimizer multi_precision=True.", stacklevel=2)
        return self.create_state(index, weight)

    def update_multi_precision(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        """``update``, for a state from ``create_state_multi_precision``."""
        if self._has_master(weight):
            master = state[self._master_position]
            self.update(index, master, grad.astype("float32"), state[1 - self._master_position])
            master.copyto(weight)
        else:
            self.update(index, weight, grad, state)

    def _batch_size(self) -> int:
        """How many parameters ``update_multi_precision`` takes as lists. With 0 it takes one, not in a list."""
        return self.aggregate_num

    # Rates

    @property
    def learning_rate(self) -> float:
        """The present rate, before any parameter's multiplier."""
        return self.lr if self.lr_scheduler is None else self.lr_scheduler(self.num_update)

    def set_learning_rate(self, lr: float) -> None:
        """Change the rate. This is refused if a scheduler sets it."""
        if self.lr_scheduler is not None:
            raise UserWarning("This optimizer takes its rate from lr_scheduler, so the rate cannot be set.")
        self.lr = lr

    def set_lr_scale(self, args_lrscale: Any) -> None:
        """Withdrawn in favour of ``set_lr_mult``."""
        raise DeprecationWarning("Use set_lr_mult instead of set_lr_scale.")

    def _from_symbol(self, key: str) -> dict[Any, float]:
        attrs, names = self.sym_info or ({}, ())
        return {name: float(attrs[name][key]) for name in names if key in attrs.get(name, ())}

    def set_lr_mult(self, args_lr_mult: Mapping[Any, float]) -> None:
        """Set factors on the rate, by name or index. They take precedence over those in the symbol's attributes."""
        self.lr_mult = {**self._from_symbol("__lr_mult__"), **args_lr_mult}

    def set_wd_mult(self, args_wd_mult: Mapping[Any, float]) -> None:
        """Set factors on the decay, by name or index. Named parameters other than weights and gammas default to 0."""
        exempt: dict[Any, float] = {name: 0.0 for name in self.idx2name.values() if not name.endswith(self._decayed)}
        self.wd_mult = {**exempt, **self._from_symbol("__wd_mult__"), **args_wd_mult}

    def _multiplied(self, value: float, kind: str, indices: Sequence[Any]) -> list[float]:
        params, table, names = self.param_dict, getattr(self, kind), self.idx2name
        return [
            value * (getattr(params[i], kind) if i in params else table.get(i if i in table else names.get(i), 1.0))
            for i in indices
        ]

    def _get_lrs(self, indices: Sequence[Any]) -> list[float]:
        rate = self.lr if self.lr_scheduler is None else self.lr_scheduler(self.num_update)
        return self._multiplied(rate, "lr_mult", indices)

    def _get_wds(self, indices: Sequence[Any]) -> list[float]:
        return self._multiplied(self.wd, "wd_mult", indices)

    def _get_lr(self, index: Any) -> float:
        return self._get_lrs([index])[0]

    def _get_wd(self, index: Any) -> float:
        return self._get_wds([index])[0]

    # Counts

    def _set_current_context(self, device_id: int) -> None:
        """Each device updates its own copy of a parameter, and so has its own counts."""
        self._index_update_count = self._all_index_update_counts.setdefault(device_id, {})

    def _update_count(self, index: Any) -> None:
        counts = self._index_update_count
        for each in index if isinstance(index, list | tuple) else [index]:
            count = counts[each] = counts.get(each, self.begin_num_update) + 1
            if count > self.num_update:
                self.num_update = count

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "param_dict"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Older releases saved fewer fields.
        later: dict[str, Any] = {"aggregate_num": 0, "multi_precision": False, "lazy_update": True, "sym_info": ()}
        later["_all_index_update_counts"] = {0: state.get("_index_update_count", {})}
        vars(self).update({**later, **state, "param_dict": {}})


def aggregation_size(default: int) -> int:
    size = settings.OPTIMIZER_AGGREGATION_SIZE.get()
    return default if size is None else size


class Stock(Optimizer):
    """An optimizer that is a formula over tensors. Parameters with equal settings are updated together."""

    ALL = 2**31  # the batch size that takes a whole model, of any dtypes
    _state_count: ClassVar[int] = 0
    _whole_model: ClassVar[bool] = True  # False where the numbers depend on how parameters are batched

    def _zeros(self, weight: Any) -> Any:
        data = weight._data
        return NDArray._wrap(torch.zeros(data.shape, dtype=data.dtype, device=data.device), weight._ctx)

    def create_state(self, index: Any, weight: NDArray) -> Any:
        """Return the optimizer's accumulators for one parameter, all zero."""
        return tuple(self._zeros(weight) for _ in range(self._state_count)) or None

    def update(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        """Change ``weight`` and ``state`` in place. All four arguments may be lists."""
        self._update_impl(index, weight, grad, state, False)

    def update_multi_precision(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        """``update``, for states from ``create_state_multi_precision``."""
        if type(self).update is Stock.update:
            self._update_impl(index, weight, grad, state, self.multi_precision)
        else:
            for each in (
                zip(index, weight, grad, state) if isinstance(index, list | tuple) else [(index, weight, grad, state)]
            ):
                super().update_multi_precision(*each)

    def _batch_size(self) -> int:
        kind = type(self)
        stock = kind.update_multi_precision is Stock.update_multi_precision and kind._update_impl is Stock._update_impl
        if not (stock and self._whole_model):
            return self.aggregate_num
        overrides_rates = kind._get_lr is not Optimizer._get_lr or kind._get_wd is not Optimizer._get_wd
        return 0 if overrides_rates else self.ALL

    def _update_impl(self, indices: Any, weights: Any, grads: Any, states: Any, multi_precision: bool = False) -> None:
        tape.leave_trace("updates a parameter")
        if SparseArray.in_use and has_sparse(weights, grads, states):
            self._update_sparse(indices, weights, grads, states, multi_precision)
            return
        self._update_count(indices)
        if isinstance(indices, list | tuple):
            lrs, wds = self._get_lrs(indices), self._get_wds(indices)
        else:
            lrs, wds = [self._get_lr(indices)], [self._get_wd(indices)]
            indices, weights, grads, states = [indices], [weights], [grads], [states]
        groups: dict[tuple[Any, ...], list[Tensors]] = {}
        narrow, counts = [], self._index_update_count
        for index, weight, grad, state, lr, wd in zip(indices, weights, grads, states, lrs, wds):
            if multi_precision and self._has_master(weight):
                narrow.append((state[self._master_position], weight))
                weight, state, grad = narrow[-1][0], state[1 - self._master_position], grad.astype("float32")
            row = self._tensors(index, weight, grad, state)
            key = self._rate(index, row, lr, wd), wd, counts[index], row[0].dtype, row[0].device, len(row)
            groups.setdefault(key, []).append(row)
        rescale, clip = float(self.rescale_grad), float(self.clip_gradient or -1)
        for (lr, wd, t, *_), rows in groups.items():
            self._apply_all(Hyperparameters(float(lr), float(wd), rescale, clip), t, *map(list, zip(*rows)))
        for master, weight in narrow:
            writable(weight._data).copy_(master._data)

    def _reach(self, index: Any, weight: Any) -> Reach:
        return "rows" if getattr(self, "lazy_update", False) else "all"

    def _update_sparse(self, indices: Any, weights: Any, grads: Any, states: Any, mixed: bool) -> None:
        listed = isinstance(indices, list | tuple)
        with ExitStack() as stack:
            dense = [
                stack.enter_context(as_dense(type(self).__name__, self._reach(index, each[0]), *each))
                if has_sparse(each)
                else each
                for index, *each in (
                    zip(indices, weights, grads, states) if listed else [(indices, weights, grads, states)]
                )
            ]
            weights, grads, states = zip(*dense) if listed else dense[0]
            Stock._update_impl(self, indices, weights, grads, states, mixed)

    def _tensors(self, index: Any, weight: Any, grad: Any, state: Any) -> Tensors:
        """The weight, the gradient and the states. The fused kernels trust their sizes, so those are checked here."""
        arrays = state if isinstance(state, tuple | list) else [state]
        try:
            row = [writable(weight._data), grad._data, *[writable(each._data) for each in arrays if each is not None]]
        except AttributeError:
            raise MXNetTypeError(f"The weight, gradient and states of parameter {index!r} must be NDArrays.") from None
        shape, dtype = row[0].shape, row[0].dtype
        for tensor in row[1:]:
            if tensor.shape != shape or tensor.dtype is not dtype:
                self._reconcile(index, row, arrays)
                break
        return row

    def _reconcile(self, index: Any, row: Tensors, states: Sequence[Any]) -> None:
        weight = row[0]
        shapes = [tuple(tensor.shape) for tensor in row]
        fits = shapes[1] == shapes[0] and all(shape == self._state_shape(shapes[0]) for shape in shapes[2:])
        require(fits, f"Parameter {index!r} is {shapes[0]}, but its gradient and states are {shapes[1:]}.")
        row[1] = row[1].to(weight.dtype)
        for position, state in enumerate((each for each in states if each is not None), 2):
            state._data = state._data.to(weight.dtype)  # the model has been cast since the state was made
            row[position] = writable(state._data)

    def _state_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape

    def _rate(self, index: Any, row: Tensors, lr: float, wd: float) -> float:
        return lr

    def _apply_all(self, step: Hyperparameters, t: int, *columns: Tensors) -> None:
        """Take step number ``t`` for lists of weights, of gradients, and of each state."""
        for row in zip(*columns):
            self._apply(step, t, *row)

    def _apply(self, step: Hyperparameters, t: int, *row: Any) -> None:
        raise NotImplementedError


register = Optimizer.register
create = Optimizer.create_optimizer
