"""Short programs that return numbers. Run this file with the real MXNet 1.9.1 to record them in recorded.json."""

import functools
import json
import os
import random
import struct
import tempfile
import warnings
import zlib
from pathlib import Path

import numpy as np

import mxnet as mx

RECORDED = Path(__file__).with_name("recorded.json")
SCENARIOS = {}


def scenario(*variants):
    def register(function):
        for variant in variants or [()]:
            SCENARIOS[f"{function.__name__}{variant}"] = functools.partial(function, *variant)

    return register


def run(name):
    random.seed(0)
    np.random.seed(0)
    with warnings.catch_warnings(), tempfile.TemporaryDirectory() as folder:
        warnings.simplefilter("ignore")
        previous = os.getcwd()
        os.chdir(folder)
        try:
            results = SCENARIOS[name]()
        finally:
            os.chdir(previous)
    return [float(x) for each in results for x in np.ravel(each.asnumpy() if hasattr(each, "asnumpy") else each)]


def noise(*shape):
    return mx.nd.array(np.random.uniform(-1, 1, shape))


OPTIMIZERS = [
    *(
        (name, {})
        for name in [
            "sgd",
            "adam",
            "adamax",
            "nadam",
            "adagrad",
            "adadelta",
            "rmsprop",
            "ftrl",
            "ftml",
            "signum",
            "lamb",
            "dcasgd",
        ]
    ),
    *((name, {"momentum": 0.8}) for name in ("sgd", "nag", "lars")),
    ("adam", {"epsilon": 0.1}),
    ("rmsprop", {"centered": True, "clip_weights": 0.7}),
    ("lbsgd", {"momentum": 0.8, "warmup_strategy": "lars"}),
]


@scenario(
    *((*each, clip, 1, "float32") for each in OPTIMIZERS for clip in (None, 0.1)),
    *((name, {"momentum": 0.8}, None, 2, "float32") for name in ("sgd", "nag")),
    ("adam", {}, None, 2, "float32"),
    ("sgd", {"momentum": 0.8, "multi_precision": True}, None, 1, "float16"),
    ("adam", {"multi_precision": True}, None, 1, "float16"),
)
def trainer(name, settings, clip, devices, dtype):
    contexts = [mx.cpu(i) for i in range(devices)]
    params = [mx.gluon.Parameter(f"p{i}", shape=(2,), dtype=dtype, lr_mult=1 + i, wd_mult=i) for i in range(2)]
    for param in params:
        param.initialize(mx.init.Constant(noise(2).astype(dtype)), contexts)
    schedule = mx.lr_scheduler.FactorScheduler(2, 0.5, base_lr=0.1)
    common = {"learning_rate": 0.1, "lr_scheduler": schedule, "wd": 0.1, "clip_gradient": clip}
    stepper = mx.gluon.Trainer(params, name, common | settings)
    for _ in range(4):
        for ctx in contexts:
            with mx.autograd.record():
                loss = sum(param.data(ctx) * noise(2).astype(dtype).as_in_context(ctx) for param in params)
            loss.backward()
        stepper.step(4)
    return [param.data(contexts[-1]) for param in params]


@scenario(
    ("FactorScheduler", {"step": 2, "factor": 0.1, "stop_factor_lr": 1e-3}),
    ("MultiFactorScheduler", {"step": [4, 6], "factor": 0.5, "warmup_mode": "constant"}),
    ("PolyScheduler", {"max_update": 8, "pwr": 3, "final_lr": 0.1}),
    ("CosineScheduler", {"max_update": 8, "final_lr": 0.1}),
)
def schedule(name, settings):
    rate = getattr(mx.lr_scheduler, name)(base_lr=1, warmup_steps=3, warmup_begin_lr=0.2, **settings)
    return [rate(update) for update in range(11)]


