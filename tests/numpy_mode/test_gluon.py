"""Gluon in NumPy mode must give the numbers that it gives on ``nd`` arrays, which other tests hold to MXNet's."""

import numpy as onp
import pytest

import mxnet as mx
from mxnet import autograd, gluon, np, npx
from mxnet.gluon import loss, nn, rnn
from mxnet.gluon.data.vision import transforms


def sample(*shape):
    return onp.random.RandomState(len(shape)).uniform(0.1, 1, shape).astype("float32")


def flat(result):
    return [leaf for each in result for leaf in flat(each)] if isinstance(result, list | tuple) else [result]


def in_both_modes(program):
    """Run ``program(array)`` with each array constructor, and compare."""
    results = []
    for numpy, array, kind in ((False, mx.nd.array, mx.nd.NDArray), (True, np.array, np.ndarray)):
        with mx.np_array(numpy), mx.np_shape(numpy):
            mx.random.seed(0)
            outputs = flat(program(array))
        assert {type(each) for each in outputs} == {kind}
        results.append([each.asnumpy() for each in outputs])
    for classic, numpy in zip(*results, strict=True):
        assert classic.shape == numpy.shape
        onp.testing.assert_allclose(numpy, classic, rtol=1e-4, atol=1e-6)


class Unrolled(gluon.HybridBlock):
    def __init__(self, cell):
        super().__init__()
        self.cell = cell

    def hybrid_forward(self, F, x):
        self.cell.reset()
        return self.cell.unroll(3, x, merge_outputs=True)


IMAGES, STEPS, ROWS = [sample(2, 4, 6, 6)], [sample(2, 3, 4)], [sample(3, 4), sample(3, 4)[::-1].copy()]
BLOCKS = {
    "nn.Dense(3, 'relu')": IMAGES,
    "nn.Conv2D(2, 3)": IMAGES,
    "nn.Conv2DTranspose(2, 3)": IMAGES,
    "nn.MaxPool2D()": IMAGES,
    "nn.GlobalAvgPool2D()": IMAGES,
    "nn.ReflectionPad2D(1)": IMAGES,
    "nn.BatchNorm()": IMAGES,
    "nn.InstanceNorm()": IMAGES,
    "nn.LayerNorm()": IMAGES,
    "nn.GroupNorm(2)": IMAGES,
    "nn.Dropout(0.5)": IMAGES,
    "nn.Flatten()": IMAGES,
    "nn.PReLU()": IMAGES,
    "nn.Swish()": IMAGES,
    "nn.Embedding(2, 3)": STEPS,
    "nn.HybridLambda('tanh')": STEPS,
    "gluon.contrib.nn.PixelShuffle2D(2)": IMAGES,
    "rnn.LSTM(2, 2, bidirectional=True)": STEPS,
    "rnn.GRU(2, layout='NTC')": STEPS,
    "Unrolled(rnn.LSTMCell(2))": STEPS,
    "Unrolled(rnn.BidirectionalCell(rnn.GRUCell(2), rnn.RNNCell(2)))": STEPS,
    "Unrolled(rnn.ZoneoutCell(rnn.GRUCell(2), 0.5, 0.5))": STEPS,
    **{f"loss.{name}Loss()": ROWS for name in ("L1", "L2", "Huber", "Hinge", "SquaredHinge", "Logistic", "KLDiv")},
    "loss.SigmoidBCELoss()": ROWS,
    "loss.PoissonNLLLoss(compute_full=True)": [ROWS[0], ROWS[1] * 3],
    "loss.SoftmaxCELoss()": [ROWS[0], onp.array([0, 3, 1], "float32")],
    "loss.TripletLoss()": [*ROWS, ROWS[0] * 2],
    "loss.CosineEmbeddingLoss()": [*ROWS, onp.array([1, -1, 1], "float32")],
    "loss.CTCLoss()": [STEPS[0], onp.array([[0, 1], [2, -1]], "float32")],
}


