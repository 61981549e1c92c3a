"""Mistakes and accidents, each stated as the right behaviour.

A bad input ends promptly in a Python exception whose text names the file or the cause. It never
crashes or hangs the process, takes memory without bound or destroys a good file. Where MXNet 1.9
gave a defined result, such as a clipped index, that result stands. Tests marked @isolated run in
a process of their own, with limits on time and memory; they need Linux.
"""

import functools
import gzip
import json
import multiprocessing
import os
import runpy
import signal
import struct
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
import torch

import mxnet as mx

nd, nn = mx.nd, mx.gluon.nn
ERRORS = (mx.MXNetError, RuntimeError, ValueError, TypeError, IndexError, AssertionError, OSError)
THIS_FILE = str(Path(__file__).resolve())
MB = 2**20
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses /proc and resource limits")


needs_sparse = pytest.mark.skipif(not hasattr(nd, "sparse"), reason="needs sparse arrays")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def cases(table):
    return pytest.mark.parametrize("case", [pytest.param(key, marks=[needs_sparse] * ("csr" in key)) for key in table])


def run_alone(function, seconds=60, threads=1, **arguments):
    """Call a function of this file in a new process; return its exit status and what it printed."""
    context = multiprocessing.get_context("forkserver")  # which imports the package once for all of them
    context.set_forkserver_preload(["mxnet", "pytest"])
    job = function.__name__, arguments, seconds, threads
    child = context.Process(target=runpy.run_path, args=(THIS_FILE, {"JOB": job}, "__main__"))
    child.start()
    child.join(seconds + 120)
    status = -signal.SIGALRM if child.exitcode is None else child.exitcode
    with suppress(ProcessLookupError):
        os.killpg(child.pid, signal.SIGKILL)  # the child and any workers it left behind
    return status, Path("child.log").read_text(errors="replace")[-3000:]


def isolated(test=None, *, seconds=60, threads=1):
    if test is None:
        return functools.partial(isolated, seconds=seconds, threads=threads)

    @functools.wraps(test)
    def run(**arguments):
        status, output = run_alone(test, seconds, threads, **arguments)
        assert status != -signal.SIGALRM, f"HANG: still running after {seconds} s\n{output}"
        assert status in (0, 1), f"CRASH: exit status {status}\n{output}"
        assert status == 0, output

    return linux_only(run)


def memory(field):
    """Bytes of VmRSS (resident), VmHWM (its peak) or VmSize (address space)."""
    return int(Path("/proc/self/status").read_text().split(field + ":")[1].split()[0]) * 1024


def set_limit(name, value):
    import resource

    hard = resource.getrlimit(getattr(resource, name))[1]
    resource.setrlimit(getattr(resource, name), (value if hard < 0 else min(value, hard), hard))


def mentions(error, *facts):
    """Is any fact in the text? A fact is a word or a shape; case, spaces and brackets are free."""
    text = str(error).lower().replace(" ", "")
    forms = [
        form
        for fact in facts
        for form in ([sep.join(map(str, fact)) for sep in ",x"] if isinstance(fact, tuple) else [fact])
    ]
    return any(form.lower().replace(" ", "") in text for form in forms)


@contextmanager
def refused(*facts, kind=ERRORS):
    """The block must raise an error that mentions at least one of the facts."""
    with pytest.raises(kind) as caught:
        yield
    assert mentions(caught.value, *facts), f"none of {facts} is in: {str(caught.value)[-600:]}"


@contextmanager
def numpy_mode():
    with mx.np_shape(True), mx.util.np_array(True):
        yield


def sample(*shape, seed=0):
    return np.random.RandomState(seed).uniform(-1, 1, shape).astype("float32")


def close(got, want):
    assert got.shape == np.shape(want)
    np.testing.assert_allclose(got.asnumpy(), want, rtol=1e-4, atol=1e-4)


def ready(*layers, hybrid=True, prefix="net_"):
    net = nn.HybridSequential(prefix=prefix)
    net.add(*layers)
    net.initialize(mx.init.Uniform(0.5))
    net.hybridize(hybrid)
    return net


def dense_net(width=5):
    """A two-layer network on rows of 7 features that has been called once, so it can be exported."""
    net = ready(
        nn.Dense(width, in_units=7, activation="tanh", prefix="hidden_"), nn.Dense(3, in_units=width, prefix="head_")
    )
    net(nd.ones((2, 7))).wait_to_read()
    return net


