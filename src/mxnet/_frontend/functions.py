"""Makes the functions of ``nd``, ``sym`` and their submodules from the operator registry."""

import functools
import inspect
from collections.abc import Callable, MutableMapping
from typing import Any, NoReturn

from mxnet._frontend.dispatch import Symbolic, apply
from reglue.array.array import Array
from reglue.array.dispatch import invoke, shortcut
from reglue.core.errors import Invalid, MXNetTypeError, hide_frames, suggestion
from reglue.core.modes import state
from reglue.core.report import operator_error
from reglue.ops.attributes import NULL
from reglue.ops.call import bind
from reglue.ops.registry import REQUIRED, Op, spellings

# The prefix of an operator's name says which submodule holds it. The NumPy interface has its own.
_SUBMODULES = ("_contrib_", "_linalg_", "_sparse_", "_image_", "_random_")
_NUMPY = ("_np_", "_npi_", "_npx_")
_TRAILING_ARGS = """
    out: An array to write the result to, or a list with one for each output.
    name: For a symbol, the name of the new node.
    attr: For a symbol, annotations for the new node, as a dict of strings."""
_RETIRED = {
    "dgl_": "Sample graphs with DGL itself.",
    "intgemm_": "Quantize the model with mx.contrib.quantization.",
    "imdecode": "Use mx.image.imdecode.",
}


def place_of(spelling: str) -> tuple[str, str]:
    """Return the submodule for an operator, and its name there."""
    for prefix in (*_SUBMODULES, *_NUMPY):
        # The plain samplers are hidden behind hand-written functions that also take arrays as parameters.
        if spelling.startswith(prefix) and (prefix != "_random_" or spelling.endswith("_like")):
            return prefix.strip("_"), spelling.removeprefix(prefix)
    return "_internal" if spelling.startswith("_") else "op", spelling


def _trailing(cls: Any) -> tuple[str, ...]:
    """The parameters that follow an operator's attributes."""
    return ("out", "name", "attr") if cls is cls._array_class else ("name", "attr", "out")


def arrange(op: Op, args: tuple[Any, ...], kwargs: dict[str, Any], trailing: tuple[str, ...] = ()) -> Any:
    """Return the operands of a call, and leave its other arguments in ``kwargs``."""
    if op.variadic:
        named = {key: kwargs.pop(key) for key in list(kwargs) if isinstance(kwargs[key], Array | Symbolic)}
        if not named or not op.input_names:
            return [*args, *named.values()]
        names = bind(op, kwargs).input_names
        named.update(zip(names, args))
        return {key: named[key] for key in sorted(named, key=lambda key: (*names, key).index(key))}
    operands = {}
    for position, key in enumerate(op.inputs):
        operand = args[position] if position < len(args) else kwargs.pop(key, None)
        if operand is not None:
            operands[key] = operand
    if len(args) > len(op.inputs):
        extra, keys = args[len(op.inputs) :], (*op.attributes, *trailing)
        if len(extra) > len(keys):
            raise Invalid(f"it takes at most {len(op.inputs) + len(keys)} positional arguments.", kind=MXNetTypeError)
        for key, value in zip(keys, extra):
            if key in kwargs:
                raise Invalid(f"{key} is given twice.", kind=MXNetTypeError)
            kwargs[key] = value
    return operands


