"""PyTorch forms of arithmetic, reductions, products and random numbers."""

import math
from typing import Any

import torch

from reglue.backends.registry import Unsupported
from reglue.export.source.writer import Writer, alike, call, literal, writes
from reglue.ops.families.arithmetic import FORMS, cast_scalar
from reglue.ops.families.np.elementwise import CLASSIC
from reglue.ops.families.reductions import reduced_axes
from reglue.ops.rules import Attrs

_SAME_NAME = """
    abs ceil cos cosh erf erfinv exp expm1 floor log log10 log1p log2 reciprocal rsqrt sigmoid sign sin sinh sqrt square
    tan tanh trunc arcsin arccos arctan arcsinh arccosh arctanh
"""
_UNARY = {name: f"torch.{name}({{}})" for name in _SAME_NAME.split()} | {
    "negative": "-{}",
    "relu": "F.relu({})",
    "softsign": "F.softsign({})",
    "fix": "torch.trunc({})",
    "round": "round_half_away({})",
    "rint": "round_half_down({})",
    "degrees": "torch.rad2deg({})",
    "radians": "torch.deg2rad({})",
    "gammaln": "torch.lgamma({})",
    "cbrt": "real_root({}, 3)",
    "rcbrt": "1 / real_root({}, 3)",
    "logical_not": "({0} == 0).type_as({0})",
    "_contrib_round_ste": "{0} + (round_half_away({0}) - {0}).detach()",
    "_contrib_sign_ste": "{0} + (torch.sign({0}) - {0}).detach()",
    "_contrib_div_sqrt_dim": "{0} / {0}.shape[-1] ** 0.5",
    **dict.fromkeys(("_copy", "_copyto", "_identity_with_attr_like_rhs", "cast_storage"), "{}"),
    **dict.fromkeys(("BlockGrad", "_detach"), "{}.detach()"),
}
_UNARY |= {name: _UNARY[classic] for name, classic in CLASSIC.items() if classic in _UNARY}
_ROUNDING = ("ceil", "floor", "round", "rint", "trunc", "fix")


@writes(*_UNARY)
def unary(w: Writer, attrs: Attrs, data: str, *unused: str) -> str:
    if w.node.op.removeprefix("_npi_") in _ROUNDING and not w.dtype().is_floating_point:
        return data
    return _UNARY[w.node.op].format(data)


@writes("clip")
def clip(w: Writer, attrs: Attrs, data: str) -> str:
    if (attrs.a_min, attrs.a_max) == (0, 6) and w.dtype().is_floating_point:
        return f"F.relu6({data})"
    limits = torch.finfo(w.dtype()) if w.dtype().is_floating_point else torch.iinfo(w.dtype())
    low, high = max(attrs.a_min, limits.min), min(attrs.a_max, limits.max)
    if w.dtype().is_floating_point:
        return call(
            f"{data}.clamp", low if low == attrs.a_min else -math.inf, high if high == attrs.a_max else math.inf
        )
    return call(f"{data}.clamp", int(low), int(high))


@writes("hard_sigmoid")
def hard_sigmoid(w: Writer, attrs: Attrs, data: str) -> str:
    return f"F.hardtanh({data} * {literal(attrs.alpha)} + {literal(attrs.beta)}, 0, 1)"


@writes("smooth_l1", unless=lambda attrs: not attrs.scalar and "its scalar is 0")
def smooth_l1(w: Writer, attrs: Attrs, data: str) -> str:
    return f"F.smooth_l1_loss({data}, torch.zeros_like({data}), reduction='none', beta={1 / attrs.scalar**2})"


@writes("_contrib_quadratic")
def quadratic(w: Writer, attrs: Attrs, data: str) -> str:
    return f"({data} * {literal(attrs.a)} + {literal(attrs.b)}) * {data} + {literal(attrs.c)}"


@writes("_contrib_gradientmultiplier")
def gradient_multiplier(w: Writer, attrs: Attrs, data: str) -> str:
    return call("scale_gradient", data, attrs.scalar) if w.dtype().is_floating_point else data


@writes("Cast", "amp_cast", "amp_multicast")
def cast(w: Writer, attrs: Attrs, *inputs: str) -> list[str]:
    targets = [w.sizes.specs[entry].dtype or torch.float32 for entry in w.node.outputs]
    return [w.cast(each, target, w.dtype(position)) for position, (each, target) in enumerate(zip(inputs, targets))]


