"""An eager block and its hybridized twin stay alike through any history of calls, updates and changes.

For a long run: REGLUE_EXAMPLES=10000 pytest tests/hybridize/test_histories.py
REGLUE_SEED chooses other histories, so that several processes can share the work.
"""

import os
import random
import tempfile

import numpy as np
import pytest
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import mxnet as mx
from hybridize.stateful_pieces import PIECES, WIDTH, Chain
from mxnet import autograd, gluon, nd

MODES = {
    "predict": autograd.predict_mode,
    "train": autograd.train_mode,
    "record": autograd.record,
    "record in predict mode": lambda: autograd.record(train_mode=False),
}
SHARING = ["apart", "apart", "the same array", "overlapping"]
STATE = ["rate", "fitted", "penalty", "mean", "previous", "rows", "calls", "modes", "chosen"]
rows, numbers = st.integers(1, 3), st.sampled_from([0.5, 1.0, -1.5])


def seed_everything(number):
    for each in (mx.random, np.random, random):
        each.seed(number)


def make_inputs(rows, sharing):
    whole = nd.array(np.random.uniform(-1, 1, (rows + 1, WIDTH)))
    if sharing == "overlapping":
        return whole[:-1], whole[1:]
    first = whole[:-1].copy()
    return first, first if sharing == "the same array" else whole[1:].copy()


def assert_same(got, want, what):
    if isinstance(want, nd.NDArray):
        assert isinstance(got, nd.NDArray), what
        assert got.shape == want.shape, what
        got, want = got.asnumpy(), want.asnumpy()
        np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-4 * max(1, abs(want).max()), err_msg=what)
    else:
        assert got == want, what


class Twin:
    def __init__(self, names):
        seed_everything(0)
        self.net = Chain(names)
        self.parameters = list(self.net._collect_params_with_prefix().values())
        named = {each.name: each for each in self.parameters}
        self.trainer = gluon.Trainer(named, "sgd", {"learning_rate": 0.1, "momentum": 0.5})
        self.inputs, self.output, self.loss = (), None, None

    def call(self, mode, rows, sharing, number):
        seed_everything(number)
        self.inputs = make_inputs(rows, sharing)
        if sharing == "apart":
            self.inputs[0].attach_grad()
        with MODES[mode]():
            self.output = self.net(*self.inputs)
            self.loss = None
            if autograd.is_recording():
                stored = [vars(piece).get("penalty") for piece in self.net.pieces]
                self.loss = sum((each for each in stored if each is not None), self.output.tanh().sum())

    def observed(self):
        yield "output", self.output
        for number, array in enumerate(self.inputs):
            yield f"input {number}", array
            yield f"gradient of input {number}", array.grad
        for parameter in self.parameters:
            yield parameter.name, parameter.data()
            yield f"gradient of {parameter.name}", parameter.data().grad
        for piece in self.net.pieces:
            yield from ((f"{piece.name}.{name}", vars(piece).get(name, "not set")) for name in STATE)


class Histories(RuleBasedStateMachine):
    kinds = tuple(PIECES)

    @initialize(data=st.data(), static=st.booleans(), only_pieces=st.booleans())
    def build(self, data, static, only_pieces):
        names = data.draw(st.lists(st.sampled_from(self.kinds), min_size=1, max_size=3))
        self.eager, self.hybrid = self.twins = Twin(names), Twin(names)
        for block in self.hybrid.net.pieces if only_pieces else [self.hybrid.net]:
            block.hybridize(static_alloc=static)
        self.calls = 0

    @rule(mode=st.sampled_from(list(MODES)), rows=rows, sharing=st.sampled_from(SHARING), times=st.integers(1, 3))
    def call(self, mode, rows, sharing, times=1):
        for _ in range(times):
            self.calls += 1
            for twin in self.twins:
                twin.call(mode, rows, sharing, self.calls)
            self.are_alike()

    @precondition(lambda self: self.eager.loss is not None)
    @rule()
    def backward(self):
        for twin in self.twins:
            twin.loss.backward()
            twin.loss = None

    @rule()
    def step(self):
        for twin in self.twins:
            twin.trainer.step(4, ignore_stale_grad=True)
            twin.loss = None

    @rule(rows=rows, times=st.integers(1, 3))
    def train(self, rows, times):
        for _ in range(times):
            self.call("record", rows, "apart")
            self.backward()
            self.are_alike()
            self.step()

    @rule(which=st.integers(0, 2), value=numbers)
    def change_attribute(self, which, value):
        for twin in self.twins:
            twin.net.pieces[which % len(twin.net.pieces)].change(value)

    @rule(which=st.integers(0, 9), value=numbers)
    def set_data(self, which, value):
        for twin in self.twins:
            parameter = twin.parameters[which % len(twin.parameters)]
            parameter.set_data(nd.full(parameter.shape, abs(value) if "var" in parameter.name else value))
            twin.loss = None

    @rule(rows=rows)
    def export_and_reload(self, rows):
        """A file predicts as the block does next. Only state or writes that no graph can hold are refused."""
        self.call("predict", rows, "apart")
        with tempfile.TemporaryDirectory() as folder:
            try:
                graph, weights = self.hybrid.net.export(os.path.join(folder, "net"))
            except mx.MXNetError as error:
                assert "Cannot export" in str(error)
                writers = {type(piece).__name__ for piece in self.hybrid.net.pieces}
                mixes = "WritesInput" in writers and writers & {"WritesInputUnderPause", "WritesSlice"}
                mixes = mixes and "both under pause() and outside it" in str(error)
                assert mixes or any(piece.carries for piece in self.hybrid.net.pieces)
                return
            used = [name for name in ("data0", "data1") if name in mx.sym.load(graph).list_inputs()]
            loaded = gluon.SymbolBlock.imports(graph, used, weights)
        self.are_alike()
        for _ in range(2):
            self.call("predict", rows, "apart")
            seed_everything(self.calls)
            inputs = dict(zip(("data0", "data1"), make_inputs(rows, "apart")))
            assert_same(loaded(*(inputs[name] for name in used)), self.eager.output, "reloaded output")

    @invariant()
    def are_alike(self):
        for (name, got), (_, want) in zip(self.hybrid.observed(), self.eager.observed(), strict=True):
            assert_same(got, want, name)


@pytest.mark.filterwarnings("ignore")
def test_histories():
    examples = int(os.environ.get("REGLUE_EXAMPLES", "60"))
    limits = settings(
        max_examples=examples,
        stateful_step_count=10,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(int(os.environ.get("REGLUE_SEED", "0")))(Histories), settings=limits)
