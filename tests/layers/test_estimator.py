import numpy as np
import pytest

import mxnet as mx
from mxnet import gluon
from mxnet.gluon.contrib import estimator as est

POINTS = np.random.RandomState(0).normal(size=(32, 2)).astype("float32")


def loader():
    return gluon.data.DataLoader(gluon.data.ArrayDataset(POINTS, (POINTS[:, 0] > 0).astype("float32")), batch_size=8)


def estimator(rate=1.0, **options):
    net = gluon.nn.Dense(2, in_units=2)
    net.initialize(mx.init.Zero(), ctx=options.get("context"))
    net.hybridize()
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": rate, "momentum": 0.5})
    return est.Estimator(net, gluon.loss.SoftmaxCELoss(), trainer=trainer, **{"context": mx.cpu()} | options)


def weights(trained):
    return trained.net.weight.data(mx.cpu()).asnumpy()


def test_fit_learns_and_validates(capsys):
    trained = estimator()
    trained.fit(loader(), loader(), epochs=3)
    name, accuracy = trained.val_metrics[0].get()
    assert (name, accuracy > 0.9) == ("validation accuracy", True)
    assert "[Epoch 2] Finished in" in capsys.readouterr().out


def test_two_contexts_train_as_one():
    one, two = estimator(), estimator(context=[mx.cpu(0), mx.cpu(1)])
    for each in (one, two):
        each.fit(loader(), batches=6)
    np.testing.assert_allclose(weights(two), weights(one), rtol=1e-5)


def test_resumed_training_ends_where_an_unbroken_one_does(tmp_path):
    unbroken, resumed = estimator(), estimator()
    unbroken.fit(loader(), epochs=5)
    estimator().fit(loader(), epochs=3, event_handlers=est.CheckpointHandler(tmp_path, max_checkpoints=2))
    resumed.fit(loader(), epochs=5, event_handlers=est.CheckpointHandler(tmp_path, resume_from_checkpoint=True))
    np.testing.assert_allclose(weights(resumed), weights(unbroken), rtol=1e-6)
    assert sorted(file.stem for file in tmp_path.glob("*.params")) == [
        f"model-epoch{n}batch{4 * n + 4}" for n in (1, 2, 3, 4)
    ]


@pytest.mark.parametrize(("rate", "epochs"), [(0.0, 3), (0.1, 6)])
def test_early_stopping_wants_a_loss_to_fall(rate, epochs):
    trained = estimator(rate)
    with pytest.warns(UserWarning, match="mode='min'"):
        stopper = est.EarlyStoppingHandler(trained.train_metrics[1], patience=2)
    trained.fit(loader(), epochs=6, event_handlers=[stopper])
    assert stopper.current_epoch == epochs


def test_metric_that_is_never_updated_is_refused():
    with pytest.raises(ValueError, match="train_metrics"):
        estimator().fit(loader(), epochs=1, event_handlers=[est.LoggingHandler(metrics=[mx.metric.F1()])])
