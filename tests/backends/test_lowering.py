"""Every operator row that has an ONNX form gives, in each runtime, what MXNet gave."""

import itertools

import numpy as np
import pytest
import torch

import mxnet as mx
from operators import modes
from operators.expected import expected
from operators.rows import Case, families, rows_of
from reglue.backends import onnxruntime, openvino
from reglue.backends.onnx import lowering
from reglue.backends.registry import Unsupported
from reglue.graph.inference import infer
from reglue.graph.interpreter import run_on_tensors, specs_of
from reglue.ops.registry import Run, lookup

LOWERED = set(lowering.lowered_operators(in_regions=True))
# Attributes that have no ONNX form, though the table of lowerings cannot tell without the shapes.
REFUSED = ("holds nothing but padding", "differ in size")


def is_float32(row):
    return all(x.size and x.dtype == np.float32 for x in (*row.inputs.values(), *expected(row, False).outputs))


def node_of(row):
    return modes.symbol_of(row)._heads[0].node


def depends_on_training(row):
    return row.is_training and lookup(row.operator).needs_run


ROWS = [
    row
    for family in families()
    for row in rows_of(family)
    if isinstance(row, Case) and lookup(row.operator).name in LOWERED
    if not (depends_on_training(row) or row.moments or row.difference or lowering.objection(node_of(row)))
]


def check(row, backend, constant):
    graph, want = modes.symbol_of(row)._graph, expected(row, False).outputs
    tensors = {node: torch.tensor(row.inputs[node.name]) for node in graph.variables}
    constants = dict(list(tensors.items())[1:]) if constant else {}
    with mx.np_shape(any(0 in x.shape or not x.shape for x in (*row.inputs.values(), *want))):
        specs = infer(graph, dict(zip(tensors, specs_of(tensors.values()))))
        try:
            built = backend.build(graph, specs, constants)
        except Unsupported as reason:
            assert not is_float32(row) or str(reason).endswith(REFUSED), reason
            return
    got = built.function([tensor for node, tensor in tensors.items() if node not in constants])
    for output, wanted in zip(got, want, strict=True):
        assert (output.numpy().shape, output.numpy().dtype) == (wanted.shape, wanted.dtype)
        tolerance = row.tolerance or 2e-5
        np.testing.assert_allclose(output.numpy(), wanted, rtol=tolerance, atol=tolerance)
    if built.any_size and backend is onnxruntime and not constant:
        check_other_sizes(graph, tensors, built, row.tolerance or 1e-4)


def check_other_sizes(graph, tensors, built, tolerance):
    """A build that claims to serve any size agrees with the kernel when an axis of all inputs, or the first, grows."""
    for axis, count in itertools.product((0, -1), {1, len(tensors)}):
        inputs = [
            torch.cat([x, (0.9 * x).to(x.dtype)], axis) if i < count and x.dim() else x
            for i, x in enumerate(tensors.values())
        ]
        try:
            want = run_on_tensors(graph, inputs, Run(mx.cpu(), False))
        except mx.MXNetError:
            continue
        for output, wanted in zip(built.function(inputs), want, strict=True):
            torch.testing.assert_close(output, wanted, rtol=tolerance, atol=tolerance, equal_nan=True)


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.id)
def test_row_in_onnx_runtime(row):
    for constant in (False, True) if len(row.inputs) > 1 else (False,):
        check(row, onnxruntime, constant)


@pytest.mark.skipif(not openvino.is_installed(), reason="needs OpenVINO")
@pytest.mark.parametrize("row", [row for row in ROWS if is_float32(row)], ids=lambda row: row.id)
def test_row_in_openvino(row):
    check(row, openvino, constant=True)


def test_every_public_lowering_has_a_row():
    tested = {lookup(row.operator).name for row in ROWS}
    assert [name for name in sorted(LOWERED - tested) if not lookup(name).internal] == []
