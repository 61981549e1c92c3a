"""Write the files of this release, which every later one must open: python tests/files/release.py"""

import pickle
import sys
from pathlib import Path

import numpy as np
import torch

import mxnet as mx
import reglue
from mxnet import autograd, gluon, nd
from mxnet.gluon import nn

RELEASED = Path(__file__).parent / "released"
IMAGES = np.linspace(-1, 1, 2 * 3 * 6 * 6, dtype="float32").reshape(2, 3, 6, 6)
OPTIMIZERS = ["sgd", "nag", "adam", "nadam", "rmsprop", "adagrad", "adadelta", "ftrl", "lamb"]
RECORDS = [b"", b"first", b"\x0a\x23\xd7\xce" * 3]


def arrays():
    dense = nd.array([[0, 1.5], [0, 0], [-2, 0]])
    kinds = {name: dense.astype(name) for name in ("float16", "float32", "float64", "int8", "int32", "int64")}
    return kinds | {name: dense.tostype(name) for name in ("csr", "row_sparse")}


def network():
    net = nn.HybridSequential(prefix="net_")
    with net.name_scope():
        net.add(
            nn.Conv2D(4, 3, use_bias=False), nn.BatchNorm(), nn.Activation("relu"), nn.GlobalAvgPool2D(), nn.Dense(3)
        )
    return net


def trainer_of(net):
    schedule = mx.lr_scheduler.FactorScheduler(1, 0.5, base_lr=0.1)
    return gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.1, "lr_scheduler": schedule})


def train(net, trainer):
    """Take one step, and return the prediction after it."""
    with autograd.record():
        loss = net(nd.array(IMAGES)).square()
    loss.backward()
    trainer.step(2)
    return net(nd.array(IMAGES)).asnumpy()


def living_objects():
    """Objects in use, as a program pickles them whole. `use` says what each does next."""
    x, objects = nd.array(IMAGES), {}
    for name in ("eager", "hybridized", "optimized", "trainer"):
        net = objects[name] = network()
        net.initialize(mx.init.Xavier())
        net.hybridize(name != "eager", static_alloc=True)
        net(x)
    objects["optimized"].optimize_for(x, backend="MKLDNN")
    trainer = trainer_of(net)
    train(net, trainer)
    objects["trainer"] = net, trainer
    objects["symbol block"] = gluon.SymbolBlock(net(mx.sym.var("data")), mx.sym.var("data"), net.collect_params())
    objects["torch module"] = objects["eager"].to_torch()
    objects["layer"] = gluon.rnn.GRU(2, input_size=6)
    objects["layer"].initialize()
    objects["layer"].hybridize()
    for name in OPTIMIZERS:
        objects[name] = mx.optimizer.get_updater(mx.optimizer.create(name, learning_rate=0.1, wd=0.01))
    fused = mx.rnn.FusedRNNCell(2, prefix="")
    objects["functions"] = nd.relu, nd.NDArray.sum, fused
    objects["metric"] = mx.metric.create(["acc", "ce", "f1", "mse"])
    for name, each in objects.items():
        use(name, each)
    return objects


def use(name, thing):
    x = nd.array(IMAGES)
    if name == "trainer":
        return train(*thing)
    if name == "torch module":
        return thing(torch.tensor(IMAGES)).detach().numpy()
    if name == "functions":
        relu, total, fused = thing
        return total(relu(fused.unpack_weights({"parameters": nd.arange(48)})["l0_h2h_f_weight"])).asnumpy()
    if name == "metric":
        thing.update([nd.array([0, 1])], [nd.array([[0.75, 0.25], [0.625, 0.375]])])
        return np.array(thing.get()[1])
    if name in OPTIMIZERS:
        thing(0, x.cos(), x)
        return x.asnumpy()
    return thing(x[0] if name == "layer" else x).asnumpy()


def write_pickles(folder):
    pickles = {name: pickle.dumps(each, protocol=4) for name, each in living_objects().items()}
    results = {name: use(name, pickle.loads(each)).tolist() for name, each in pickles.items()}
    (folder / "living.pickle").write_bytes(pickle.dumps((pickles, results), protocol=4))


def write(folder):
    folder.mkdir(parents=True)
    mx.random.seed(0)
    x, net, outputs = nd.array(IMAGES), network(), {}
    net.initialize(mx.init.Xavier())
    trainer = trainer_of(net)
    train(net, trainer)
    train(net, trainer)
    net.save_parameters(folder / "net.params")
    trainer.save_states(folder / "net.states")
    batches = gluon.data.DataLoader(gluon.data.ArrayDataset(IMAGES, np.zeros(2)), 2)
    loop = nn.HybridLambda(lambda F, x: F.contrib.foreach(lambda row, total: (row + total, row), x, x[-1] * 2)[0])
    int8 = mx.contrib.quantization.quantize_net_v2(net, calib_mode="naive", calib_data=batches)
    for name, block in {"float": net, "int8": int8, "loop": loop}.items():
        outputs[name] = block(x).asnumpy()
        block.export(folder / name)
    with mx.np_shape(), mx.np_array():
        block = nn.HybridLambda(lambda F, x: F.np.tanh(x[:, 1] - x.mean()))
        outputs["numpy"] = block(x.as_np_ndarray()).asnumpy()
        block.export(folder / "numpy")
    outputs["resumed"] = train(net, trainer)
    np.savez(folder / "outputs.npz", **outputs)
    nd.save(folder / "arrays.nd", arrays())
    (folder / "objects.pickle").write_bytes(pickle.dumps((arrays(), mx.sym.var("x") * 2), protocol=4))
    records = mx.recordio.MXIndexedRecordIO(folder / "data.idx", folder / "data.rec", "w")
    for key, record in enumerate(RECORDS):
        records.write_idx(key, record)
    records.close()
    write_pickles(folder)


if __name__ == "__main__":
    if (RELEASED / reglue.__version__).exists():
        sys.exit(f"The files of {reglue.__version__} have been written, and must never change.")
    write(RELEASED / reglue.__version__)
