"""Where files are saved, and files that are refused before they cost much."""

import os
import pickle
import struct
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import mxnet as mx
from isolation import linux_only
from mxnet import nd
from processes import last_line
from refusals import cases
from small_models import close, dense_net, good_params

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses /proc, owners and resource limits")


def values(path):
    return nd.load(path)[0].asnumpy().tolist()


def as_a_user(before, attempt):
    """Save over [1], as someone for whom permissions count. Returns the outcome, the values and the files."""
    program = f"""
    nd.save("a", [nd.ones(1)])
    if os.geteuid() == 0:
        os.chown("a", 65534, -1)
        os.chown(".", 65534, -1)
        os.seteuid(65534)
    {before}
    try:
        outcome = {attempt} or "saved"
    except mx.MXNetError as error:
        outcome = error
    print(outcome, nd.load("a")[0].asnumpy().tolist(), sorted(os.listdir()))
    """
    with tempfile.TemporaryDirectory() as folder:
        return last_line(program, folder)


def test_a_write_protected_file_is_left_alone():
    outcome = as_a_user('os.chmod("a", 0o444)', 'nd.save("a", [nd.zeros(2)])')
    assert outcome == "Cannot write a: Permission denied. [1.0] ['a']"


def test_a_writable_file_in_a_read_only_folder_is_saved():
    assert as_a_user('os.chmod(".", 0o555)', 'nd.save("a", [nd.zeros(2)])') == "saved [0.0, 0.0] ['a']"


def test_a_full_disk_leaves_a_file_whole_that_is_written_in_place(tmp_path):
    program = """
    import resource, signal
    from reglue.formats import files

    nd.save("a", [nd.ones(1)])
    os.link("a", "b")
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    try:
        with files.replacing("a") as file:
            file.write(bytes(1000))
            file.flush()
            resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
    except mx.MXNetError as error:
        print(error, nd.load("a")[0].asnumpy().tolist(), sorted(os.listdir()))
    """
    assert last_line(program, tmp_path) == "Cannot write a: File too large. [1.0] ['a', 'b']"


def test_an_unnamed_file_is_reached_by_its_descriptor(tmp_path):
    with tempfile.TemporaryFile(dir=tmp_path) as file:
        nd.save(f"/dev/fd/{file.fileno()}", [nd.ones(2)])
        assert os.listdir(tmp_path) == []
        assert nd.load_frombuffer(file.read())[0].asnumpy().tolist() == [1, 1]


def test_an_open_temporary_file_sees_every_save():
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        for size in (3, 5, 1):
            nd.save(file.name, [nd.ones(size)])
            file.seek(0)
            assert nd.load_frombuffer(file.read())[0].size == size


def test_a_reader_keeps_the_old_file(tmp_path):
    nd.save(tmp_path / "a", [nd.ones(1)])
    with open(tmp_path / "a", "rb") as file:
        nd.save(tmp_path / "a", [nd.zeros(1)])
        assert nd.load_frombuffer(file.read())[0].asscalar() == 1


def test_a_hard_link_sees_the_save(tmp_path):
    nd.save(tmp_path / "a", [nd.ones(100)])
    os.link(tmp_path / "a", tmp_path / "b")
    nd.save(tmp_path / "a", [nd.zeros(1)])
    nd.save(tmp_path / "c", [nd.zeros(1)])
    assert (tmp_path / "b").read_bytes() == (tmp_path / "c").read_bytes()


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="only root can give a file away")
def test_the_owner_the_group_and_the_mode_stay(tmp_path):
    path = tmp_path / "a"
    nd.save(path, [nd.ones(1)])
    os.chown(path, 1234, 1235)
    path.chmod(0o640)
    os.utime(path, (0, 0))
    nd.save(path, [nd.zeros(1)])
    status = path.stat()
    assert (status.st_uid, status.st_gid, status.st_mode & 0o777, values(path)) == (1234, 1235, 0o640, [0])
    assert status.st_mtime > 0


def test_file_urls(tmp_path):
    url = (tmp_path / "a b").as_uri()
    nd.save(url, [nd.ones(1)])
    assert (os.listdir(tmp_path), values(url)) == (["a b"], [1])
    with mx.recordio.MXRecordIO(url, "w") as writer:
        writer.write(b"record")
    assert mx.recordio.MXRecordIO(url, "r").read() == b"record"


def test_a_symbol_with_a_plain_attribute_loads_again():
    net = mx.sym.FullyConnected(mx.sym.var("x"), num_hidden=2, attr={"note": "a"})
    assert mx.sym.load_json(net.tojson()).attr("note") == "a"


