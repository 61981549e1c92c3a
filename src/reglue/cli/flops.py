"""Counting the arithmetic of a graph: two for each multiply-add of a convolution, a product or a recurrent layer."""

import math
import re
from collections.abc import Callable, Iterable, Sequence

from reglue.export.sizes import SizeProbe
from reglue.graph.node import Node
from reglue.ops.attributes import Shape
from reglue.ops.rules import Attrs, is_known

Count = Callable[
    [Attrs, Sequence[Shape], Shape], int
]  # the multiply-adds, from the shapes of the inputs and the output


def _by_weight(position: int) -> Count:
    return lambda attrs, inputs, output: math.prod(output) * math.prod(inputs[position][1:])


def _product(attrs: Attrs, inputs: Sequence[Shape], output: Shape) -> int:
    return math.prod(output) * (inputs[0] or (1,))[-2 if getattr(attrs, "transpose_a", False) else -1]


def _by_squares(attrs: Attrs, inputs: Sequence[Shape], output: Shape) -> int:
    """A contraction's size is in both inputs and not in the output."""
    return math.isqrt(math.prod(inputs[0]) * math.prod(inputs[1]) * math.prod(output))


def _einsum(attrs: Attrs, inputs: Sequence[Shape], output: Shape) -> int:
    sizes: dict[str | int, int] = {}
    for letters, shape in zip(re.sub(r"->.*| ", "", attrs.subscripts).split(","), inputs):
        before, _, after = letters.partition("...")
        for key, size in zip([*before, *range(len(before + after) - len(shape), 0), *after], shape):
            sizes[key] = max(sizes.get(key, 1), size)
    return math.prod(sizes.values()) * (len(inputs) - 1)


def _attention(parts: int) -> Count:
    return lambda attrs, inputs, output: math.prod(output) * inputs[0][2] // (attrs.heads * parts)


_COUNTS: dict[str, Count] = {
    name: count
    for names, count in {
        "Convolution Convolution_v1 FullyConnected": _by_weight(1),
        "_contrib_quantized_conv _contrib_quantized_fully_connected": _by_weight(1),
        "_contrib_DeformableConvolution": _by_weight(2),
        "_contrib_ModulatedDeformableConvolution": _by_weight(3),
        "Deconvolution": lambda attrs, inputs, output: math.prod(inputs[0]) * math.prod(inputs[1][1:]),
        "RNN _contrib_quantized_rnn": lambda attrs, inputs, output: inputs[0][0] * inputs[0][1] * inputs[1][0],
        "batch_dot _linalg_gemm _linalg_gemm2 _npi_matmul _np_dot": _product,
        "dot _npi_tensordot _npi_tensordot_int_axes": _by_squares,
        "_linalg_syrk": lambda attrs, inputs, output: math.prod(inputs[0]) * output[-1],
        "_linalg_trmm": lambda attrs, inputs, output: math.prod(output) * inputs[0][-1],
        "_npi_einsum": _einsum,
        "_contrib_interleaved_matmul_selfatt_qk": _attention(3),
        "_contrib_interleaved_matmul_encdec_qk": _attention(1),
        "_contrib_interleaved_matmul_selfatt_valatt _contrib_interleaved_matmul_encdec_valatt": (
            lambda attrs, inputs, output: math.prod(output) * inputs[1][2]
        ),
        "Correlation": lambda attrs, inputs, output: math.prod(output) * inputs[0][1] * attrs.kernel_size**2,
    }.items()
    for name in names.split()
}


def total(counts: Iterable[int | None]) -> int | None:
    found = list(counts)
    return None if None in found else sum(filter(None, found))


def _of_subgraphs(node: Node, sizes: SizeProbe) -> int | None:
    """A ``while_loop`` counts all its iterations, and a ``cond`` its larger branch."""
    inner = [sizes.within(node, number) for number in range(len(node.subgraphs))]
    counts = [total(flops(each, body) for each in body.graph.operators) for body in inner]
    if (whole := total(counts)) is None or not whole:
        return whole
    if node.op == "_cond":
        return whole - min(each or 0 for each in counts[1:])
    steps = node.values.max_iterations if node.op == "_while_loop" else (sizes.specs[node.inputs[0]].shape or (-1,))[0]
    return None if steps < 0 else int(whole * steps)


def flops(node: Node, sizes: SizeProbe) -> int | None:
    """None if a shape is unknown."""
    if node.subgraphs:
        return _of_subgraphs(node, sizes)
    is_bilinear = node.op == "UpSampling" and node.values.sample_type == "bilinear"
    if (count := _COUNTS.get("Deconvolution" if is_bilinear else node.op)) is None:
        return 0
    shapes = [sizes.specs[entry].shape for entry in (*node.inputs, node.outputs[0])]
    if not all(map(is_known, shapes)):
        return None
    *inputs, output = (shape or () for shape in shapes)
    return 2 * count(node.values, inputs, output)
