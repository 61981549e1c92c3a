"""An operator gives one result, whichever shortcut or cache its call goes through."""

import numpy as np
import pytest

from mxnet import autograd, gluon, nd
from mxnet.contrib import amp
from reglue.core.modes import State


@pytest.fixture
def half_products(monkeypatch):
    monkeypatch.setattr(State, "casting", None)
    monkeypatch.setattr(amp.amp, "_amp_initialized", False)
    amp.init("float16", target_precision_ops=["broadcast_mul", "elemwise_mul"])


def test_amp_list_reaches_the_star_operator_outside_record(half_products):
    x = nd.ones((2, 2))
    assert (x * x).dtype == np.float16


@pytest.mark.parametrize("active", [False, True])
def test_hybridize_keeps_the_dtype_of_a_product_under_amp(half_products, active):
    block = gluon.nn.HybridLambda(lambda F, a: a * a)
    block.hybridize(active)
    with autograd.record():
        assert block(nd.ones((2, 2))).dtype == np.float16


def test_product_with_negative_zero_does_not_depend_on_an_earlier_call():
    x = nd.ones(2, dtype="float64")
    x * 0.0
    assert np.signbit((x * -0.0).asnumpy()).all()