@pytest.mark.parametrize("hybridize", [False, True])
@pytest.mark.parametrize("block", BLOCKS)
def test_stock_blocks(block, hybridize):
    def program(array):
        net = eval(block, {"gluon": gluon, "loss": loss, "nn": nn, "rnn": rnn, "Unrolled": Unrolled})
        net.initialize(mx.init.Uniform(1))
        net.hybridize(hybridize, strict=True)
        arrays = [array(each) for each in BLOCKS[block]]
        arrays[0].attach_grad()
        for _ in range(2):
            with autograd.record():
                outputs = flat(net(*arrays))
            outputs[0].backward()
        weights = [each for each in net.collect_params().values() if each.grad_req != "null"]
        return outputs, arrays[0].grad, [(each.data(), each.grad()) for each in weights]

    in_both_modes(program)


@pytest.mark.parametrize("optimizer", sorted(set(mx.optimizer.Optimizer.opt_registry) - {"groupadagrad"}))
def test_training(optimizer):
    def program(array):
        net = nn.Dense(2)
        net.initialize(mx.init.Xavier(), ctx=[mx.cpu(0), mx.cpu(1)])
        trainer = gluon.Trainer(net.collect_params(), optimizer)
        for _ in range(3):
            with autograd.record():
                losses = [net(x) ** 2 for x in gluon.utils.split_and_load(sample(4, 3), [mx.cpu(0), mx.cpu(1)])]
            autograd.backward(losses)
            gluon.utils.clip_global_norm(net.weight.list_grad(), 0.1)
            trainer.step(4)
        return net.weight.list_data(), losses

    in_both_modes(program)


@pytest.mark.parametrize("init", ["Normal", "Orthogonal", "MSRAPrelu", "Bilinear", "One"])
def test_initializers_and_files(init, tmp_path):
    def program(array):
        first, second = nn.Conv2D(2, 2, in_channels=3), nn.Conv2D(2, 2)
        first.initialize(getattr(mx.init, init)())
        first.save_parameters(tmp_path / "weights")
        second.load_parameters(tmp_path / "weights")
        second.cast("float64")
        second.reset_ctx(mx.cpu(1))
        return second.weight.data()

    in_both_modes(program)


@pytest.mark.parametrize("workers", [0, 1])
def test_the_data_pipeline(workers):
    pictures = (sample(4, 8, 8, 3) * 255).astype("uint8")
    steps = [transforms.CenterCrop(6), transforms.Resize(4), transforms.ToTensor(), transforms.Normalize(0.5, 2)]

    def program(array):
        dataset = gluon.data.ArrayDataset(array(pictures, dtype="uint8"), onp.arange(4))
        datasets = dataset, dataset.transform_first(transforms.Compose(steps))
        return [list(gluon.data.DataLoader(each, 2, num_workers=workers)) for each in datasets]

    in_both_modes(program)


def test_a_users_optimizer_and_all_states_get_classic_arrays():
    class Rows(mx.optimizer.Optimizer):
        def update(self, index, weight, grad, state):
            weight -= grad.reshape(0, -1).sum(axis=0, exclude=True, keepdims=True)

    weight = np.ones((1, 2))
    mx.optimizer.get_updater(Rows())(0, np.array([[1, 2]]), weight)
    assert weight.tolist() == [[-2, -2]]
    updater = mx.optimizer.get_updater(mx.optimizer.SGD(multi_precision=True))
    updater(0, np.ones(2, "float16"), np.ones(2, "float16"))
    assert b"mxnet.numpy" not in updater.get_states()


def test_metrics():
    metric = mx.metric.create(["accuracy", "ce"])
    metric.update([np.array([0, 1])], [np.array([[0.5, 0.25], [0.5, 0.5]])])
    assert metric.get()[1] == pytest.approx([0.5, onp.log(2)])


def test_a_fused_layer_is_traced_once_for_every_batch_size(tmp_path):
    net = nn.HybridSequential()
    net.add(rnn.LSTM(2), nn.Dense(1, flatten=False))
    net.initialize()
    batches = [np.array(sample(3, size, 4)) for size in (1, 2, 5)]
    eager = [net(x) for x in batches]
    net.hybridize(strict=True)
    hybridized = [net(x) for x in batches]
    assert len(list(net._compiler)) == 1
    graph, weights = net.export(tmp_path / "net")
    loaded = gluon.SymbolBlock.imports(graph, "data", weights)
    assert all(
        np.allclose(a, b, atol=1e-6) and np.allclose(a, loaded(x), atol=1e-6)
        for x, a, b in zip(batches, eager, hybridized)
    )


