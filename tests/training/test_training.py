import importlib
import os
import pickle
import sys
import types

import numpy as np
import pytest

import mxnet as mx
from mxnet import autograd, gluon, nd


def parameter(contexts=None):
    weight = gluon.Parameter("weight", shape=(2,))
    weight.initialize(mx.init.One(), contexts)
    return weight


def backward(weight):
    for copy in weight.list_data():
        with mx.autograd.record():
            loss = copy * 4
        loss.backward()


class Halving(mx.optimizer.SGD):
    def update(self, index, weight, grad, state):
        super().update(index, weight, grad / 2, state)


def test_an_overridden_update_is_called_and_its_states_load(tmp_path):
    weight = parameter()
    trainer = gluon.Trainer([weight], Halving(learning_rate=0.25))
    backward(weight)
    trainer.step(1)
    assert weight.data().asnumpy().tolist() == [0.5, 0.5]
    trainer.save_states(tmp_path / "a.states")
    other = gluon.Trainer([weight], "adam")
    other.load_states(tmp_path / "a.states")
    assert (type(other.optimizer), other.learning_rate) == (Halving, 0.25)


@pytest.mark.parametrize("name", ["sgd", "adam", "adadelta"])
def test_a_step_is_not_recorded_and_leaves_the_gradient(name):
    weight = parameter()
    trainer = gluon.Trainer([weight], name)
    backward(weight)
    with mx.autograd.record():
        trainer.step(8)
    assert weight.grad().asnumpy().tolist() == [4, 4]
    assert (weight.data().asnumpy() < 1).all()
    with pytest.raises(UserWarning, match="'weight'"):
        trainer.step(8)


def test_states_of_another_model_are_refused_before_a_fused_kernel_sees_them():
    first, second = (mx.optimizer.get_updater(mx.optimizer.Adam()) for _ in range(2))
    first(0, nd.ones(2), nd.ones(2))
    second.set_states(first.get_states())
    with pytest.raises(mx.MXNetError, match=r"\(500,\)"):
        second(0, nd.ones(500), nd.ones(500))


def test_states_cannot_run_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(mx.MXNetError, match="mkdir, which is not allowed"):
        mx.optimizer.get_updater(mx.optimizer.SGD()).set_states(pickle.dumps({0: Payload()}))
    assert not (tmp_path / "made").exists()


def test_states_cannot_make_the_reader_iterate_over_an_array():
    with mx.np_shape():
        endless = pickle.dumps(nd.zeros((2**40, 0)), protocol=2)[2:-1]
    for content in (b"cbuiltins\nset\n" + endless + b"R.", b"cbuiltins\nset\n" + endless + b"\x85R."):
        with pytest.raises(mx.MXNetError, match="more than build plain data"):
            mx.optimizer.get_updater(mx.optimizer.SGD()).set_states(content)


def test_states_keep_numpy_values_in_a_scheduler():
    schedule = mx.lr_scheduler.MultiFactorScheduler([np.int64(3)], np.float32(0.5))
    schedule.table = np.arange(6.0).reshape(2, 3).T
    updater = mx.optimizer.get_updater(mx.optimizer.SGD(lr_scheduler=schedule))
    updater.set_states(updater.get_states(dump_optimizer=True))
    loaded = updater.optimizer.lr_scheduler
    assert (loaded.step, loaded.factor, loaded.table.tolist()) == ([3], 0.5, schedule.table.tolist())


def test_compression_carries_the_remainder_over():
    store, out = mx.kv.create("device"), nd.zeros(3)
    store.set_gradient_compression({"type": "2bit", "threshold": 0.5})
    store.init(0, out)
    for expected in ([0, -0.5, 0.5], [0.5, 0, 0.5]):
        store.pushpull(0, nd.array([0.3, -0.6, 2]) * (1 if expected[1] else nd.array([1, 0, 1])), out)
        assert out.asnumpy().tolist() == expected


def test_large_batch_sgd_averages_the_gradients_of_a_step():
    weight, buffer = nd.zeros(1), nd.zeros(1)
    update = mx.optimizer.get_updater(mx.optimizer.LBSGD(learning_rate=0.5, batch_scale=2, warmup_epochs=0))
    for gradient, expected in ((1, 0), (3, -2)):
        buffer[:] = gradient
        update(0, buffer, weight)
        assert weight.asscalar() == expected


