"""Train a small convolutional Symbol with ``Module.fit`` on two devices, checkpoint it and resume."""

import json
import os
import tempfile

import numpy as np

import mxnet as mx
from mxnet import nd

CLASSES, BATCH, SIDE = 4, 16, 9
DEVICES = [mx.cpu(0), mx.cpu(1)]


def make_symbol():
    data = mx.sym.Variable("data")
    with mx.AttrScope(lr_mult="0.5"):
        body = mx.sym.Convolution(data, kernel=(3, 3), pad=(1, 1), num_filter=6, no_bias=True, name="conv1")
    body = mx.sym.BatchNorm(body, momentum=0.8, name="bn1")
    body = mx.sym.Activation(body, act_type="relu")
    body = mx.sym.Pooling(body, pool_type="max", kernel=(2, 2), stride=(2, 2), pooling_convention="full")
    body = mx.sym.Convolution(body, kernel=(3, 3), num_filter=8, num_group=2, name="conv2")
    body = mx.sym.Pooling(mx.sym.tanh(body), pool_type="avg", kernel=(3, 3), stride=(2, 2), pad=(1, 1))
    weight = mx.sym.Variable("fc_weight", wd_mult=3.0)
    body = mx.sym.FullyConnected(mx.sym.Flatten(body), weight=weight, num_hidden=CLASSES, name="fc")
    return mx.sym.SoftmaxOutput(body, smooth_alpha=0.1, name="softmax")


def make_iterator(rng, count):
    """The class is the row of a bright stripe. The last batch is padded."""
    labels = rng.randint(CLASSES, size=count)
    images = rng.normal(0, 0.7, (count, 1, SIDE, SIDE))
    images[np.arange(count), 0, 2 * labels + 1] += 1.5
    return mx.io.NDArrayIter(images, labels, BATCH, shuffle=False)


def initial_parameters(symbol, rng):
    arg_shapes, _, aux_shapes = symbol.infer_shape(data=(BATCH, 1, SIDE, SIDE))
    args = {
        name: nd.array(rng.normal(0, 0.3, shape))
        for name, shape in sorted(zip(symbol.list_arguments(), arg_shapes))
        if name not in ("data", "softmax_label")
    }
    aux = {
        name: nd.ones(shape) if name.endswith("var") else nd.zeros(shape)
        for name, shape in zip(symbol.list_auxiliary_states(), aux_shapes)
    }
    return args, aux


def optimizer_settings(updates_done):
    schedule = mx.lr_scheduler.MultiFactorScheduler(step=[5, 11], factor=0.5)
    return {
        "learning_rate": 0.2,
        "momentum": 0.9,
        "wd": 0.01,
        "lr_scheduler": schedule,
        "begin_num_update": updates_done,
    }


def listed(values):
    values = values.asnumpy() if isinstance(values, nd.NDArray) else values
    return np.asarray(values, dtype="float64").round(6).tolist()


def main():
    rng = np.random.RandomState(71)
    train, valid = make_iterator(rng, 58), make_iterator(rng, 27)
    symbol = make_symbol()
    args, aux = initial_parameters(symbol, rng)
    batch_log, validation_log = [], []

    def log_to(log):
        return lambda param: log.append([param.epoch, param.nbatch, *listed(param.eval_metric.get()[1])])

    options = {
        "eval_data": valid,
        "eval_metric": ["acc", "ce"],
        "optimizer": "sgd",
        "batch_end_callback": [log_to(batch_log), mx.callback.Speedometer(BATCH, frequent=2)],
        "eval_end_callback": log_to(validation_log),
    }
    with tempfile.TemporaryDirectory() as folder:
        prefix = os.path.join(folder, "stripes")
        module = mx.mod.Module(symbol, context=DEVICES)
        module.fit(
            train,
            arg_params=args,
            aux_params=aux,
            num_epoch=2,
            optimizer_params=optimizer_settings(0),
            epoch_end_callback=mx.callback.module_checkpoint(module, prefix, save_optimizer_states=True),
            **options,
        )
        module = mx.mod.Module.load(prefix, 2, load_optimizer_states=True, context=DEVICES)
        module.fit(
            train,
            begin_epoch=2,
            num_epoch=4,
            optimizer_params=optimizer_settings(8),
            epoch_end_callback=mx.callback.do_checkpoint(prefix, period=2),
            **options,
        )
        files = sorted(os.listdir(folder))
        saved_names = sorted(nd.load(prefix + "-0004.params"))

    predictions = module.predict(valid)
    args, aux = module.get_params()
    return {
        "arguments": symbol.list_arguments(),
        "internals": [name for name in symbol.get_internals().list_outputs() if name.endswith("output")],
        "files": files,
        "saved_names": saved_names,
        "batch_log": batch_log,
        "validation_log": validation_log,
        "score": {name: listed(value) for name, value in module.score(valid, ["acc", "nll_loss"])},
        "prediction_shape": predictions.shape,
        "last_predictions": listed(predictions[-3:]),
        "conv1_weight": listed(args["conv1_weight"][0, 0]),
        "fc_bias": listed(args["fc_bias"]),
        "moving_mean": listed(aux["bn1_moving_mean"]),
        "moving_var": listed(aux["bn1_moving_var"]),
    }


if __name__ == "__main__":
    print(json.dumps(main()))
