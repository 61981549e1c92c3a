"""The names that a piece of code uses, read from its bytecode."""

import dis
import functools
import inspect
import site
import sys
import sysconfig
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from reglue.core.source import Location
from reglue.trace.values import Watched

_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_GLOBAL = {"LOAD_GLOBAL", "STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME"}


class NamesInCode(NamedTuple):
    variables: dict[str, Location]  # the globals
    fields: dict[str, Location]  # attributes, and strings that could name one
    modules: list[str]  # imported inside the function
    lines: dict[str, Location]  # where each name is assigned, or else first used


def is_users(module: Any) -> bool:
    """Whether a module may hold a model's code: it is not installed, or its package defines blocks."""
    top = module.partition(".")[0] if isinstance(module, str) else "builtins"
    if top in ("mxnet", "reglue") or top in sys.builtin_module_names:
        return False
    file = getattr(sys.modules.get(top), "__file__", None) or ""
    return top in Watched._packages or top == "__main__" or not file.startswith(_INSTALLED)


@functools.lru_cache(maxsize=4096)
def names_in(code: CodeType) -> NamesInCode:
    """Return the names in a function and in those defined inside it."""
    found = NamesInCode({}, {}, [], {})
    for step in dis.get_instructions(code):
        name: Any = step.argval
        if isinstance(name, CodeType):
            inner = names_in(name)
            found.modules.extend(inner.modules)
            for own, theirs in ((found.variables, inner.variables), (found.fields, inner.fields)):
                own.update(theirs | own)
            found.lines.update(inner.lines | found.lines)
        elif isinstance(name, str) and step.opcode not in dis.haslocal:
            here = Location(code, step.offset)
            if step.opname == "IMPORT_NAME":
                found.modules.append(name)
            elif step.opcode not in dis.hasfree:
                (found.variables if step.opname in _GLOBAL else found.fields).setdefault(name, here)
            if name not in found.lines or step.opname.startswith("STORE"):
                found.lines[name] = here
    return found


@functools.lru_cache(maxsize=1024)
def library_fields(cls: type) -> frozenset[str]:
    """Return the attributes that the methods of one of our own classes use."""
    functions = (inspect.unwrap(getattr(each, "fget", each)) for each in vars(cls).values() if each is not None)
    codes = [each.__code__ for each in functions if isinstance(each, FunctionType) and each.__name__ != "__init__"]
    found: set[str] = set()
    while codes:
        code = codes.pop()
        found.update(code.co_names)
        codes += [each for each in code.co_consts if isinstance(each, CodeType)]
    return frozenset(found)