def stepped_trainer(net):
    trainer = mx.gluon.Trainer(net.collect_params(), "adam")
    with mx.autograd.record():
        loss = net(nd.ones((2, 7)))
    loss.backward()
    trainer.step(2)
    return trainer


def patched(data, offset, layout, value):
    field = struct.pack("<" + layout, value)
    return data[:offset] + field + data[offset + len(field) :]


LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"4d7a" * 16 + b"\nsize 102400\n"
ERROR_PAGE = b"<!DOCTYPE html>\n<html><head><title>404 Not Found</title></head><body>Not Found</body></html>\n"


# Parameter files


def good_params():
    """One 10 x 3 array named "arg:w". Offsets: 16 count, 28 storage, 32 ndim, 36 shape, 60 dtype, 184 names."""
    nd.save("good.params", {"arg:w": nd.ones((10, 3))})
    return Path("good.params").read_bytes()


NOT_PARAMS = {
    "empty": lambda good: b"",
    "header only": lambda good: good[:16],
    "cut in the data": lambda good: good[:100],
    "cut before the names": lambda good: good[:184],
    "git lfs pointer": lambda good: LFS_POINTER,
    "html error page": lambda good: ERROR_PAGE,
    "a graph": lambda good: mx.sym.var("data").tojson().encode(),
    "still gzipped": lambda good: gzip.compress(good),
    "all zeros": lambda good: bytes(len(good)),
}


@cases(NOT_PARAMS)
def test_unreadable_params_file_is_named(case):
    Path("weights.params").write_bytes(NOT_PARAMS[case](good_params()))
    with refused("weights.params", kind=mx.MXNetError):
        nd.load("weights.params")


CORRUPT_FIELDS = {
    "array count 2^60": (16, "Q", 2**60),
    "array count 2^23": (16, "Q", 2**23),
    "array count 2^40": (16, "Q", 2**40),
    "array magic": (24, "I", 0x08000000),
    "storage type": (28, "i", 9),
    "ndim 2^27": (32, "i", 2**27),
    "dimension 2^40": (36, "q", 2**40),
    "negative dimension": (36, "q", -10),
    "dtype": (60, "i", 99),
    "name length": (192, "Q", 2**30),
}


@cases(CORRUPT_FIELDS)
@isolated
def test_corrupt_field_is_refused_without_allocating(case):
    Path("weights.params").write_bytes(patched(good_params(), *CORRUPT_FIELDS[case]))
    before = memory("VmHWM")
    with refused("weights.params", kind=mx.MXNetError):
        nd.load("weights.params")
    assert memory("VmHWM") - before < 200 * MB


def test_no_truncation_of_a_params_file_loads():
    good = good_params()
    for length in range(len(good)):
        Path("cut.params").write_bytes(good[:length])
        with pytest.raises(mx.MXNetError):
            nd.load("cut.params")


@needs_sparse
@isolated
def test_sparse_file_with_a_column_outside_the_matrix():
    nd.save("matrix.nd", [nd.array(np.eye(3)).tostype("csr")])
    good = Path("matrix.nd").read_bytes()
    Path("matrix.nd").write_bytes(patched(good, len(good) - 16, "q", 2**33))
    with refused("matrix.nd", "index", "indices"):
        nd.load("matrix.nd")[0].asnumpy()


LOADERS = {
    "load_checkpoint": lambda: mx.model.load_checkpoint("model", 0),
    "load_parameters": lambda: dense_net().load_parameters("model-0000.params"),
    "SymbolBlock.imports": lambda: mx.gluon.SymbolBlock.imports("model-symbol.json", "data", "model-0000.params"),
}


@cases(LOADERS)
def test_every_loader_names_a_half_downloaded_file(case):
    dense_net().export("model")
    weights = Path("model-0000.params")
    weights.write_bytes(weights.read_bytes()[:150])
    with refused("model-0000.params"):
        LOADERS[case]()


@cases(LOADERS)
def test_every_loader_names_a_missing_file(case):
    dense_net().export("model")
    os.remove("model-0000.params")
    with refused("model-0000.params"):
        LOADERS[case]()


def test_folder_given_as_a_params_file():
    os.mkdir("checkpoints")
    with refused("checkpoints"):
        nd.load("checkpoints")


def test_graph_and_weights_swapped():
    dense_net().export("model")
    with refused("model-0000.params", "model-symbol.json"):
        mx.gluon.SymbolBlock.imports("model-0000.params", "data", "model-symbol.json")


def test_weights_of_a_wider_network():
    dense_net(width=11).save_parameters("wide.params")
    with refused("hidden_weight", "0.weight", (11, 7)):
        dense_net().load_parameters("wide.params")


