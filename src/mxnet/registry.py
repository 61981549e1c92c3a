"""Tables of subclasses, so that an initializer or a metric can be asked for by name."""

import json
import warnings
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from reglue.core.checks import one_of, require

__all__ = ["get_alias_func", "get_create_func", "get_register_func", "get_registry"]

_REGISTRY: defaultdict[type, dict[str, Any]] = defaultdict(dict)


def get_registry(base_class: type) -> dict[str, Any]:
    """Return the registered subclasses of ``base_class``, by lower-case name."""
    return dict(_REGISTRY[base_class])


def enter(table: dict[str, Any], nickname: str, klass: type, name: str) -> None:
    """Put a class in a table, with a warning if it pushes another out."""
    if old := table.get(name.lower()):
        new_path, old_path = (f"{each.__module__}.{each.__name__}" for each in (klass, old))
        warnings.warn(f"The {nickname} {name.lower()!r} was {old_path} and is now {new_path}.", stacklevel=3)
    table[name.lower()] = klass


def get_register_func(base_class: type, nickname: str) -> Callable[..., Any]:
    """Return a class decorator that registers subclasses of ``base_class``. Messages call them ``nickname``."""

    def register(klass: type, name: str | None = None) -> type:
        """Make ``klass`` available under ``name``, or else under its own. Case does not matter."""
        require(issubclass(klass, base_class), f"{klass.__name__} is not a subclass of {base_class.__name__}.")
        enter(_REGISTRY[base_class], nickname, klass, name or klass.__name__)
        return klass

    return register


def get_alias_func(base_class: type, nickname: str) -> Callable[..., Any]:
    """Return a maker of class decorators that register further names."""

    def alias(*aliases: str) -> Callable[[type], type]:
        """Make the decorated class available under each of these names."""

        def decorate(klass: type) -> type:
            for name in aliases:
                get_register_func(base_class, nickname)(klass, name)
            return klass

        return decorate

    return alias


def get_create_func(base_class: type, nickname: str) -> Callable[..., Any]:
    """Return a function that makes instances of the registered subclasses of ``base_class``."""

    def create(*args: Any, **kwargs: Any) -> Any:
        """Make an instance from a name and arguments, from a dict of them, or from JSON. An instance passes through."""
        wanted, *rest = args or [kwargs.pop(nickname)]
        if isinstance(wanted, str) and not wanted.startswith(("[", "{")):
            table = _REGISTRY[base_class]
            one_of(nickname, wanted.lower(), table)
            return table[wanted.lower()](*rest, **kwargs)
        require(isinstance(wanted, base_class | dict | str), f"{nickname} must be a name, but it is {wanted!r}.")
        require(not rest and not kwargs, f"The {nickname} {wanted!r} is complete, so it takes no further arguments.")
        if isinstance(wanted, base_class):
            return wanted
        config = json.loads(wanted) if isinstance(wanted, str) else wanted
        return create(**config) if isinstance(config, dict) else create(config[0], **config[1])

    return create
