"""The checks that every row of the operator tables goes through."""

from itertools import chain

import numpy as np
import pytest

import mxnet as mx
from operators import modes
from operators.expected import expected
from operators.rows import Case, Rejects, families, rows_of
from reglue.ops.registry import lookup, operators
from reglue.passes.canonical import canonical
from reglue.passes.simplify import simplify

ROWS = [row for family in families() for row in rows_of(family)]
CASES = [row for row in ROWS if isinstance(row, Case)]
EXACT = [case for case in CASES if case.moments is None]
TOLERANCES = {"float16": 1e-2, "float32": 2e-5, "float64": 1e-7}

pytestmark = pytest.mark.usefixtures("device")
each_mode = pytest.mark.parametrize("mode", modes.MODES, ids=lambda mode: mode.__name__)


@pytest.fixture(autouse=True)
def shapes_of_the_row(request):
    parameters = request.node.callspec.params if hasattr(request.node, "callspec") else {}
    with mx.np_shape("row" in parameters and parameters["row"].is_numpy):
        yield


def each(rows, compares=False):
    def parameter(row):
        known = [pytest.mark.xfail(reason=row.difference, raises=AssertionError)] if compares and row.difference else []
        return pytest.param(row, id=f"{row.family}-{row.id}", marks=known)

    return pytest.mark.parametrize("row", [parameter(row) for row in rows])


def has_rule(name):
    """Of its own, or under the spelling that a plan gives it."""
    return lookup(name).gradient_rule is not None or lookup(name).name in canonical.roots | simplify.roots


def assert_same(row, got, want, what):
    assert (got.shape, got.dtype) == (want.shape, want.dtype), what
    if want.dtype.kind == "f":
        tolerance = row.tolerance or TOLERANCES[want.dtype.name]
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance, err_msg=what)
    else:
        np.testing.assert_array_equal(got, want, err_msg=what)


@each_mode
@each(EXACT, compares=True)
def test_gives_the_expected_values_and_gradients(row, mode):
    for with_gradients in (False, True) if row.has_gradients else (False,):
        run, want = mode(row), expected(row, with_gradients)
        # The first hybridized call traces, and the second runs the plan.
        for got in [run(with_gradients) for _ in range(2 if mode is modes.hybridized else 1)]:
            for position, (output, wanted) in enumerate(zip(got.outputs, want.outputs, strict=True)):
                assert_same(row, output, wanted, f"output {position}")
            assert list(got.gradients) == list(want.gradients)
            for name, gradient in got.gradients.items():
                assert_same(row, gradient, want.gradients[name], f"gradient of {name}")
            for name, values in got.inputs.items():
                assert_same(row, values, want.inputs[name], f"input {name} after the call")


@each([case for case in EXACT if case.has_gradients and has_rule(case.operator)], compares=True)
def test_a_gradient_rule_gives_what_torch_derives_and_what_is_expected(row):
    run, want, derived = modes.fused(row), expected(row, True), modes.eager(row)(True)
    for name, gradient in [run(True), run(True)][1].gradients.items():
        assert_same(row, gradient, derived.gradients[name], f"gradient of {name}, against torch's")
        assert_same(row, gradient, want.gradients[name], f"gradient of {name}")


@each([case for case in CASES if any(values.ndim > 1 for values in case.inputs.values())])
def test_the_layout_of_an_input_in_memory_changes_nothing(row):
    """Within a plan, inputs may be transposed views, or have their channels last."""

    def run(lay_out):
        mx.random.seed(1)
        arrays = [mx.nd.NDArray._wrap(lay_out(x._data), x.context) for x in modes.arrays_of(row).values()]
        with mx.autograd.pause(train_mode=row.is_training):
            out = [arrays[position].copy() for position in row.out_like] or None
            return [each.asnumpy() for each in modes.as_list(row.call(mx.nd, arrays, out=out))]

    def second_axis_last(tensor):
        return tensor.movedim(1, -1).contiguous().movedim(-1, 1) if tensor.dim() > 2 else tensor.t().contiguous().t()

    for got, want in zip(run(second_axis_last), run(lambda tensor: tensor), strict=True):
        assert_same(row, got, want, "output")


@each_mode
@each([case for case in CASES if case.moments is not None])
def test_draws_have_their_moments_and_follow_the_seed(row, mode):
    run, (mean, variance) = mode(row), row.moments
    mx.random.seed(1)
    first, second = run(False).outputs[0], run(False).outputs[0]
    mx.random.seed(1)
    np.testing.assert_array_equal(run(False).outputs[0], first)
    assert not np.array_equal(first, second)
    for output in (first, second):
        samples = output.reshape(*mean.shape, -1).astype(float)
        assert samples.shape[-1] >= 1000, "too few samples to tell"
        for values, want in ((samples, mean), ((samples - mean[..., None]) ** 2, variance)):
            standard_error = values.std(-1) / np.sqrt(values.shape[-1])
            assert np.all(abs(values.mean(-1) - want) <= 5 * standard_error + 1e-6), (values.mean(-1), want)


@each([case for case in CASES if not lookup(case.operator).dynamic])
def test_inference_agrees_with_the_outputs(row):
    symbol, outputs = modes.symbol_of(row), modes.eager(row)(False).outputs
    with mx.np_shape(any(0 in x.shape or not x.shape for x in (*row.inputs.values(), *outputs))):
        assert symbol.infer_shape(**{name: x.shape for name, x in row.inputs.items()})[1] == [y.shape for y in outputs]
    if lookup(row.operator).dtype is not None:
        assert symbol.infer_type(**{name: x.dtype for name, x in row.inputs.items()})[1] == [y.dtype for y in outputs]


@each(CASES)
def test_out_receives_the_outputs(row):
    mx.random.seed(1)
    outputs = modes.eager(row)(False).outputs
    targets = [mx.nd.full(output.shape, 7, dtype=output.dtype) for output in outputs]
    out = targets[0] if len(targets) == 1 else targets
    mx.random.seed(1)
    with mx.autograd.pause(train_mode=row.is_training):
        assert row.call(mx.nd, list(modes.arrays_of(row).values()), out=out) is out
    for target, output in zip(targets, outputs):
        assert_same(row, target.asnumpy(), output, "out")


@each_mode
@each([row for row in ROWS if isinstance(row, Rejects)])
def test_bad_calls_are_explained(row, mode):
    with pytest.raises(mx.MXNetError) as caught:
        mode(row)(False)
    assert row.says in str(caught.value)


# Operators whose inputs or effects do not fit a row, and the tests that have them.
ELSEWHERE = {
    "operators/test_custom.py": ["Custom"],
    "operators/test_properties.py": [
        "reset_arrays",
        "_sparse_adagrad_update",
        "_contrib_group_adagrad_update",
        "_image_random_flip_left_right",
        "_image_random_flip_top_bottom",
        "_image_random_color_jitter",
        "_image_random_lighting",
        "_cvimdecode",
        "_cvimread",
    ],
    "hybridize/test_control_flow.py": ["_cond", "_foreach", "_while_loop"],
}


def test_every_operator_has_rows():
    tested = {lookup(name) for name in chain((case.operator for case in CASES), *ELSEWHERE.values())}
    assert [op.name for op in operators() if not op.internal and op not in tested] == []
