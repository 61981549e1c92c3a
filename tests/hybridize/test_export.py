"""An exported file means what its block means, or the export is refused."""

import copy
import random

import pytest

import mxnet as mx
from hybridize.helpers import reloaded, values, with_ones
from hybridize.twins import affine, close, ready, sample
from mxnet import gluon, nd
from mxnet.gluon import nn


class Disagreement(gluon.HybridBlock):
    """A layer with the weight 3, less a deep copy of it with the weight 1. Both weights have the same name."""

    def __init__(self):
        super().__init__()
        self.student = nn.Dense(1, in_units=1, use_bias=False)
        self.student.initialize(mx.init.Constant(3))
        self.teacher = copy.deepcopy(self.student)
        self.teacher.weight.set_data(nd.ones((1, 1)))

    def hybrid_forward(self, F, x):
        return self.student(x) - self.teacher(x)


def test_export_never_merges_two_parameters_of_one_name(tmp_path):
    block = Disagreement()
    block.hybridize()
    try:
        block(nd.ones((1, 1)))
        loaded = reloaded(block, tmp_path)
    except (AssertionError, mx.MXNetError) as error:  # a refusal that names the parameter is right too
        assert block.student.weight.name in str(error)
    else:
        assert values(loaded(nd.ones((1, 1)))) == [2]


def test_constants_of_an_imported_block_and_of_its_parent_stay_apart(tmp_path):
    class Inner(gluon.HybridBlock):
        def hybrid_forward(self, F, x):
            return x * nd.array([10])

    class Outer(gluon.HybridBlock):
        def __init__(self, inner):
            super().__init__()
            self.inner = inner

        def hybrid_forward(self, F, x):
            return self.inner(x) + nd.array([1])

    inner = with_ones(Inner())
    inner(nd.ones(1))
    outer = Outer(reloaded(inner, tmp_path))
    outer.hybridize()
    assert values(outer(nd.array([2]))) == [21]
    assert values(reloaded(outer, tmp_path)(nd.array([2]))) == [21]


def test_export_refuses_a_block_that_carries_an_array_between_calls(tmp_path):
    class Total(gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.total = nd.zeros(1)

        def hybrid_forward(self, F, x):
            self.total = self.total + x
            return self.total

    block = Total()
    block(nd.ones(1))
    with pytest.raises(mx.MXNetError, match="total"):
        block.export(str(tmp_path / "model"))


def test_time_major_block_exported_with_one_sequence_takes_several(tmp_path):
    class Positions(gluon.HybridBlock):
        def hybrid_forward(self, F, x):
            return x + F.contrib.arange_like(x, axis=0).reshape((-1, 1, 1))

    block = with_ones(Positions())
    block(nd.zeros((3, 1, 1)))
    assert values(reloaded(block, tmp_path)(nd.zeros((3, 2, 1)))) == [0, 0, 1, 1, 2, 2]


def test_refused_export_leaves_the_block_as_it_was(tmp_path):
    class Averaged(gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.total = self.params.get("total_weight", shape=(1,), grad_req="null")

        def hybrid_forward(self, F, x, total):
            total += x
            return total * 1

    block = with_ones(Averaged())
    assert values(block(nd.ones(1))) == [2]
    with pytest.raises(mx.MXNetError, match="total_weight"):
        block.export(str(tmp_path / "model"))
    assert not list(tmp_path.iterdir())
    assert values(block(nd.ones(1))) == [3]


def test_export_refuses_a_block_that_draws_in_python(tmp_path):
    block = nn.HybridLambda(lambda F, x: x * random.random())
    block(nd.ones(1))
    before = random.getstate()
    with pytest.raises(mx.MXNetError, match="random numbers"):
        block.export(str(tmp_path / "model"))
    assert random.getstate() == before


def test_count_of_calls_does_not_stop_an_export_and_is_not_changed_by_it(tmp_path):
    class Counts(gluon.HybridBlock):
        calls = 0

        def hybrid_forward(self, F, x):
            self.calls += 1
            return x * 2

    block = Counts()
    block(nd.ones(1))
    assert values(reloaded(block, tmp_path)(nd.ones(1))) == [2]
    assert block.calls == 1


def test_exported_parameters_load_into_a_second_instance(tmp_path):
    def make():
        net = nn.HybridSequential()
        with net.name_scope():
            net.add(nn.Dense(4), nn.Dense(2))
        return net

    x, first, second = sample(3, 5), ready(make()), make()
    first(mx.nd.array(x))
    first.export(str(tmp_path / "net"))
    second.load_parameters(str(tmp_path / "net-0000.params"))
    close(second(mx.nd.array(x)), affine(first[1], affine(first[0], x)))


def test_layer_applied_twice_survives_export_and_import(tmp_path):
    class Twin(nn.HybridBlock):
        def __init__(self):
            super().__init__()
            self.tower = nn.Dense(2)

        def hybrid_forward(self, F, left, right):
            return self.tower(left) * self.tower(right)

    a, b, net, stem = sample(3, 4), sample(3, 4, seed=1), ready(Twin()), str(tmp_path / "net")
    net(mx.nd.array(a), mx.nd.array(b))
    net.export(stem)
    loaded = nn.SymbolBlock.imports(stem + "-symbol.json", ["data0", "data1"], stem + "-0000.params")
    close(loaded(mx.nd.array(a), mx.nd.array(b)), affine(net.tower, a) * affine(net.tower, b))


def test_imported_block_accepts_the_nested_inputs_it_was_exported_with(tmp_path):
    class Gate(nn.HybridBlock):
        def __init__(self):
            super().__init__()
            self.out = nn.Dense(3)

        def hybrid_forward(self, F, x, pair):
            return self.out(x) * pair[0] - pair[1]

    x, a, b = (sample(2, 3, seed=seed) for seed in range(3))
    args = mx.nd.array(x), [mx.nd.array(a), mx.nd.array(b)]
    net, stem = ready(Gate()), str(tmp_path / "net")
    net(*args)
    net.export(stem)
    loaded = nn.SymbolBlock.imports(stem + "-symbol.json", ["data0", "data1", "data2"], stem + "-0000.params")
    want = affine(net.out, x) * a - b
    close(loaded(args[0], *args[1]), want)
    close(loaded(*args), want)
