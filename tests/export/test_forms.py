"""Every operator row that has a way out gives there what MXNet gave. PyTorch source also has MXNet's gradients."""

import itertools

import numpy as np
import pytest
import torch

import mxnet as mx
from operators import modes
from operators.expected import expected
from operators.rows import Case, families, rows_of
from reglue.backends import onnxruntime
from reglue.backends.onnx import lowering
from reglue.compile.model import Model
from reglue.export import source
from reglue.export.obstacles import obstacles
from reglue.export.onnx import to_onnx
from reglue.export.pt2 import to_pt2
from reglue.export.sizes import FixedSize, every_axis
from reglue.graph.interpreter import run_on_tensors, specs_of
from reglue.ops.registry import Run, lookup

ROWS = [
    row
    for family in families()
    for row in rows_of(family)
    if isinstance(row, Case) and not (row.difference or (row.is_training and lookup(row.operator).needs_run))
]
FILES_ONLY = set(lowering.lowered_operators()) - set(lowering.lowered_operators(in_regions=True))
# The operators whose sizes depend on values in the usual way of writing them.
HARD_TO_TRACE = ("nms", "Detection", "Proposal", "ROI", "Deformable", "Sequence", "gather_nd", "scatter", "assign")


def node_of(row):
    return modes.symbol_of(row)._heads[0].node


def rows_for(operators, objection):
    return [row for row in ROWS if lookup(row.operator).name in operators and not objection(node_of(row))]


SOURCE_ROWS = rows_for(set(source.written_operators()), source.objection)
ONNX_ROWS = rows_for(FILES_ONLY, lowering.objection) + [
    row  # which a region declines, and a file spells in another way
    for row in rows_for({"Convolution", "Deconvolution", "Pooling", "take"}, lambda node: not lowering.objection(node))
    if not obstacles(modes.symbol_of(row)._graph, ".onnx")
]


def each_of(rows):
    return pytest.mark.parametrize("row", rows, ids=lambda row: row.id)


def is_float32(row):
    return all(x.size and x.dtype == np.float32 for x in row.inputs.values())


def scope_of(row):
    outputs = () if row.moments else expected(row, False).outputs
    return mx.np_shape(row.is_numpy or any(0 in x.shape or not x.shape for x in (*row.inputs.values(), *outputs)))


def model_of(row, stored):
    """With ``stored``, all inputs but the first are weights."""
    tensors = {name: torch.tensor(values) for name, values in row.inputs.items()}
    weights = dict(list(tensors.items())[1:]) if stored else {}
    inputs = {name: value for name, value in tensors.items() if name not in weights}
    return Model(modes.symbol_of(row)._graph, weights), inputs, dict(zip(inputs, specs_of(inputs.values())))


def as_list(outputs):
    return list(outputs) if isinstance(outputs, tuple | list) else [outputs]


def assert_like_mxnet(row, outputs):
    outputs = [each.detach().numpy() if isinstance(each, torch.Tensor) else each for each in as_list(outputs)]
    if row.moments:
        draws = outputs[0].astype(float).reshape(*row.moments[0].shape, -1)
        np.testing.assert_allclose([draws.mean(-1), draws.var(-1)], row.moments, rtol=0.15, atol=0.1)
        return
    for output, wanted in zip(outputs, expected(row, False).outputs, strict=True):
        assert (output.shape, output.dtype) == (wanted.shape, wanted.dtype)
        tolerance = row.tolerance or (5e-3 if wanted.dtype == np.float16 else 2e-5)
        rounding = 1 if row.operator == "_image_resize" and wanted.dtype == np.uint8 else 0
        np.testing.assert_allclose(output.astype(float), wanted, rtol=tolerance, atol=tolerance + rounding)