def test_list_of_arrays_given_as_a_checkpoint():
    dense_net().export("model")
    nd.save("model-0000.params", [nd.ones(3)])
    with refused("model-0000.params"):
        mx.model.load_checkpoint("model", 0)


NOT_STATES = {
    "empty": lambda good: b"",
    "cut in half": lambda good: good[: len(good) // 2],
}


@cases(NOT_STATES)
def test_unreadable_optimizer_states_are_named(case):
    trainer = stepped_trainer(dense_net())
    trainer.save_states("adam.states")
    Path("adam.states").write_bytes(NOT_STATES[case](Path("adam.states").read_bytes()))
    with refused("adam.states", kind=Exception):
        trainer.load_states("adam.states")


# Graph files


def good_graph():
    """Nodes: 0 data, 1 weight, 2 bias, 3 "layer_a" (FullyConnected), 4 "layer_b" (Activation)."""
    hidden = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=3, name="layer_a")
    return mx.sym.Activation(hidden, act_type="relu", name="layer_b").tojson()


def load_and_run(path):
    executor = mx.sym.load(path).simple_bind(mx.cpu(), data=(2, 7), grad_req="null")
    for array in executor.arg_arrays:
        array[:] = 1
    return executor.forward()[0].asnumpy()


NOT_GRAPHS = {
    "empty": lambda good: b"",
    "cut in half": lambda good: good[: len(good) // 2],
    "git lfs pointer": lambda good: LFS_POINTER,
    "a params file": lambda good: good_params(),
    "some other object": lambda good: b'{"class_name": "Sequential", "config": {}}',
    "no nodes": lambda good: b"{}",
}


@cases(NOT_GRAPHS)
def test_unreadable_graph_file_is_named(case):
    Path("net-symbol.json").write_bytes(NOT_GRAPHS[case](good_graph().encode()))
    with refused("net-symbol.json", kind=mx.MXNetError):
        mx.sym.load("net-symbol.json")


# node (None: the graph itself), key, new value, what else the message may name
BAD_EDITS = {
    "unknown operator": (4, "op", "MyFancyOp", "MyFancyOp"),
    "node feeds itself": (4, "inputs", [[4, 0, 0]], "layer_b"),
    "cycle of two nodes": (3, "inputs", [[4, 0, 0], [1, 0, 0], [2, 0, 0]], "layer_"),
    "input past the last node": (4, "inputs", [[900000, 0, 0]], "900000"),
    "negative input": (4, "inputs", [[-2, 0, 0]], "layer_b"),
    "output that the node lacks": (4, "inputs", [[3, 700, 0]], "layer_"),
    "head past the last node": (None, "heads", [[900000, 0, 0]], "900000"),
    "no inputs": (4, "inputs", [], "layer_b"),
    "an input too many": (4, "inputs", [[3, 0, 0], [0, 0, 0]], "layer_b"),
    "attribute is not a number": (3, "attrs", {"num_hidden": "three"}, "num_hidden"),
    "attribute is missing": (3, "attrs", {}, "num_hidden"),
    "unknown choice": (4, "attrs", {"act_type": "rleu"}, "rleu"),
}


@cases(BAD_EDITS)
@isolated
def test_badly_edited_graph_is_refused(case):
    node, key, value, fact = BAD_EDITS[case]
    graph = json.loads(good_graph())
    (graph if node is None else graph["nodes"][node])[key] = value
    Path("net-symbol.json").write_text(json.dumps(graph))
    with refused("net-symbol.json", fact):
        load_and_run("net-symbol.json")


RESAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-8 bom": lambda text: text.encode("utf-8-sig"),
    "one line, keys sorted": lambda text: json.dumps(json.loads(text), sort_keys=True).encode(),
    "tabs": lambda text: json.dumps(json.loads(text), indent="\t").encode(),
    "zero byte at the end": lambda text: text.encode() + b"\0",
    "unicode escapes": lambda text: text.replace("layer_b", "couche_\\u00e9").encode(),
}


@cases(RESAVED)
def test_graph_resaved_by_an_editor_still_runs(case):
    Path("net-symbol.json").write_bytes(RESAVED[case](good_graph()))
    assert load_and_run("net-symbol.json").tolist() == [[8.0] * 3] * 2


WIDE_ENCODINGS = [
    "utf-16",
]