def test_adagrad_operators_on_dense_arrays():
    weight, grad, by_row = nd.ones((1, 2)), nd.array([[3, -4]]), nd.zeros((1, 1))
    stepped = nd.contrib.group_adagrad_update(weight, grad, by_row, lr=1, epsilon=12.5)
    np.testing.assert_allclose(stepped.asnumpy(), [[1 - 3 / 5, 1 + 4 / 5]], rtol=1e-6)
    assert by_row.asscalar() == 12.5
    nd.reset_arrays(by_row, grad, num_arrays=2)
    assert not by_row.asscalar() and not grad.asnumpy().any()


@pytest.mark.parametrize(
    ("initializer", "deviation"),
    [
        (mx.init.Uniform(0.3), 0.3 / 3**0.5),
        (mx.init.Normal(0.3), 0.3),
        (mx.init.Xavier(), (1 / 300) ** 0.5),
        (mx.init.Xavier("gaussian", "in", 2), (2 / 200) ** 0.5),
        (mx.init.MSRAPrelu("out", 1), (1 / 400) ** 0.5),
        (mx.init.Orthogonal(2), 2 / 200**0.5),
    ],
)
def test_random_initializers_have_their_scale(initializer, deviation):
    mx.random.seed(0)
    array = nd.empty((100, 50, 2, 2))
    mx.init.create(initializer.dumps())(mx.init.InitDesc("weight"), array)
    assert array.asnumpy().std() == pytest.approx(deviation, rel=0.02)


def test_langevin_noise_has_the_rate_as_its_variance():
    mx.random.seed(0)
    weight = nd.zeros(20000)
    mx.optimizer.get_updater(mx.optimizer.SGLD(learning_rate=0.25))(0, nd.ones(20000), weight)
    assert (weight.asnumpy().mean(), weight.asnumpy().var()) == pytest.approx((-0.125, 0.25), abs=0.01)


def separable():
    points = np.random.RandomState(0).normal(size=(64, 2))
    return points, (points[:, 0] > 0).astype(float)


def classifier(source):
    return mx.sym.SoftmaxOutput(mx.sym.FullyConnected(source, num_hidden=2, name="top"), name="softmax")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_feed_forward_learns_and_reloads(tmp_path):
    points, labels = separable()
    model = mx.model.FeedForward.create(
        classifier(mx.sym.var("data")), points, labels, num_epoch=20, learning_rate=1, numpy_batch_size=24
    )
    model.save(tmp_path / "m")
    assert (mx.model.FeedForward.load(tmp_path / "m", 20).predict(points).argmax(1) == labels).mean() > 0.9


def test_sequential_module_learns_through_a_python_loss():
    def gradient(scores, labels):
        return scores.softmax() - labels.one_hot(2)

    chain = mx.mod.SequentialModule().add(
        mx.mod.Module(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2), label_names=None)
    )
    chain.add(mx.mod.PythonLossModule(grad_func=gradient), take_labels=True, auto_wiring=True)
    data = mx.io.PrefetchingIter(mx.io.NDArrayIter(*separable(), 16))
    chain.fit(
        data, num_epoch=10, optimizer_params={"learning_rate": 1}, batch_end_callback=mx.callback.Speedometer(16, 2)
    )
    assert chain.score(data, "acc")[0][1] > 0.9


def test_executor_manager_splits_a_batch():
    data, net = mx.io.NDArrayIter(*separable(), 16), classifier(mx.sym.var("data"))
    manager = mx.executor_manager.DataParallelExecutorManager(
        net, [mx.cpu(0), mx.cpu(1)], data, net.list_arguments(), ["top_weight", "top_bias"], [], [3, 1]
    )
    batch = data.next()
    manager.load_data_batch(batch)
    manager.forward(is_train=True)
    manager.backward()
    labels = batch.label[0].asnumpy()
    assert [each.asnumpy()[0] for each in manager.grad_arrays[1]] == [
        (part - 0.5).sum() for part in (labels[:12], labels[12:])
    ]


def test_monitor_sees_outputs_and_gradients():
    executor = mx.sym.square(mx.sym.var("x"), name="sq").bind(mx.cpu(), [nd.array([3])], [nd.zeros(1)])
    monitor = mx.mon.Monitor(1)
    monitor.install(executor)
    monitor.tic()
    executor.forward(is_train=True)
    executor.backward()
    assert {name: float(value) for _, name, value in monitor.toc()} == {"sq_output": 9, "sq_backward_data": 6, "x": 3}