def test_an_array_that_could_not_be_loaded_is_not_saved(tmp_path):
    with pytest.raises(mx.MXNetError, match="33 axes"):
        nd.save(tmp_path / "a", [nd.ones((1,) * 33)])
    assert os.listdir(tmp_path) == []


def test_a_csr_file_that_claims_a_trillion_rows_is_named(tmp_path):
    header = struct.pack("<QQQIi", 0x112, 0, 1, 0xF993FAC9, 2) + struct.pack("<iqiqq", 1, 0, 2, 10**12, 4)
    (tmp_path / "rows").write_bytes(header + struct.pack("<iii", 1, 0, 0) + struct.pack("<iiq", 6, 1, 0) * 2 + bytes(8))
    with pytest.raises(mx.MXNetError, match="rows: an empty csr array claims 1000000000000 rows"):
        nd.load(tmp_path / "rows")


def test_states_that_nest_without_end_are_refused():
    endless = []
    endless.append(endless)
    with pytest.raises(mx.MXNetError, match="nest more than 100 deep"):
        mx.optimizer.get_updater(mx.optimizer.SGD()).set_states(pickle.dumps({0: endless}))


def test_a_wrong_large_file_is_refused_unread(tmp_path):
    program = """
    nd.save("large", [nd.ones(1)])
    os.truncate("large", 2**30)
    readers = [
        mx.sym.load,
        mx.optimizer.get_updater(mx.optimizer.SGD())._load,
        lambda name: mx.io.CSVIter(data_csv=name, data_shape=(1,), batch_size=1),
        lambda name: mx.recordio.MXIndexedRecordIO(name, name, "r"),
    ]
    said = []

    def attempt():
        for read in readers:
            try:
                read("large")
            except mx.MXNetError as error:
                said.append("large: it is an array file" in str(error))

    print(extra_peak(attempt) < 300, said)
    """
    assert last_line(program, tmp_path) == "True [True, True, True, True]"


PATHS = {
    "accents and spaces": lambda: "mes mod\u00e8les (2)",
    "percent and braces": lambda: "top1 76%d {best}",
    "pathlib": lambda: Path("plain"),
}


def path_in(folder, name):
    os.makedirs(folder, exist_ok=True)
    return folder / name if isinstance(folder, Path) else os.path.join(folder, name)


@pytest.mark.usefixtures("in_empty_folder")
@cases(PATHS)
def test_arrays_and_parameters_at_an_unusual_path(case):
    path = path_in(PATHS[case](), "a.params")
    nd.save(path, [nd.ones(3)])
    close(nd.load(path)[0], np.ones(3))
    first, second = dense_net(), dense_net()
    first.save_parameters(path)
    second.load_parameters(path)
    close(second(nd.ones((2, 7))), first(nd.ones((2, 7))).asnumpy())


@pytest.mark.usefixtures("in_empty_folder")
@cases(PATHS)
def test_export_at_an_unusual_path(case):
    folder, net = PATHS[case](), dense_net()
    net.export(path_in(folder, "m"))
    again = mx.gluon.SymbolBlock.imports(path_in(folder, "m-symbol.json"), "data", path_in(folder, "m-0000.params"))
    close(again(nd.ones((2, 7))), net(nd.ones((2, 7))).asnumpy())


@pytest.mark.usefixtures("in_empty_folder")
@linux_only
def test_saving_follows_a_link_and_keeps_permissions():
    good_params()
    os.chmod("good.params", 0o640)
    os.symlink("good.params", "latest.params")
    nd.save("latest.params", [nd.zeros(2)])
    assert os.path.islink("latest.params") and os.stat("good.params").st_mode & 0o777 == 0o640
    close(nd.load("good.params")[0], [0, 0])


@pytest.mark.usefixtures("in_empty_folder")
def test_loaded_arrays_outlive_their_file():
    good_params()
    loaded = nd.load("good.params")
    with open("good.params", "r+b") as file:
        file.write(bytes(200))
    close(loaded["arg:w"], np.ones((10, 3)))


def test_a_save_is_seen_through_a_temporary_file_that_is_open(tmp_path):
    with tempfile.NamedTemporaryFile(dir=tmp_path) as file:
        nd.save(file.name, [nd.array([1, 2])])
        assert nd.load_frombuffer(file.read())[0].asnumpy().tolist() == [1, 2]
    assert not list(tmp_path.iterdir())
