"""What rows cannot show: large inputs, second derivatives, and shapes that flow backwards."""

from collections import Counter

import numpy as np
import pytest

import mxnet as mx
from mxnet import autograd, nd
from mxnet.test_utils import check_numeric_gradient
from operators.tables.signals import HAWKES


def test_suppression_of_many_boxes_is_the_greedy_one():
    stream = np.random.RandomState(0)
    corners = stream.rand(900, 2)
    rows = np.hstack([np.linspace(1, 0.1, 900)[:, None], corners, corners + 0.1])
    kept = []
    for row in rows:
        shared = [np.prod(np.maximum(0.1 - abs(row[1:3] - other[1:3]), 0)) for other in kept]
        if all(area / (0.02 - area) <= 0.3 for area in shared):
            kept.append(row)
    got = nd.contrib.box_nms(nd.array(rows, dtype="float64"), overlap_thresh=0.3, score_index=0, coord_start=1)
    np.testing.assert_array_equal(got.asnumpy(), kept + [[-1] * 5] * (900 - len(kept)))


def test_hawkes_gradients_are_the_derivatives():
    (row,) = HAWKES
    inputs = {k: nd.array(x, dtype=x.dtype if k == "marks" else "float64") for k, x in row.inputs.items()}
    likelihood = row.call(mx.sym, [mx.sym.var(name) for name in inputs])[0]
    check_numeric_gradient(likelihood, inputs, grad_nodes=["lda", "alpha", "beta"], atol=1e-6, dtype=np.float64)


@pytest.mark.parametrize(
    "function",
    [nd.arcsinh, nd.rcbrt, nd.gamma, nd.prod, lambda x: nd.max(x * x), lambda x: nd.linalg.det(nd.diag(x).exp())],
)
def test_second_derivatives(function):
    def derivatives(values):
        x = nd.array(values, dtype="float64")
        x.attach_grad()
        with autograd.record():
            (slope,) = autograd.grad(function(x), [x], create_graph=True)
        slope.backward()
        return slope.asnumpy().sum(), x.grad.asnumpy()

    point = np.array([0.7, 1.9])
    differences = [(derivatives(point + step)[0] - derivatives(point - step)[0]) / 2e-5 for step in np.eye(2) * 1e-5]
    np.testing.assert_allclose(derivatives(point)[1], differences, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize(
    ("build", "output", "wanted"),
    [
        (lambda x: x.transpose(axes=(1, 0)), (2, 3), (3, 2)),
        (lambda x: mx.sym.stack(x, x, axis=1), (3, 2), (3,)),
        (lambda x: x.split(num_outputs=3, squeeze_axis=True)[0], (2,), (2, 3)),
        (lambda x: mx.sym._internal._rnn_param_concat(x, mx.sym.ones(3), dim=0), (7,), (4,)),
        (lambda x: x + mx.sym.random.normal(), (2, 3), (2, 3)),
    ],
)
def test_shapes_flow_backwards(build, output, wanted):
    total = build(mx.sym.var("x")) + mx.sym.var("y", shape=output)
    assert total.infer_shape()[0][0] == wanted


def test_a_sampler_without_a_shape_gives_one_value_when_hybridized():
    class Noisy(mx.gluon.HybridBlock):
        def hybrid_forward(self, F, x):
            return F.broadcast_add(x, F.random.uniform(1, 2))

    block = Noisy()
    block.hybridize()
    draws = [set(block(nd.zeros(3)).asnumpy()) for _ in range(3)]
    assert [len(each) for each in draws] == [1, 1, 1]
    assert len(set.union(*draws)) == 3


def test_reset_arrays_zeroes_its_inputs():
    arrays = [nd.ones(2), nd.ones((1, 3), dtype="float16")]
    nd.reset_arrays(*arrays, num_arrays=2)
    assert not any(each.asnumpy().any() for each in arrays)


@pytest.mark.parametrize(
    ("update", "history", "squares"),
    [("_sparse_adagrad_update", [[7, 0]], [[16, 16]]), ("_contrib_group_adagrad_update", [[3.5]], [[16]])],
)
def test_adagrad_steps_that_mxnet_has_only_for_sparse_gradients(update, history, squares):
    history = nd.array(history)
    weight = nd.array([[1, 2]])._apply(update, nd.array([[3, 4]]), history, lr=2, epsilon=0)
    np.testing.assert_allclose(history.asnumpy(), squares)
    np.testing.assert_allclose(weight.asnumpy(), [[1 - 2 * 3 / 4, 2 - 2 * 4 / 4]])


@pytest.mark.parametrize(("name", "axis"), [("random_flip_left_right", 1), ("random_flip_top_bottom", 0)])
def test_random_flips_come_half_of_the_time(name, axis):
    image = nd.arange(12).reshape(2, 2, 3)
    mx.random.seed(0)
    counts = Counter(getattr(nd.image, name)(image).asnumpy().tobytes() for _ in range(200))
    assert set(counts) == {image.asnumpy().tobytes(), np.flip(image.asnumpy(), axis).tobytes()}
    assert min(counts.values()) > 70


@pytest.mark.parametrize(
    ("jitter", "spread"),
    [
        (
            lambda image: nd.image.random_color_jitter(image, brightness=0.3, contrast=0, saturation=0, hue=0),
            30 / 3**0.5,
        ),
        (
            lambda image: nd.image.random_lighting(image, alpha_std=0.1),
            3.17,
        ),  # 0.1 * the norm of red's three components
    ],
)
def test_random_colours_spread_around_the_original(jitter, spread):
    mx.random.seed(0)
    reds = np.array([jitter(nd.full((1, 1, 3), 100)).asnumpy()[0, 0, 0] for _ in range(500)])
    np.testing.assert_allclose([reds.mean(), reds.std()], [100, spread], rtol=0.1)


def test_a_png_is_decoded_from_bytes_and_from_a_file(tmp_path):
    cv2 = pytest.importorskip("cv2")
    blue_first, path = np.arange(12, dtype="uint8").reshape(2, 2, 3), tmp_path / "image.png"
    cv2.imwrite(str(path), blue_first)
    decoded = nd._internal._cvimdecode(nd.array(np.fromfile(path, "uint8"), dtype="uint8"))
    for image in (decoded, nd._internal._cvimread(str(path))):
        np.testing.assert_array_equal(image.asnumpy(), blue_first[..., ::-1])


@pytest.mark.parametrize("order", [1, 2])
def test_batch_norm_keeps_its_digits_on_many_rows(order):
    stream = np.random.RandomState(0)
    values = [stream.normal(1, 0.5, (8, 100, 100, 8)), stream.rand(8) + 0.5, stream.rand(8), np.zeros(8), np.ones(8)]
    head = stream.normal(0.3, 1, values[0].shape)

    def run(dtype):
        arrays = [nd.array(each.astype("float32"), dtype=dtype) for each in values]
        for array in arrays[:3]:
            array.attach_grad()
        with autograd.record():
            output = nd.BatchNorm(*arrays, axis=-1, fix_gamma=False)
            loss = output * nd.array(head, dtype=dtype)
            loss = autograd.grad(loss, [arrays[0]], create_graph=True)[0].square() if order == 2 else loss
        loss.backward()
        return [each.asnumpy() for each in (output, arrays[0].grad, arrays[1].grad, arrays[4])]

    for got, want in zip(run("float32"), run("float64")):
        assert abs(got - want).max() < (2e-5 if order == 1 else 2e-3) * abs(want).max()