@pytest.mark.parametrize("hybridize", [False, True])
def test_control_flow(hybridize):
    class Block(gluon.HybridBlock):
        def hybrid_forward(self, F, x):
            sums, total = F.contrib.foreach(lambda v, s: (s + v, s + v), x, F.np.zeros(()))
            _, (power,) = F.contrib.while_loop(lambda n: n < total, lambda n: ([], [n * 2]), [F.np.ones(())], 9)
            return sums, power, F.contrib.cond(total > 5, lambda: x.max(), lambda: x.min())

    block = Block()
    block.hybridize(hybridize, strict=True)
    assert repr(block(np.array([1, 2, 3]))) == "(array([1., 3., 6.]), array(8.), array(3.))"
    assert repr(block(np.array([1, 2, 1]))) == "(array([1., 3., 4.]), array(4.), array(1.))"


def test_custom_operators_see_numpy_arrays():
    class Centre(mx.operator.CustomOp):
        def forward(self, is_train, req, in_data, out_data, aux):
            self.assign(out_data[0], req[0], in_data[0] - in_data[0].mean().item())

        def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
            self.assign(in_grad[0], req[0], out_grad[0] - out_grad[0].mean().item())

    @mx.operator.register("centre")
    class Prop(mx.operator.CustomOpProp):
        def create_operator(self, ctx, shapes, dtypes):
            return Centre()

    x = np.array([1, 3])
    x.attach_grad()
    with autograd.record():
        y = mx.nd.np._internal.Custom(x, op_type="centre")
    y.backward(np.array([4, 0]))
    assert (y.tolist(), x.grad.tolist()) == ([-1, 1], [2, -2])


def test_a_block_that_uses_numpy_needs_no_global_switch():
    @mx.use_np
    class Scale(gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.factor = self.params.get("factor", shape=(), init=mx.init.Constant(2))

        def hybrid_forward(self, F, x, factor):
            return ((x * factor).sum().as_nd_ndarray() * (x.as_nd_ndarray() > 1).sum()).as_np_ndarray()

    npx.reset_np()
    block = Scale()
    block.initialize()
    block.hybridize(strict=True)
    for _ in range(2):
        assert repr(block(np.array([1, 2]))) == "array([6.])"


def test_a_block_gives_one_kind_of_array():
    with pytest.raises(TypeError, match="as_np_ndarray"):
        nn.Lambda(lambda x: (x, [x.as_nd_ndarray()]))(np.ones(1))


class Attention(gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        self.project = nn.Dense(4, flatten=False)

    def hybrid_forward(self, F, x):
        y = F.npx.relu(self.project(x)) + x
        scores = F.np.where(F.np.tril(F.np.ones((3, 3))), y @ y.transpose(0, 2, 1) / 2, -1e9)
        mixed = F.np.concatenate([F.npx.softmax(scores) @ y, 1 - F.np.exp(-y)], axis=-1)
        return F.npx.reshape(mixed - mixed.mean(1, keepdims=True), (-2, -1))


def test_a_plan_uses_the_operators_that_the_passes_know():
    net, x = Attention(), np.array(sample(2, 3, 4))
    net.initialize()
    x.attach_grad()
    results = []
    for hybridize in (False, True, True):
        net.hybridize(hybridize)
        with autograd.record():
            y = (net(x) ** 2).sum()
        y.backward()
        results.append((y.item(), x.grad.asnumpy()))
    assert results[2][0] == pytest.approx(results[0][0], rel=1e-5)
    onp.testing.assert_allclose(results[2][1], results[0][1], atol=1e-5)
    (replay,) = net._compiler
    (plan,) = replay.recording.program.plans.values()
    assert {node.op for node in plan.graph.operators if node.op.startswith("_np")} == {
        "_npi_matmul",
        "_npi_where_rscalar",
    }


def test_a_backend_fuses_the_whole_block():
    net, batches = Attention(), [np.array(sample(size, 3, 4)) for size in (2, 2, 5)]
    net.initialize()
    eager = [net(x) for x in batches]
    net.optimize_for(batches[0], backend="onnxruntime")
    for x, want in zip(batches, eager):
        assert type(net(x)) is np.ndarray and np.allclose(net(x), want, atol=1e-5)
    (replay,) = net._compiler
    assert len(replay.recording.program.partitioned.operators) == 1
