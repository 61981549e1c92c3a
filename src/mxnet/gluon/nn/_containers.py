"""Blocks that are made of other blocks, or of a function."""

import warnings
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import TYPE_CHECKING, Any, Self, overload

from mxnet import ndarray, symbol
from mxnet.gluon._describe import with_children
from mxnet.gluon._parameter_dict import ParameterDict
from mxnet.gluon._types import DataT
from mxnet.gluon.block import Block, HybridBlock
from reglue.core.checks import require
from reglue.core.errors import MXNetValueError, suggestion


class _Stack(Block):
    """Children in order."""

    def add(self, *blocks: Block) -> None:
        """Append blocks."""
        for block in blocks:
            self.register_child(block)

    if TYPE_CHECKING:
        # The last block may return several arrays. The Any lets a caller say so, with a cast or isinstance.
        @overload
        def __call__(self, x: DataT) -> DataT | Any: ...

        @overload
        def __call__(self, x: object) -> Any: ...

        def __call__(self, x: Any) -> Any: ...

    def __len__(self) -> int:
        return len(self._children)

    def __iter__(self) -> Iterator[Any]:
        return iter(list(self._children.values()))

    @overload
    def __getitem__(self, key: int) -> Any: ...  # not Block, which would reject net[0].weight

    @overload
    def __getitem__(self, key: slice) -> Self: ...

    def __getitem__(self, key: int | slice) -> Any:
        chosen = list(self._children.values())[key]
        if not isinstance(chosen, list):
            return chosen
        part = type(self)(prefix=self.prefix)
        part.add(*chosen)
        return part

    def __repr__(self) -> str:
        return with_children(self)


class Sequential(_Stack):
    """A stack of blocks, each of which takes the output of the one before.

    Fill it with ``add``. Indexing gives a block, and slicing gives a shorter stack that shares the parameters. The
    stack itself is never compiled and cannot be exported: for that, use ``HybridSequential``.

    Args:
        prefix: What the names of its parameters start with, as for ``Block``.
        params: Parameters to share, as for ``Block``.

    Example:
        >>> net = nn.Sequential()
        >>> net.add(nn.Dense(8, activation="relu"), nn.Dense(2))
        >>> net.initialize()
        >>> x = nd.ones((4, 3))
        >>> net(x).shape, net[:1](x).shape, len(net)
        ((4, 2), (4, 8), 2)
    """

    def __init__(self, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        super().__init__(prefix=prefix, params=params)

    def forward(self, x: Any) -> Any:
        for block in self._children.values():
            x = block(x)
        return x

    def hybridize(self, active: bool = True, **kwargs: Any) -> None:
        """Hybridize each child that can be. The stack itself stays eager."""
        if active and len(self) and all(isinstance(child, HybridBlock) for child in self._children.values()):
            message = f"Every child of {self.name!r} can be hybridized. As a HybridSequential it would run faster."
            warnings.warn(message, stacklevel=2)
        super().hybridize(active, **kwargs)


class HybridSequential(_Stack, HybridBlock):
    """A stack of hybrid blocks, each of which takes the output of the one before. It is compiled as a whole.

    Fill it with ``add``. Indexing gives a block, and slicing gives a shorter stack that shares the parameters.

    Args:
        prefix: What the names of its parameters start with, as for ``Block``.
        params: Parameters to share, as for ``Block``.

    Example:
        >>> net = nn.HybridSequential()
        >>> net.add(nn.Dense(8, activation="relu"), nn.Dense(2))
        >>> net.initialize()
        >>> net.hybridize()
        >>> net(nd.ones((4, 3))).shape
        (4, 2)
    """

    def __init__(self, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        super().__init__(prefix=prefix, params=params)

    def hybrid_forward(self, F: ModuleType, x: Any) -> Any:
        for block in self._children.values():
            x = block(x)
        return x


def _name_of(function: Any, *modules: Any) -> str:
    """Check that ``function`` is callable, or names a function in each of ``modules``."""
    if isinstance(function, str):
        for module in modules:
            problem = f"function is {function!r}, which {module.__name__} does not have."
            require(hasattr(module, function), problem + suggestion(function, module.__all__))
        return function
    if not callable(function):
        raise MXNetValueError(f"function must be callable or the name of an operator, but it is {function!r}.")
    return getattr(function, "__name__", type(function).__name__)


class Lambda(Block):
    """Make a block of a function, to put it in a ``Sequential``.

    Args:
        function: A function of NDArrays, or the name of one in ``mx.nd``.
        prefix: What the names of its parameters start with, as for ``Block``.

    Example:
        >>> nn.Lambda(lambda x: x * 2)(nd.array([1, 2])).asnumpy().tolist()
        [2.0, 4.0]
    """

    def __init__(self, function: str | Callable[..., Any], prefix: str | None = None) -> None:
        super().__init__(prefix=prefix)
        self._func_name = _name_of(function, ndarray)
        self._func_impl = function

    def forward(self, *args: Any) -> Any:
        function = self._func_impl
        return getattr(ndarray, function)(*args) if isinstance(function, str) else function(*args)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._func_name})"


class HybridLambda(HybridBlock):
    """Make a hybrid block of a function, to put it in a ``HybridSequential``.

    Args:
        function: A function ``(F, x, *args)``, where ``F`` is ``mx.nd`` or ``mx.sym``, or the name of an operator.
        prefix: What the names of its parameters start with, as for ``Block``.

    Example:
        >>> nn.HybridLambda(lambda F, x: F.clip(x, 0, 6))(nd.array([-1, 2, 9])).asnumpy().tolist()
        [0.0, 2.0, 6.0]
    """

    def __init__(self, function: str | Callable[..., Any], prefix: str | None = None) -> None:
        super().__init__(prefix=prefix)
        self._func_name = _name_of(function, ndarray, symbol)
        self._func = function

    def hybrid_forward(self, F: ModuleType, x: Any, *args: Any) -> Any:
        function = self._func
        return getattr(F, function)(x, *args) if isinstance(function, str) else function(F, x, *args)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._func_name})"
