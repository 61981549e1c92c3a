"""Large float32 matrix products on a CPU. Which of torch's libraries is the fastest differs threefold between CPUs."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from reglue import tune
from reglue.core import torch_private
from reglue.core.storage import derived
from reglue.ops.rules import Spec

LARGE = 2**22  # multiplications; a smaller product takes little longer than choosing its library would
_LARGEST_TIMED = 2**27  # multiplications, by which every library has reached its steady rate
_STACK = 4  # matrices, in the timing of a batched product
_ONE_BY_ONE = [1, 1], [0, 0], [1, 1], False, [0, 0], 1

Variant = Callable[[Tensor, Tensor, Tensor | None], Tensor]
PackedLayer = Callable[[Tensor, Tensor | None], Tensor]  # of the data and the bias


def is_large(spec: Spec, work: int) -> bool:
    return spec.dtype is torch.float32 and work >= LARGE


def is_tunable(*tensors: Tensor) -> bool:
    """Whether a variant may run. A compiler or an exporter must see torch's plain operators."""
    plain = all(each.is_cpu and each.dtype is torch.float32 for each in tensors)
    return plain and not (torch.compiler.is_compiling() or torch.jit.is_tracing())


def _by_blas(a: Tensor, b: Tensor, bias: Tensor | None, out: Tensor | None = None) -> Tensor:
    return torch.matmul(a, b, out=out) if bias is None else torch.addmm(bias, a, b, out=out)


def _by_onednn(a: Tensor, b: Tensor, bias: Tensor | None) -> Tensor:
    if a.dim() == 3:
        return torch.stack([_by_onednn(*pair, None) for pair in zip(a, b)])
    linear: Any = torch_private.onednn_linear()
    weight = b.t() if b.is_contiguous() else b.t().contiguous()
    return linear(a, weight, None if bias is None else bias.contiguous(), *torch_private.NO_ACTIVATION)  # type: ignore[no-any-return]


def _pixels(rows: Tensor) -> Tensor:
    return rows.contiguous().view(1, len(rows), 1, -1).permute(0, 3, 1, 2)


def _rows(pixels: Tensor) -> Tensor:
    return pixels.permute(0, 2, 3, 1).reshape(-1, pixels.shape[1])


def _by_convolution(a: Tensor, b: Tensor, bias: Tensor | None) -> Tensor:
    """A 1 x 1 convolution and its gradient for the weight are products, and oneDNN has other code for those."""
    if _is_transposed(a) and bias is None:
        like = a.new_empty(len(a), b.shape[1], 1, 1)
        operands = _pixels(a.t()), _pixels(b), like, None, *_ONE_BY_ONE, [False, True, False]
        return torch.ops.aten.convolution_backward(*operands)[1].flatten(1)  # type: ignore[no-any-return]
    return _rows(torch.convolution(_pixels(a), b.t().contiguous()[:, :, None, None], bias, *_ONE_BY_ONE))


_VARIANTS: dict[str, Variant] = {"blas": _by_blas, "onednn": _by_onednn, "convolution": _by_convolution}


def _is_transposed(matrix: Tensor) -> bool:
    return matrix.stride(-1) != 1


def _sample(sizes: Sequence[int], most: int) -> list[int]:
    """Return the sizes that are timed for these and for those like them."""
    found = list(map(tune.rounded, sizes))
    while math.prod(found) > most:
        found[found.index(max(found))] //= 2
    return found


def _off_grid(size: int) -> int:
    """At a large power of two, the rows of a matrix collide in the cache."""
    return size + size // 256 * 16