@cases(WIDE_ENCODINGS)
def test_utf16_graph_runs_or_is_named(case):
    Path("net-symbol.json").write_bytes(good_graph().encode(case))
    try:
        result = load_and_run("net-symbol.json")
    except mx.MXNetError as error:
        assert mentions(error, "net-symbol.json", "utf-16")
    else:
        assert result.tolist() == [[8.0] * 3] * 2


def add_ones(x, count=20000):
    for _ in range(count):
        x = x + 1
    return x


@isolated(seconds=120)
def test_chain_of_20000_nodes_saves_loads_runs_and_is_freed():
    add_ones(mx.sym.var("data")).save("chain-symbol.json")
    chain = mx.sym.load("chain-symbol.json")
    assert chain.infer_shape(data=(2,))[1] == [(2,)]
    close(chain.bind(mx.cpu(), {"data": nd.zeros(2)}).forward()[0], [20000, 20000])
    del chain


@isolated(seconds=120)
def test_chain_of_20000_recorded_operations_has_a_gradient():
    x = nd.zeros(2)
    x.attach_grad()
    with mx.autograd.record():
        y = add_ones(x)
    y.backward()
    close(x.grad, [1, 1])


# Record files


def good_records():
    writer = mx.recordio.MXIndexedRecordIO("train.idx", "train.rec", "w")
    for key in range(3):
        writer.write_idx(key, bytes([65 + key]) * 40)
    writer.close()
    return Path("train.rec").read_bytes()


BAD_RECORDS = {
    "cut in a payload": lambda good: good[:-10],
    "git lfs pointer": lambda good: LFS_POINTER,
    "length 2^29": lambda good: patched(good, 52, "I", 2**29 - 4),
}


@cases(BAD_RECORDS)
@isolated
def test_damaged_record_file_is_named(case):
    Path("train.rec").write_bytes(BAD_RECORDS[case](good_records()))
    before = memory("VmHWM")
    with refused("train.rec"):
        list(iter(mx.recordio.MXRecordIO("train.rec", "r").read, None))
    assert memory("VmHWM") - before < 200 * MB


BAD_INDEXES = {
    "offset inside a record": "0\t0\n1\t52\n",
    "offset past the end": "0\t0\n1\t4800\n",
}


@cases(BAD_INDEXES)
def test_index_that_does_not_fit_its_records_is_named(case):
    good_records()
    Path("train.idx").write_text(BAD_INDEXES[case])
    with refused("train.idx", "train.rec"):
        mx.recordio.MXIndexedRecordIO("train.idx", "train.rec", "r").read_idx(1)


@isolated
def test_record_that_is_not_an_image():
    writer = mx.recordio.MXRecordIO("photos.rec", "w")
    writer.write(mx.recordio.pack(mx.recordio.IRHeader(0, 1.0, 0, 0), ERROR_PAGE))
    writer.close()
    with refused("photos.rec", "decod"):
        next(mx.io.ImageRecordIter(path_imgrec="photos.rec", data_shape=(3, 4, 4), batch_size=1)).data[0].asnumpy()


# Paths and saving


PATHS = {
    "accents and spaces": lambda: "mes mod\u00e8les (2)",
    "percent and braces": lambda: "top1 76%d {best}",
    "pathlib": lambda: Path("plain"),
}


def path_in(folder, name):
    os.makedirs(folder, exist_ok=True)
    return folder / name if isinstance(folder, Path) else os.path.join(folder, name)


@cases(PATHS)
def test_arrays_and_parameters_at_an_unusual_path(case):
    path = path_in(PATHS[case](), "a.params")
    nd.save(path, [nd.ones(3)])
    close(nd.load(path)[0], np.ones(3))
    first, second = dense_net(), dense_net()
    first.save_parameters(path)
    second.load_parameters(path)
    close(second(nd.ones((2, 7))), first(nd.ones((2, 7))).asnumpy())


@cases(PATHS)
def test_export_at_an_unusual_path(case):
    folder, net = PATHS[case](), dense_net()
    net.export(path_in(folder, "m"))
    again = mx.gluon.SymbolBlock.imports(path_in(folder, "m-symbol.json"), "data", path_in(folder, "m-0000.params"))
    close(again(nd.ones((2, 7))), net(nd.ones((2, 7))).asnumpy())


def test_saving_into_a_missing_folder():
    with refused("nowhere"):
        nd.save("nowhere/a.params", [nd.ones(3)])


SAVERS = {
    "nd.save": lambda net: nd.save("out/a.nd", [net[0].weight.data()]),
    "save_parameters": lambda net: net.save_parameters("out/a.params"),
    "Symbol.save": lambda net: net(mx.sym.var("data")).save("out/a-symbol.json"),
    "export": lambda net: net.export("out/a"),
    "save_states": lambda net: stepped_trainer(net).save_states("out/a.states"),
}


