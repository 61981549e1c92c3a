"""An operator with its attributes parsed: the unit that is checked once and then run many times."""

import functools
import math
import operator
import warnings
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from reglue.core.caches import Latest
from reglue.core.devices import CPU, has_bfloat16
from reglue.core.errors import Invalid, suggestion
from reglue.core.modes import state, switched
from reglue.ops.attributes import NULL, UNREADABLE, Shape, is_annotation
from reglue.ops.registry import REQUIRED, Kernel, Op, Run, lookup
from reglue.ops.rules import DTypes, NotYet, Shapes, Slots, Spec, size_of

_FLOATS = (float, np.floating)
MAX_OUTPUTS = 2_000_000  # of an operator, and of all those in a file together
_CALLS_KEPT = 4096
_SIGNATURES_KEPT = 64
_KIND = operator.attrgetter("shape", "dtype")
_LARGEST_PROBE = 2**24  # elements; beyond this the import of torch's meta kernels is the lesser cost


class Prepared(NamedTuple):
    """A call on inputs of known shapes and dtypes, which has passed its checks."""

    kernel: Kernel  # takes the input tensors, and ``run=`` if the operator needs it
    outputs: list[Spec]


class Call:
    """Make one with ``bind``, which shares them."""

    def __init__(self, op: Op, given: Mapping[str, Any], input_count: int | None) -> None:
        self.op = op
        if op.variadic and "num_args" in op.attributes and input_count is not None:
            given = {"num_args": input_count, **given}
        self.values = _parse(op, given)
        self.attrs: Any = SimpleNamespace(**self.values)
        self.input_names = self._name_inputs(input_count)
        self.output_count: int = self._fact(op.outputs)
        if self.output_count > MAX_OUTPUTS:
            raise Invalid(f"it would have {self.output_count} outputs, and the limit is {MAX_OUTPUTS}.")
        self.output_names: Sequence[str] = self._fact(op.output_names)
        self.differentiable: bool = self._fact(op.differentiable)
        self.random: bool | str = self._fact(op.random)
        self.fresh: bool = self._fact(op.fresh)
        self.makes_sparse: bool = self._fact(op.makes_sparse)
        self.mutated = self._positions(self._fact(op.mutates))
        flags = self.random, self.mutated, op.runs_python, op.checks, op.dynamic, self.values.get("subgraphs")
        self.is_pure = not any(flags)
        # The inputs through which no gradient flows.
        self.blocked = (
            self._positions(op.no_gradient) | self.mutated
            if self.differentiable
            else frozenset(range(len(self.input_names)))
        )
        self.kernel = self._bound_kernel()
        self._prepared: Latest[tuple[Any, ...], Prepared] = Latest(_SIGNATURES_KEPT)

    def _fact(self, fact: Any) -> Any:
        return fact(self.attrs) if callable(fact) else fact

    def _positions(self, names: Sequence[str]) -> frozenset[int]:
        return frozenset(i for i, name in enumerate(self.input_names) if name in names)

    def _name_inputs(self, count: int | None) -> tuple[str, ...]:
        op = self.op
        if op.input_names is not None:
            names = list(op.input_names(self.attrs))
        elif op.variadic:
            extra = max((self.values.get("num_args", 0) if count is None else count) - len(op.inputs), 0)
            names = [*op.inputs, *(f"arg{i}" for i in range(extra))]
        else:
            names = [name for name in op.inputs if name not in op.present or op.present[name](self.attrs)]
            free = [name for name in op.inputs[op.required_inputs :] if name not in op.present]
            while free and len(names) > (count or 0):
                names.remove(free.pop())
        if count is not None and count != len(names):
            raise Invalid(f"it takes {len(names)} input{'s' * (len(names) != 1)} {names} here, but was given {count}.")
        return tuple(names)

    def _bound_kernel(self) -> Kernel:
        op, names = self.op, self.input_names
        kernel = functools.partial(op.kernel, **self.values) if self.values else op.kernel
        if op.variadic or names == op.inputs[: len(names)]:
            return kernel
        return lambda *tensors, **run: kernel(**dict(zip(names, tensors)), **run)

    def replace(self, **changes: Any) -> "Call":
        return bind(self.op, {**self.values, **changes}, len(self.input_names))

    def infer_shapes(
        self, inputs: list[Shape | None], outputs: list[Shape | None], zero_is_unknown: bool = False
    ) -> None:
        """Add to both lists what the operator's shape rule can tell."""
        shapes = Shapes(self.input_names, inputs, outputs)
        shapes.zero_is_unknown = zero_is_unknown
        self._apply(self.op.shape, shapes)

    def infer_dtypes(self, inputs: list[torch.dtype | None], outputs: list[torch.dtype | None]) -> None:
        self._apply(self.op.dtype, DTypes(self.input_names, inputs, outputs))

    def _apply(self, rule: Any, slots: Slots[Any]) -> None:
        try:
            found = rule and rule(slots, self.attrs)
        except NotYet:
            return
        for index, value in enumerate(found if isinstance(found, list) else [found]):
            if value is not None:
                slots.unify_output(index, value)

    def prepare_for(self, tensors: Sequence[Tensor]) -> Prepared:
        return self.prepare(tuple(map(_KIND, tensors)))

    def prepare(self, inputs: tuple[tuple[Any, Any], ...]) -> Prepared:
        """Check the call against the (shape, dtype) of each input. The answer is remembered."""
        prepared = self._prepared.get(inputs)
        if prepared is None:
            specs = tuple(Spec(tuple(shape), dtype) for shape, dtype in inputs)
            prepared = self._prepared.keep(specs, self._check(specs))
        return prepared

    def _check(self, inputs: Sequence[Spec]) -> Prepared:
        op = self.op
        shapes: list[Any] = [None] * self.output_count
        types: list[Any] = [None] * self.output_count
        self.infer_shapes([spec.shape for spec in inputs], shapes)
        self.infer_dtypes([spec.dtype for spec in inputs], types)
        kernel = (op.specializer and op.specializer(self.attrs, inputs)) or self.kernel
        is_native = op.multiplies and inputs[0].dtype is torch.bfloat16 and has_bfloat16()
        if op.widen and not is_native and any(_is_narrow(spec.dtype, op.widen) for spec in inputs):
            kernel = functools.partial(self._run_widened, types)
        return Prepared(kernel, list(map(Spec, shapes, types)))

    def _run_widened(self, output_types: Sequence[torch.dtype | None], *tensors: Tensor, **run: Run) -> Any:
        wide = list(tensors)
        for position, tensor in enumerate(tensors):
            if position in self.mutated or self.input_names[position] in self.op.no_gradient:
                continue
            if not tensor.is_floating_point():
                wide[position] = tensor.double() if self.op.widen == "integers" else tensor
            elif tensor.element_size() == 2 and not tensor.is_cuda:
                wide[position] = tensor.float()
        results = as_list(self.kernel(*wide, **run))
        narrowed = [result.to(dtype or result.dtype) for result, dtype in zip(results, output_types)]
        return narrowed[0] if len(narrowed) == 1 else narrowed

    def run(self, tensors: Sequence[Tensor], run: Run) -> Sequence[Tensor]:
        """Check the inputs and compute the outputs."""
        kernel = self.prepare(tuple(map(_KIND, tensors))).kernel
        results = kernel(*tensors, run=run) if self.op.needs_run else kernel(*tensors)
        return [results] if type(results) is Tensor else as_list(results)

    def output_specs(self, inputs: tuple[Spec, ...]) -> list[Spec]:
        """Return what is known of the outputs, trying the kernel where the operator has no rule."""
        outputs = self.prepare(inputs).outputs
        if (self.op.shape and self.op.dtype) or self.op.dynamic or all(spec.is_known for spec in outputs):
            return outputs
        shapes = [shape or () for shape, _ in inputs]
        device = "cpu" if sum(map(size_of, shapes)) <= _LARGEST_PROBE else "meta"
        stand_ins = [torch.zeros(shape, dtype=spec.dtype, device=device) for shape, spec in zip(shapes, inputs)]
        with switched(dry=True):
            results = self.run(stand_ins, Run(CPU, state.training))
        outputs[:] = [Spec(tuple(result.shape), result.dtype) for result in results]
        return outputs

    def __reduce__(self) -> tuple[Any, ...]:
        return bind, (self.op, self.values, len(self.input_names))


