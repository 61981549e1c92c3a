"""One parameter, with a copy on each of its contexts."""

import warnings
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from mxnet import initializer
from mxnet._frontend.types import Contexts, DType, MaybeNone, NumpyArray
from mxnet._frontend.types import Shape as ShapeLike
from mxnet.base import _as_list
from mxnet.gluon._traced_parameter import Binding
from mxnet.initializer._base import InitializerLike
from mxnet.ndarray.ndarray import NDArray, array, array_class
from mxnet.symbol.symbol import Symbol, var
from reglue.array import sparse, tape
from reglue.core import dtypes
from reglue.core.devices import CPU, Context, current_context
from reglue.core.errors import MXNetError, MXNetTypeError
from reglue.core.forking import new_lock
from reglue.core.modes import state, switched
from reglue.core.storage import writable
from reglue.graph.node import open_shape
from reglue.ops.attributes import Shape
from reglue.ops.rules import Shapes, is_known
from reglue.trace.values import note_edit

_STORAGE_TYPES = ("default", "row_sparse", "csr")
_initializing = new_lock()  # first calls may come from several threads


class DeferredInitializationError(MXNetError):
    """A parameter was used before the first forward pass told it its shape."""


def contexts(ctx: Context | Sequence[Context] | None) -> list[Context]:
    return [current_context()] if ctx is None else [ctx] if isinstance(ctx, Context) else list(ctx)


def _positions(ctx_list: Sequence[Context]) -> list[list[int | None]]:
    """The position of each context's copy, by kind of device and then by number. Subclasses read this."""
    table: list[list[int | None]] = [[], []]
    for position, ctx in enumerate(ctx_list):
        row = table[ctx.device_typeid & 1]
        row += [None] * (ctx.device_id + 1 - len(row))
        row[ctx.device_id] = position
    return table