def test_parameter_listed_twice_is_updated_once():
    layer = gluon.nn.Dense(1, in_units=1, use_bias=False)
    layer.initialize(mx.init.One())
    with autograd.record():
        y = layer(nd.ones((1, 1)))
    y.backward()
    gluon.Trainer([layer.weight, layer.weight], "sgd", {"learning_rate": 0.25}).step(1)
    assert layer.weight.data().asscalar() == 0.75


def test_bound_module_survives_pickling():
    graph = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=1, name="fc")
    module = mx.mod.Module(graph, label_names=None)
    module.bind([("data", (1, 2))], for_training=False)
    module.init_params(mx.init.One())
    again = pickle.loads(pickle.dumps(module))
    assert again.predict(mx.io.NDArrayIter(nd.array([[2, 3]]))).asscalar() == 5


@pytest.mark.parametrize("name", ["sgd", "adam", "rmsprop"])
def test_a_planned_update_follows_every_change(name):
    """A subclass with its own `update` takes the parameters one by one, and has no plan."""
    stock = type(mx.optimizer.create(name))

    class Unplanned(stock):
        def update(self, *arguments):
            super().update(*arguments)

    def history(kind):
        mx.random.seed(0)
        net = gluon.nn.Dense(3, in_units=2)
        net.initialize(mx.init.Uniform(1))
        trainer = gluon.Trainer(net.collect_params(), kind(wd=0.1, **{"momentum": 0.5} if name == "sgd" else {}))
        changes = [
            lambda: trainer.set_learning_rate(0.2),
            lambda: setattr(net.bias, "lr_mult", 3),
            lambda: setattr(net.weight, "wd_mult", 0),
            lambda: setattr(trainer.optimizer, "clip_gradient", 0.1),
            lambda: setattr(net.bias, "grad_req", "null"),
            lambda: setattr(net.bias, "grad_req", "write"),
            lambda: net.weight.set_data(nd.ones((3, 2))),
            lambda: net.initialize(force_reinit=True),
            lambda: trainer._updaters[0].states.clear(),
            lambda: net.cast("float64"),
        ]
        for number, change in enumerate(changes * 2):
            change()
            for _ in range(2):
                with autograd.record():
                    loss = net(nd.ones((4, 2), dtype=net.weight.dtype)).tanh()
                loss.backward()
                trainer.step(1 + number)
                yield np.append(net.weight.data().asnumpy(), net.bias.data().asnumpy())
        assert bool(trainer._updaters[0]._plans) == (kind is stock)

    np.testing.assert_allclose(list(history(stock)), list(history(Unplanned)), rtol=1e-4, atol=1e-6)


def test_tensorboard_callback_logs_each_metric(tmp_path, monkeypatch):
    logged = []
    writer = types.SimpleNamespace(add_scalar=lambda *args, global_step: logged.append((*args, global_step)))
    monkeypatch.setitem(sys.modules, "mxboard", types.SimpleNamespace(SummaryWriter=lambda folder: writer))
    accuracy = mx.metric.Accuracy()
    accuracy.update([nd.array([0, 1])], [nd.array([[1, 0], [1, 0]])])
    mx.contrib.tensorboard.LogMetricsCallback(str(tmp_path), "val")(mx.model.BatchEndParam(3, 0, accuracy, None))
    assert logged == [("val-accuracy", 0.5, 3)]


def test_the_first_scheduler_steps_down():
    schedule = importlib.import_module("mxnet.misc").FactorScheduler(2, 0.5)
    assert [schedule(count) for count in (1, 2, 5)] == [0.01, 0.005, 0.0025]


@pytest.mark.parametrize(
    "init",
    [
        lambda: "ones",
        lambda: mx.init.Mixed([".*"], [mx.init.One()]),
        lambda: mx.init.Load({"head_weight": mx.nd.ones((1, 1))}),
    ],
    ids=["name", "Mixed", "Load"],
)
def test_every_kind_of_initializer_can_be_verbose(init, caplog):
    layer = mx.gluon.nn.Dense(1, in_units=1, use_bias=False, prefix="head_")
    with caplog.at_level("INFO"):
        layer.initialize(init(), verbose=True)
    assert "Initialized head_weight" in caplog.text and layer.weight.data().asscalar() == 1
