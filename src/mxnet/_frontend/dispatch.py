"""Sends a call on arrays, on symbols, or on both to where it belongs: a kernel, a trace or a new graph node."""

from collections.abc import Mapping, Sequence
from typing import Any

from reglue.array import dispatch, sparse_dispatch, writes
from reglue.array.array import Array
from reglue.core.errors import Invalid, MXNetTypeError
from reglue.core.modes import state
from reglue.core.report import operator_error
from reglue.core.source import BlockPath, Origin, user_location
from reglue.graph.naming import BARE_ANNOTATIONS, annotations, next_name
from reglue.graph.node import Entry, Operation, Variable, spelled
from reglue.ops.attributes import NULL, is_annotation
from reglue.ops.call import Call, bind
from reglue.ops.registry import Op, lookup
from reglue.trace.tracer import Trace
from reglue.trace.values import Symbolic as Symbolic
from reglue.trace.values import Value

Operands = Sequence[Any] | Mapping[str, Any]


def apply(
    cls: Any,
    op: Op | str,
    operands: Operands,
    attrs: Mapping[str, Any],
    *,
    hint: str | None = None,
    name: str | None = None,
    attr: Mapping[str, str] | None = None,
    out: Any = None,
    view: bool = False,
) -> Any:
    """Apply an operator for the API whose results are of type ``cls``, an array class or a symbol class.

    ``operands`` are in order, or by input name. A new node is called ``name``, or else is named after ``hint``,
    which defaults to the spelling in ``op``. Several arrays come back as a list, and several outputs as one group.
    If an operand is of the ``mx.np`` kind, so are the results: that is how code written for ``nd`` serves NumPy mode.
    """
    try:
        if state.casting is not None:
            operands = _cast(op, operands, attrs)
        inputs: list[Any] = list(operands.values()) if type(operands) is dict else list(operands)
        for operand in inputs:
            if not isinstance(operand, Array):
                inputs = _settled(inputs, operands, cls)
                cls = cls._numpy_class if any(each._is_numpy for each in inputs) else cls
                break
            if operand._is_numpy:
                cls = cls._numpy_class
        else:
            if not issubclass(cls, Symbolic):
                return _on_arrays(bind(op, attrs, len(inputs)), inputs, cls, out, view)
        if not inputs or state.trace is not None or not all(isinstance(each, Array) for each in inputs):
            named = dict(zip(operands, inputs)) if type(operands) is dict else inputs
            hint = hint or (op if isinstance(op, str) else op.name).lower()
            result = _on_symbols(op, named, attrs, cls._symbol_class, next_name(name, hint), attr, view)
            return result if out is None else _write_out(out, list(result) if result._is_group else [result])
        if not any(isinstance(each, Symbolic) for each in (operands.values() if type(operands) is dict else operands)):
            raise Invalid("it takes Symbols, but was given NDArrays.", fix="Use mx.nd for arrays.", kind=MXNetTypeError)
        return _on_arrays(bind(op, attrs, len(inputs)), inputs, cls._array_class, out, view)
    except Invalid as problem:
        raise operator_error(op if isinstance(op, str) else op.title, problem)  # noqa: B904


def _cast(op: Op | str, operands: Operands, attrs: Mapping[str, Any]) -> Operands:
    inputs = list(operands.values()) if type(operands) is dict else list(operands)
    try:
        call = bind(op, {key: value for key, value in attrs.items() if key not in BARE_ANNOTATIONS}, len(inputs))
    except Invalid:  # a Symbol may lack inputs, and any real mistake is reported next
        return operands
    if all(isinstance(each, Array | Symbolic) for each in inputs):
        inputs = state.casting(call, inputs)
    return dict(zip(operands, inputs)) if type(operands) is dict else inputs


