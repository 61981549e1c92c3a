"""Files that real MXNet releases wrote open, and give the values that those releases computed.

``written/<release>`` holds the files. In each .npz, "in:<name>" is an input and "out:<n>" an expected output.
"""

import pickle
import struct
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import mxnet as mx

nn = mx.gluon.nn
WRITTEN = Path(__file__).parent / "written"
GRAPH = "-symbol.json"
NEEDS_SPARSE = pytest.mark.skipif(not hasattr(mx.nd, "sparse"), reason="needs sparse arrays")


def each(*patterns):
    """Run a test once for each matching file."""
    cases = []
    for pattern in patterns:
        paths = sorted(WRITTEN.glob(pattern))
        assert paths, f"no file matches {pattern}"
        for path in paths:
            name = f"{path.parent.name}/{path.name}".replace(GRAPH, "")
            cases.append(pytest.param(path, id=name, marks=[NEEDS_SPARSE] * ("sparse" in name)))
    return pytest.mark.parametrize("path", cases)


def recorded(path):
    with np.load(path) as archive:
        return dict(archive)


def sample(path):
    """Return the inputs by name and the expected outputs in order."""
    arrays = recorded(path)
    inputs = {key[3:]: arrays[key] for key in sorted(arrays) if key.startswith("in:")}
    return inputs, [arrays[f"out:{i}"] for i in range(len(arrays) - len(inputs))]


class Model:
    """A graph, its weights and its recorded sample, found from the name of any one of them."""

    def __init__(self, path):
        self.prefix = str(path.with_name(path.name.replace(GRAPH, "").replace(".npz", "")))
        self.graph = self.prefix + GRAPH
        (weights,) = path.parent.glob(Path(self.prefix).name + "-????.params")
        self.weights, self.epoch = str(weights), int(weights.stem[-4:])
        self.inputs, self.outputs = sample(self.prefix + ".npz")
        # Rounding to 8 bits differs between kernels; the recordings are within 3% of the float model.
        self.tolerance = 0.06 if path.name.startswith("int8") else 2e-4

    def load(self):
        return mx.model.load_checkpoint(self.prefix, self.epoch)

    def check(self, outputs):
        check_outputs(outputs, self.outputs, self.tolerance)

    def run(self, symbol, args, aux):
        feed = {name: mx.nd.array(value) for name, value in self.inputs.items()}
        labels = {
            name: mx.nd.zeros(len(self.inputs["data"])) for name in symbol.list_arguments() if name.endswith("label")
        }
        executor = symbol.bind(mx.cpu(), {**args, **feed, **labels}, aux_states=aux, grad_req="null")
        return executor.forward(is_train=False)