def as_list(result: Tensor | Sequence[Tensor]) -> Sequence[Tensor]:
    """A kernel may return one output bare."""
    return (result,) if isinstance(result, Tensor) else result


def _is_narrow(dtype: Any, widen: str) -> bool:
    return dtype in (torch.float16, torch.bfloat16) or (widen == "integers" and not dtype.is_floating_point)


def _parse(op: Op, given: Mapping[str, Any]) -> dict[str, Any]:
    values = {}
    for name, value in given.items():
        if name not in op.attributes and value is not NULL and not is_annotation(name):
            if not (op.attributes or op.open_attributes):  # MXNet ignored these, so files have them
                warnings.warn(f"{op.title} has no argument {name!r}, so it is ignored.", stacklevel=1)
                continue
            if not op.open_attributes:
                known = [*op.inputs, *op.attributes]
                raise Invalid(f"there is no argument {name!r}.{suggestion(name, known)} It takes {', '.join(known)}.")
            values[name] = value
    for name, (parser, default) in op.attributes.items():
        value = given.get(name, NULL)
        if value is not NULL:
            try:
                values[name] = parser.read(value)
                continue
            except UNREADABLE:
                if default is REQUIRED or not (value is None or (isinstance(value, str) and value == "None")):
                    raise Invalid(parser.complaint(name, value)) from None
        if default is REQUIRED:
            raise Invalid(f"the argument {name} is required. It must be {parser.expects}.")
        values[name] = default
    return values


_calls: Latest[tuple[Any, ...], Call] = Latest(_CALLS_KEPT)


def forget_calls() -> None:
    """Make ``bind`` start afresh, after a change to what an operator does."""
    _calls.clear()


def bind(op: Op | str, given: Mapping[str, Any], input_count: int | None = None) -> Call:
    """Parse the attributes of a call with this many inputs. Raises ``Invalid``."""
    # Types are part of the key because 1, 1.0 and True are equal.
    key: Any = (op, input_count, *given.items(), *map(type, given.values()))
    try:
        if 0 in given.values():  # and so are 0.0 and -0.0
            key += tuple([math.copysign(1, value) for value in given.values() if isinstance(value, _FLOATS)])
        return _calls[key]
    except KeyError:
        if "subgraphs" in given:  # caching the call would keep its graphs alive
            key = None
    except (TypeError, ValueError):  # a list or an array among the values
        key = None
    call = Call(lookup(op) if isinstance(op, str) else op, given, input_count)
    return call if key is None else _calls.keep(key, call)
