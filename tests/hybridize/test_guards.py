"""A trace is replayed only while all that its run read is the same."""

import collections
import configparser
import contextvars
import copy
import functools
import itertools
import queue
import random
import threading
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mxnet as mx
from hybridize.helpers import line_of, traces, values, with_ones
from mxnet import autograd, gluon, nd

# Attributes that the caller changes in place


def test_numpy_attribute_scaled_in_place_takes_effect():
    class Weighted(gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.class_weights = np.ones(2)

        def hybrid_forward(self, F, x):
            return x * nd.array(self.class_weights)

    block = with_ones(Weighted())
    block(nd.ones(2))
    block.class_weights *= 0.5
    assert values(block(nd.ones(2))) == [0.5, 0.5]


# Modes


def test_training_mode_that_is_saved_and_restored_follows_each_call():
    class Restoring(gluon.HybridBlock):
        def hybrid_forward(self, F, x):
            before = autograd.set_training(False)
            x = x + 0
            autograd.set_training(before)
            return F.Dropout(x, p=0.5)

    block = with_ones(Restoring())
    with autograd.train_mode():
        block(nd.ones(64))
    assert values(block(nd.ones(64))) == [1] * 64


# State outside the block

RATE = 2.0
TABLE = {"rate": 2.0}


class Slotted:
    __slots__ = ("rate",)


class Derived:
    @property
    def rate(self):
        return self.half * 2


class Reads(gluon.HybridBlock):
    def __init__(self, read, held=None):
        super().__init__()
        self.read, self.held = read, held

    def hybrid_forward(self, F, x):
        return x * self.read(self.held)


def from_global(patch):
    return Reads(lambda _: RATE), lambda rate: patch.setitem(globals(), "RATE", rate)


def from_global_dict(patch):
    return Reads(lambda _: TABLE["rate"]), lambda rate: patch.setitem(TABLE, "rate", rate)


def from_closure(patch):
    current = None

    def change(rate):
        nonlocal current
        current = rate

    return Reads(lambda _: current), change


def from_list_in_tuple(patch):
    held = (1, [None])
    return Reads(lambda held: held[1][0], held), functools.partial(held[1].__setitem__, 0)


def from_field(kind, read=lambda held: held.rate):
    def build(patch):
        held = kind()
        return Reads(read, held), functools.partial(setattr, held, "rate")

    return build


def from_property(patch):
    held = Derived()
    return Reads(lambda held: held.rate, held), lambda rate: setattr(held, "half", rate / 2)


def from_class(patch):
    class Scaled(gluon.HybridBlock):
        def hybrid_forward(self, F, x):
            return x * self.rate

    return Scaled(), functools.partial(setattr, Scaled, "rate")


def from_partial(patch):
    table = {}
    return Reads(functools.partial(lambda table, _: table["rate"], table)), functools.partial(table.__setitem__, "rate")


def from_numpy(patch):
    held = np.zeros(3)
    return Reads(lambda held: float(held[1]), held), functools.partial(held.__setitem__, 1)


def from_mapping(kind, view=lambda held: held):
    def build(patch):
        held = kind()
        return Reads(lambda held: held["rate"], view(held)), functools.partial(held.__setitem__, "rate")

    return build


def from_ini(patch):
    held = configparser.ConfigParser()
    block = Reads(lambda held: held.getfloat("net", "rate"), held)
    return block, lambda rate: held.read_dict({"net": {"rate": rate}})


def from_weak(kind, read):
    def build(patch):
        class Settings:
            rate = 2.0

        held = Settings()
        return Reads(read, kind(held)), lambda rate: rate == held.rate or setattr(held, "rate", rate)

    return build


def from_context_variable(patch):
    held = contextvars.ContextVar("rate")
    return Reads(lambda held: held.get(), held), held.set


def from_optimizer(patch):
    held = mx.optimizer.SGD()
    return Reads(lambda held: held.learning_rate, held), held.set_learning_rate


def from_schedule(patch):
    held = mx.lr_scheduler.FactorScheduler(10)
    return Reads(lambda held: held(1), held), functools.partial(setattr, held, "base_lr")


def from_new_class_attribute(patch):
    class Base(gluon.HybridBlock):
        rate = 2.0

    class Scaled(Base):
        def hybrid_forward(self, F, x):
            return x * self.rate

    return Scaled(), lambda rate: rate == Base.rate or setattr(Scaled, "rate", rate)


PLACES = {
    "UserDict": from_mapping(collections.UserDict),
    "ChainMap": from_mapping(collections.ChainMap),
    "view of a dict": from_mapping(dict, types.MappingProxyType),
    "ConfigParser": from_ini,
    "weak reference": from_weak(weakref.ref, lambda held: held().rate),
    "weak proxy": from_weak(weakref.proxy, lambda held: held.rate),
    "context variable": from_context_variable,
    "optimizer": from_optimizer,
    "schedule": from_schedule,
    "new class attribute": from_new_class_attribute,
    "global": from_global,
    "global dict": from_global_dict,
    "closure": from_closure,
    "list in a tuple": from_list_in_tuple,
    "field": from_field(types.SimpleNamespace),
    "getattr": from_field(types.SimpleNamespace, lambda held: getattr(held, "ra" + "TE".lower())),
    "slot": from_field(Slotted),
    "property": from_property,
    "class": from_class,
    "partial": from_partial,
    "numpy": from_numpy,
}


@pytest.mark.parametrize("place", PLACES)
def test_changed_value_brings_another_trace_and_only_that(place, monkeypatch):
    block, change = PLACES[place](monkeypatch)
    block.hybridize(strict=True)
    for rate in (2.0, 3.0):
        change(rate)
        assert [values(block(nd.ones(1))) for _ in range(3)] == [[rate]] * 3
    assert traces(block) == 2


@pytest.mark.parametrize("way", ["loop", "bound method"])
def test_an_iterator_moves_on_without_a_call_of_next(way):
    counter = itertools.count()
    loop = Reads(lambda held: sum(each for _, each in zip([0], held)), counter)
    block = with_ones(loop if way == "loop" else Reads(lambda held: held(), counter.__next__))
    assert [values(block(nd.ones(1))) for _ in range(3)] == [[0], [1], [2]]


def test_an_iterator_that_only_lies_among_the_settings_does_not_stop_the_trace():
    block = with_ones(Reads(lambda held: held["rate"], {"rate": 2, "batches": iter([])}))
    assert [values(block(nd.ones(1))) for _ in range(3)] == [[2]] * 3
    assert traces(block) == 1


def test_each_thread_has_its_own_local_value():
    def call(rate=None):
        if rate is not None:
            local.rate = rate
        return values(block(nd.ones(1)))

    local = threading.local()
    block = with_ones(Reads(lambda held: held.rate if hasattr(held, "rate") else 1, local))
    assert [call(), call(2), call()] == [[1], [2], [2]]
    with ThreadPoolExecutor(1) as pool:
        assert list(pool.map(call, [None, 3])) == [[1], [3]]


def test_a_change_of_grad_req_that_was_read_is_seen():
    block = with_ones(Reads(lambda held: len(held.weight.grad_req), gluon.nn.Dense(1, in_units=1)))
    assert values(block(nd.ones(1))) == [5]
    block.held.weight.grad_req = "add"
    assert values(block(nd.ones(1))) == [3]


def test_what_a_block_does_to_an_object_of_a_library_is_done_on_each_call():
    held = queue.Queue()
    block = with_ones(Reads(lambda held: held.put(0) or 1, held))
    for _ in range(3):
        block(nd.ones(1))
    assert held.qsize() == 3


# State that does not settle


@pytest.mark.parametrize("source", [random, np.random, random.Random(), np.random.RandomState()], ids=type)
def test_block_that_draws_in_python_draws_on_each_call_and_says_so_once(source):
    class StochasticDepth(gluon.HybridBlock):
        def forward(self, x):
            return x * source.random()

    source.seed(0)
    expected = [source.random() for _ in range(12)]
    source.seed(0)
    block = with_ones(StochasticDepth())
    with pytest.warns(UserWarning, match="draws Python or NumPy random numbers") as said:
        got = [values(block(nd.ones(1)))[0] for _ in expected]
    np.testing.assert_allclose(got, expected, rtol=1e-6)
    assert len(said) == 1


def test_counter_counts_every_call_and_its_line_is_named():
    class Counts(gluon.HybridBlock):
        calls = 0

        def hybrid_forward(self, F, x):
            self.calls += 1
            return x * self.calls

    block = with_ones(Counts())
    with pytest.warns(UserWarning, match="runs eagerly.*calls") as said:
        assert [values(block(nd.ones(1)))[0] for _ in range(12)] == list(range(1, 13))
    assert len(said) == 1
    assert line_of(Counts.hybrid_forward, "+= 1") in str(said[0].message)


# A call that is like the one before it


def called_thrice(block, *inputs):
    block = with_ones(block)
    for _ in range(3):
        block(*inputs)
    return block


class Scaled(gluon.HybridBlock):
    factor = 2

    def hybrid_forward(self, F, a, b):
        return a * self.factor if a is b else a + b * self.factor


def test_repeated_call_notices_one_array_given_twice():
    a, b = nd.ones(1), nd.ones(1)
    assert values(called_thrice(Scaled(), a, b)(a, a)) == [2]


def test_repeated_call_belongs_to_one_of_two_shallow_copies():
    a, b = nd.ones(1), nd.ones(1)
    twin = copy.copy(called_thrice(Scaled(), a, b))
    twin.factor = 5
    assert values(twin(a, b)) == [6]


def test_repeated_call_runs_a_new_operator_hook():
    a, b, seen = nd.ones(1), nd.ones(1), []
    block = called_thrice(Scaled(), a, b)
    block.register_op_hook(lambda name, operator, array: seen.append(operator))
    for _ in range(3):
        block(a, b)
    assert len(seen) == 6


def test_a_shape_that_is_inferred_inside_a_block_is_known_and_guarded():
    def mean_row(F, x):
        shape = x.infer_shape_partial()[1][0] if hasattr(x, "infer_shape_partial") else x.shape
        return x.sum(0) / shape[0]

    block = with_ones(gluon.nn.HybridLambda(mean_row))
    assert [values(block(nd.ones((rows, 1)))) for rows in (2, 2, 2, 5)] == [[1]] * 4
    assert traces(block) == 2