SIGNS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "power": "**"}
COMPARISONS = {
    "equal": "==",
    "not_equal": "!=",
    "greater": ">",
    "greater_equal": ">=",
    "lesser": "<",
    "lesser_equal": "<=",
}


def binary(w: Writer, key: str, dtype: torch.dtype, lhs: str, rhs: str) -> str:
    """Either operand may be a number. A truth is left as a bool."""
    if key in ("div", "power") and not dtype.is_floating_point:
        if key == "power":
            raise Unsupported("it raises integers to a power")
        return f"torch.div({lhs}, {rhs}, rounding_mode='trunc')"
    if key in SIGNS or key in COMPARISONS:
        return f"{lhs} {(SIGNS | COMPARISONS)[key]} {rhs}"
    array = lhs if lhs.startswith("_") else rhs
    if key in ("maximum", "minimum") and not rhs.startswith("_"):
        return f"{lhs}.clamp({'min' if key == 'maximum' else 'max'}={rhs})"
    operands = (each if each.startswith("_") else f"{array}.new_tensor({each})" for each in (lhs, rhs))
    return call("remainder" if key == "mod" else f"torch.{key}", *operands)


def number(value: float, dtype: torch.dtype) -> str:
    return literal(cast_scalar(value, torch.empty(0, dtype=dtype)))


def _write_binary(key: str) -> None:
    forms = FORMS[key]

    def write(w: Writer, attrs: Attrs, *inputs: str) -> str:
        operands = [*inputs, number(attrs.scalar, w.dtype())] if len(inputs) == 1 else list(inputs)
        is_reversed = w.node.op.startswith("_r")
        result = binary(w, key, w.dtype(), *(operands[::-1] if is_reversed else operands))
        return f"({result}).type_as({inputs[0]})" if key in COMPARISONS or key.startswith("logical") else result

    reversed_scalar = [forms.reversed_scalar] * (key in ("sub", "div", "mod", "power"))
    writes(forms.elementwise, forms.broadcast, forms.neutral, forms.scalar, *reversed_scalar)(write)


for _key in FORMS:
    _write_binary(_key)


@writes("add_n")
def add_n(w: Writer, attrs: Attrs, *inputs: str) -> str:
    return " + ".join(inputs) if len(inputs) <= 4 else f"sum([{', '.join(inputs)}])"


def without_scalar(w: Writer, result: str, rank: int) -> str:
    """Outside NumPy mode, a single number has the shape (1,). ``rank`` is what torch gives."""
    return f"{result}.reshape(1)" if rank == 0 and w.rank(None) == 1 else result


def reduce(w: Writer, method: str, data: str, axes: Any, keepdims: bool) -> str:
    if not axes:
        return data
    keep = keepdims, False
    if method == "prod":  # which takes one axis at a time
        result = data + "".join(call(".prod", axis, keepdim=keep) for axis in sorted(axes, reverse=True))
    else:
        result = call(f"{data}.{method}", alike(axes), keepdim=keep)
    if method in ("sum", "prod") and not w.dtype(None).is_floating_point:
        result = w.cast(result, w.dtype(None), torch.int64)
    return without_scalar(w, result, w.rank() - len(axes) * (not keepdims))


@writes("sum", "mean", "prod", "max", "min", "nansum")
def reduction(w: Writer, attrs: Attrs, data: str) -> str:
    if w.node.op in ("mean", "nansum") and not w.dtype().is_floating_point:
        raise Unsupported("it averages integers")
    method = {"max": "amax", "min": "amin"}.get(w.node.op, w.node.op)
    return reduce(w, method, data, reduced_axes(w.rank(), attrs.axis, attrs.exclude), attrs.keepdims)


@writes("norm")
def norm(w: Writer, attrs: Attrs, data: str) -> str:
    if not w.dtype(None).is_floating_point:
        raise Unsupported("it gives integers")
    data, axes = w.cast(data, w.dtype(None), w.dtype()), reduced_axes(w.rank(), attrs.axis)
    result = call("torch.linalg.vector_norm", data, attrs.ord, alike(axes), keepdim=(attrs.keepdims, False))
    return without_scalar(w, result, w.rank() - len(axes) * (not attrs.keepdims))


