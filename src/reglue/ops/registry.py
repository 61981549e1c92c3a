"""The one record per operator from which every mode is made.

A kernel is a function over torch tensors. Its positional parameters are the operator's inputs, and its keyword-only
parameters are the attributes, in MXNet's order. A keyword named ``run`` receives the ``Run`` instead.
A kernel may return a view of an input; whoever needs a copy makes one.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

import torch

from reglue.core import random
from reglue.core.devices import Context
from reglue.core.errors import Invalid, suggestion
from reglue.ops import rules
from reglue.ops.attributes import Parser, Shape, parser_for
from reglue.ops.derivatives import GradientRule
from reglue.ops.rules import Attrs, DTypeRule, ShapeRule, Spec

T = TypeVar("T")
Kernel = Callable[..., Any]
PerCall: TypeAlias = T | Callable[[Attrs], T]  # a fact that may depend on the attributes
REQUIRED = inspect.Parameter.empty


class Run(NamedTuple):
    """The circumstances of one run of a kernel."""

    ctx: Context
    training: bool

    @property
    def device(self) -> torch.device:
        return self.ctx.device

    @property
    def generator(self) -> torch.Generator:
        return random.generator(self.ctx)


class Attribute(NamedTuple):
    parser: Parser
    default: Any


@dataclass(eq=False)
class Op:
    name: str
    kernel: Kernel
    aliases: Sequence[str] = ()
    # Without a rule, the kernel is tried on stand-in values. Such an operator infers nothing backwards.
    shape: ShapeRule | None = None
    dtype: DTypeRule | None = rules.same_dtype
    outputs: PerCall[int] = 1
    splits: bool = False  # the outputs are the parts of one array: a group, even if there is only one
    output_names: PerCall[Sequence[str]] = ()
    # When each optional input is there. One that is not listed is there if the caller gives it.
    present: Mapping[str, Callable[[Attrs], bool]] = field(default_factory=dict)
    # The names of a variable list of inputs, where the attributes decide them.
    input_names: Callable[[Attrs], Sequence[str]] | None = None
    # Inputs that the kernel writes to, through ``storage.writable``. In a graph they are auxiliary states.
    mutates: PerCall[Sequence[str]] = ()
    # The ``__init__`` attribute of a variable that is made for a missing input.
    initializers: Mapping[str, str] = field(default_factory=dict)
    differentiable: PerCall[bool] = True
    differentiates_integers: bool = True
    no_gradient: Sequence[str] = ()  # inputs such as indices and labels, whose gradient is zero
    detaches: bool = False  # its result is off the tape, so backward does not even reach what made it
    random: PerCall[bool | Literal["training"]] = False  # it draws numbers: always, or only in training
    runs_python: bool = False  # the user's, which may do anything
    checks: bool = False  # it is there to raise an error, so it runs even if nothing uses its result
    saves: Sequence[Literal["inputs", "output"]] = ("inputs", "output")  # what its gradient may need
    fresh: PerCall[bool] = False  # the result is new memory, and no view
    elementwise: bool = False  # each element of the result needs only that element of each input, after broadcasting
    multiplies: bool = False  # it sums products of its first two inputs, which is far more work than reading them
    dynamic: bool = False  # the values of the inputs decide the shape of the output
    makes_sparse: PerCall[bool] = False  # the output is sparse even if no input is
    # Compute float16 as float32 on a CPU ("half"), and integers as float64 too ("integers").
    widen: Literal["half", "integers"] | None = None
    # Attributes that make the kernel give a shape which inference found from the output's uses.
    sized_by_use: Callable[[Attrs, Shape], Mapping[str, Any]] | None = None
    open_attributes: bool = False  # attributes that the kernel does not name go to its ``**`` parameter
    internal: bool = False  # ours alone: it has no public function
    title: str = ""  # what errors call it, if not its name
    on_floats: Kernel | None = None  # for one float32 input and no attributes, what needs no checks
    specializer: Callable[[Attrs, Sequence[Spec]], Kernel | None] | None = None
    # For float32 and float64 off the tape, makes a kernel that takes ``out=``.
    into: Callable[[Attrs, Sequence[Spec]], Kernel] | None = None
    in_place: Kernel | None = None  # writes over its first input, on the tape too. The inputs may come in any order.
    gradient_rule: GradientRule | None = None  # without one, torch derives the gradient from the kernel
    rule_holds: Callable[[Attrs, Sequence[Spec]], bool] | None = None  # if the rule is only for some calls

    def __post_init__(self) -> None:
        self.title = self.title or self.name
        code = self.kernel.__code__
        names = code.co_varnames
        self.inputs: tuple[str, ...] = names[: code.co_argcount]
        self.required_inputs = len(self.inputs) - len(self.kernel.__defaults__ or ())
        self._keywords = names[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]
        has_list = code.co_flags & inspect.CO_VARARGS
        self.variadic: str | None = names[code.co_argcount + code.co_kwonlyargcount] if has_list else None
        if inputs := getattr(self.kernel, "_inputs", ()):
            self.inputs, self.required_inputs, self.variadic = inputs, len(inputs), None
        self.needs_run = "run" in self._keywords
        self.doc = inspect.cleandoc(self.kernel.__doc__ or "")

    @cached_property
    def attributes(self) -> dict[str, Attribute]:
        annotations, defaults = self.kernel.__annotations__, self.kernel.__kwdefaults__ or {}
        own = {name: (annotations[name], defaults.get(name, REQUIRED)) for name in self._keywords if name != "run"}
        declared = {**getattr(self.kernel, "_attributes", {}), **own}
        return {name: Attribute(parser_for(kind), default) for name, (kind, default) in declared.items()}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run the bare kernel, so that one kernel can use another."""
        return self.kernel(*args, **kwargs)

    def shapes(self, rule: ShapeRule) -> ShapeRule:
        """Decorate the operator's shape rule."""
        self.shape = rule
        return rule

    def dtypes(self, rule: DTypeRule) -> DTypeRule:
        """Decorate the operator's type rule."""
        self.dtype = rule
        return rule

    def specializes(self, choose: Callable[[Attrs, Sequence[Spec]], Kernel | None]) -> Any:
        """Decorate a function that may pick a leaner kernel, of the inputs alone, once their specs are known."""
        self.specializer = choose
        return choose

    def gradient(self, rule: GradientRule) -> GradientRule:
        """Decorate the operator's gradient rule, which ``reglue.ops.derivatives`` describes."""
        self.gradient_rule = rule
        return rule

    def __repr__(self) -> str:
        return f"<operator {self.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return lookup, (self.name,)


