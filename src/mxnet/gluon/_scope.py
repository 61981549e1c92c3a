"""``name_scope()``: how blocks and their parameters get their prefixes."""

import threading
from typing import Any, Self

from mxnet.gluon._parameter_dict import ParameterDict
from reglue.graph.naming import Prefix, next_name


class _Open(threading.local):
    def __init__(self) -> None:
        self.scopes: list[tuple[_BlockScope, Prefix]] = []


_open = _Open()


class _BlockScope:
    """It copies what it needs from its block, as a reference back would keep the parameters alive in a cycle."""

    def __init__(self, block: Any) -> None:
        self._prefix: str = block.prefix
        self._params: Any = getattr(block, "params", None)
        self._transparent: bool = block._empty_prefix
        self._counter: dict[str, int] = {}

    @staticmethod
    def create(prefix: str | None, params: ParameterDict | None, hint: str) -> tuple[str, ParameterDict]:
        """Return the full prefix and the parameter dictionary of a new block."""
        outer = _open.scopes[-1][0] if _open.scopes else None
        if prefix is None and outer is None:
            prefix = f"{next_name(None, hint)}_"
        elif prefix is None and outer is not None:
            outer._counter[hint] = outer._counter.get(hint, 0) + 1
            prefix = f"{hint}{outer._counter[hint] - 1}_"
        assert prefix is not None
        if params is not None:
            own = ParameterDict(params.prefix, params)
        elif outer is None:
            own = ParameterDict(prefix)
        else:
            own = ParameterDict(outer._params.prefix + prefix, outer._params._shared)
        return (outer._prefix if outer else "") + prefix, own

    def __enter__(self) -> Self:
        if not self._transparent:
            _open.scopes.append((self, Prefix(self._prefix).__enter__()))
        return self

    def __exit__(self, ptype: Any, value: Any, trace: Any) -> None:
        if not self._transparent:
            _open.scopes.pop()[1].__exit__(ptype, value, trace)
