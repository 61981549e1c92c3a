"""The names and arguments that Python's standard library removed in 3.8 and since."""

import array
import base64
import builtins
import collections
import collections.abc
import configparser
import fractions
import functools
import html
import html.parser
import importlib.machinery
import importlib.util
import inspect
import json
import math
import numbers
import operator
import pkgutil
import random
import sys
import threading
import time
import types
import unittest
from typing import Any, NamedTuple
from xml.etree import ElementTree

from reglue.legacy.patching import adapt, add_missing

_ASSERTIONS = {
    "assertAlmostEquals": "assertAlmostEqual",
    "assertEquals": "assertEqual",
    "assertNotAlmostEquals": "assertNotAlmostEqual",
    "assertNotEquals": "assertNotEqual",
    "assertRaisesRegexp": "assertRaisesRegex",
    "assertRegexpMatches": "assertRegex",
    "assert_": "assertTrue",
}


class ArgSpec(NamedTuple):
    args: list[str]
    varargs: str | None
    keywords: str | None
    defaults: tuple[Any, ...] | None


def _getargspec(func: Any) -> ArgSpec:
    return ArgSpec(*inspect.getfullargspec(func)[:4])


def _formatargspec(
    args: list[str], varargs: str | None = None, varkw: str | None = None, defaults: tuple[Any, ...] | None = None
) -> str:
    endings = [""] * (len(args) - len(defaults or ())) + [f"={each!r}" for each in defaults or ()]
    starred = [stars + name for stars, name in (("*", varargs), ("**", varkw)) if name]
    return f"({', '.join([*map(operator.add, args, endings), *starred])})"


def _gcd(a: int, b: int) -> int:
    return -math.gcd(a, b) if (b or a) < 0 else math.gcd(a, b)


def _load_source(name: str, pathname: str, file: Any = None) -> Any:
    loader = importlib.machinery.SourceFileLoader(name, pathname)
    spec: Any = importlib.util.spec_from_file_location(name, pathname, loader=loader)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def _find_module(name: str, path: Any = None) -> tuple[None, Any, tuple[str, str, int]]:
    """Programs use this to see whether, and where, a module is installed."""
    spec = importlib.util.find_spec(name) if path is None else importlib.machinery.PathFinder.find_spec(name, path)
    if spec is None:
        raise ImportError(f"No module named {name!r}", name=name)
    if spec.submodule_search_locations:
        return None, next(iter(spec.submodule_search_locations)), ("", "", 5)
    return None, spec.origin, (".py", "r", 1)


def _restore_imp() -> None:
    if "imp" not in sys.modules and "imp" not in sys.stdlib_module_names:
        imp = sys.modules["imp"] = types.ModuleType("imp")
        imp.__spec__ = importlib.machinery.ModuleSpec("imp", None)
        functions = {"find_module": _find_module, "load_source": _load_source, "new_module": types.ModuleType}
        add_missing(imp, {**functions, "reload": importlib.reload})


def _seed(seed: Any, a: Any = None, version: int = 2) -> None:
    """Any other object, such as a NumPy integer, counted by its hash."""
    is_plain = isinstance(a, int | float | str | bytes | bytearray | None)
    seed(a if is_plain else hash(a) % 2**sys.hash_info.width, version)


def _sample(sample: Any, population: Any, k: int, **more: Any) -> Any:
    return sample(tuple(population) if isinstance(population, collections.abc.Set) else population, k, **more)


def _shuffle(shuffle: Any, x: Any, random: Any = None) -> None:
    if random is None:
        shuffle(x)
        return
    for last in range(len(x) - 1, 0, -1):
        other = int(random() * (last + 1))
        x[last], x[other] = x[other], x[last]


def _with_whole_floats(function: Any, *args: Any, **kwargs: Any) -> Any:
    def whole(x: Any) -> Any:
        return int(x) if type(x) is not int and isinstance(x, numbers.Real) and x % 1 == 0 else x  # type: ignore[call-overload]

    return function(*map(whole, args), **{key: whole(value) for key, value in kwargs.items()})


def _loads(loads: Any, s: Any, *, encoding: Any = None, **kwargs: Any) -> Any:
    return loads(s, **kwargs)


def _restore_open() -> None:
    """The mode ``U`` had long been the default."""
    usual = builtins.open

    @functools.wraps(usual)
    def open_file(file: Any, mode: Any = "r", *args: Any, **kwargs: Any) -> Any:
        return usual(file, {"U": "r", "rU": "r", "Ur": "r", "rtU": "rt"}.get(mode, mode), *args, **kwargs)

    builtins.open = staticmethod(open_file)  # classes hold it as an attribute, and expect no binding


def restore() -> None:
    """Add what this Python lacks."""
    abstract = {name: each for name, each in vars(collections.abc).items() if name in collections.abc.__all__}
    missing: dict[Any, dict[str, Any]] = {
        array.array: {"fromstring": array.array.frombytes, "tostring": array.array.tobytes},
        base64: {"decodestring": base64.decodebytes, "encodestring": base64.encodebytes},
        collections: abstract,
        configparser: {"SafeConfigParser": configparser.ConfigParser},
        configparser.RawConfigParser: {"readfp": lambda self, fp, filename=None: self.read_file(fp, filename)},
        ElementTree.Element: {
            "getchildren": lambda self: list(self),
            "getiterator": lambda self, tag=None: list(self.iter(tag)),
        },
        ElementTree.ElementTree: {"getiterator": lambda self, tag=None: list(self.iter(tag))},
        fractions: {"gcd": _gcd},
        html.parser.HTMLParser: {"unescape": staticmethod(html.unescape)},
        inspect: {"ArgSpec": ArgSpec, "formatargspec": _formatargspec, "getargspec": _getargspec},
        pkgutil: {"find_loader": lambda fullname: getattr(importlib.util.find_spec(fullname), "loader", None)},
        threading.Thread: {"isAlive": lambda self: self.is_alive()},
        time: {"clock": time.perf_counter if sys.platform == "win32" else time.process_time},
        unittest.TestCase: {old: property(operator.attrgetter(new)) for old, new in _ASSERTIONS.items()},
    }
    for owner, names in missing.items():
        add_missing(owner, names)
    _restore_imp()
    _restore_open()
    adapt(json, "loads", _loads)
    adapt(random, "sample", _sample)
    adapt(random, "seed", _seed)
    adapt(random, "shuffle", _shuffle)
    for name in ("randint", "randrange") if sys.version_info >= (3, 12) else ():
        adapt(random, name, _with_whole_floats)