def with_signature(
    kernel: Kernel, inputs: tuple[str, ...] = (), attributes: Mapping[str, tuple[Any, Any]] | None = None
) -> Kernel:
    """For a kernel that a family shares: name the inputs that its ``*`` parameter takes, or the leading attributes,
    each with its type and default, that its ``**`` parameter takes."""
    vars(kernel).update(_inputs=inputs, _attributes=attributes or {})
    return kernel


_by_name: dict[str, Op] = {}


def op(name: str, *, doc: str | None = None, **facts: Any) -> Callable[[Kernel], Op]:
    """Register a kernel as the operator ``name``. The keywords are the fields of ``Op``."""

    def register(kernel: Kernel) -> Op:
        record = Op(name, kernel, **facts)
        record.doc = doc or record.doc
        for spelling in (name, *record.aliases):
            if _by_name.setdefault(spelling, record) is not record:
                raise ValueError(f"operator {spelling} is registered twice")
        return record

    return register


def lookup(name: str) -> Op:
    try:
        return _by_name[name]
    except KeyError:
        raise Invalid(f"there is no operator named {name!r}.{suggestion(name, _by_name)}") from None


def spellings() -> Iterator[tuple[str, Op]]:
    """Every name and alias, with its operator."""
    return iter(list(_by_name.items()))


def operators() -> list[Op]:
    return list(dict.fromkeys(_by_name.values()))
