"""A parameter as the tracer sees it: the ``Weight`` of ``reglue.trace.values``."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from reglue.core import dtypes
from reglue.core.devices import Context
from reglue.core.modes import state
from reglue.graph.node import Node
from reglue.ops.attributes import Shape
from reglue.ops.rules import Spec

if TYPE_CHECKING:
    from mxnet.gluon._parameter import Parameter

_COPIES, _CONTEXT = operator.attrgetter("_data"), operator.attrgetter("_ctx")


class Binding:
    """A parameter on one context. ``read`` is ``Parameter.data``, or a subclass's own if ``overridden``."""

    def __init__(self, parameter: "Parameter", ctx: Context, read: Callable[..., Any], overridden: bool) -> None:
        self.parameter, self.ctx = parameter, ctx
        self.key = id(parameter), ctx, overridden
        self.is_plain = not overridden and parameter._stype == "default"
        self._data = functools.partial(read, parameter, ctx)

    def value(self) -> Any:
        return state.trace.weight(self)

    def variable(self) -> Node:
        return self.parameter._new_variable()._heads[0].node

    def is_ready(self) -> bool:
        return self.parameter._data is not None

    def fetch(self) -> Any:
        if self.parameter._data is None:
            self.parameter._finish_deferred_init()
        return self._data()

    def stored(self) -> Any:
        return self.parameter._check_and_get(self.parameter._data, self.ctx) if self.is_ready() else self.fetch()

    @staticmethod
    def together(bindings: Sequence[Any]) -> Callable[[], list[Any]]:
        return _Together(bindings)

    def spec(self) -> Spec:
        return Spec(self.parameter._open_shape, dtypes.as_torch(self.parameter._dtype))

    def complete(self, shape: Shape) -> None:
        self.parameter.shape = shape


class _Together:
    """Fetches all the weights of a trace. With hundreds of them and cold caches, a Python loop would show."""

    def __init__(self, bindings: Sequence[Binding]) -> None:
        self._bindings, self._parameters = bindings, [each.parameter for each in bindings]
        self._plain = all(each.is_plain for each in bindings)
        # The index of the wanted copy of each parameter, and those copies' contexts at the last call, by identity.
        self._known: tuple[Callable[[Any], Any], list[Context]] | None = None

    def __call__(self) -> list[Any]:
        if self._known is not None and state.trace is None:
            pick, contexts = self._known
            try:
                arrays = list(map(pick, map(_COPIES, self._parameters)))
                if all(map(operator.is_, map(_CONTEXT, arrays), contexts)):
                    return arrays
            except (TypeError, IndexError):  # a parameter has lost its values, or a context
                pass
        arrays = [each.fetch() for each in self._bindings]
        if self._plain and state.trace is None:
            position = [copy is arrays[0] for copy in _COPIES(self._parameters[0])].index(True)
            self._known = operator.itemgetter(position), list(map(_CONTEXT, arrays))
        return arrays