@functools.lru_cache(maxsize=4096)
def _variant(batched: bool, sizes: tuple[int, int, int], transposed: tuple[bool, bool], threads: int) -> Variant:
    """``threads`` is only there to tell the cached answers apart."""
    rows, inner, columns = _sample(sizes, _LARGEST_TIMED // (_STACK if batched else 1))
    names = [*_VARIANTS][: 1 if torch_private.onednn_linear() is None else 2 if batched else None]

    def trials() -> tune.Trials:
        def operand(shape: tuple[int, int], flipped: bool) -> Tensor:
            shape = _off_grid(shape[0]), _off_grid(shape[1])
            made = torch.ones(
                *[_STACK] * batched, *(shape[::-1] if flipped else shape), dtype=torch.float32, device="cpu"
            )
            return made.mT if flipped else made

        a, b = map(operand, ((rows, inner), (inner, columns)), transposed)
        return {name: functools.partial(_VARIANTS[name], a, b, None) for name in names}

    layout = "".join("t" if each else "n" for each in transposed)
    key = f"{'batched ' * batched}product {rows}x{inner}x{columns} {layout}"
    return _VARIANTS[tune.fastest(key, names, trials)]


def _variant_for(a: Tensor, b: Tensor, like: tuple[int, int, int] | None = None) -> Variant:
    sizes = like or (a.shape[-2], a.shape[-1], b.shape[-1])
    return _variant(a.dim() == 3, sizes, (_is_transposed(a), _is_transposed(b)), torch.get_num_threads())


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(a, b)
        return _variant_for(a, b)(a, b, bias).detach()  # a view could not be written to

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (a, b), wanted = ctx.saved_tensors, ctx.needs_input_grad
        gradient, for_b = gradient.contiguous(), None
        if wanted[1]:  # in the layout of b, so that a weight's buffer takes it with a plain copy
            for_b = multiply(gradient.mT, a).mT if _is_transposed(b) else multiply(a.mT, gradient)
        return multiply(gradient, b.mT) if wanted[0] else None, for_b, gradient.sum(0) if wanted[2] else None


def _is_blas_throughout(a: Tensor, b: Tensor) -> bool:
    """Whether it has won the product, and those that ``_Product`` would take for the gradients."""
    (rows, inner), columns, flips_a, flips_b = a.shape[-2:], b.shape[-1], _is_transposed(a), _is_transposed(b)
    products = [((rows, inner, columns), (flips_a, flips_b))]
    if a.requires_grad:
        products.append(((rows, columns, inner), (False, not flips_b)))
    if b.requires_grad:
        products.append(
            ((columns, rows, inner), (True, flips_a)) if flips_b else ((inner, rows, columns), (not flips_a, False))
        )
    return all(_variant(a.dim() == 3, *each, torch.get_num_threads()) is _by_blas for each in products)


def multiply(a: Tensor, b: Tensor, bias: Tensor | None = None, *, out: Tensor | None = None) -> Tensor:
    """Return ``a @ b + bias``, of two matrices. Without a bias, they may be two stacks of as many."""
    if not is_tunable(a, b):
        return _by_blas(a, b, bias, out)
    if torch.is_grad_enabled() and (a.requires_grad or b.requires_grad or (bias is not None and bias.requires_grad)):
        if _is_blas_throughout(a, b):  # then torch's own gradient does the same, without Python
            return _by_blas(a, b, bias)
        return _Product.apply(a, b, bias)  # type: ignore[no-any-return,no-untyped-call]
    variant = _variant_for(a, b)
    if variant is _by_blas:
        return _by_blas(a, b, bias, out)
    return variant(a, b, bias) if out is None else out.copy_(variant(a, b, bias))


def multiply_like(sizes: tuple[int, int, int], a: Tensor, b: Tensor, bias: Tensor | None = None) -> Tensor:
    """Off the tape, multiply as for these rows, inner size and columns, so that many products need only one timing."""
    is_small = a.shape[-2] * a.shape[-1] * b.shape[-1] < LARGE // 2
    return (_by_blas if is_small else _variant_for(a, b, sizes))(a, b, bias)


def _as_dense_layer(rows: int, weight: Tensor) -> PackedLayer:
    kernel: Any = torch_private.onednn_linear()
    pack: Any = torch_private.onednn_pack_linear()
    packed = pack(weight, rows)
    return lambda data, bias: kernel(data, packed, bias, *torch_private.NO_ACTIVATION)


def _as_convolution(rows: int, weight: Tensor) -> PackedLayer:
    kernels: Any = torch_private.onednn_convolution()
    settings = [0, 0], [1, 1], [1, 1], 1
    packed = kernels.pack(weight[:, :, None, None], *settings, [1, weight.shape[1], rows, 1])
    return lambda data, bias: _rows(kernels.run(_pixels(data), packed, bias, *settings, *torch_private.NO_ACTIVATION))


def _packed_if_faster(rows: int, weight: Tensor) -> PackedLayer | None:
    """Packing doubles a weight's memory, so it has to earn that."""
    ways: dict[str, Callable[[int, Tensor], PackedLayer]] = {}
    if torch_private.onednn_linear() and torch_private.onednn_pack_linear():
        ways["packed"] = _as_dense_layer
    if torch_private.onednn_convolution():
        ways["packed convolution"] = _as_convolution
    count = tune.rounded(rows, 256)
    units, features = _sample(weight.shape, 2**21)  # too large for a core's own cache, if the weight is

    def trials() -> tune.Trials:
        data, ones = weight.new_ones(count, _off_grid(features)), weight.new_ones(_off_grid(units), _off_grid(features))
        packed = {name: functools.partial(make(count, ones), data, None) for name, make in ways.items()}
        return {"plain": lambda: multiply(data, ones.t()), **packed}

    winner = tune.fastest(f"dense layer {count}x{features}x{units}", ["plain", *ways], trials)
    return ways[winner](rows, weight.contiguous()) if winner in ways else None


def linear(data: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Return ``data @ weight.T + bias``. A weight that stays as it is may be kept in packed form."""
    is_recorded = weight.requires_grad or data.requires_grad or (bias is not None and bias.requires_grad)
    if not is_recorded and is_tunable(data, weight):
        packed = derived(weight, "packed", lambda: _packed_if_faster(len(data), weight))
        if packed is not None:
            return packed(data, None if bias is None else bias.contiguous())  # type: ignore[no-any-return]
    return multiply(data, weight.t(), bias)