@scenario(
    *((name, {}) for name in ("acc", "ce", "nll_loss", "pcc", "loss", "mae", "mse", "rmse")),
    *((name, {"average": average}) for name in ("f1", "mcc", "pearsonr") for average in ("macro", "micro")),
    ("top_k_accuracy", {"top_k": 2}),
    ("perplexity", {"ignore_label": 1}),
)
def metric(name, settings):
    measure, classes, values = mx.metric.create(name, **settings), 2 if name in ("f1", "mcc") else 4, []
    for batch in range(3):
        labels = mx.nd.array(np.random.randint(0, classes, 12))
        measure.update(
            [labels], [noise(12) if name in ("mae", "mse", "rmse", "pearsonr") else noise(12, classes).softmax()]
        )
        values.append(measure.get()[1])
        if batch == 1 and name != "pearsonr":
            measure.reset_local()
    return values + [measure.get_global()[1]] * (name != "pearsonr")


@scenario(
    ("bilinear", {}, (1, 1, 3, 4)),
    ("lstmbias", {"forget_bias": 2}, (8,)),
    ("constant", {"value": [1, 2]}, (2, 2)),
)
def initializer(name, settings, shape):
    array = mx.nd.empty(shape)
    mx.init.create(name, **settings)(mx.init.InitDesc("weight"), array)
    return [array]


def started(module, data, label=None):
    module.bind(data, label)
    module.init_params()
    args, aux = module.get_params()
    module.set_params({name: noise(*args[name].shape) for name in sorted(args)}, aux)
    return module


@scenario((1, "local"), (2, "local"), (2, None))
def module_fit(devices, kvstore):
    net = mx.sym.BatchNorm(
        mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2, name="fc"), fix_gamma=False, name="bn"
    )
    data = mx.io.NDArrayIter(noise(18, 2), np.random.randint(0, 2, 18), 8, shuffle=True)
    module = mx.mod.Module(mx.sym.SoftmaxOutput(net, name="softmax"), context=[mx.cpu(i) for i in range(devices)])
    started(module, data.provide_data, data.provide_label)
    module.fit(data, num_epoch=2, kvstore=kvstore, optimizer_params={"learning_rate": 0.1, "momentum": 0.9, "wd": 0.1})
    arrays = {name: array for side in module.get_params() for name, array in side.items()}
    return [*(arrays[name] for name in sorted(arrays)), module.predict(data), module.score(data, "ce")[0][1]]


@scenario(("rnn_tanh", False), ("lstm", False), ("gru", False), ("lstm", True), ("gru", True))
def recurrent(mode, fused):
    cell = mx.rnn.FusedRNNCell(2, 2, mode, bidirectional=True)
    outputs, _ = (cell if fused else cell.unfuse()).unroll(3, mx.sym.var("data"), merge_outputs=True)
    module = started(mx.mod.Module(outputs, label_names=None), [("data", (1, 3, 2))])
    return [module.predict(noise(1, 3, 2))]


def epochs(iterator, count=2):
    """The padding, the labels and a digest of the data that depends on its order, for each batch."""
    seen = []
    for _ in range(count):
        for batch in iterator:
            values = batch.data[0].asnumpy().ravel().astype(float)
            seen += [batch.pad, batch.label[0].ndim, batch.label[0], values @ np.arange(len(values)) / len(values) ** 2]
        iterator.reset()
    return seen


@scenario(*((handle, shuffle) for handle in ("pad", "discard", "roll_over") for shuffle in (False, True)))
def array_iterator(handle, shuffle):
    return epochs(mx.io.NDArrayIter(noise(7, 2), np.arange(7), 3, shuffle, handle), 3)


@scenario()
def csv_iterator():
    np.savetxt("data.csv", noise(5, 4).asnumpy(), delimiter=",")
    np.savetxt("label.csv", np.arange(5))
    return epochs(mx.io.CSVIter(data_csv="data.csv", data_shape=(2, 2), label_csv="label.csv", batch_size=2))


@scenario((False,), (True,))
def mnist_iterator(flat):
    for name, header, size in (("images", [0x803, 5, 2, 2], 20), ("labels", [0x801, 5], 5)):
        Path(name).write_bytes(np.array(header, ">u4").tobytes() + bytes(range(size)))
    return epochs(mx.io.MNISTIter(image="images", label="labels", batch_size=2, shuffle=False, flat=flat))


