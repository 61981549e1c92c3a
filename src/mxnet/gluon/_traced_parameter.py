"""A parameter as the tracer sees it: the ``Weight`` of ``reglue.compile.values``."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from reglue.core import dtypes
from reglue.core.devices import Context
from reglue.core.modes import state
from reglue.graph.node import Node
from reglue.ops.attributes import Shape
from reglue.ops.rules import Spec

if TYPE_CHECKING:
    from mxnet.gluon._parameter import Parameter


class Binding:
    """A parameter on one context. ``read`` is ``Parameter.data``, or a subclass's own if ``overridden``."""

    def __init__(self, parameter: "Parameter", ctx: Context, read: Callable[..., Any], overridden: bool) -> None:
        self.parameter, self.ctx = parameter, ctx
        self.key = id(parameter), ctx, overridden
        self._plain = not overridden and parameter._stype == "default"
        self._data = functools.partial(read, parameter, ctx)

    def value(self) -> Any:
        return state.trace.weight(self)

    def variable(self) -> Node:
        return self.parameter._new_variable()._heads[0].node

    def is_ready(self) -> bool:
        return self.parameter._data is not None

    def fetch(self) -> Any:
        arrays = self.parameter._data
        if arrays is None:
            self.parameter._finish_deferred_init()
        elif self._plain and arrays[0]._ctx is self.ctx and state.trace is None:  # every call fetches every weight
            return arrays[0]
        return self._data()

    def spec(self) -> Spec:
        return Spec(self.parameter._open_shape, dtypes.as_torch(self.parameter._dtype))

    def complete(self, shape: Shape) -> None:
        self.parameter.shape = shape
