"""GluonTS: each model is trained, predicts, is serialized, and predicts the same after loading."""

from pathlib import Path

import gluonts.mx as ts
import numpy as np
from gluonts.dataset.common import ListDataset
from gluonts.model.predictor import Predictor
from gluonts.mx import distribution
from gluonts.mx.trainer.callback import TrainingHistory
from harness import Draws, scenario, stream

import mxnet as mx

SAMPLES = 400
HORIZON = {"prediction_length": 3, "context_length": 8}
DAILY = {"freq": "D", **HORIZON}
DRAWING = {**DAILY, "num_parallel_samples": SAMPLES}
RECURRENT = {**DRAWING, "num_cells": 6, "dropout_rate": 0.0}
MODELS = {
    "feed-forward": (ts.SimpleFeedForwardEstimator, {**HORIZON, "num_parallel_samples": SAMPLES}),
    "DeepAR": (ts.DeepAREstimator, {**RECURRENT, "lags_seq": [1, 7]}),
    "DeepAR on counts": (
        ts.DeepAREstimator,
        {**RECURRENT, "lags_seq": [1], "cell_type": "gru", "distr_output": distribution.NegativeBinomialOutput()},
    ),
    "canonical RNN": (ts.CanonicalRNNEstimator, {**DRAWING, "num_cells": 6}),
    "DeepFactor": (ts.DeepFactorEstimator, {**DRAWING, "num_hidden_global": 6}),
    "DeepState": (
        ts.DeepStateEstimator,
        {"freq": "D", "prediction_length": 3, "past_length": 8, "cardinality": [3], "num_cells": 6}
        | {"dropout_rate": 0.0, "num_parallel_samples": SAMPLES},
    ),
    "Gaussian process": (ts.GaussianProcessEstimator, {**DRAWING, "cardinality": 3}),
    "Transformer": (
        ts.TransformerEstimator,
        {**DRAWING, "model_dim": 8, "num_heads": 2, "dropout_rate": 0.0, "lags_seq": [1]},
    ),
    "WaveNet": (
        ts.WaveNetEstimator,
        {"freq": "D", "prediction_length": 3, "num_bins": 16, "dilation_depth": 2, "num_parallel_samples": SAMPLES},
    ),
    "N-BEATS": (ts.NBEATSEstimator, {**DAILY, "num_stacks": 2, "widths": [8]}),
    "MQ-CNN": (ts.MQCNNEstimator, DAILY),
    "MQ-RNN": (ts.MQRNNEstimator, DAILY),
    "TFT": (ts.TemporalFusionTransformerEstimator, {**DAILY, "hidden_dim": 8, "dropout_rate": 0.0}),
    "DeepVAR": (
        ts.DeepVAREstimator,
        {
            **RECURRENT,
            "target_dim": 3,
            "lags_seq": [1],
            "distr_output": distribution.LowrankMultivariateGaussianOutput(3, 2),
        },
    ),
    "GPVAR": (ts.GPVAREstimator, {**RECURRENT, "target_dim": 3, "lags_seq": [1]}),
    "LSTNet": (
        ts.LSTNetEstimator,
        {**HORIZON, "num_series": 3, "skip_size": 2, "ar_window": 3, "channels": 4, "kernel_size": 3}
        | {"rnn_num_cells": 6, "rnn_num_layers": 1, "dropout_rate": 0.0},
    ),
}


AS_GRAPH = ("feed-forward", "DeepAR", "MQ-CNN", "N-BEATS", "Transformer")


def series(joint):
    values = stream("series").poisson(6 + 3 * np.sin(np.arange(40)), (3, 40)).astype("float32") + 1
    rows = [
        {"start": "2020-01-01", "target": each, "feat_static_cat": [i]}
        for i, each in enumerate([values] if joint else values)
    ]
    return ListDataset(rows, "D", one_dim_target=not joint)


def forecast(predictor, data, num_samples):
    mx.random.seed(1)
    np.random.seed(1)
    first = next(iter(predictor.predict(data, num_samples=num_samples)))
    return first.samples if hasattr(first, "samples") else first.forecast_array


@scenario(*MODELS)
def model(name, hybridize):
    (estimator, settings), history = MODELS[name], TrainingHistory()
    data = series(joint="target_dim" in settings or "num_series" in settings)
    if estimator is not ts.CanonicalRNNEstimator:
        settings = {**settings, "batch_size": 3}
    trainer = ts.Trainer(epochs=2, num_batches_per_epoch=2, hybridize=hybridize, callbacks=[history])
    predictor = estimator(**settings, trainer=trainer).train(data)
    count = settings.get("num_parallel_samples", 1)
    values = forecast(predictor, data, count)
    Path("saved").mkdir(exist_ok=True)
    predictor.serialize(Path("saved"))
    np.testing.assert_array_equal(forecast(Predictor.deserialize(Path("saved")), data, count), values)
    if hybridize and name in AS_GRAPH:
        Path("graph").mkdir()
        predictor.as_symbol_block_predictor(dataset=data).serialize(Path("graph"))
        np.testing.assert_allclose(
            forecast(Predictor.deserialize(Path("graph")), data, count), values, rtol=1e-3, atol=1e-3
        )
    return {"losses": np.array(history.loss_history), "forecast": Draws(values) if count > 1 else values}


OUTPUTS = {
    **dict.fromkeys(("Gaussian", "Laplace", "Gamma", "Poisson", "ZeroInflatedNegativeBinomial"), ()),
    "PiecewiseLinear": (3,),
    "ISQF": (2, [0.1, 0.5, 0.9]),
    "Binned": (mx.nd.arange(20),),
    "MixtureDistribution": ([distribution.GaussianOutput(), distribution.LaplaceOutput()],),
}


@scenario(*OUTPUTS)
def output(name, hybridize):
    history, data = TrainingHistory(), series(joint=False)
    trainer = ts.Trainer(epochs=2, num_batches_per_epoch=2, hybridize=hybridize, callbacks=[history])
    kind = getattr(distribution, f"{name}Output")(*OUTPUTS[name])
    estimator = ts.SimpleFeedForwardEstimator(**MODELS["feed-forward"][1], distr_output=kind, trainer=trainer)
    values = forecast(estimator.train(data), data, SAMPLES)
    return {"losses": np.array(history.loss_history), "forecast": Draws(values)}
