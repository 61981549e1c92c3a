"""The names that a piece of code uses, read from its bytecode."""

import dis
import functools
import inspect
import site
import sys
import sysconfig
from collections.abc import Container, Iterable
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from reglue.core.source import Location
from reglue.trace.values import Watched

_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_GLOBAL = {"LOAD_GLOBAL", "STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME"}
_SYNTAX = {
    f"__{name}__"
    for name in ["call", "getattr", "getitem", "setitem", "contains", "iter", "len", "bool", "float", "int"]
}
_OURS = ("mxnet", "reglue")


class NamesInCode(NamedTuple):
    variables: dict[str, Location]  # the globals
    fields: dict[str, Location]  # attributes, and strings that could name one
    modules: list[str]  # imported inside the function
    lines: dict[str, Location]  # where each name is assigned, or else first used


def is_users(module: Any) -> bool:
    """Whether a module may hold a model's code: it is not installed, or its package defines blocks."""
    top = module.partition(".")[0] if isinstance(module, str) else "builtins"
    if top in _OURS or top in sys.builtin_module_names:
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


def _names_used_by(members: Iterable[Any]) -> frozenset[str]:
    functions = (inspect.unwrap(getattr(each, "fget", each)) for each in members if each is not None)
    codes = [each.__code__ for each in functions if isinstance(each, FunctionType) and each.__name__ != "__init__"]
    found: set[str] = set()
    while codes:
        code = codes.pop()
        found.update(code.co_names)
        codes += [each for each in code.co_consts if isinstance(each, CodeType)]
    return frozenset(found)


@functools.lru_cache(maxsize=1024)
def library_fields(cls: type) -> frozenset[str]:
    """Return the attributes that the methods of one of our own classes use."""
    return _names_used_by(vars(cls).values())


def _tells_a_setting(member: str) -> bool:
    """Of a parameter, an optimizer or a schedule. Our other public members report to the trace themselves."""
    return member in ("grad_req", "learning_rate", "__call__") or (member.startswith("_") and member not in _SYNTAX)


@functools.lru_cache(maxsize=1024)
def library_members(cls: type) -> dict[str, frozenset[str]]:
    """Return the names that each method or property uses, of those that a class has from a library."""
    found: dict[str, frozenset[str]] = {}
    for base in cls.__mro__:
        top = str(base.__module__).partition(".")[0]
        if top != "logging" and not is_users(top):
            for name, member in list(vars(base).items()):
                if isinstance(member, FunctionType | property) and (top not in _OURS or _tells_a_setting(name)):
                    found[name] = found.get(name, frozenset()) | _names_used_by([member])
    return found


def fields_behind(cls: type, named: Container[str]) -> set[str]:
    """Return what a library's code may use of an object, if a program uses the members ``named``, or its syntax."""
    members = library_members(cls)
    pending, found = [name for name in members if name in named or name in _SYNTAX], set[str]()
    while pending:
        new = members.get(pending.pop(), frozenset()) - found
        found |= new
        pending += new
    return found
