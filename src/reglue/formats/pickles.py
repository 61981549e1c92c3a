"""An unpickler that runs no code from its input: it builds plain data, and the classes that its caller admits."""

import io
import pickle
import pickletools
import re
from collections import OrderedDict
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from reglue.formats.files import Malformed, parsing

MAX_DEPTH = 100  # of tuples, which are hashed by recursion
_MAX_TUPLE_ITEMS = 10**7


class Ignored:
    """Stands for an object that is read past."""

    def __init__(self, *args: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


class _DType:
    """Stands for a NumPy dtype, whose own ``__setstate__`` trusts what it is given."""

    def __init__(self, code: str, *flags: Any) -> None:
        if not re.fullmatch(r"[biuf]\d", code):
            raise Malformed(f"it holds NumPy data of type {code!r:.40}, which is not a number")
        self.dtype = np.dtype(code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(">") if state[1] == ">" else self.dtype


class _CheckedNumpyArray(np.ndarray[Any, Any]):
    def __setstate__(self, state: Any) -> None:
        _, shape, dtype, fortran, raw = state
        super().__setstate__(_array(raw, dtype, shape, "F" if fortran else "C").__reduce__()[2])


def _bytes(raw: Any = b"", encoding: Any = None) -> bytes:
    return raw.encode("latin-1") if isinstance(raw, str) else bytes(memoryview(raw))


def _array(raw: Any, dtype: _DType, shape: Any, order: Any) -> Any:
    return np.frombuffer(_bytes(raw), dtype.dtype).reshape(shape, order=order).copy()


def _instance(cls: Any, base: Any, state: Any) -> Any:
    return object.__new__(cls)


_PLAIN: dict[str, Any] = {
    "builtins.bytearray": lambda *args: bytearray(_bytes(*args)),
    "builtins.bytes": _bytes,
    "builtins.object": object,
    "builtins.set": set,
    "_codecs.encode": _bytes,
    "collections.OrderedDict": OrderedDict,
    "copyreg._reconstructor": _instance,
    "numpy.dtype": _DType,
    "numpy.ndarray": Ignored,
    "numpy.core.multiarray._reconstruct": lambda *args: _CheckedNumpyArray(0),
    "numpy.core.multiarray.scalar": lambda dtype, raw: _array(raw, dtype, (), "C")[()],
    "numpy.core.numeric._frombuffer": _array,
    **{f"numpy.{kind.__name__}": kind for kind in (np.float16, np.float32, np.float64, np.int32, np.int64)},
}
_RENAMED = {"__builtin__": "builtins", "copy_reg": "copyreg"}


class _Unpickler(pickle._Unpickler):
    """The Python implementation, because single instructions can be replaced in it."""

    stack: list[Any]

    def __init__(self, content: bytes, find: Callable[[str, str], Any], advice: str) -> None:
        super().__init__(io.BytesIO(content), encoding="latin-1")
        self._find, self._advice = find, advice
        self._tuples: dict[int, tuple[Any, int, int]] = {}  # each tuple, kept alive, with its depth and its size
        self.dispatch = dict(self.dispatch)  # type: ignore[misc]
        for codes, check in _CHECKS.items():
            for code in codes:
                self.dispatch[code] = _checked(check, self.dispatch[code])
        for code in pickle.TUPLE + pickle.TUPLE1 + pickle.TUPLE2 + pickle.TUPLE3:
            self.dispatch[code] = _measuring(self.dispatch[code])

    def find_class(self, module: str, name: str) -> Any:
        module = _RENAMED.get(module, module).replace("numpy._core", "numpy.core")
        found = _PLAIN.get(f"{module}.{name}") or self._find(module, name)
        if found is None:
            raise Malformed(f"it asks for {module:.100}.{name:.100}, which is not allowed. {self._advice.rstrip('.')}")
        return found


def _may_call(self: _Unpickler) -> bool:
    """An admitted class gets no arguments to work on, and nothing endless is iterated over."""
    function, args = self.stack[-2:]
    if type(args) is not tuple:
        return False
    if function is set or function is OrderedDict:
        return all(type(each) is list and all(type(item) in _ITEMS for item in each) for each in args)
    return function is Ignored or function in _PLAIN.values() or all(each is None for each in args)


def _may_build(self: _Unpickler) -> bool:
    target = self.stack[-2]
    return isinstance(target, _CheckedNumpyArray) or not isinstance(
        target, type | FunctionType | np.ndarray | np.generic
    )


_ITEMS = (int, float, str, tuple, list)
_CONTAINERS = (dict, list, set, OrderedDict)
# The instructions that could reach further than plain data needs, with the condition on each.
_CHECKS: dict[bytes, Callable[[Any], bool]] = {
    pickle.REDUCE + pickle.NEWOBJ: _may_call,
    pickle.BUILD: _may_build,
    pickle.APPEND: lambda self: type(self.stack[-2]) in _CONTAINERS,
    pickle.SETITEM: lambda self: type(self.stack[-3]) in _CONTAINERS,
    pickle.APPENDS + pickle.SETITEMS + pickle.ADDITEMS: lambda self: type(self.metastack[-1][-1]) in _CONTAINERS,
    pickle.INST + pickle.OBJ + pickle.NEWOBJ_EX + pickle.EXT1 + pickle.EXT2 + pickle.EXT4: lambda self: False,
}


def _checked(check: Callable[[Any], bool], instruction: Callable[[Any], None]) -> Callable[[Any], None]:
    def load(self: _Unpickler) -> None:
        if not check(self):
            raise Malformed("it is damaged, or does more than build plain data")
        instruction(self)

    return load


def _measuring(make_tuple: Callable[[Any], None]) -> Callable[[Any], None]:
    def load(self: _Unpickler) -> None:
        make_tuple(self)
        made = self.stack[-1]
        inner = [self._tuples[id(item)] for item in made if id(item) in self._tuples]
        depth, size = 1 + max((each[1] for each in inner), default=0), len(made) + sum(each[2] for each in inner)
        if depth > MAX_DEPTH or size > _MAX_TUPLE_ITEMS:
            raise Malformed(f"its tuples nest more than {MAX_DEPTH} deep, or hold over {_MAX_TUPLE_ITEMS} items")
        self._tuples[id(made)] = made, depth, size

    return load


def loads(content: bytes, source: str, find: Callable[[str, str], Any], advice: str) -> Any:
    """``find`` gives the class for a module and a name, or None to refuse it with ``advice``."""
    with parsing(source, content, "a pickle"):
        try:
            for _ in pickletools.genops(content):  # checks each length against the bytes that are there
                pass
            return _Unpickler(content, find, advice).load()
        except Malformed:
            raise
        except Exception as error:
            raise Malformed(f"it is cut short, damaged or not a pickle ({error!s:.200})") from None