def saved_files():
    return {path.name: path.read_bytes() for path in Path("out").iterdir()}


def save_with_room_for_100_bytes(case):
    net = dense_net()
    set_limit("RLIMIT_FSIZE", 100)
    try:
        SAVERS[case](net)
    finally:
        set_limit("RLIMIT_FSIZE", 2**40)


@cases(SAVERS)
@isolated
def test_full_disk_is_reported_and_keeps_the_old_checkpoint(case):
    os.mkdir("out")
    SAVERS[case](dense_net())
    old = saved_files()
    with refused("out/a", "too large"):
        save_with_room_for_100_bytes(case)
    assert saved_files() == old


def die_while_saving(case):
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # the write that passes the limit now kills the process
    save_with_room_for_100_bytes(case)


@linux_only
@cases(SAVERS)
def test_process_killed_while_saving_keeps_the_old_checkpoint(case):
    os.mkdir("out")
    SAVERS[case](dense_net())
    old = saved_files()
    status, output = run_alone(die_while_saving, case=case)
    assert status == -signal.SIGXFSZ, output
    assert {name: saved_files().get(name) for name in old} == old


def test_saving_something_that_is_not_an_array_keeps_the_old_file():
    old = good_params()
    with refused("NDArray", "oops"):
        nd.save("good.params", {"w": nd.ones(3), "oops": "text"})
    assert Path("good.params").read_bytes() == old


def test_saving_a_failed_result_keeps_the_old_file():
    old = good_params()
    with pytest.raises(ERRORS):
        nd.save("good.params", [nd.take(nd.ones(3), nd.array([9]), mode="raise")])
    assert Path("good.params").read_bytes() == old


@linux_only
def test_saving_follows_a_link_and_keeps_permissions():
    good_params()
    os.chmod("good.params", 0o640)
    os.symlink("good.params", "latest.params")
    nd.save("latest.params", [nd.zeros(2)])
    assert os.path.islink("latest.params") and os.stat("good.params").st_mode & 0o777 == 0o640
    close(nd.load("good.params")[0], [0, 0])


def test_loaded_arrays_outlive_their_file():
    good_params()
    loaded = nd.load("good.params")
    with open("good.params", "r+b") as file:
        file.write(bytes(200))
    close(loaded["arg:w"], np.ones((10, 3)))


# Wrong shapes, dtypes, contexts and indices


def image(channels=3):
    return nd.ones((1, channels, 6, 6))


def convolve(**settings):
    return nd.Convolution(image(), nd.ones((4, 3, 3, 3)), kernel=(3, 3), num_filter=4, no_bias=True, **settings)


# the mistake, then facts of which the message must name one
MISTAKES = {
    "shapes do not broadcast": (lambda: nd.ones((2, 13)) + nd.ones((2, 17)), (2, 13), (2, 17)),
    "concat of unfit shapes": (lambda: nd.concat(nd.ones((2, 13)), nd.ones((2, 17)), dim=0), "13", "17"),
    "reshape to a larger size": (lambda: nd.ones((2, 13)).reshape((5, 17)), (2, 13), (5, 17), "size"),
    "wrong feature count": (lambda: dense_net()(nd.ones((2, 13))), (2, 13), (5, 13), "13 features"),
    "image without a batch axis": (lambda: ready(nn.Conv2D(4, 3))(nd.ones((3, 6, 6))), (3, 6, 6), "4D"),
    "float32 plus float64": (lambda: nd.ones(2) + nd.ones(2, dtype="float64"), "float64"),
    "float64 into a float32 network": (lambda: dense_net()(nd.ones((2, 7), dtype="float64")), "float64"),
    "unknown dtype": (lambda: nd.ones(2).astype("complex64"), "complex64"),
    "numpy array into a network": (lambda: dense_net()(np.ones((2, 7))), "numpy", "NDArray"),
    "list into an operator": (lambda: nd.relu([1.0, 2.0]), "NDArray", "list"),
    "gpu that does not exist": (lambda: nd.ones(2, ctx=mx.gpu(63)), "gpu", "cuda"),
    "input on another context": (lambda: dense_net()(nd.ones((2, 7), ctx=mx.cpu(1))), "cpu(1)"),
    "axis out of range": (lambda: nd.ones((2, 3)).sum(axis=17), "axis", "17"),
    "top k of fewer": (lambda: nd.topk(nd.ones(3), k=17), "17"),
    "misspelt argument": (lambda: convolve(strides=(2, 2)), "strides"),
    "row past the end": (lambda: nd.ones((3, 2))[17], "17"),
    "take in raise mode": (lambda: nd.take(nd.ones(3), nd.array([17]), mode="raise"), "17", "index", "indices"),
}