def _settled(inputs: list[Any], operands: Operands, cls: Any) -> list[Any]:
    """Check the types of the operands, and replace each Symbol that has outlived its trace by its array."""
    settled = []
    for position, operand in enumerate(inputs):
        if isinstance(operand, Symbolic):
            array = operand._escaped()
            operand = operand if array is None else array
        symbols_fit = state.trace is not None or issubclass(cls, Symbolic)
        if not isinstance(operand, Array) and not (isinstance(operand, Symbolic) and symbols_fit):
            which = list(operands)[position] if type(operands) is dict else f"input {position}"
            wanted = "a Symbol" if issubclass(cls, Symbolic) and state.trace is None else "an NDArray"
            kind = f"{type(operand).__module__}.{type(operand).__name__}".removeprefix("builtins.")
            maker = "np" if getattr(cls, "_is_numpy", False) else "nd"
            fix = f"Convert it with mx.{maker}.array()." if kind in ("numpy.ndarray", "list") else None
            raise Invalid(f"{which} must be {wanted}, but it is a {kind}.", fix=fix, kind=MXNetTypeError)
        settled.append(operand)
    return settled


def _on_arrays(call: Call, inputs: Sequence[Array], cls: Any, out: Any, view: bool) -> Any:
    if out is not None and len(inputs) > 1 and inputs[1]._is_sparse and out is inputs[0]:  # noqa: SIM102
        if sparse_dispatch.stepped_in_place(call, inputs):
            return out
    results = dispatch.invoke(call, inputs, cls, view)
    if out is not None:
        return _write_out(out, results)
    return results[0] if len(results) == 1 else results


def _write_out(out: Any, results: Sequence[Any]) -> Any:
    targets = out if isinstance(out, list | tuple) else [out]
    if len(targets) != len(results):
        raise Invalid(f"out has {len(targets)} arrays, but there are {len(results)} outputs.")
    for target, result in zip(targets, results):
        write(target, result)
    return out


def write(target: Any, source: Any) -> None:
    """Replace the contents of an array, or of a Symbol in a trace."""
    trace: Trace | None = state.trace
    if trace is not None:
        if isinstance(target, Symbolic) and trace.current(target._values[0]).array is None:
            target._values = (value_of(source, trace),)  # the old value was never computed, so nothing has read it
        else:
            trace.assign(value_of(target, trace), value_of(source, trace))
    elif isinstance(target, Symbolic) and target._escaped() is None:
        target._values = source._values
    else:
        writes.write(*_settled([target, source], {"out": target, "value": source}, Array))


def value_of(operand: Any, trace: Trace | None) -> Value:
    if isinstance(operand, Symbolic):
        if len(operand._values) != 1:
            raise Invalid(f"an input has {len(operand._values)} outputs.", fix="Pick one of them, as in symbol[0].")
        return operand._values[0]
    if trace is None:
        raise Invalid("it was given both Symbols and NDArrays, outside a hybridized block.", kind=MXNetTypeError)
    return trace.lift(operand)


def _on_symbols(
    op: Op | str, operands: Operands, given: Mapping[str, Any], cls: Any, name: str, attr: Any, view: bool
) -> Any:
    op = lookup(op) if isinstance(op, str) else op
    extra = {key: str(given[key]) for key in given if key in BARE_ANNOTATIONS or is_annotation(key)}
    attrs = {key: value for key, value in given.items() if value is not NULL and key not in extra}
    notes = annotations({**(attr or {}), **extra})
    written = {**spelled({key: value for key, value in attrs.items() if key != "ctx"}), **notes}
    trace: Trace | None = state.trace
    call = bind(op, attrs, None) if op.input_names or not op.variadic or "num_args" in attrs else None
    if call is None or len(operands) >= len(call.input_names):
        call = bind(op, attrs, len(operands))
    if type(operands) is not dict or (len(operands) == len(call.input_names) and not op.variadic):
        operands = dict(zip(call.input_names, operands.values() if type(operands) is dict else operands))
    if op.variadic and not op.input_names and "num_args" in call.values:
        written.setdefault("num_args", str(len(call.input_names)))
    if unknown := [key for key in operands if key not in call.input_names]:
        raise Invalid(f"it takes the inputs {list(call.input_names)} here, and not {unknown[0]}.")
    values = []
    for key in call.input_names:
        if key in operands:
            values.append(value_of(operands[key], trace))
        else:
            initializer = {"__init__": op.initializers[key]} if key in op.initializers else {}
            values.append(Value(Entry(Variable(f"{name}_{key}", attrs={**written, **initializer}))))
    if trace is not None:
        return cls._of(trace.apply(call, name, written, values, cls._array_class, view), op.splits)
    origin = Origin(user_location(), BlockPath.of(state.blocks))
    return cls._of_entries(Operation(call, name, [value.entry for value in values], written, origin).outputs, op.splits)
