"""Random blocks mean the same eagerly, hybridized, and exported and imported again.

For a long run: REGLUE_EXAMPLES=20000 pytest tests/hybridize/test_equivalence.py
REGLUE_SEED chooses other examples, so that several processes can share the work.
"""

import os
import tempfile
import warnings
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import HealthCheck, event, example, given, seed, settings

import mxnet as mx
from hybridize.random_blocks import RandomBlock, Recipe, Step, all_steps, blocks_and_shapes
from mxnet import autograd, gluon, nd

# At the second size, the value does not fit the empty selection that it is assigned to.
FILLS_NOTHING = (
    Recipe((Step("assign", 2, 1, (slice(0),)),), (0, 1, 2, 3)),
    [((1, 1), (1, 1)), ((2, 1), (2, 1)), ((1,), (1, 1))],
)
# At the second size, the index is out of range.
FILLS_BEYOND = Recipe((Step("fill", 1, 2, (1,)),), (0, 1, 2, 3)), [((2,), (2,)), ((1,), (1,)), ((1,), (2,))]


class Outcome(NamedTuple):
    error: tuple | None = None
    outputs: tuple = ()
    gradients: dict | None = None


def run(block, shapes, recording, training):
    values = np.random.RandomState(len(shapes[0]))
    inputs = [nd.array(values.uniform(-1, 1, shape)) for shape in shapes]
    for array in inputs:
        array.attach_grad()
    block.collect_params().zero_grad()
    mx.random.seed(1)
    try:
        with autograd.record(training) if recording else autograd.pause(training):
            outputs = block(*inputs)
            outputs = outputs if isinstance(outputs, list) else [outputs]
    except mx.MXNetError as error:
        return Outcome(error=(type(error), str(error).splitlines()[0]))
    gradients = {}
    if recording:
        taped = [output for output in outputs if output._tape is not None]
        weights = [nd.array(values.uniform(size=output.shape)) for output in outputs]
        if taped:
            autograd.backward(taped, [w for w, output in zip(weights, outputs) if output._tape is not None])
        parameters = (each for each in block.collect_params().values() if each._grad)
        gradients = {each.name: each.grad().asnumpy() for each in parameters}
        gradients |= {f"input {number}": array.grad.asnumpy() for number, array in enumerate(inputs)}
    return Outcome(None, [output.asnumpy() for output in outputs], gradients)


def assert_agree(got, want):
    assert got.error == want.error
    assert [(each.shape, each.dtype) for each in got.outputs] == [(each.shape, each.dtype) for each in want.outputs]
    for a, b in zip(got.outputs, want.outputs):
        np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-5)
    for name, gradient in (want.gradients or {}).items():
        # An export leaves out the parameters that no output needs.
        np.testing.assert_allclose(got.gradients.get(name, 0 * gradient), gradient, rtol=1e-3, atol=1e-4, err_msg=name)


def reloaded(block, folder):
    """Return the imported block, and whether the export claims to hold for other sizes."""
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        graph, weights = block.export(os.path.join(folder, "block"))
    any_size = not any("input size" in str(warning.message) for warning in seen)
    return gluon.SymbolBlock.imports(graph, ["data0", "data1"], weights), any_size


def every_value_is_an_output(recipe):
    nested = (step.detail for step in recipe.steps if step.kind == "block")
    return len(set(recipe.outputs)) == len(recipe.steps) + 3 and not any(nested)


@pytest.mark.usefixtures("device")
@seed(int(os.environ.get("REGLUE_SEED", "0")))
@settings(
    max_examples=int(os.environ.get("REGLUE_EXAMPLES", "150")),
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(blocks_and_shapes())
@example(FILLS_NOTHING)
@example(FILLS_BEYOND)
def test_every_mode_agrees_with_eager(case):
    recipe, (first, resized, odd) = case
    block = RandomBlock(recipe)
    block.initialize(mx.init.Uniform(1))
    with warnings.catch_warnings(), tempfile.TemporaryDirectory() as folder:
        warnings.simplefilter("ignore")
        calls = [(shapes, *mode) for shapes in (first, resized, odd) for mode in ((False, False), (True, True))]
        for shapes in (first, resized, odd):  # deferred parameters draw their values now, and not during a comparison
            run(block, shapes, False, False)
        eager = [run(block, *call) for call in calls]
        eager_gradients = [run(block, shapes, True, False) for shapes in (first, resized)]
        event(f"calls that raise: {sum(outcome.error is not None for outcome in eager)} of 6")

        block.hybridize()
        for call, want in [*zip(calls, eager)] * 2:  # the first call of a kind traces, and the second replays
            assert_agree(run(block, *call), want)
        if eager[0].error is not None:
            return
        assert block._compiler.eager_because is None or any(outcome.error for outcome in eager)

        run(block, first, False, False)
        imported, any_size = reloaded(block, folder)
        for shapes, want in zip([first, first, resized][: 2 + any_size], [eager_gradients[0], *eager_gradients]):
            got = run(imported, shapes, True, False)
            if want.error is None:
                assert_agree(got, want)
            elif every_value_is_an_output(recipe):  # a file spells some operators otherwise, so the text may differ
                assert got.error is not None
        event(f"steps: {min(len(all_steps(recipe)) // 3 * 3, 12)} or more")
