"""Functions of one, two or three values. Most have the mathematics of an ``nd`` operator, and differ in their types."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from reglue.core.errors import Invalid, MXNetValueError
from reglue.ops import rules
from reglue.ops.attributes import Scalar
from reglue.ops.families import arithmetic, unary
from reglue.ops.families.creation import constant
from reglue.ops.registry import Kernel, lookup, op, with_signature
from reglue.ops.rules import Attrs, DTypes, Spec

# The functions of one value that ``nd`` has too, with their names there.
SHARED_UNARY = {"absolute": "abs"} | {
    name: name
    for name in """
        negative square sign rint ceil floor trunc fix sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh arccosh
        arctanh degrees radians exp expm1 log log2 log10 log1p sqrt cbrt reciprocal
    """.split()  # noqa: SIM905
}
SHARED_BINARY = {
    "add": "add",
    "subtract": "sub",
    "multiply": "mul",
    "true_divide": "div",
    "mod": "mod",
    "power": "power",
}
CLASSIC = {"_np_copy": "_copy"}  # for each of these operators, the one of ``nd`` that gives the same on floats
GIVES_BOOL: dict[str, Any] = {"dtype": lambda types, attrs: torch.bool, "differentiable": False}


def _share(name: str, classic: str, input_name: str, *aliases: str) -> None:
    source, CLASSIC[name] = lookup(classic), classic
    facts: dict[str, Any] = {
        key: getattr(source, key) for key in ("shape", "widen", "differentiable", "specializer", "elementwise")
    }
    summary = source.doc.partition("\n\n")[0]  # the rest is about mx.nd
    op(name, aliases=aliases, doc=summary, **facts)(with_signature(lambda *x: source(*x), (input_name,)))


for _name, _classic in SHARED_UNARY.items():
    _share(f"_npi_{_name}", _classic, "x", *["_npi_abs"] * (_name == "absolute"))
for _name in ("relu", "sigmoid"):
    _share(f"_npx_{_name}", _name, "data")


def _declare_test(name: str, test: unary.Unary, meaning: str) -> None:
    doc = f"Tell for each element whether it is {meaning}."
    op(f"_npi_{name}", shape=rules.same_shape, doc=doc, **GIVES_BOOL)(lambda x: test(x))


_declare_test("logical_not", torch.logical_not, "0")
_declare_test("isnan", torch.isnan, "NaN")
_declare_test("isinf", torch.isinf, "infinite")
_declare_test("isposinf", torch.isposinf, "positive infinity")
_declare_test("isneginf", torch.isneginf, "negative infinity")
_declare_test("isfinite", torch.isfinite, "neither infinite nor NaN")


@op("_npi_bitwise_not", shape=rules.same_shape, differentiable=False)
def bitwise_not(x: Tensor) -> Tensor:
    """Invert each bit of integers or booleans."""
    return ~x


@op("_npi_around", shape=rules.same_shape, differentiable=False)
def around(x: Tensor, *, decimals: int = 0) -> Tensor:
    """Round to ``decimals`` places, with halves going to the even neighbour."""
    if x.is_floating_point():
        return x.round(decimals=decimals)
    return x if decimals >= 0 else x.double().round(decimals=decimals).to(x.dtype)


@op("_npi_nan_to_num", shape=rules.same_shape)
def nan_to_num(
    data: Tensor, *, copy: bool = True, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """Replace NaN and the infinities, by default with 0 and the extremes of the type. ``copy`` is for the caller."""
    return data.nan_to_num(nan, posinf, neginf)


class Ufunc(NamedTuple):
    """The operators for one function of two values."""

    arrays: str
    scalar: str
    reversed_scalar: str
    on_floats: arithmetic.Binary | None = None  # as in ``Forms``


UFUNCS = {name: Ufunc(f"_npi_{name}", f"_npi_{name}_scalar", f"_npi_{name}_scalar") for name in ("maximum", "minimum")}


def _promoted(types: DTypes, attrs: Attrs) -> torch.dtype:
    """A float beats an integer, and otherwise the wider type wins. An unknown type is that of the other operand."""
    if None in types.inputs:
        types.same(output=False)
    return torch.promote_types(types.known(0), types.known(-1))


def _counted(dtype: torch.dtype, is_int: bool) -> torch.dtype:
    if dtype.is_floating_point or (is_int and dtype is not torch.bool):
        return dtype
    return torch.int64 if is_int else torch.float64


def _real(dtype: torch.dtype, is_int: bool = True) -> torch.dtype:
    return dtype if dtype.is_floating_point else torch.float32


def _same(dtype: torch.dtype, is_int: bool = True) -> torch.dtype:
    return dtype


def _declare(
    name: str,
    function: arithmetic.Binary,
    formula: str,
    *,
    mirror: str | None = None,
    inputs: tuple[str, str] = ("lhs", "rhs"),
    working: Callable[[torch.dtype], torch.dtype] = _same,
    with_scalar: Callable[[torch.dtype, bool], torch.dtype] = _counted,
    takes_numbers: bool = False,
    **facts: Any,
) -> None:
    """``working`` and ``with_scalar`` give the type to compute in. ``mirror`` is the function with swapped operands."""
    compares = "dtype" in facts

    def on_arrays(*operands: Tensor) -> Tensor:
        lhs, rhs = operands
        dtype = working(torch.promote_types(lhs.dtype, rhs.dtype))
        if dtype is torch.bool and "differentiable" not in facts:  # torch has little arithmetic on booleans
            return function(lhs.long(), rhs.long()).bool()
        return function(lhs.to(dtype), rhs.to(dtype))

    def with_number(data: Tensor, scalar: float, is_int: bool) -> tuple[Tensor, Any]:
        if compares and not data.is_floating_point():
            return (data.long(), int(scalar)) if abs(scalar) < 2**63 and scalar % 1 == 0 else (data.double(), scalar)
        data = data.to(with_scalar(data.dtype, is_int))
        return data, arithmetic.cast_scalar(scalar, data)

    def on_scalar(data: Tensor, *, scalar: Scalar = 1.0, is_int: bool = True) -> Tensor:
        data, number = with_number(data, scalar, is_int)
        return function(data, number if takes_numbers else constant(number, data.dtype, data.device))

    def on_reversed(data: Tensor, *, scalar: Scalar = 1.0, is_int: bool = True) -> Tensor:
        data, number = with_number(data, scalar, is_int)
        return function(constant(number, data.dtype, data.device), data)

    def lean(attrs: Attrs, specs: Sequence[Spec]) -> Kernel | None:
        dtype = specs[0].dtype
        if dtype is None or not dtype.is_floating_point or specs[-1].dtype is not dtype:
            return None
        if len(specs) == 2:
            return function
        number = float(attrs.scalar)
        return (lambda data: function(data, number)) if takes_numbers else None

    def add(spelling: str, kernel: Kernel, operands: Sequence[str], rule: rules.DTypeRule, **more: Any) -> None:
        shape = rules.same_shape if "scalar" in operands else rules.broadcast_shape
        doc = f"Compute ``{formula.format(*operands)}`` for each element."
        op(spelling, shape=shape, doc=doc, **{"dtype": rule, **facts, **more})(kernel)

    def scalar_type(types: DTypes, attrs: Attrs) -> torch.dtype:
        return with_scalar(types.known(0), attrs.is_int)

    forms = Ufunc(f"_npi_{name}", f"_npi_{name}_scalar", f"_npi_{mirror or f'r{name}'}_scalar")
    UFUNCS[name] = forms._replace(on_floats=function) if takes_numbers else forms
    add(
        forms.arrays, with_signature(on_arrays, inputs), inputs, lambda t, a: working(_promoted(t, a)), specializer=lean
    )
    if name != "hypot":  # which has the scalar operator of ``nd``
        add(forms.scalar, on_scalar, ("data", "scalar"), scalar_type, specializer=lean)
    if mirror is None:
        add(forms.reversed_scalar, on_reversed, ("scalar", "data"), scalar_type)


def _copysign(a: Tensor, b: Tensor) -> Tensor:
    """As in MXNet, -0.0 counts as positive."""
    return torch.where((a < 0) == (b < 0), a, -a)


def _ldexp(a: Tensor, b: Tensor) -> Tensor:
    return (a * torch.exp2(b.to(_real(b.dtype)))).to(a.dtype)


_REAL: dict[str, Any] = {"working": _real, "with_scalar": _real}
_declare("add", torch.add, "{} + {}", mirror="add", takes_numbers=True)
_declare("subtract", torch.sub, "{} - {}", takes_numbers=True)
_declare("multiply", torch.mul, "{} * {}", mirror="multiply", takes_numbers=True)
_declare("true_divide", torch.div, "{} / {}", takes_numbers=True, **_REAL)
_declare("mod", arithmetic.modulo, "{} % {}", differentiates_integers=False)
_declare("power", arithmetic.power, "{} ** {}", takes_numbers=True)
_declare("copysign", _copysign, "copysign({}, {})")
_declare("ldexp", _ldexp, "{} * 2 ** {}")
_declare("arctan2", torch.atan2, "arctan2({}, {})", inputs=("x1", "x2"), **_REAL)
_declare("hypot", torch.hypot, "hypot({}, {})", mirror="hypot", inputs=("x1", "x2"), **_REAL)
for _name in ("lcm", "bitwise_and", "bitwise_or", "bitwise_xor"):
    _declare(
        _name, getattr(torch, _name), f"{_name}({{}}, {{}})", mirror=_name, with_scalar=_same, differentiable=False
    )
for _name, _function, _sign, _mirror in (
    ("equal", torch.eq, "==", "equal"),
    ("not_equal", torch.ne, "!=", "not_equal"),
    ("greater", torch.gt, ">", "less"),
    ("greater_equal", torch.ge, ">=", "less_equal"),
    ("less", torch.lt, "<", "greater"),
    ("less_equal", torch.le, "<=", "greater_equal"),
):
    _declare(_name, _function, f"{{}} {_sign} {{}}", mirror=_mirror, takes_numbers=True, **GIVES_BOOL)

for _name, _key in SHARED_BINARY.items():
    _forms = arithmetic.FORMS[_key]
    CLASSIC.update(zip(UFUNCS[_name][:3], (_forms.broadcast, _forms.scalar, _forms.reversed_scalar)))

_CHOOSES: dict[str, Any] = {"shape": rules.broadcast_shape, "no_gradient": ["condition"]}


@op("_npi_where", dtype=rules.dtype_of("x", "y"), **_CHOOSES)
def where(condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """Take ``x`` where ``condition`` is not 0, and ``y`` elsewhere. All three broadcast."""
    return torch.where(condition.bool(), x, y)


@op("_npi_where_lscalar", dtype=rules.dtype_of("x"), **_CHOOSES)
def where_left_scalar(condition: Tensor, x: Tensor, *, scalar: Scalar = 0.0) -> Tensor:
    """Take ``scalar`` where ``condition`` is not 0, and ``x`` elsewhere."""
    return torch.where(condition.bool(), constant(scalar, x.dtype, x.device), x)


@op("_npi_where_rscalar", dtype=rules.dtype_of("y"), **_CHOOSES)
def where_right_scalar(condition: Tensor, y: Tensor, *, scalar: Scalar = 0.0) -> Tensor:
    """Take ``y`` where ``condition`` is not 0, and ``scalar`` elsewhere."""
    return torch.where(condition.bool(), y, constant(scalar, y.dtype, y.device))


@op("_npi_where_scalar2", dtype=lambda types, attrs: torch.float32, **_CHOOSES)
def where_scalars(condition: Tensor, *, x: float = 0.0, y: float = 0.0) -> Tensor:
    """Take ``x`` where ``condition`` is not 0, and ``y`` elsewhere, as float32."""
    return torch.where(condition.bool(), constant(x, torch.float32, condition.device), y)


@op("_npi_polyval", shape=lambda shapes, attrs: shapes.ranked("p", 1) and shapes.same("x"), widen="half")
def polyval(p: Tensor, x: Tensor) -> Tensor:
    """Evaluate at each ``x`` the polynomial with the coefficients ``p``, the highest power first."""
    result = torch.zeros_like(x)
    for coefficient in p:
        result = result * x + coefficient
    return result


@op("_npx_constraint_check", shape=lambda shapes, attrs: (), checks=True, **GIVES_BOOL)
def constraint_check(input: Tensor, *, msg: str = "Constraint violated.") -> Tensor:
    """Raise a ValueError with ``msg`` unless every element is true. Returns True, so that a graph can depend on it."""
    holds = input.bool().all()
    if not holds:
        raise Invalid(msg, kind=MXNetValueError)
    return holds


@op("_npi_share_memory", shape=lambda shapes, attrs: (), **GIVES_BOOL)
def share_memory(a: Tensor, b: Tensor) -> Tensor:
    """Tell whether two arrays have an element in the same memory."""
    ends = [each.data_ptr() + each.numel() * each.element_size() for each in (a, b)]
    return torch.tensor(a.device == b.device and max(a.data_ptr(), b.data_ptr()) < min(ends), device=a.device)
