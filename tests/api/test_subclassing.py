"""Users' subclasses choose their own private names, and the base classes must leave the everyday ones free."""

import pytest

import mxnet as mx
from mxnet import gluon

_WORDS = """_add _advance _build _cache _call _change _changed _compiled _count _example _fill _forward _frozen _group
    _keep _log _measure _model _momentum _net _project _run _state _step _total _train _tree _value _watch"""
EVERYDAY = _WORDS.split()
BASES = [
    gluon.HybridBlock,
    gluon.nn.HybridSequential,
    gluon.rnn.LSTMCell,
    gluon.data.Dataset,
    mx.init.Initializer,
    mx.io.DataIter,
    mx.lr_scheduler.LRScheduler,
    mx.metric.Accuracy,
    mx.mod.Module,
    mx.optimizer.SGD,
]


@pytest.mark.parametrize("base", BASES, ids=lambda base: base.__name__)
def test_everyday_names_are_free(base):
    assert not set(EVERYDAY).intersection(dir(base))


def test_a_block_that_uses_them_all_runs_and_exports(tmp_path):
    net = gluon.nn.Dense(1, weight_initializer="ones")
    for name in EVERYDAY:
        setattr(net, name, 0)
    net.initialize()
    net.hybridize()
    assert net(mx.nd.ones((1, 3))).asscalar() == 3
    net.export(tmp_path / "net")
    assert all(getattr(net, name) == 0 for name in EVERYDAY)