@writes("moments")
def moments(w: Writer, attrs: Attrs, data: str) -> list[str]:
    axes = reduced_axes(w.rank(), attrs.axes)
    variance = call(f"{data}.var", alike(axes), correction=(0, 1), keepdim=(attrs.keepdims, False))
    rank = w.rank() - len(axes) * (not attrs.keepdims)
    return [reduce(w, "mean", data, axes, attrs.keepdims), without_scalar(w, variance, rank)]


@writes("argmax", "argmin", "_npi_argmax", "_npi_argmin")
def position(w: Writer, attrs: Attrs, data: str) -> str:
    method = f"{data}.{w.node.op[-6:]}"
    if attrs.axis is None:
        found = call(f"{method}().reshape", (1,) * w.rank(None))
    else:
        found = without_scalar(w, call(method, attrs.axis, keepdim=(attrs.keepdims, False)), w.rank() - 1)
    return w.cast(found, w.dtype(None), torch.int64)


@writes("_np_cumsum")
def cumulative_sum(w: Writer, attrs: Attrs, data: str) -> str:
    usual = w.dtype() if w.dtype().is_floating_point else torch.int64
    return call(f"{data}{'.flatten()' * (attrs.axis is None)}.cumsum", attrs.axis or 0, dtype=(w.dtype(None), usual))


@writes(
    "batch_dot", "_linalg_gemm2", "_linalg_gemm", unless=lambda a: getattr(a, "axis", -2) != -2 and "its axis is not -2"
)
def batch_dot(w: Writer, attrs: Attrs, lhs: str, rhs: str, *addend: str) -> str:
    product, alpha = f"{lhs}{'.mT' * attrs.transpose_a} @ {rhs}{'.mT' * attrs.transpose_b}", getattr(attrs, "alpha", 1)
    product = product if alpha == 1 else f"{product} * {literal(alpha)}"
    return f"{product} + {addend[0]} * {literal(attrs.beta)}" if addend else product


@writes("dot")
def dot(w: Writer, attrs: Attrs, lhs: str, rhs: str) -> str:
    if w.rank(0) == w.rank(1) == 2:
        return f"{lhs}{'.T' * attrs.transpose_a} @ {rhs}{'.T' * attrs.transpose_b}"
    axes = f"([{0 if attrs.transpose_a else -1}], [{-1 if attrs.transpose_b else 0}])"
    return without_scalar(w, f"torch.tensordot({lhs}, {rhs}, {axes})", w.rank(0) + w.rank(1) - 2)


@writes("_random_uniform", "_random_normal", "_random_uniform_like", "_random_normal_like")
def noise(w: Writer, attrs: Attrs, *like: str) -> str:
    is_normal = "normal" in w.node.op
    function = "torch.randn" if is_normal else "torch.rand"
    shift, scale = (attrs.loc, attrs.scale) if is_normal else (attrs.low, attrs.high - attrs.low)
    drawn = f"{function}_like({like[0]})" if like else w.made(function)
    return drawn + f" * {literal(scale)}" * bool(scale != 1) + f" + {literal(shift)}" * bool(shift)


@writes("_sample_multinomial", unless=lambda attrs: attrs.get_prob and "it also returns probabilities")
def multinomial(w: Writer, attrs: Attrs, data: str) -> str:
    drawn = f"torch.multinomial({data}.reshape(-1, {data}.shape[-1]), {math.prod(attrs.shape)}, replacement=True)"
    sizes = [*(f"{data}.shape[{axis}]" for axis in range(w.rank() - 1)), *attrs.shape] or [1]
    return w.cast(call(f"{w.let(drawn)}.reshape", *sizes), w.dtype(None), torch.int64)


@writes("_contrib_quantize_v2")
def quantize(w: Writer, attrs: Attrs, data: str) -> str:
    ends = attrs.min_calib_range, attrs.max_calib_range
    return call("quantize", data, w.dtype(None), ends=(None if None in ends else ends, None))


@writes("_contrib_dequantize")
def dequantize(w: Writer, attrs: Attrs, *inputs: str) -> str:
    return call("dequantize", *inputs)