def call_operator(cls: Any, op: Op, hint: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call an operator with the arguments that a user gave to its function or method."""
    out, name, attr = kwargs.pop("out", None), kwargs.pop("name", None), kwargs.pop("attr", None)
    try:
        # The usual eager call: arrays in order, and attributes by keyword.
        if out is None and cls is cls._array_class and state.casting is None and 0 < len(args) <= len(op.inputs):
            for each in args:
                if type(each) is not cls:
                    break
            else:
                if not kwargs or kwargs.keys() <= op.attributes.keys():
                    results = invoke(bind(op, kwargs, len(args)), args, cls)
                    return results[0] if len(results) == 1 else results
        operands = arrange(op, args, kwargs, _trailing(cls))
        if len(args) > len(op.inputs):
            out, name, attr = kwargs.pop("out", out), kwargs.pop("name", name), kwargs.pop("attr", attr)
            if not isinstance(name, str | None) or not isinstance(out, Array | Symbolic | list | tuple | None):
                order = ", ".join((*op.inputs, *op.attributes, *_trailing(cls)[:2]))
                raise Invalid(f"it was given too many positional arguments. They are {order}.", kind=MXNetTypeError)
    except Invalid as problem:
        raise operator_error(op.title, problem)  # noqa: B904
    if out is not None and not operands and isinstance(out, Array):
        for key, value in (("shape", out._data.shape), ("dtype", out._data.dtype), ("ctx", out._ctx)):
            if key in op.attributes and kwargs.get(key, NULL) in (NULL, None):
                kwargs[key] = value
    return apply(cls, op, operands, kwargs, hint=hint, name=name, attr=attr, out=out)


class _Described:
    """A function's ``__wrapped__``, where ``inspect`` finds a signature that is built lazily, to keep import fast."""

    def __init__(self, op: Op, cls: Any) -> None:
        self._op, self._cls = op, cls

    def __call__(self) -> None: ...

    @property
    def __signature__(self) -> inspect.Signature:
        return _signature(self._op, self._cls)


def describe(function: Any, op: Op, cls: Any) -> None:
    """Give ``help()`` the signature and the text of ``op``: for a function of ``cls``, or with None for a method."""
    function.__wrapped__ = _Described(op, cls)
    function.__doc__ = op.doc.replace("\n\nExample:", _TRAILING_ARGS + "\n\nExample:") if "Args:" in op.doc else op.doc


def operator_of(function: Any) -> Op | None:
    """Return the operator that a function or method was made from, or None if it was written by hand."""
    return inner._op if isinstance(inner := inspect.unwrap(function), _Described) else None


def _signature(op: Op, cls: Any) -> inspect.Signature:
    P = inspect.Parameter
    kind = P.KEYWORD_ONLY if op.variadic else P.POSITIONAL_OR_KEYWORD
    parameters = [P(name, P.POSITIONAL_OR_KEYWORD, default=None) for name in op.inputs]
    parameters += [P(op.variadic, P.VAR_POSITIONAL)] if op.variadic else []
    for name, (_, default) in op.attributes.items():
        parameters.append(P(name, kind, default=NULL if default is REQUIRED else default))
    if cls is None:  # a method
        parameters[0] = P("self", P.POSITIONAL_OR_KEYWORD)
    parameters += [P(name, kind, default=None) for name in (_trailing(cls) if cls else ("out", "name", "attr"))]
    return inspect.Signature([*parameters, P("kwargs", P.VAR_KEYWORD)])


def make_function(cls: Any, op: Op, name: str, module: str) -> Callable[..., Any]:
    hint = name.lower()
    kernel = op.on_floats if cls is cls._array_class else None

    def function(*args: Any, **kwargs: Any) -> Any:
        try:
            if kernel and len(args) == 1 and type(args[0]) is cls and not kwargs:  # noqa: SIM102
                if (result := shortcut(kernel, args[0])) is not None:
                    return result
            return call_operator(cls, op, hint, args, kwargs)
        except Exception as error:
            hide_frames(error)
            raise

    function.__name__ = function.__qualname__ = name
    function.__module__ = module
    describe(function, op, cls)
    return function


@functools.cache
def _by_place() -> dict[str, list[tuple[str, Op]]]:
    places: dict[str, list[tuple[str, Op]]] = {}
    for spelling, op in spellings():
        if not op.internal:
            place, name = place_of(spelling)
            places.setdefault(place, []).append((name, op))
    return places


def populate(namespace: MutableMapping[str, Any], cls: Any, place: str) -> None:
    """Give a module a function for each operator of ``place`` that it has not written by hand."""
    names = namespace.setdefault("__all__", [])
    for name, op in _by_place().get(place, ()):
        if name not in namespace:
            namespace[name] = make_function(cls, op, name, namespace["__name__"])
            names.append(name)


def missing(namespace: MutableMapping[str, Any], name: str) -> NoReturn:
    """The ``__getattr__`` of a module of operators."""
    for start, advice in _RETIRED.items():
        if name.startswith(start):
            raise AttributeError(f"{namespace['__name__']}.{name} is not part of reglue. {advice}")
    raise AttributeError(f"module {namespace['__name__']!r} has no attribute {name!r}.{suggestion(name, namespace)}")
