"""Builds the text of a backward pass. It puts off scaling, broadcasting and products, so that they can merge."""

import functools
import re
from collections.abc import Callable, Container, Sequence
from typing import Any, NamedTuple

import torch

from reglue.backends.aten import define
from reglue.graph.inference import Inference
from reglue.graph.node import Entry
from reglue.ops.attributes import Shape
from reglue.ops.rules import size_of

_LARGE = 2**15  # elements; below this, writing over an operand gains less than the keyword costs
_SAFE_SCALES = 1e-6, 1e6
# Each product, and the function that adds it to something in the same pass.
_ADDING = {"": "add", "mul": "addcmul", "div": "addcdiv", "mm": "addmm"}


class Term(NamedTuple):
    """A gradient: ``scale * name``, or ``scale * product(name, factor)``. It broadcasts to its value's shape."""

    name: str
    shape: Shape
    scale: float = 1.0
    owned: bool = False  # nothing else will read ``name``, so it may be written to
    product: str = ""
    factor: str = ""

    def shared(self) -> "Term":
        return self._replace(owned=False)


class Backward:
    """The state of one backward pass as it is written. The text holds no name that a user or a file chose."""

    def __init__(self, specs: Inference, flowing: Container[Entry], dtype: torch.dtype, saved: dict[Entry, str]):
        self._specs, self._dtype, self._saved = specs, dtype, saved
        self.flowing = flowing
        self.terms: dict[Entry, Term] = {}
        self.postponed: dict[Any, list[Any]] = {}  # for a rule that gathers work from several nodes
        self._lines: list[str] = []
        self._scope: dict[str, Any] = {"torch": torch}

    def shape(self, entry: Entry) -> Shape:
        return self._specs[entry].shape or ()

    def saved(self, entry: Entry) -> str:
        """Return the name of a value from the forward pass, which will then keep it."""
        return self._saved.setdefault(entry, f"saved[{len(self._saved)}]")

    def constant(self, value: Any, hint: str = "constant") -> str:
        name = f"{hint}_{len(self._scope)}"
        self._scope[name] = value
        return name

    def let(self, expression: str) -> str:
        name = f"g{len(self._lines)}"
        self._lines.append(f"{name} = {expression}")
        return name

    def unpack(self, expression: str, count: int) -> list[str]:
        names = [f"g{len(self._lines)}_{index}" for index in range(count)]
        self._lines.append(f"{', '.join(names)}, = {expression}")
        return names

    # Terms

    def scaled(self, term: Term, number: float) -> Term:
        if _SAFE_SCALES[0] < abs(term.scale * number) < _SAFE_SCALES[1]:
            return term._replace(scale=term.scale * number)
        return self.settled(self.settled(term)._replace(scale=number))

    def computed(self, term: Term) -> Term:
        """Carry out the product."""
        if not term.product:
            return term
        out = f", out={term.name}" if term.owned and size_of(term.shape) >= _LARGE else ""
        return Term(self.let(f"torch.{term.product}({term.name}, {term.factor}{out})"), term.shape, term.scale, True)

    def settled(self, term: Term) -> Term:
        """Carry out the product and the scaling."""
        term = self.computed(term)
        if term.scale == 1:
            return term
        scale = self.constant(torch.tensor(term.scale, dtype=self._dtype, device="cpu"), "scale")
        return self.computed(term._replace(scale=1.0, product="mul", factor=scale))

    def spread(self, term: Term, shape: Shape) -> Term:
        """Broadcast to ``shape``. A scale is applied first, while there are fewer elements."""
        if term.shape == shape:
            return self.computed(term)
        return Term(self.let(f"{self.settled(term).name}.expand({shape})"), shape)

    def plain(self, term: Term, shape: Shape) -> str:
        """Return the name of a tensor that is the whole gradient."""
        return self.settled(self.spread(term, shape)).name

    def result(self, entry: Entry) -> str:
        """Return the name of the finished gradient of an input."""
        return self.plain(self.terms[entry], self.shape(entry)) if entry in self.terms else "None"

    def reshaped(self, term: Term, shape: Shape) -> Term:
        term = self.computed(term)
        if term.shape == shape:
            return term
        return term._replace(name=self.let(f"{term.name}.reshape({shape})"), shape=shape)

    def times(self, term: Term, entry: Entry, product: str = "mul") -> Term:
        """Multiply, or divide, by a value from the forward pass."""
        term, shape = self.computed(term), broadcast(term.shape, self.shape(entry))
        if shape != term.shape:
            term = (self.settled(term) if size_of(term.shape) >= _LARGE else term).shared()
        return term._replace(shape=shape, product=product, factor=self.saved(entry))

    def through(self, term: Term, kernel: Any, entry: Entry, *more: Any) -> Term:
        """Apply one of torch's elementwise backward kernels, which takes the gradient and the value of ``entry``."""
        shape = self.shape(entry)
        term = self.spread(term, shape)
        arguments = ", ".join([term.name, self.saved(entry), *map(repr, more)])
        if term.owned and size_of(shape) >= _LARGE:
            call = f"{self.constant(kernel.grad_input, kernel.__name__)}({arguments}, grad_input={term.name})"
        else:
            call = f"{self.constant(kernel.default, kernel.__name__)}({arguments})"
        return Term(self.let(call), shape, term.scale, True)

    def unbroadcast(self, term: Term, output: Entry, entry: Entry) -> Term:
        """Sum the gradient of ``output`` over the axes along which ``entry`` was repeated."""
        wide, narrow = self.shape(output), self.shape(entry)
        extra = len(wide) - len(narrow)
        repeated = [axis for axis, size in enumerate((1,) * extra + narrow) if size != wide[axis]]
        if summed := tuple(axis for axis in repeated if term.shape[axis] != 1):
            term, kept = self.computed(term), tuple(1 if a in summed else n for a, n in enumerate(term.shape))
            term = Term(self.let(f"{term.name}.sum({summed}, True)"), kept, term.scale, True)
        if (copies := size_of([wide[axis] for axis in repeated if axis not in summed])) != 1:
            term = self.scaled(term, copies)
        return self.reshaped(term, term.shape[extra:]) if extra else term

    def add(self, entry: Entry, term: Term) -> None:
        """Add to the gradient of ``entry``."""
        total = self.terms.get(entry)
        if total is None:
            self.terms[entry] = self.computed(term)
            return
        shape = broadcast(total.shape, term.shape)
        if term.product and total.shape != shape:  # torch vectorizes no loop that has two broadcast operands
            term = self.computed(term)
        if not term.product and term.owned and term.shape == shape and not (total.owned and total.shape == shape):
            total, term = term, total
        function, operands = _ADDING[term.product], ", ".join(filter(None, (term.name, term.factor)))
        if term.scale != total.scale:
            operands += f", {'value' if term.product in ('mul', 'div') else 'alpha'}={term.scale / total.scale!r}"
        in_place = total.owned and total.shape == shape
        call = f"{total.name}.{function}_({operands})" if in_place else f"torch.{function}({total.name}, {operands})"
        self.terms[entry] = Term(self.let(call), shape, total.scale, True)

    # The function

    def finish(self, parameters: Sequence[str], results: Sequence[str]) -> tuple[str, Callable[..., Any]]:
        """Return the text, in which each temporary is released after its last use, and the function."""
        lines, released = [f"return {', '.join(results)}"], set(results)
        for line in reversed(self._lines):
            last = [name for name in dict.fromkeys(re.findall(r"\bg[\d_]+\b", line)) if name not in released]
            released.update(last)
            lines += [f"del {', '.join(last)}", line] if last else [line]
        source = "\n    ".join([f"def backward({', '.join(['saved', *parameters])}):", *reversed(lines)])
        return source, define(source, "backward", self._scope)


@functools.lru_cache(maxsize=256)
def broadcast(a: Shape, b: Shape) -> Shape:
    """``b`` has no more axes than ``a``, and neither has an empty one."""
    return tuple(map(max, a, (1,) * (len(a) - len(b)) + b))