@cases(MISTAKES)
def test_mistake_is_explained_and_work_goes_on(case):
    mistake, *facts = MISTAKES[case]
    with refused(*facts):
        mistake().asnumpy()
    close(nd.ones(2) + 1, [2, 2])


def assign(array, key):
    array[key] = 1
    return array


FAR = 10**9
INDEX = ("index", "indices", "bound", "range")
DANGEROUS_MISTAKES = {
    "convolution stride 0": (lambda: convolve(stride=(0, 0)), "stride"),
    "pooling stride 0": (lambda: nd.Pooling(image(), kernel=(2, 2), stride=(0, 0)), "stride"),
    "split into 0 parts": (lambda: nd.split(image(), num_outputs=0), "num_outputs"),
    "negative size": (lambda: nd.ones((2, -17)), "-17", "negative"),
    "forty terabytes": (lambda: nd.ones((10**4, FAR)), "memory", "alloc", "too large", "2^31"),
    "read rows far past the end": (lambda: nd.ones((3, 2))[nd.array([0, FAR], dtype="int32")], *INDEX),
    "write rows far past the end": (lambda: assign(nd.zeros((3, 2)), [0, FAR]), *INDEX),
    "write rows just past the end": (lambda: assign(nd.zeros((3, 2)), [0, 3]), *INDEX),
    "scatter_nd past the end": (lambda: nd.scatter_nd(nd.ones(1), nd.array([[FAR], [0]]), shape=(3, 2)), *INDEX),
    "sequence length past the end": (
        lambda: nd.SequenceLast(nd.ones((3, 1, 2)), nd.array([FAR]), use_sequence_length=True),
        "length",
        *INDEX,
    ),
    "csr column past the end": (lambda: nd.sparse.csr_matrix(([1.0], [FAR], [0, 1]), shape=(1, 3)), *INDEX),
}


@cases(DANGEROUS_MISTAKES)
@isolated
def test_dangerous_mistake_is_explained_and_work_goes_on(case):
    mistake, *facts = DANGEROUS_MISTAKES[case]
    with refused(*facts, kind=(*ERRORS, MemoryError)):
        mistake().asnumpy()
    close(nd.ones(2) + 1, [2, 2])


def softmax_gradient(label):
    x = nd.ones((1, 3))
    x.attach_grad()
    with mx.autograd.record():
        y = nd.SoftmaxOutput(x, nd.array([label]))
    y.backward()
    return x.grad


def integers(*values):
    return nd.array(values, dtype="int32")


UNDEFINED = {
    "integer division by zero": lambda: integers(1, 2) / integers(0, 1),
    "integer remainder by zero": lambda: integers(1, 2) % integers(0, 1),
    "label past the last class": lambda: softmax_gradient(FAR),
    "region in an image that is not there": lambda: nd.ROIPooling(image(), nd.array([[FAR, 0, 0, 3, 3]]), (2, 2), 1.0),
    "ctc label past the alphabet": lambda: nd.ctc_loss(nd.ones((4, 1, 3)), nd.array([[1, FAR]])),
    "nan as an index": lambda: nd.take(nd.ones(3), nd.array([np.nan])),
    "nan in a sort": lambda: nd.argsort(nd.array([1, np.nan, 0] * 100)),
    "nan in a sampling grid": lambda: nd.BilinearSampler(image(), nd.full((1, 2, 3, 3), np.nan)),
    "nan probabilities": lambda: nd.random.multinomial(nd.full((3,), np.nan)),
    "nan as a poisson rate": lambda: nd.sample_poisson(nd.full((1,), np.nan)),
}


@cases(UNDEFINED)
@isolated
def test_undefined_result_is_a_value_or_an_error_and_never_a_crash(case):
    with suppress(*ERRORS, ZeroDivisionError):
        UNDEFINED[case]().asnumpy()
    close(nd.ones(2) + 1, [2, 2])


def table():
    return nd.array([[0, 1], [2, 3], [4, 5]])


