"""Outputs have the names by which MXNet's programs look them up."""

import pytest

import mxnet as mx
from mxnet import sym

x, y = sym.var("x"), sym.var("y")


a = x.as_np_ndarray()


@pytest.mark.parametrize(
    ("make", "outputs"),
    [
        (lambda: sym.sort(x), ["sort0_output0"]),
        (lambda: sym.topk(x), ["topk0_output"]),
        (lambda: sym.topk(x, ret_typ="value"), ["topk0_output0"]),
        (lambda: sym.linalg.det(x), ["det0_output0"]),
        (lambda: sym.contrib.quantize_v2(x), [f"quantize_v20_output{i}" for i in range(3)]),
        (lambda: sym.pow(2, x), ["_rpowerscalar0_output"]),
        (lambda: 2**x, ["_rpower_scalar0_output"]),
        (lambda: sym.np.std(a), ["std0_std"]),
        (lambda: sym.np.matmul(a, a), ["matmul0_out"]),
        (lambda: sym.np.concatenate([a, a]), ["concatenate0_out"]),
        (lambda: sym.np.random.normal(size=2), ["normal0_output0"]),
    ],
)
def test_outputs_are_named_as_in_mxnet(make, outputs):
    with mx.name.NameManager():
        assert make().list_outputs() == outputs


def test_the_optimized_symbol_keeps_two_dropouts_apart():
    executor = (sym.Dropout(x, name="a") + sym.Dropout(x, name="b")).simple_bind(mx.cpu(), x=(2, 2))
    assert {"a_output", "b_output"} <= set(executor.get_optimized_symbol().get_internals().list_outputs())