class Parameter:
    """An array that a block learns, with its gradient and a copy on each of its contexts.

    In a block, make one with ``self.params.get(name, ...)``, which takes the same keywords. It has no values until it
    is initialized or loaded.

    Args:
        name: The full name.
        grad_req: What ``backward`` does with the gradient: "write" replaces it, "add" accumulates until ``zero_grad``,
            and "null" computes none, which freezes the parameter.
        shape: The shape. A 0 is a size that the first forward pass infers, and needs ``allow_deferred_init``.
        dtype: The type of the elements.
        lr_mult: A factor on the optimizer's learning rate for this parameter.
        wd_mult: A factor on its weight decay.
        init: An initializer or its name. It takes precedence over the one given to ``Block.initialize``.
        allow_deferred_init: Whether ``initialize`` may wait until the shape is known.
        differentiable: If False, ``grad_req`` stays "null" whatever it is set to.
        stype: The storage of the values: "default", "row_sparse" or "csr".
        grad_stype: The storage of the gradient.

    Example:
        >>> weight = gluon.Parameter("weight", shape=(2,), init=mx.init.Constant(3))
        >>> weight.initialize()
        >>> with autograd.record():
        ...     loss = weight.data() ** 2
        >>> loss.backward()
        >>> weight.grad().asnumpy().tolist()
        [6.0, 6.0]
    """

    _init_stream: torch.Generator | None = None  # set by a Trainer whose workers must all draw the same values

    def __init__(
        self,
        name: str,
        grad_req: str = "write",
        shape: ShapeLike | None = None,
        dtype: DType = np.float32,
        lr_mult: float = 1.0,
        wd_mult: float = 1.0,
        init: InitializerLike | None = None,
        allow_deferred_init: bool = False,
        differentiable: bool = True,
        stype: str = "default",
        grad_stype: str = "default",
    ) -> None:
        for argument, value in (("stype", stype), ("grad_stype", grad_stype)):
            if value not in _STORAGE_TYPES:
                raise AssertionError(f"{argument} of parameter {name} must be one of {_STORAGE_TYPES}, not {value!r}.")
        self.name, self.init, self.lr_mult, self.wd_mult = name, init, lr_mult, wd_mult
        self._shape: Any = (shape,) if isinstance(shape, int | np.integer) else shape
        if self._shape is not None and any(
            isinstance(size, float) for size in self._shape
        ):  # from sizes divided with /
            if any(size % 1 for size in self._shape):
                raise MXNetTypeError(f"Parameter {name} cannot have the shape {shape}. Divide sizes with //, not /.")
            self._shape = tuple(map(int, self._shape))
        self._dtype, self._stype, self._grad_stype = dtype, stype, grad_stype
        self._allow_deferred_init, self._differentiable = allow_deferred_init, differentiable
        self._data: list[NDArray] | None = None
        self._grad: list[NDArray] | None = None
        self._ctx_list: list[Context] | None = None
        self._ctx_map: list[list[int | None]] | None = None
        self._deferred_init: tuple[Any, ...] = ()  # init, contexts, default init, data
        self._var: Symbol | None = None
        self._trainer_ref: Any = None
        self._grad_req = "null"
        self.grad_req = grad_req

    def __repr__(self) -> str:
        return f"Parameter {self.name} (shape={self.shape}, dtype={self.dtype})"

    @property
    def grad_req(self) -> str:
        """Whether backward writes the gradient, adds to it, or leaves it out."""
        return self._grad_req

    @grad_req.setter
    def grad_req(self, req: str) -> None:
        if req not in ("write", "add", "null"):
            raise AssertionError(f"grad_req of parameter {self.name} must be 'write', 'add' or 'null', not {req!r}.")
        req = req if self._differentiable else "null"
        if req != self._grad_req:
            self._grad_req = req
            if self._data is not None:
                self._init_grad()

    @property
    def dtype(self) -> DType:
        """The type of the elements. Setting it casts the parameter."""
        return self._dtype

    @dtype.setter
    def dtype(self, dtype: DType) -> None:
        self.cast(dtype)

    @property
    def shape(self) -> tuple[int, ...] | MaybeNone:
        """The shape, as far as it is known. Setting it may only fill in what is not."""
        if self._shape is None or not state.np_shape:
            return self._shape
        return tuple(size or -1 for size in self._shape)

    @shape.setter
    def shape(self, new_shape: Sequence[int]) -> None:
        try:
            merged = Shapes.merge(self._open_shape, open_shape(new_shape, np_shape=False))
        except ValueError:
            raise AssertionError(f"Parameter {self.name} has shape {self._shape}, not {tuple(new_shape)}.") from None
        self._shape = new_shape if merged is None else tuple(max(size, 0) for size in merged)

    @property
    def _open_shape(self) -> Shape | None:
        return () if state.np_shape and self._shape == () else open_shape(self._shape, np_shape=False)

    @property
    def _kind(self) -> type[NDArray]:
        """The class of its dense arrays, which the mode decides when they are first made."""
        return self._data[0]._array_class if self._data else array_class()

    @property
    def _is_sized(self) -> bool:
        return is_known(self._open_shape)

    def _set_trainer(self, trainer: Any) -> None:
        if self._stype == "row_sparse" and trainer is not None and self._trainer not in (None, trainer):
            raise MXNetError(f"The row_sparse parameter {self.name} has a Trainer already, and can have only one.")
        self._trainer_ref = (
            None if trainer is None else weakref.ref(trainer)
        )  # a cycle would delay freeing the optimizer

    _trainer = property(lambda self: self._trainer_ref and self._trainer_ref(), _set_trainer)

    # Initialization

    def initialize(
        self,
        init: InitializerLike | None = None,
        ctx: Contexts | None = None,
        default_init: InitializerLike = initializer.Uniform(),
        force_reinit: bool = False,
    ) -> None:
        """Give the parameter its first values, now or as soon as its shape is known.

        Args:
            init: An initializer or its name. None means the parameter's own.
            ctx: A context, or a list for a copy on each. None means the current context.
            default_init: What to use if the parameter has no initializer either.
            force_reinit: Initialize it even if it has values. Otherwise it keeps them, with a warning.

        Example:
            >>> weight = gluon.Parameter("weight", shape=(2,))
            >>> weight.initialize("ones")
            >>> weight.data().asnumpy().tolist()
            [1.0, 1.0]
        """
        if self._data is not None and not force_reinit:
            warnings.warn(f"Parameter {self.name} is initialized already. Pass force_reinit=True.", stacklevel=2)
            return
        if self._data is not None:
            tape.leave_trace("initializes a parameter again")
        if not self._is_sized and not self._allow_deferred_init:
            raise ValueError(f"Parameter {self.name} cannot be initialized: its shape {self._shape} is incomplete.")
        chosen = next(each for each in (init, self.init, default_init) if each is not None)
        self._data = self._grad = None
        self._deferred_init = chosen, contexts(ctx), default_init, None
        if self._is_sized:
            self._finish_deferred_init()

    def _finish_deferred_init(self) -> None:
        with _initializing:
            if not self._deferred_init:
                return
            init, ctx, default_init, data = self._deferred_init
            if not self._is_sized:
                raise DeferredInitializationError(
                    f"The shape of parameter {self.name} is still {self._shape}: no operator has inferred it. "
                    "Give its sizes (in_units, in_channels) when you make the block."
                )
            with switched(
                trace=None, recording=False, training=False, dry=False, observers=(), stream=self._init_stream
            ):
                if data is None:
                    data = self._kind._wrap(torch.zeros(self._shape, dtype=dtypes.as_torch(self._dtype)), CPU)
                    if isinstance(init, initializer.Mixed | initializer.Load):  # these choose by name themselves
                        init(initializer.InitDesc(self.name), data)
                    else:
                        known = isinstance(default_init, str | initializer.Initializer)
                        fill = initializer.create(default_init if known else init)
                        fill(initializer.InitDesc(self.name, {"__init__": init}), data)
                self._init_impl(data, ctx)
            self._deferred_init = ()

    def _init_impl(self, data: NDArray, ctx_list: Sequence[Context]) -> None:
        if self._stype != "default" or data._is_sparse:
            with switched(trace=None, recording=False):
                data = data.tostype(self._stype)
        if self._stype == "row_sparse":  # the first copy has the rows, and the others only take gradients
            blanks = (sparse.zeros(self._stype, data._data.shape, data._data.dtype, ctx) for ctx in ctx_list[1:])
            copies = [sparse.converted(data, ctx_list[0]), *blanks]
        elif data._is_sparse:
            copies = [sparse.converted(data, ctx) for ctx in ctx_list]
        else:
            copies = [self._kind._wrap(data._data.to(ctx.device, copy=True), ctx) for ctx in ctx_list]
        for copy in copies:
            copy._label = f"parameter {self.name}"
        self._ctx_list, self._ctx_map = list(ctx_list), _positions(ctx_list)
        self._init_grad(copies)
        self._data = copies  # last, since other threads take this to mean that all is ready

    def _init_grad(self, copies: list[NDArray] | None = None) -> None:
        copies = copies or self._data or []
        for copy in copies:
            with switched(trace=None):
                copy.attach_grad(self._grad_req, self._grad_stype)
        self._grad = None if self._grad_req == "null" else [copy.grad for copy in copies]

    def _check_load(self, data: NDArray, ctx: Any, cast_dtype: bool) -> None:
        """Raise if ``_load_init`` would, so that a file can be checked whole before anything is changed."""
        try:
            Shapes.merge(self._open_shape, data.shape)
        except ValueError:
            raise AssertionError(f"{self.name} has shape {self._shape}, but the saved one has {data.shape}.") from None
        if not cast_dtype and dtypes.as_torch(self._dtype) is not data._data.dtype:
            saved, own = dtypes.name_of(data._data.dtype), dtypes.name_of(dtypes.as_torch(self._dtype))
            raise AssertionError(f"{self.name} is {own}, but the saved one is {saved}. Pass cast_dtype=True.")
        if ctx is not None and (self._data is not None or self._deferred_init):  # noqa: SIM102
            if set(contexts(ctx)) != set(self.list_ctx()):
                raise AssertionError(f"{self.name} is on {self.list_ctx()}, so it cannot be loaded on {ctx}.")

    def _load_init(self, data: NDArray, ctx: Any, cast_dtype: bool = False, dtype_source: str = "current") -> None:
        """Take saved values, whether or not the parameter has been initialized."""
        if dtype_source not in ("current", "saved"):
            raise AssertionError(f"dtype_source must be 'current' or 'saved', not {dtype_source!r}.")
        self._check_load(data, ctx, cast_dtype)
        self.shape = data.shape
        if dtype_source == "saved" and cast_dtype:
            self.cast(data.dtype)
        if self._data is not None:
            self.set_data(data)
            return
        where = self._deferred_init[1] if self._deferred_init else [CPU] if ctx is None else contexts(ctx)
        self._init_impl(data.astype(self._dtype, copy=False), where)
        self._deferred_init = ()

    # The arrays

    def _check_and_get(self, arr_list: Any, ctx: Any) -> Any:
        """Return the item of ``arr_list`` for ``ctx``, or all of it if ``ctx`` is the type ``list``."""
        if arr_list is None:
            if self._deferred_init:
                raise DeferredInitializationError(
                    f"Parameter {self.name} has no values yet: its shape {self._shape} is completed by the first "
                    "forward pass. Run one, or give its sizes (in_units, in_channels) when you make the block."
                )
            raise MXNetError(f"Parameter {self.name} has not been initialized. Call initialize() on the whole model.")
        if ctx is list:
            return arr_list
        if ctx is None and len(arr_list) == 1:
            return arr_list[0]
        ctx = ctx or current_context()
        for own, item in zip(self._ctx_list or (), arr_list):
            if own is ctx or own.is_beside(ctx):
                return item
        raise MXNetError(
            f"Parameter {self.name} is on {self._ctx_list}, but was asked for on {ctx}. "
            "Move the input with as_in_context(), or the model with reset_ctx()."
        )

    def data(self, ctx: Context | None = None) -> NDArray:
        """Return the values. This is the parameter's own array, not a copy, so training changes it.

        It raises ``DeferredInitializationError`` while the shape waits for the first forward pass.

        Args:
            ctx: Which copy. None means the only one, or among several that on the current context.

        Example:
            >>> layer = nn.Dense(2, in_units=3)
            >>> layer.initialize()
            >>> layer.weight.data().shape
            (2, 3)
        """
        if self._stype == "row_sparse":
            self._refuse_whole()
        if state.trace is not None:
            ctx = ctx or (self._ctx_list[0] if self._ctx_list and len(self._ctx_list) == 1 else current_context())
            value = Binding(self, ctx, Parameter.data, overridden=False).value()
            traced: NDArray = self._kind._symbol_class._of([value]) if value.array is None else state.trace.lower(value)
            return traced
        return self._check_and_get(self._data, ctx)  # type: ignore[no-any-return]

    def list_data(self) -> list[NDArray]:
        """Return the array on each context."""
        if self._stype == "row_sparse":
            self._refuse_whole()
        copies: list[NDArray] = self._check_and_get(self._data, list)
        return copies if state.trace is None else [Parameter.data(self, copy._ctx) for copy in copies]

    def _copies(self) -> list[NDArray]:
        """The variable on each context, whatever its storage."""
        return self._check_and_get(self._data, list) if self._stype == "row_sparse" else self.list_data()

    def _refuse_whole(self) -> None:
        raise MXNetError(f"Parameter {self.name} is row_sparse. Ask for its rows with row_sparse_data(), in a Block.")

    def _rows(self, row_id: Any, ctx: Any) -> list[NDArray]:
        if self._stype != "row_sparse":
            raise MXNetError(f"Parameter {self.name} is stored as {self._stype!r}, not by rows. Use data().")
        if not isinstance(row_id, NDArray):
            raise MXNetTypeError(f"row_id must be an NDArray, but it is a {type(row_id).__name__}.")
        if self._trainer_ref is None:
            raise MXNetError(f"Parameter {self.name} hands out its rows only once a Trainer has been made for it.")
        first = self._copies()[0]
        tape.leave_trace("fetches the rows of a row_sparse parameter")
        with switched(recording=False, trace=None):
            rows = first.retain(row_id.as_in_context(first.context))  # type: ignore[attr-defined]
        found = []
        for copy in _as_list(self._check_and_get(self._data, ctx or row_id.context)):
            found.append(part := sparse.converted(rows, copy._ctx))
            part._tape, part._leaf, part._label = copy._tape, copy._leaf, copy._label
        return found

    def row_sparse_data(self, row_id: NDArray) -> NDArray:
        """Return the rows ``row_id`` of a row_sparse parameter, on the context of ``row_id``."""
        return self._rows(row_id, None)[0]

    def list_row_sparse_data(self, row_id: NDArray) -> list[NDArray]:
        """Return the rows ``row_id`` of a row_sparse parameter, on each context."""
        return self._rows(row_id, list)

    def _gradients(self, ctx: Any) -> Any:
        if self._data is not None and self._grad is None:
            raise MXNetError(f"Parameter {self.name} has no gradient, because its grad_req is 'null'.")
        if state.trace is not None:
            state.trace.require(lambda own=self._grad: self._grad is own, f"the gradient of {self.name} was replaced")
        return self._check_and_get(self._grad, ctx)

    def grad(self, ctx: Context | None = None) -> NDArray:
        """Return the gradient. This is the array that ``backward`` writes to, so copy it to keep its values.

        It is an error if ``grad_req`` is "null".

        Args:
            ctx: Which copy. None means the only one, or among several that on the current context.

        Example:
            >>> layer = nn.Dense(1)
            >>> layer.initialize()
            >>> with autograd.record():
            ...     y = layer(nd.array([[1, 2]]))
            >>> y.backward()
            >>> layer.weight.grad().asnumpy().tolist()
            [[1.0, 2.0]]
        """
        return self._gradients(ctx)  # type: ignore[no-any-return]

    def list_grad(self) -> list[NDArray]:
        """Return the gradient on each context."""
        return self._gradients(list)  # type: ignore[no-any-return]

    def list_ctx(self) -> list[Context]:
        """Return the contexts that the parameter is on, or will be."""
        if self._data is None and self._deferred_init:
            return list(self._deferred_init[1])
        self._check_and_get(self._data, list)
        return list(self._ctx_list or ())

    def _reduce(self) -> NDArray:
        """Return the mean of the copies, on the CPU."""
        if self._stype != "default":
            return sparse.converted(self._copies()[0], CPU)  # type: ignore[no-any-return]
        first, *others = (copy._read().cpu() for copy in self.list_data())
        mean = sum(others, first) / (len(others) + 1) if others and first.is_floating_point() else first.clone()
        return self._kind._wrap(mean, CPU)

    def set_data(self, data: NDArray | NumpyArray) -> None:
        """Copy values into the parameter, on every context. Call ``initialize`` first.

        Args:
            data: An array of the parameter's shape. It supplies any sizes that are still unknown.

        Example:
            >>> weight = gluon.Parameter("weight", shape=(2,))
            >>> weight.initialize()
            >>> weight.set_data(nd.array([4, 5]))
            >>> weight.data().asnumpy().tolist()
            [4.0, 5.0]
        """
        self.shape = data.shape
        if self._data is None:
            if not self._deferred_init:
                raise AssertionError(f"Parameter {self.name} has not been initialized. Call initialize() first.")
            self._deferred_init = (*self._deferred_init[:3], array(data, CPU, self._dtype))
            return
        if hasattr(trainer := self._trainer, "_parameter_was_set"):
            trainer._parameter_was_set(self)
        with tape.ModeScope(recording=False, training=None):
            for copy in self._data[: 1 if self._stype == "row_sparse" else None]:
                (copy if state.trace is None else Parameter.data(self, copy._ctx))[...] = data

    def zero_grad(self) -> None:
        """Set the gradient to zero on every context. With ``grad_req="add"``, call this after each step.

        Example:
            >>> weight = gluon.Parameter("weight", grad_req="add", shape=(1,))
            >>> weight.initialize()
            >>> weight.grad()[:] = 5
            >>> weight.zero_grad()
            >>> weight.grad().asnumpy().tolist()
            [0.0]
        """
        tape.leave_trace("clears a gradient")
        for gradient in self._grad or ():
            writable(gradient._data).zero_()

    def reset_ctx(self, ctx: Contexts) -> None:
        """Move the parameter to one context or several."""
        if self._data is not None:
            self._init_impl(self._reduce(), contexts(ctx))
        elif self._deferred_init:
            self._deferred_init = self._deferred_init[0], contexts(ctx), *self._deferred_init[2:]
        else:
            raise ValueError(f"Parameter {self.name} cannot be moved: it has not been initialized.")

    def cast(self, dtype: DType) -> None:
        """Convert the values and the gradient to ``dtype``."""
        wanted = dtypes.as_torch(dtype)
        self._dtype, self._var = dtype, None
        note_edit()
        if self._data is not None and self._data[0]._data.dtype is not wanted:
            copies = [sparse.converted(copy, copy._ctx, wanted) for copy in self._data]
            for copy, old in zip(copies, self._data):
                copy._label = old._label
            gradients, self._data = self._grad or (), copies
            self._init_grad()
            for new, old in zip(self._grad or (), gradients):
                writable(new._data).copy_(old._data)
        elif self._deferred_init and self._deferred_init[3] is not None:
            self._deferred_init = (*self._deferred_init[:3], self._deferred_init[3].astype(dtype))

    def var(self) -> Symbol:
        """Return the variable that stands for this parameter in a graph."""
        if state.trace is not None:
            return self._kind._symbol_class._of([self._trace_binding().value()])  # type: ignore[no-any-return]
        if self._var is None:
            self._var = self._new_variable()
        return self._var.as_np_ndarray() if self._kind._is_numpy else self._var

    def _trace_binding(self) -> Binding:
        read = type(self).data
        return Binding(self, state.trace.ctx, read, overridden=read is not Parameter.data)

    def _new_variable(self) -> Symbol:
        init = self.init if isinstance(self.init, str) or hasattr(self.init, "dumps") else None
        notes = {"lr_mult": self.lr_mult, "wd_mult": self.wd_mult, "stype": self._stype}
        return var(self.name, shape=self.shape, dtype=self._dtype, init=init, **notes)  # type: ignore[arg-type]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_trainer_ref": None, "_var": None, "_init_stream": None}

    def __setstate__(self, fields: dict[str, Any]) -> None:
        vars(self).update(fields)
        if self._data is not None:  # a copy of an array has lost its link to the gradient
            for copy, gradient in zip(self._data, self._grad or ()):
                tape.mark_variable(copy, gradient, self._grad_req)
