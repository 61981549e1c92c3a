import numpy as np
import pytest

import mxnet as mx
from mxnet import nd
from mxnet.gluon import nn, utils
from mxnet.gluon.contrib.data import IntervalSampler


def test_uneven_split_gives_the_first_parts_a_row_more():
    parts = utils.split_and_load(np.arange(10).reshape(2, 5), [mx.cpu(0), mx.cpu(1)], batch_axis=1, even_split=False)
    assert [part.asnumpy().tolist() for part in parts] == [[[0, 1, 2], [5, 6, 7]], [[3, 4], [8, 9]]]
    assert [part.context for part in parts] == [mx.cpu(0), mx.cpu(1)]
    with pytest.raises(ValueError, match="even_split=False"):
        utils.split_data(nd.ones(5), 2)


@pytest.mark.parametrize("check", [True, False])
@pytest.mark.parametrize(("limit", "factor"), [(2.5, 0.5), (9, 1)])
def test_clipping_scales_all_arrays_by_their_joint_norm(limit, factor, check):
    arrays = [nd.array([3]), nd.array([[0, 4]], ctx=mx.cpu(1), dtype="float64")]
    assert float(utils.clip_global_norm(arrays, limit, check)) == 5
    np.testing.assert_allclose([array.sum().asscalar() for array in arrays], [3 * factor, 4 * factor], rtol=1e-6)


def test_clipping_warns_of_an_infinite_norm():
    with pytest.warns(UserWarning, match="norm is inf"):
        utils.clip_global_norm([nd.array([np.inf])], 1)


def test_interval_sampler():
    assert list(IntervalSampler(7, 3)) == [0, 3, 6, 1, 4, 2, 5]
    assert len(IntervalSampler(7, 3, rollover=False)) == 3


def test_slice_of_a_stack_shares_its_layers():
    net = nn.Sequential()
    net.add(nn.Lambda("relu"), nn.Lambda(lambda x: x - 1), nn.Lambda("square"))
    assert net[1:](nd.array([-1])).asscalar() == 4
    assert net[:2][-1] is net[1]


@pytest.mark.parametrize(
    ("make", "says"),
    [
        (lambda: nn.Conv2D(4, (3, 3, 3)), "kernel_size must be a number or 2 of them"),
        (lambda: nn.Conv2D(4, 3, groups=3), "channels is 4, which is not a multiple of groups"),
        (lambda: nn.MaxPool2D(layout="NCWH"), "layout must be one of 'NCHW', 'NHWC'"),
        (lambda: nn.HybridLambda("rellu"), "Did you mean 'relu'"),
        (lambda: mx.gluon.model_zoo.vision.get_model("resnet18v1"), "Did you mean 'resnet18_v1'"),
    ],
)
def test_bad_arguments_are_named(make, says):
    with pytest.raises(ValueError, match=says):
        make()


def test_full_poisson_loss_is_finite_at_a_count_of_zero():
    loss = mx.gluon.loss.PoissonNLLLoss(from_logits=False, compute_full=True)
    stirling = 5 * np.log(5) - 5 + np.log(10 * np.pi) / 2
    want = (2 + 3 - 5 * np.log(3) + stirling) / 2
    np.testing.assert_allclose(loss(nd.array([[2, 3]]), nd.array([[0, 5]])).asscalar(), want, rtol=1e-5)
