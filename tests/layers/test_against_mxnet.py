"""Values, gradients and names of the stock layers and models, as recorded from MXNet 1.9.1."""

import json

import numpy as np
import pytest

from layers import cases
from mxnet.gluon.model_zoo import model_store

RECORDED = dict(map(json.loads, cases.RECORDED.read_text().splitlines()))


@pytest.mark.usefixtures("device")
@pytest.mark.parametrize("hybridize", [False, True], ids=["eager", "hybridized"])
@pytest.mark.parametrize("label", cases.LAYERS)
def test_layer_gives_the_same_numbers(label, hybridize):
    got, want = cases.numbers(label, hybridize), RECORDED[label]["numbers"]
    assert list(got) == list(want)
    for key, array in got.items():
        assert (array.shape, array.dtype) == (np.shape(want[key]), "float32"), key
        np.testing.assert_allclose(array, np.array(want[key], "float32"), rtol=1e-4, atol=2e-5, err_msg=key)


@pytest.mark.parametrize("label", cases.LAYERS)
def test_layer_has_the_same_names(label):
    assert cases.names(label) == RECORDED[label]["names"]


@pytest.mark.parametrize("model", model_store._model_sha1)
def test_zoo_model_has_the_same_parameters_and_graph(model):
    assert cases.fingerprint(model) == RECORDED[model]
