"""Values that look wrong, but which MXNet accepted and programs pass."""

import numpy as np
import pytest

import mxnet as mx
from mxnet import nd, sym

IMAGE = np.arange(16).reshape(1, 1, 4, 4)


@pytest.mark.parametrize(
    ("name", "usual", "odd"),
    [
        ("Pooling", {"kernel": (2, 2)}, {"p_value": 0}),
        ("UpSampling", {"scale": 2, "sample_type": "nearest"}, {"num_filter": -1, "workspace": -1}),
    ],
)
def test_an_attribute_that_does_not_apply_may_have_any_value(name, usual, odd):
    operator = getattr(nd, name)
    assert (operator(nd.array(IMAGE), **usual, **odd) == operator(nd.array(IMAGE), **usual)).asnumpy().all()


def test_a_negative_least_count_is_no_limit():
    inputs = nd.array([[[0, 0, 1, 1], [0, 0, 0.1, 0.1]]]), nd.array([[[0, 0, 0, 1, 1]]]), nd.ones((1, 2, 2))
    targets = nd.contrib.MultiBoxTarget(*inputs, negative_mining_ratio=1, minimum_negative_samples=-1)
    assert targets[2].asnumpy().tolist() == [[1, 0]]


@pytest.mark.parametrize(
    ("make", "says"),
    [
        (lambda x: sym.Crop(x, offset=(-1, -1), h_w=(2, 2)), "does not fit"),
        (lambda x: sym.Pad(x, "constant", (0, 0, 0, 0, -1, -1, -1, -1)), "at least 0"),
        (lambda x: sym.contrib.Proposal(x, x, x, rpn_post_nms_top_n=-1), "at least 1"),
        (lambda x: sym.Pooling(x, kernel=(2, 2), pool_type="lp", p_value=0), "at least 1"),
    ],
)
def test_a_graph_that_cannot_run_can_be_built(make, says):
    """The FCN example builds all its graphs, and then picks one."""
    graph = make(sym.var("x"))
    assert graph.list_arguments() == ["x"]
    with pytest.raises(mx.MXNetError, match=says):
        graph.eval(x=nd.array(IMAGE))


def grey_pictures(folder, label):
    with mx.recordio.MXRecordIO(folder / "images.rec", "w") as writer:
        for number in range(2):
            writer.write(mx.recordio.pack_img((0, label, number, 0), np.full((20, 20, 3), 64, "uint8"), 9, ".png"))
    return {"path_imgrec": writer.uri, "data_shape": (3, 16, 16), "batch_size": 2}


@pytest.mark.parametrize("chance", [0, 1])
def test_detection_iterator_takes_zero_crop_samplers(tmp_path, chance):
    label = [2, 5, 1, 0.25, 0.25, 0.75, 0.5]
    batches = mx.io.ImageDetRecordIter(**grey_pictures(tmp_path, label), num_crop_sampler=0, rand_crop_prob=chance)
    assert batches.next().label[0].asnumpy()[0].tolist() == [3, 16, 16, 7, *label]


def test_a_negative_angle_or_padding_is_off(tmp_path):
    batches = mx.io.ImageRecordIter(**grey_pictures(tmp_path, 1), max_rotate_angle=-1, pad=-1)
    assert (batches.next().data[0].asnumpy() == 64).all()


@pytest.mark.parametrize("scale", [lambda x: x * 2.5, lambda x: nd.contrib.gradientmultiplier(x, scalar=2.5)])
def test_a_scalar_is_an_integer_in_the_gradient_of_integers(scale):
    x = nd.ones(1, dtype="int32")
    x.attach_grad()
    with mx.autograd.record():
        y = scale(x)
    y.backward(nd.array([3], dtype="int32"))
    assert x.grad.asscalar() == 6