DEFINED = {
    "take clips": (lambda: nd.take(table(), nd.array([-4, 17])), [[0, 1], [4, 5]]),
    "take wraps": (lambda: nd.take(table(), nd.array([-1, 4]), mode="wrap"), [[4, 5], [2, 3]]),
    "embedding clips": (lambda: nd.Embedding(nd.array([17]), table(), input_dim=3, output_dim=2), [[4, 5]]),
    "one_hot leaves the row off": (lambda: nd.one_hot(nd.array([-1, 17]), 2), [[0, 0], [0, 0]]),
    "slice stops at the end": (lambda: table()[1:17], [[2, 3], [4, 5]]),
}


@cases(DEFINED)
def test_index_out_of_range_keeps_its_defined_result(case):
    compute, want = DEFINED[case]
    close(compute(), want)


EMPTY = {
    "sum": (lambda: mx.np.zeros((0, 3)).sum(axis=0), np.zeros(3)),
    "mean": (lambda: mx.np.zeros((0, 3)).mean(axis=1), np.zeros(0)),
    "concatenate": (lambda: mx.np.concatenate([mx.np.zeros((0, 3)), mx.np.ones((1, 3))]), np.ones((1, 3))),
    "dot": (lambda: mx.np.dot(mx.np.zeros((2, 0)), mx.np.zeros((0, 3))), np.zeros((2, 3))),
    "dense": (lambda: ready(nn.Dense(2, in_units=3))(mx.np.zeros((0, 3))), np.zeros((0, 2))),
    "convolution": (lambda: ready(nn.Conv2D(2, 3, in_channels=3))(mx.np.zeros((0, 3, 6, 6))), np.zeros((0, 2, 4, 4))),
}


@cases(EMPTY)
@isolated
def test_empty_batch_gives_the_natural_result(case):
    compute, want = EMPTY[case]
    with numpy_mode():
        close(compute(), want)


@isolated
def test_maximum_of_nothing_is_refused():
    with numpy_mode(), refused("zero", "empty", (0, 3)):
        mx.np.zeros((0, 3)).max(axis=0).asnumpy()


NAN_PATHS = {
    "sum": lambda x: x.sum(axis=(1, 2, 3)),
    "max": lambda x: x.max(axis=(1, 2, 3)),
    "relu": nd.relu,
    "dense": lambda x: ready(nn.Dense(2))(x),
    "convolution": lambda x: ready(nn.Conv2D(2, 3), nn.BatchNorm())(x),
}


@cases(NAN_PATHS)
def test_nan_shows_in_its_own_sample_and_no_other(case):
    x = sample(2, 3, 6, 6)
    x[0, 1, 2, 2] = np.nan
    y = NAN_PATHS[case](nd.array(x)).asnumpy()
    assert np.isnan(y[0]).any() and not np.isnan(y[1]).any()


# Long runs, threads and processes


def small_cnn(**flags):
    net = ready(nn.Conv2D(8, 3, padding=1), nn.BatchNorm(), nn.Activation("relu"), nn.GlobalAvgPool2D(), nn.Dense(3))
    net.hybridize(**flags)
    return net


HYBRID_FLAGS = {
    "default": {},
    "static_shape": {"static_alloc": True, "static_shape": True},
}


@cases(["static_shape"])
@isolated(seconds=180)
def test_2000_input_shapes_take_bounded_memory(case):
    net = small_cnn(**HYBRID_FLAGS[case])
    shapes = [(1, 3, height, width) for height in range(20, 60) for width in range(20, 70)]
    resident = []
    for index in np.random.RandomState(0).permutation(len(shapes)):
        assert net(nd.ones(shapes[index])).asnumpy().shape == (1, 3)
        resident.append(memory("VmRSS"))
    assert resident[-1] - resident[10] < 500 * MB
    assert resident[-1] - resident[1200] < 40 * MB  # caches may fill, but by now they must be full