def assert_same_at_other_sizes(row, model, inputs, function):
    """It agrees with the kernel when an axis of all inputs, or of the first, grows."""
    for axis, count in () if row.moments else itertools.product((0, -1), {1, len(inputs)}):
        grown = {
            name: torch.cat([x, (0.9 * x).to(x.dtype)], axis) if i < count and x.dim() else x
            for i, (name, x) in enumerate(inputs.items())
        }
        try:
            want = run_on_tensors(model.graph, [grown[v.name] for v in model.graph.variables], Run(mx.cpu(), False))
        except mx.MXNetError:
            continue
        if "gamma" in grown and grown["gamma"].shape != inputs["gamma"].shape:  # a weight keeps its size
            continue
        tolerance = row.tolerance or 1e-4
        torch.testing.assert_close(as_list(function(grown)), want, rtol=tolerance, atol=tolerance, equal_nan=True)


@each_of(SOURCE_ROWS)
def test_row_as_pytorch_source(row):
    for stored in (True, False) if len(row.inputs) > 1 else (False,):
        with scope_of(row):
            model, inputs, given = model_of(row, stored)
            try:
                module = source.to_source(model, given, model.weights).module()
            except mx.MXNetError as refusal:
                assert "cannot write" in str(refusal) and not is_float32(row)
                return
            assert_like_mxnet(row, module(*inputs.values()))
            if is_float32(row) and not stored:
                assert_same_at_other_sizes(row, model, inputs, lambda grown, module=module: module(*grown.values()))
    shares_gradient = "tie" in row.label and ("max" in row.operator or "min" in row.operator)  # as torch does on a tie
    if row.id == "clip: the bounds pass gradients" and torch.__version__ >= "2.14":  # a limit that the manual gives
        with pytest.raises(AssertionError, match="2 / 5"):
            assert_gradients_like_mxnet(row, module, inputs)
    elif is_float32(row) and row.has_gradients and not (row.moments or shares_gradient):
        assert_gradients_like_mxnet(row, module, inputs)


def assert_gradients_like_mxnet(row, module, inputs):
    wanted = expected(row, True).gradients
    outputs = as_list(module(*(x.requires_grad_(name in wanted) for name, x in inputs.items())))
    heads = [torch.tensor(row.head_gradient(i, each.detach().numpy())) for i, each in enumerate(outputs)]
    if tracked := [(output * head).sum() for output, head in zip(outputs, heads) if output.requires_grad]:
        sum(tracked).backward()
    for name, want in wanted.items():
        got = np.zeros_like(want) if inputs[name].grad is None else inputs[name].grad.numpy()
        np.testing.assert_allclose(got, want, rtol=row.tolerance or 1e-4, atol=row.tolerance or 1e-4, err_msg=name)


@each_of(ONNX_ROWS)
def test_row_in_an_onnx_file(row):
    def runner(dynamic):
        session = onnxruntime.new_session(to_onnx(model, given, dynamic))
        return lambda x: list(map(torch.tensor, session.run(None, {name: each.numpy() for name, each in x.items()})))

    with scope_of(row):
        model, inputs, given = model_of(row, stored=False)
        try:
            assert_like_mxnet(row, runner({})(inputs))
        except mx.MXNetError as refusal:
            assert "cannot export" in str(refusal) and not is_float32(row)
            return
        try:
            dynamic = runner(every_axis(given))
        except FixedSize:
            return
        assert_like_mxnet(row, dynamic(inputs))
        if is_float32(row):
            assert_same_at_other_sizes(row, model, inputs, dynamic)


@each_of(
    list(
        {row.operator: row for row in SOURCE_ROWS[::-1] if any(map(row.operator.__contains__, HARD_TO_TRACE))}.values()
    )
)
def test_row_in_a_pt2(row):
    model, inputs, given = model_of(row, stored=False)
    assert_like_mxnet(row, to_pt2(model, given, {}).module()(*inputs.values()))


def test_every_public_form_has_a_row():
    for operators, rows in ((source.written_operators(), SOURCE_ROWS), (FILES_ONLY, ONNX_ROWS)):
        untested = set(operators) - {lookup(row.operator).name for row in rows} - {"_cond", "_foreach", "_while_loop"}
        assert [name for name in sorted(untested) if not lookup(name).internal] == []