def check_outputs(got, want, tolerance=2e-4):
    got = got if isinstance(got, (list, tuple)) else [got]
    assert len(got) == len(want)
    for array, expected in zip(got, want):
        array = array.asnumpy()
        assert (array.shape, array.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(array, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def check_same(got, want):
    """Equal to the last bit, so that NaN, -0.0 and the largest int64 all count."""
    assert set(got) == set(want)
    for name, expected in want.items():
        array = got[name].asnumpy()
        assert (array.shape, array.dtype) == (expected.shape, expected.dtype), name
        assert array.tobytes() == expected.tobytes(), name


@contextmanager
def numpy_mode():
    with mx.np_shape(True), mx.util.np_array(True):
        yield


@contextmanager
def mode_of(path):
    """Yield the array constructor that suits a file: 2.0 wrote everything with NumPy semantics."""
    if path.parent.name.startswith("2.") or path.name.startswith("numpy"):
        with numpy_mode():
            yield mx.np.array
    else:
        yield mx.nd.array


# Whole models

CHECKPOINTS = ("*/module-*" + GRAPH, "*/fused-*" + GRAPH, "*/int8-*" + GRAPH)
EXPORTS = "[01]*/gluon-*" + GRAPH


@each(*CHECKPOINTS, EXPORTS)
def test_checkpoint_runs_in_an_executor(path):
    model = Model(path)
    model.check(model.run(*model.load()))


@each(*CHECKPOINTS, EXPORTS)
def test_checkpoint_survives_saving_again(path, tmp_path):
    model = Model(path)
    mx.model.save_checkpoint(str(tmp_path / "again"), 7, *model.load())
    model.check(model.run(*mx.model.load_checkpoint(str(tmp_path / "again"), 7)))


@each("*/module-cnn" + GRAPH, "*/module-ssd" + GRAPH, "*/int8-*" + GRAPH)
def test_checkpoint_runs_in_a_module(path):
    model = Model(path)
    symbol, args, aux = model.load()
    data = model.inputs["data"]
    module = mx.mod.Module(symbol, label_names=None)
    module.bind([("data", data.shape)], for_training=False)
    module.set_params(args, aux, allow_missing=True)
    module.forward(mx.io.DataBatch([mx.nd.array(data)]), is_train=False)
    model.check(module.get_outputs())


@pytest.mark.parametrize("hybridize", [False, True], ids=["plain", "hybridized"])
@each("*/gluon-*" + GRAPH, "*/numpy-*" + GRAPH, "*/*-gluon" + GRAPH)
def test_export_runs_in_a_symbol_block(hybridize, path):
    model = Model(path)
    with mode_of(path) as array:
        net = mx.gluon.SymbolBlock.imports(model.graph, list(model.inputs), model.weights)
        net.hybridize(hybridize)
        model.check(net(*map(array, model.inputs.values())))


@each("*/module-cnn" + GRAPH)
def test_learning_rate_multipliers_are_kept(path):
    attributes = mx.sym.load(str(path)).attr_dict()["fc_weight"]
    assert (float(attributes["__lr_mult__"]), float(attributes["__wd_mult__"])) == (2, 0.5)


@each("*/module-cnn-symbol.pickle")
def test_pickled_symbol(path):
    model = Model(path.with_suffix(".json"))
    _, args, aux = model.load()
    model.check(model.run(pickle.loads(path.read_bytes()), args, aux))


# Weights for a block that is defined in code


def small_cnn():
    net = nn.HybridSequential(prefix="net_")
    with net.name_scope():
        net.add(
            nn.Conv2D(4, 3, padding=1),
            nn.BatchNorm(),
            nn.Activation("relu"),
            nn.MaxPool2D(2),
            nn.Flatten(),
            nn.Dense(3),
        )
    return net


def check_block(net, path, array=mx.nd.array):
    inputs, outputs = sample(path)
    check_outputs(net(array(inputs["data"])), outputs)


@each("*/block-save_param*.params")
def test_load_parameters_reads_both_naming_schemes(path):
    with mode_of(path) as array:
        net = small_cnn()
        net.load_parameters(str(path))
        check_block(net, path.with_name("block.npz"), array)


@each("*/block-collect_params.params")
def test_parameter_dict_reads_full_names(path):
    net = small_cnn()
    net.collect_params().load(str(path), mx.cpu())
    check_block(net, path.with_name("block.npz"))


@each("1*/gluon-cnn-0000.params")
def test_parameter_dict_reads_an_export(path):
    net = small_cnn()
    net.collect_params().load(str(path), mx.cpu())
    check_block(net, path.with_name("gluon-cnn.npz"))


@each("*/lstm-save_parameters.params")
def test_load_parameters_of_a_fused_lstm(path):
    with mode_of(path) as array:
        net = mx.gluon.rnn.LSTM(3, 2, bidirectional=True, input_size=4)
        net.load_parameters(str(path))
        check_block(net, path.with_name("lstm.npz"), array)


# Arrays


def load_arrays(path):
    with mx.np_shape(path.parent.name.startswith("2.")):
        return mx.nd.load(str(path))


@each("*/arrays-dict.nd")
def test_dict_of_every_dtype(path):
    check_same(load_arrays(path), recorded(path.with_name("arrays.npz")))


@each("*/arrays-list.nd")
def test_list_of_every_dtype(path):
    got, want = load_arrays(path), recorded(path.with_name("arrays.npz"))
    assert isinstance(got, list) and len(got) == len(want)
    check_same(dict(zip(sorted(want), got)), want)


@each("*/arrays-none.nd")
def test_file_without_arrays(path):
    assert mx.nd.load(str(path)) == []


@each("[01]*/arrays-dict.nd")
def test_load_frombuffer(path):
    check_same(mx.nd.load_frombuffer(path.read_bytes()), recorded(path.with_name("arrays.npz")))


@each("*/arrays.pickle")
def test_pickled_arrays(path):
    with mx.np_shape(path.parent.name.startswith("2.")):
        check_same(pickle.loads(path.read_bytes()), recorded(path.with_name("arrays.npz")))


@each("*/npshape.nd")
def test_scalars_and_empty_arrays(path):
    with numpy_mode():
        check_same(mx.npx.load(str(path)), recorded(path.with_suffix(".npz")))


@each("*/sparse.nd")
def test_sparse_arrays(path):
    got, want = mx.nd.load(str(path)), recorded(path.with_suffix(".npz"))
    check_same(got, want)
    assert {name: array.stype for name, array in got.items()} == {name: name.split("-")[0] for name in want}
    rows, columns = np.nonzero(want["csr"])
    assert got["csr"].indices.asnumpy().tolist() == columns.tolist()
    assert got["csr"].indptr.asnumpy().tolist() == np.searchsorted(rows, np.arange(6)).tolist()
    assert got["row_sparse"].indices.asnumpy().tolist() == np.unique(rows).tolist()


@each("1.9.1/arrays-*.nd", "1.9.1/sparse.nd")
def test_saving_gives_the_bytes_that_1_9_wrote(path, tmp_path):
    mx.nd.save(str(tmp_path / "again"), mx.nd.load(str(path)))
    assert (tmp_path / "again").read_bytes() == path.read_bytes()


def test_saving_with_numpy_semantics_gives_the_bytes_that_1_9_wrote(tmp_path):
    path = WRITTEN / "1.9.1" / "npshape.nd"
    with numpy_mode():
        mx.npx.save(str(tmp_path / "again"), mx.npx.load(str(path)))
    assert (tmp_path / "again").read_bytes() == path.read_bytes()


# Optimizer states: two steps were taken before saving; the third must land where it did for the writer.


def optimizer_of(path):
    if "sgd" in path.name:
        return "sgd", {"learning_rate": 0.1, "momentum": 0.9}
    return "adam", {"learning_rate": 0.1}


@each("*/resume-module-*.states")
def test_module_resumes_training(path):
    prefix = str(path)[: -len("-0002.states")]
    want = recorded(prefix + ".npz")
    module = mx.mod.Module.load(prefix, 2, load_optimizer_states=True, label_names=["label"])
    module.bind([("data", want["data"].shape)], [("label", want["label"].shape)])
    name, settings = optimizer_of(path)
    module.init_optimizer(optimizer=name, optimizer_params=settings)
    module.forward_backward(mx.io.DataBatch([mx.nd.array(want["data"])], [mx.nd.array(want["label"])]))
    module.update()
    args, _ = module.get_params()
    check_outputs([args["fc_weight"], args["fc_bias"]], [want["weight"], want["bias"]])


@each("*/resume-trainer-*.states")
def test_trainer_resumes_training(path):
    want = recorded(path.with_suffix(".npz"))
    net = nn.Dense(2, in_units=3, prefix="fc_")
    net.collect_params().load(str(path.with_suffix(".params")), mx.cpu())
    trainer = mx.gluon.Trainer([net.weight, net.bias], *optimizer_of(path))
    trainer.load_states(str(path))
    with mx.autograd.record():
        loss = mx.nd.square(net(mx.nd.array(want["data"])) - mx.nd.array(want["label"]))
    loss.backward()
    trainer.step(4)
    check_outputs([net.weight.data(), net.bias.data()], [want["weight"], want["bias"]])


# RecordIO


def payloads(path):
    return dict(sorted((int(key), value.tobytes()) for key, value in recorded(path.with_suffix(".npz")).items()))


@each("*/records.rec")
def test_records_in_sequence(path):
    want = list(payloads(path).values())
    assert any(struct.pack("<I", 0xCED7230A) in payload for payload in want)
    reader = mx.recordio.MXRecordIO(str(path), "r")
    assert list(iter(reader.read, None)) == want
    reader.close()


@each("*/records.rec")
def test_records_by_key(path):
    want = payloads(path)
    reader = mx.recordio.MXIndexedRecordIO(str(path.with_suffix(".idx")), str(path), "r")
    assert list(reader.keys) == list(want)
    assert {key: reader.read_idx(key) for key in reversed(want)} == want
    reader.close()
    dataset = mx.gluon.data.RecordFileDataset(str(path))
    assert [dataset[i] for i in range(len(dataset))] == list(want.values())


def test_writing_records_gives_the_bytes_that_1_9_wrote(tmp_path):
    path = WRITTEN / "1.9.1" / "records.rec"
    writer = mx.recordio.MXIndexedRecordIO(str(tmp_path / "a.idx"), str(tmp_path / "a.rec"), "w")
    for key, payload in payloads(path).items():
        writer.write_idx(key, payload)
    writer.close()
    assert (tmp_path / "a.rec").read_bytes() == path.read_bytes()
    assert (tmp_path / "a.idx").read_text() == path.with_suffix(".idx").read_text()


@each("*/images.rec")
def test_image_records(path):
    pixels = recorded(path.with_suffix(".npz"))["pixels"]
    reader = mx.recordio.MXIndexedRecordIO(str(path.with_suffix(".idx")), str(path), "r")
    dataset = mx.gluon.data.vision.ImageRecordDataset(str(path))
    for i, label in enumerate([4.0, [1.0, 2.5, 3.0], 0.0]):
        header, encoded = mx.recordio.unpack(reader.read_idx(i))
        assert (np.asarray(header.label).tolist(), header.id) == (label, 100 + i)
        assert np.array_equal(mx.image.imdecode(encoded).asnumpy(), pixels[i])
        assert np.array_equal(dataset[i][0].asnumpy(), pixels[i])
    reader.close()
