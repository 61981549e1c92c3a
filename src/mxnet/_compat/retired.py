"""Parts of MXNet that belonged to its native library or to integrations that are gone."""

import functools
import sys
from types import ModuleType
from typing import Any, NoReturn

from reglue.core.errors import MXNetError

NO_C_API = "There is no native library. Call the Python API, or exchange arrays through DLPack."
USE_CUSTOM_OP = "Write the operator with mx.operator.CustomOp."


class Retired:
    """Can be imported, so that a module which only mentions it still loads. Any use says what to do instead."""

    def __init__(self, name: str, advice: str) -> None:
        self._message = f"{name} is not part of reglue. {advice}"

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise MXNetError(self._message)

    __mro_entries__ = __call__

    def __getattr__(self, name: str) -> NoReturn:
        # Tools that inspect a module probe for private names, and expect an AttributeError.
        raise (AttributeError if name.startswith("_") else MXNetError)(vars(self).get("_message"))

    def __repr__(self) -> str:
        return f"<{self._message}>"


def lookup(module: str, name: str, advice: dict[str, str]) -> Any:
    """The ``__getattr__`` of a module. Each key of ``advice`` lists the names that its text is for."""
    for names, text in advice.items():
        if name in names.split():
            return Retired(f"{module}.{name}", text)
    raise AttributeError(f"module {module!r} has no attribute {name!r}")


def _member(module: str, advice: str, name: str) -> Retired:
    if name.startswith("_"):
        raise AttributeError(name)
    return Retired(f"{module}.{name}", advice)


def make_importable(package: str, modules: str, advice: dict[str, str]) -> None:
    """Let ``import package.module`` succeed, so that only a use of the module fails."""
    for path in modules.split():
        text = next(text for names, text in advice.items() if path.partition(".")[0] in names.split())
        module = sys.modules[f"{package}.{path}"] = ModuleType(f"{package}.{path}")
        vars(module)["__getattr__"] = functools.partial(_member, module.__name__, text)
