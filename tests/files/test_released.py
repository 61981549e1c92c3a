"""What each release of reglue wrote opens whole."""

import pickle

import numpy as np
import pytest

import mxnet as mx
import reglue
from files import release
from mxnet import gluon, nd

each_release = pytest.mark.parametrize("folder", sorted(release.RELEASED.iterdir()), ids=lambda folder: folder.name)


def test_this_release_has_left_its_files():
    assert (release.RELEASED / reglue.__version__).is_dir(), release.__doc__


@each_release
@pytest.mark.parametrize("name", ["float", "int8", "loop", "numpy"])
def test_models(folder, name):
    numpy = name == "numpy"
    with mx.np_shape(numpy), mx.np_array(numpy):
        net = gluon.SymbolBlock.imports(folder / f"{name}-symbol.json", "data", folder / f"{name}-0000.params")
        got = net((mx.np if numpy else nd).array(release.IMAGES)).asnumpy()
    want = np.load(folder / "outputs.npz")[name]
    np.testing.assert_allclose(got, want, atol=abs(want).max() * (2e-2 if name == "int8" else 1e-5))


@each_release
def test_training_resumes(folder):
    net = release.network()
    net.load_parameters(folder / "net.params")
    trainer = release.trainer_of(net)
    trainer.load_states(folder / "net.states")
    np.testing.assert_allclose(release.train(net, trainer), np.load(folder / "outputs.npz")["resumed"], atol=1e-4)


@each_release
def test_arrays_and_records(folder):
    pickled, symbol = pickle.loads((folder / "objects.pickle").read_bytes())
    assert symbol.eval(x=nd.array([3]))[0].asscalar() == 6
    for loaded in (pickled, nd.load(folder / "arrays.nd")):
        for name, want in release.arrays().items():
            assert (loaded[name].dtype, loaded[name].stype) == (want.dtype, want.stype)
            np.testing.assert_array_equal(loaded[name].asnumpy(), want.asnumpy())
    records = mx.recordio.MXIndexedRecordIO(folder / "data.idx", folder / "data.rec", "r")
    assert [records.read_idx(key) for key in records.keys] == release.RECORDS


@each_release
def test_pickled_blocks_trainers_optimizers_and_metrics_go_on(folder):
    pickles, results = pickle.loads((folder / "living.pickle").read_bytes())
    for name, pickled in pickles.items():
        np.testing.assert_allclose(release.use(name, pickle.loads(pickled)), results[name], atol=1e-4, err_msg=name)


@pytest.mark.parametrize(
    ("module", "name", "now"),
    [
        ("mxnet._checkpoints", "save_checkpoint", mx.model.save_checkpoint),
        ("reglue.array.tape", "Scope", type(mx.autograd.pause())),
    ],
)
def test_names_in_pickles_of_the_first_release(module, name, now):
    assert pickle.loads(f"c{module}\n{name}\n.".encode()) is now