def in_threads(work, count=4):
    results, start = {}, threading.Barrier(count)

    def run(index):
        start.wait()
        try:
            results[index] = work(index)
        except Exception as error:
            results[index] = error

    threads = [threading.Thread(target=run, args=(index,)) for index in range(count)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for result in results.values():
        if isinstance(result, Exception):
            raise result
    return [results[index] for index in range(count)]


@cases(HYBRID_FLAGS)
@isolated
def test_one_block_called_from_four_threads(case):
    net = small_cnn(**HYBRID_FLAGS[case])
    inputs = [sample(1 + index, 3, 8 + index, 8, seed=index) for index in range(4)]
    want = [net(nd.array(x)).asnumpy() for x in inputs]
    got = in_threads(lambda index: [net(nd.array(inputs[index])).asnumpy() for _ in range(200)])
    for runs, expected in zip(got, want):
        np.testing.assert_allclose(runs, [expected] * 200, atol=1e-4)


@isolated
def test_first_call_of_a_block_comes_from_four_threads():
    x = sample(2, 3, 8, 8)
    for _ in range(20):
        net = small_cnn()
        for got in in_threads(lambda index, net=net: net(nd.array(x)).asnumpy()):
            close(net(nd.array(x)), got)


class Unreadable(Exception):
    """Like many user exceptions, this one cannot be rebuilt from its pickle."""

    def __init__(self, name, reason):
        super().__init__(f"{name}: {reason}")


def throw(error):
    raise error


WORKER_FAULTS = {
    "raises": (lambda: throw(ValueError("photo_0005.jpg is broken")), "photo_0005.jpg"),
    "raises its own exception": (lambda: throw(Unreadable("photo_0005.jpg", "broken")), "photo_0005.jpg"),
    "is killed": (lambda: os.kill(os.getpid(), signal.SIGKILL), "worker"),
    "returns another shape": (lambda: nd.ones(17), "17", "shape"),
}


class FaultyDataset(mx.gluon.data.Dataset):
    def __init__(self, case):
        self.case = case

    def __len__(self):
        return 12

    def __getitem__(self, index):
        return WORKER_FAULTS[self.case][0]() if index == 5 else nd.ones(3)


@cases(WORKER_FAULTS)
@isolated
def test_fault_in_a_loader_worker_reaches_the_caller_promptly(case):
    start = time.monotonic()
    with refused(*WORKER_FAULTS[case][1:], kind=Exception):
        for batch in mx.gluon.data.DataLoader(FaultyDataset(case), batch_size=2, num_workers=2):
            batch.asnumpy()
    assert time.monotonic() - start < 40


@isolated
def test_loader_left_early_starts_again_and_lets_the_process_end():
    loader = mx.gluon.data.DataLoader(mx.gluon.data.ArrayDataset(sample(40, 3)), batch_size=2, num_workers=2)
    for _ in range(3):
        close(next(iter(loader)), sample(40, 3)[:2])


def in_forked_child(work):
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join()
    assert child.exitcode == 0


@isolated(threads=2)
def test_forked_child_computes_after_its_parent_has():
    net, x = small_cnn(), sample(8, 3, 64, 64)
    want = net(nd.array(x)).asnumpy()
    in_forked_child(lambda: close(net(nd.array(x)), want))
    close(net(nd.array(x)), want)


@isolated(threads=2)
def test_forked_child_trains_after_its_parent_has():
    net = dense_net()
    stepped_trainer(net)
    nd.waitall()
    in_forked_child(lambda: (stepped_trainer(net), nd.waitall()))


# Names


NAMES = {
    "double quotes": 'say "hi"',
    "single quote": "it's",
    "newline": "first\nsecond",
    "backslash": "dir\\new\\",
    "python keyword": "lambda",
    "format fields": "{0} %s #1",
    "chinese": "\u5377\u79ef",
}


@cases(NAMES)
def test_odd_node_name_survives_json_and_runs(case):
    name = NAMES[case]
    text = mx.sym.relu(mx.sym.var(name), name=name + "2").tojson()
    assert [node["name"] for node in json.loads(text)["nodes"]] == [name, name + "2"]
    symbol = mx.sym.load_json(text)
    assert symbol.list_arguments() == [name]
    close(symbol.bind(mx.cpu(), {name: nd.array([-1, 2])}).forward()[0], [0, 2])


@cases(NAMES)
def test_odd_parameter_name_survives_export(case):
    net, x = ready(nn.Dense(2, in_units=3, prefix=NAMES[case])), nd.ones((1, 3))
    want = net(x).asnumpy()
    net.export("m")
    assert "arg:" + NAMES[case] + "weight" in nd.load("m-0000.params")
    again = mx.gluon.SymbolBlock.imports("m-symbol.json", "data", "m-0000.params")
    again.hybridize()
    close(again(x), want)


if __name__ == "__main__":
    name, arguments, seconds, threads = globals()["JOB"]
    os.setsid()
    os.dup2(os.open("child.log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    multiprocessing.set_start_method("fork", force=True)
    torch.set_num_threads(threads)
    set_limit("RLIMIT_CORE", 0)
    set_limit("RLIMIT_AS", memory("VmSize") + 4096 * MB)
    signal.alarm(seconds)
    getattr(globals()[name], "__wrapped__", globals()[name])(**arguments)