def png(pixels):
    """Encode without OpenCV, which the Python that records may lack."""
    rows = b"".join(b"\0" + row.tobytes() for row in pixels)
    chunks = b"IHDR" + struct.pack(">IIBBxxx", *pixels.shape[1::-1], 8, 2), b"IDAT" + zlib.compress(rows), b"IEND"
    return b"\x89PNG\r\n\x1a\n" + b"".join(struct.pack(f">I{len(c)}sI", len(c) - 4, c, zlib.crc32(c)) for c in chunks)


def photos(label=float):
    writer = mx.recordio.MXIndexedRecordIO("a.idx", "a.rec", "w")
    for key in range(5):
        content = png(np.random.randint(0, 256, (10, 12, 3)).astype("uint8"))
        writer.write_idx(key, mx.recordio.pack((0, label(key), key, 0), content))
    writer.close()
    return {"path_imgrec": "a.rec", "batch_size": 2, "data_shape": (3, 6, 8)}


@scenario(
    ({},),
    ({"mean_r": 100, "mean_b": 50, "std_g": 2, "scale": 0.5, "mirror": True},),
    ({"resize": 20, "inter_method": 0, "pad": 2},),
    ({"dtype": "uint8"},),
)
def record_iterator(settings):
    return epochs(mx.io.ImageRecordIter(**photos(), preprocess_threads=1, **settings), 1)


def boxes(key):
    return [2, 5, *[key, 0.1, 0.2, 0.5, 0.9] * (1 + key % 2)]


@scenario(({},), ({"rand_mirror_prob": 1, "mean_r": 100, "std_r": 2},))
def detection_record_iterator(settings):
    return epochs(mx.io.ImageDetRecordIter(**photos(boxes), preprocess_threads=1, inter_method=0, **settings), 1)


@scenario(
    *(({"last_batch_handle": handle},) for handle in ("pad", "discard", "roll_over")),
    ({"shuffle": True, "rand_crop": True, "rand_mirror": True, "mean": True, "std": True},),
    ({"brightness": 0.3, "contrast": 0.3, "saturation": 0.3, "hue": 0.3, "pca_noise": 0.1, "rand_gray": 0.5},),
)
def image_iterator(settings):
    return epochs(mx.image.ImageIter(**photos(), path_imgidx="a.idx", **settings))


@scenario()
def detection_iterator():
    return epochs(mx.image.ImageDetIter(**photos(boxes), path_imgidx="a.idx", rand_mirror=True, inter_method=0))


@scenario((False, False), (True, False), (False, True))
def rotation(zoom_in, zoom_out):
    return [mx.image.imrotate(noise(1, 3, 4), 25, zoom_in, zoom_out)]


def normalized_classifier():
    hidden = mx.sym.BatchNorm(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=3, name="fc"), name="norm")
    batches = mx.io.NDArrayIter(noise(10, 2), np.arange(10) % 3, 4)
    return mx.sym.SoftmaxOutput(hidden, name="softmax"), batches, {"fc_weight": noise(3, 2)}


def fitted(module, batches, weights):
    settings = {"learning_rate": 0.1, "wd": 0.1}
    module.fit(batches, arg_params=weights, allow_missing=True, optimizer_params=settings, num_epoch=3)
    return [array for _, array in sorted(module.get_params()[0].items())]


@scenario()
def decay_of_a_fixed_gamma():
    symbol, batches, weights = normalized_classifier()
    return fitted(mx.mod.Module(symbol), batches, weights)


@scenario()
def variance_reduction():
    """With one copy of the weights. From the second on, MXNet added the last mean to the new sum."""
    from mxnet.contrib.svrg_optimization.svrg_module import SVRGModule

    symbol, batches, weights = normalized_classifier()
    return fitted(SVRGModule(symbol, update_freq=3), batches, weights)


