"""Operators written in Python, and what there is to know about the built-in ones."""

import ctypes
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from mxnet import symbol
from mxnet.base import NDArrayHandle
from mxnet.ndarray import _custom
from mxnet.ndarray.ndarray import NDArray
from reglue.core.devices import Context
from reglue.core.errors import Invalid, entry_point
from reglue.core.report import operator_error
from reglue.ops import registry
from reglue.ops.call import forget_calls

__all__ = [
    "CustomOp",
    "CustomOpProp",
    "NDArray",
    "NDArrayHandle",
    "NDArrayOp",
    "NumpyOp",
    "OperatorArguments",
    "PythonOp",
    "ctypes",  # with the two array names, for the monitor callbacks of programs that import *
    "get_all_registered_operators",
    "get_operator_arguments",
    "register",
]

Prop = TypeVar("Prop", bound=Callable[..., "CustomOpProp"])
Items = Sequence[Any]
_numbers = itertools.count()


class CustomOp:
    """The computation of an operator. Both passes get lists of NDArrays, and write their results with ``assign``."""

    def forward(self, is_train: bool, req: Items, in_data: Items, out_data: Items, aux: Items) -> None:
        """Fill ``out_data``, which starts as zeros."""

    def backward(
        self, req: Items, out_grad: Items, in_data: Items, out_data: Items, in_grad: Items, aux: Items
    ) -> None:
        """Fill ``in_grad``, which starts as zeros."""

    def assign(self, dst: Any, req: str, src: Any) -> None:
        """Write ``src`` to ``dst``, add it, or do nothing, as ``req`` asks."""
        if req == "add":
            dst[...] += src
        elif req != "null":
            dst[...] = src


class CustomOpProp:
    """Describes an operator. Its constructor gets the keywords of the ``Custom`` call, as strings."""

    def __init__(self, need_top_grad: bool = True) -> None:
        self.need_top_grad_ = need_top_grad

    def list_arguments(self) -> list[str]:
        """Return the names of the inputs."""
        return ["data"]

    def list_outputs(self) -> list[str]:
        """Return the names of the outputs."""
        return ["output"]

    def list_auxiliary_states(self) -> list[str]:
        """Return the names of the inputs that the operator updates, and that have no gradient."""
        return []

    def _takes_sparse_arrays(self) -> bool:
        return type(self).infer_storage_type is not CustomOpProp.infer_storage_type

    def _spread(self, value: Any) -> tuple[list[Any], list[Any]]:
        return [value] * len(self.list_outputs()), [value] * len(self.list_auxiliary_states())

    def infer_shape(self, in_shape: Items) -> tuple[Items, ...]:
        """Return the shapes of the inputs, outputs and states. By default, outputs are like the first input."""
        return in_shape, self._spread(in_shape[0])[0], ()

    def infer_type(self, in_type: Items) -> tuple[Items, ...]:
        """Return the dtypes of the inputs, outputs and states. By default, the last two are that of the first input."""
        return in_type, *self._spread(in_type[0] if in_type else np.float32)

    def infer_storage_type(self, in_stype: Items) -> tuple[Items, ...]:
        """Return the storage types of the inputs, outputs and states. By default the last two are dense."""
        return in_stype, *self._spread("default")

    def infer_storage_type_backward(
        self, ograd_stype: Items, in_stype: Items, out_stype: Items, igrad_stype: Items, aux_stype: Items
    ) -> tuple[Items, ...]:
        """Return the storage types of each group of arrays in the backward pass. By default all are dense."""
        return tuple(["default"] * len(group) for group in (ograd_stype, in_stype, out_stype, igrad_stype, aux_stype))

    def declare_backward_dependency(self, out_grad: Items, in_data: Items, out_data: Items) -> list[Any]:
        """Return those of the ids that backward needs. MXNet freed the other arrays early; here all are kept."""
        return [*(out_grad if self.need_top_grad_ else ()), *in_data, *out_data]

    def create_operator(self, ctx: Context, in_shapes: Items, in_dtypes: Items) -> CustomOp:
        """Return the ``CustomOp`` for inputs of these shapes and dtypes."""
        return CustomOp()


def register(reg_name: str) -> Callable[[Prop], Prop]:
    """Decorate a ``CustomOpProp`` class, so that ``Custom(..., op_type=reg_name)`` runs it."""

    def decorate(prop_cls: Prop) -> Prop:
        _custom.registered[reg_name] = prop_cls
        forget_calls()
        return prop_cls

    return decorate


