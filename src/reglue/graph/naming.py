"""The scopes that give new nodes their names and annotations."""

import threading
from collections import Counter
from collections.abc import Mapping
from typing import Any, Self

from reglue.core.errors import MXNetValueError


class _CurrentScope(threading.local):
    def __init__(self, default: Any) -> None:
        self._default = default
        self.outer: list[Any] = []

    def __getattr__(self, name: str) -> Any:
        if name != "value":
            raise AttributeError(name)
        self.value = self._default()
        return self.value


class _ScopeType(type):
    @property
    def current(cls: Any) -> Any:
        """The instance that is in force in this thread."""
        return cls._current.value

    @current.setter
    def current(cls: Any, scope: Any) -> None:
        cls._current.value = scope


class _NamingScope(metaclass=_ScopeType):
    """One instance per thread is current."""

    _current: _CurrentScope

    def __enter__(self) -> Self:
        current = self._current
        current.outer.append(current.value)
        current.value = self
        return self

    def __exit__(self, ptype: Any, value: Any, trace: Any) -> None:
        self._current.value = self._current.outer.pop()


class NameManager(_NamingScope):
    """Names each unnamed node after its operator, with a running number."""

    _current = _CurrentScope(lambda: NameManager())

    def __init__(self) -> None:
        self._counter: dict[str, int] = {}

    def get(self, name: str | None, hint: str) -> str:
        """Return ``name`` if there is one, or else the next name made from ``hint``."""
        if name:
            return name
        number = self._counter.get(hint, 0)
        self._counter[hint] = number + 1
        return f"{hint}{number}"


class Prefix(NameManager):
    """Puts ``prefix`` before the name of every node made in its scope."""

    def __init__(self, prefix: str) -> None:
        super().__init__()
        self._prefix = prefix

    def get(self, name: str | None, hint: str) -> str:
        return self._prefix + super().get(name, hint)


class AttrScope(_NamingScope):
    """Adds its keywords as annotations to every node made in its scope."""

    _current = _CurrentScope(lambda: AttrScope())
    _subgraph_names: Counter[str] = Counter()  # how many subgraphs have had each name

    def __init__(self, **kwargs: str) -> None:
        if not all(isinstance(value, str) for value in kwargs.values()):
            raise MXNetValueError(f"The values of an AttrScope must be strings, but they are {kwargs}.")
        self._attr = kwargs

    def get(self, attr: Mapping[str, str] | None) -> dict[str, str]:
        """Return the scope's annotations, overridden by ``attr``."""
        return {**self._attr, **(attr or {})}

    def __enter__(self) -> Self:
        self._attr = self._current.value.get(self._attr)
        return super().__enter__()


# These annotations may be given bare, but are stored as __lr_mult__ and so on.
BARE_ANNOTATIONS = ("ctx_group", "lr_mult", "wd_mult", "force_mirroring", "mirror_stage", "profiler_scope")


def next_name(name: str | None, hint: str) -> str:
    return str(NameManager._current.value.get(name, hint))


def next_subgraph_name(name: str) -> str:
    """Number the subgraphs of one name, so that the variables of nested ones differ."""
    AttrScope._subgraph_names[name] += 1
    return f"{name}{AttrScope._subgraph_names[name] - 1}"


def annotations(given: Mapping[str, str] | None = None) -> dict[str, str]:
    """Return the annotations for a new node."""
    merged = AttrScope._current.value.get(given)
    return {f"__{key}__" if key in BARE_ANNOTATIONS else key: _as_text(value) for key, value in merged.items()}


def _as_text(value: Any) -> str:
    """Programs also give numbers, and initializers for ``__init__``."""
    return str(value.dumps() if hasattr(value, "dumps") else value)