@scenario()
def prediction_with_the_label_shapes_of_an_unbound_module():
    symbol, batches, weights = normalized_classifier()
    module = mx.mod.Module(symbol, label_names=None)
    module.bind(for_training=False, data_shapes=[("data", (4, 2))], label_shapes=module._label_shapes)
    module.set_params({**weights, "norm_beta": noise(3)}, {"norm_moving_var": mx.nd.ones(3)}, allow_missing=True)
    module.forward(batches.next())
    return module.get_outputs()


@scenario((False,), (True,))
def own_module_from_private_parts(in_store):
    from mxnet.model import _initialize_kvstore, _update_params, _update_params_on_kvstore
    from mxnet.module.base_module import _parse_data_desc
    from mxnet.module.executor_group import DataParallelExecutorGroup, _load_data, _load_label

    symbol, batches, weights = normalized_classifier()
    weights |= {"fc_bias": noise(3), "norm_gamma": mx.nd.ones(3), "norm_beta": noise(3)}
    names, contexts = list(weights), [mx.cpu(0), mx.cpu(1)]
    shapes = _parse_data_desc(["data"], ["softmax_label"], batches.provide_data, batches.provide_label)
    group = DataParallelExecutorGroup(symbol, contexts, [1, 1], *shapes, names, True, False)
    group.set_params(weights, {})
    store, optimizer = mx.kv.create("local"), mx.optimizer.SGD(momentum=0.5)
    if in_store:
        store.set_optimizer(optimizer)
    _initialize_kvstore(store, group.param_arrays, weights, names, in_store)
    updater = mx.optimizer.get_updater(optimizer)
    for batch in batches:
        _load_data(batch, group.data_arrays, group.data_layouts)
        _load_label(batch, group.label_arrays, group.label_layouts)
        for executor in group.execs:
            executor.forward(True)
        group.backward()
        if in_store:
            _update_params_on_kvstore(group.param_arrays, group.grad_arrays, store, names)
        else:
            _update_params(group.param_arrays, group.grad_arrays, updater, 2, store, names)
    return [array for copies in group.param_arrays for array in copies]


@scenario(*((layout, merge) for layout in ("NTC", "TNC") for merge in (False, True)))
def own_unroll_from_private_parts(layout, merge):
    from mxnet.gluon.rnn import rnn_cell

    inputs = noise(2, 3, 4) if layout == "NTC" else noise(3, 2, 4)
    steps, axis, F, batch_size = rnn_cell._format_sequence(3, inputs, layout, merge)
    states = rnn_cell._get_begin_state(rnn_cell.LSTMCell(2), F, None, steps, batch_size)
    masked = rnn_cell._mask_sequence_variable_length(F, steps, 3, mx.nd.array([1, 2]), axis, merge)
    return [axis, batch_size, *states, len(masked), *masked]


@scenario()
def own_update_impl():
    class Doubled(mx.optimizer.SGD):
        def _update_impl(self, indices, weights, grads, states, multi_precision=False):
            super()._update_impl(indices, weights, [each * 2 for each in grads], states, multi_precision)

    symbol, batches, weights = normalized_classifier()
    module = mx.mod.Module(symbol)
    module.fit(batches, arg_params=weights, allow_missing=True, optimizer=Doubled(rescale_grad=0.25), num_epoch=1)
    return [module.get_params()[0]["fc_weight"]]


@scenario()
def feed_forward_counts_and_its_own_executor():
    symbol, batches, weights = normalized_classifier()
    model, counts = mx.model.FeedForward(symbol, num_epoch=1, arg_params=weights), []
    model.fit(batches, batch_end_callback=lambda param: counts.append(param.nbatch))
    model._init_predictor([("data", (1, 2))])
    return [*counts, *model._pred_exec.forward(data=noise(1, 2))]


if __name__ == "__main__":
    assert not hasattr(mx, "debug"), "this must be the real MXNet"
    lines = (f"{json.dumps(name)}: {json.dumps([float(f'{x:.7g}') for x in run(name)])}" for name in SCENARIOS)
    RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