# The first two ways to write an operator. Each is run as a Custom one.


class PythonOp:
    """An operator that is one object. Calling it on Symbols makes a node, which only this process can run."""

    _on_numpy = False

    def __init__(self, need_top_grad: bool = True) -> None:
        self.need_top_grad_ = need_top_grad

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.get_symbol(*args, **kwargs)

    def get_symbol(self, *args: Any, **kwargs: Any) -> Any:
        """Return the node for these inputs, which are given in order or by name."""
        op_type = f"{type(self).__name__}_{next(_numbers)}"
        register(op_type)(lambda: _PythonOpProp(self))
        return symbol.Custom(*args, op_type=op_type, **kwargs)

    def forward(self, in_data: Items, out_data: Items) -> None:
        """Fill ``out_data``. By default the first input is copied."""
        out_data[0][:] = in_data[0]

    def backward(self, out_grad: Items, in_data: Items, out_data: Items, in_grad: Items) -> None:
        """Fill ``in_grad``. By default that of the first input is 1."""
        in_grad[0][:] = 1

    def infer_shape(self, in_shape: Items) -> tuple[Items, Items]:
        """Return the shapes of the inputs and of the outputs."""
        return in_shape, in_shape[:1]

    def list_arguments(self) -> list[str]:
        """Return the names of the inputs."""
        return ["data"]

    def list_outputs(self) -> list[str]:
        """Return the names of the outputs."""
        return ["output"]

    def need_top_grad(self) -> bool:
        """Tell whether backward reads ``out_grad``. A loss does not."""
        return self.need_top_grad_


class NumpyOp(PythonOp):
    """An operator whose two passes get NumPy arrays."""

    _on_numpy = True


class NDArrayOp(PythonOp):
    """An operator whose two passes get NDArrays."""

    declare_backward_dependency = CustomOpProp.declare_backward_dependency


class _PythonOpProp(CustomOpProp):
    def __init__(self, op: PythonOp) -> None:
        super().__init__(op.need_top_grad())
        self._op = op
        vars(self).update(list_arguments=op.list_arguments, list_outputs=op.list_outputs, infer_shape=op.infer_shape)

    def create_operator(self, ctx: Any, in_shapes: Items, in_dtypes: Items) -> CustomOp:
        return _Running(self._op)


class _Running(CustomOp):
    def __init__(self, op: PythonOp) -> None:
        self._op = op

    def _call(self, method: Any, req: Items, **groups: Items) -> None:
        """The last group is the one that ``method`` fills."""
        given = {
            name: [array.asnumpy() if self._op._on_numpy else array.copy() for array in group]
            for name, group in groups.items()
        }
        method(**given)
        filled = list(groups)[-1]
        for target, request, values in zip(groups[filled], req, given[filled]):
            self.assign(target, request, values)

    def forward(self, is_train: bool, req: Items, in_data: Items, out_data: Items, aux: Items) -> None:
        self._call(self._op.forward, req, in_data=in_data, out_data=out_data)

    def backward(
        self, req: Items, out_grad: Items, in_data: Items, out_data: Items, in_grad: Items, aux: Items
    ) -> None:
        self._call(self._op.backward, req, out_grad=out_grad, in_data=in_data, out_data=out_data, in_grad=in_grad)


class OperatorArguments(NamedTuple):
    """The number of an operator's inputs and attributes, their names, and what each must be."""

    narg: int
    names: list[str]
    types: list[str]


def get_all_registered_operators() -> list[str]:
    """Return the name and every alias of each operator."""
    return sorted(name for name, op in registry.spellings() if not op.internal)


@entry_point
def get_operator_arguments(op_name: str) -> OperatorArguments:
    """Describe the inputs and attributes of an operator."""
    try:
        op = registry.lookup(op_name)
    except Invalid as problem:
        raise operator_error("get_operator_arguments", problem) from None
    types = dict.fromkeys(op.inputs, "NDArray-or-Symbol") | (
        {op.variadic: "NDArray-or-Symbol[]"} if op.variadic else {}
    )
    for name, (parser, default) in op.attributes.items():
        kind = f"{{{', '.join(map(repr, sorted(parser.choices)))}}}" if parser.choices else parser.expects
        types[name] = f"{kind}, required" if default is registry.REQUIRED else f"{kind}, optional, default={default!r}"
    return OperatorArguments(len(types), list(types), list(types.values()))
