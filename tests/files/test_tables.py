"""CSV, LibSVM and the other lines of numbers."""

import os
import sys

import numpy as np
import pytest

import mxnet as mx
from processes import last_line
from reglue.formats import tables, text


@pytest.fixture
def path(tmp_path):
    return tmp_path / "rows"


def csv_rows(path, width, **options):
    batches = mx.io.CSVIter(data_csv=path, data_shape=(width,), batch_size=1, **options)
    return [batch.data[0].asnumpy()[0].tolist() for batch in batches]


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("1\t2\t3\n\t5\t6\n7\t8\t\n", [[1, 2, 3], [0, 5, 6], [7, 8, 0]]),
        ("\t1\t2\t3\n4\t5\t6\t\n", [[1, 2, 3], [4, 5, 6]]),
        ("1,500;2;3\n", [[1.5, 2, 3]]),
        ("1.500;0.25;3\n", [[1.5, 0.25, 3]]),
        ("1,5;2.5;3\n", [[1.5, 2.5, 3]]),
        ("1.500,2,3\n", [[1.5, 2, 3]]),
        ("1,5\t2\t3\n", [[1.5, 2, 3]]),
        ('"1,5",2,"1,250"\n', [[1.5, 2, 1.25]]),
    ],
)
def test_csv_spellings(path, content, rows):
    path.write_text(content)
    assert csv_rows(path, 3) == rows


@pytest.mark.parametrize("block", [1, 1000])
@pytest.mark.parametrize(
    "content", ["1,5;1.000;2\n", "1.000;2;3\n", "1,000;2.5;3\n", '"1,000",2,3\n', "1.000\t2\t3\n1,5\t2\t3\n"]
)
def test_an_ambiguous_number_is_refused(path, content, block, monkeypatch):
    monkeypatch.setattr(tables, "_BLOCK", block)
    path.write_text(content)
    with pytest.raises(mx.MXNetError, match=r"rows: .*line 1.* is ambiguous"):
        csv_rows(path, 3)


def test_large_integers_keep_every_digit(path):
    path.write_text("9007199254740993,2.0\n")
    assert csv_rows(path, 2, dtype="int64") == [[9007199254740993, 2]]
    with pytest.raises(mx.MXNetError, match="fit int32"):
        csv_rows(path, 2, dtype="int32")


def test_a_header_is_pointed_out(path):
    path.write_text("width,height\n1,2\n")
    with pytest.raises(mx.MXNetError, match="Remove the header"):
        csv_rows(path, 2)


def test_a_folder_may_hold_other_folders(tmp_path):
    (tmp_path / "part-0.csv").write_text("1,2,3\n")
    (tmp_path / "_temporary").mkdir()
    assert csv_rows(tmp_path, 3) == [[1, 2, 3]]


@pytest.mark.skipif(sys.platform != "linux", reason="uses /dev/fd")
def test_a_pipe_lasts_for_every_epoch():
    reading, writing = os.pipe()
    os.write(writing, b"1\n2\n3\n")
    os.close(writing)
    batches = mx.io.CSVIter(data_csv=f"/dev/fd/{reading}", data_shape=(1,), batch_size=2)
    os.close(reading)
    assert [batch.index.tolist() for batch in batches] == [[0, 1], [2, 0]]


@pytest.mark.parametrize("block", [1, 9, 1000])
@pytest.mark.parametrize("kind", ["csv", "libsvm"])
@pytest.mark.parametrize(
    ("options", "epochs"),
    [
        ({"batch_size": 3}, [[[0, 1, 2], [3, 4, 0]], [[1, 2, 3], [4, 0, 1]], [[2, 3, 4]]]),
        ({"batch_size": 3, "round_batch": False}, [[[0, 1, 2], [3, 4, 0]]] * 2),
        ({"batch_size": 12}, [[[0, 1, 2, 3, 4] * 2 + [0, 1]]] * 2),
        ({"batch_size": 2, "num_parts": 2, "part_index": 1}, [[[2, 3], [4, 2]], [[3, 4]]]),
    ],
)
def test_epochs(tmp_path, kind, options, epochs, block, monkeypatch):
    monkeypatch.setattr(tables, "_BLOCK", block)
    for name, step in (("data", 1), ("label", 10)):
        lines = [f"{row * step}\n" if kind == "csv" else f"# row\n7 0:{row * step}\n" for row in range(5)]
        (tmp_path / name).write_text("".join(lines))
    names = {f"{name}_{kind}": tmp_path / name for name in ("data", "label")}
    batches = (mx.io.CSVIter if kind == "csv" else mx.io.LibSVMIter)(**names, data_shape=(1,), **options)
    for epoch in epochs:
        for batch, rows in zip(batches, epoch, strict=True):
            assert batch.index.tolist() == batch.data[0].asnumpy().ravel().tolist() == rows
            assert (batch.label[0].asnumpy().ravel() / 10).tolist() == rows
        batches.reset()


def test_too_few_labels(tmp_path):
    (tmp_path / "data").write_text("1\n2\n3\n")
    (tmp_path / "labels").write_text("1\n2\n")
    with pytest.raises(mx.MXNetError, match="3 examples, but there are 2 labels"):
        csv_rows(tmp_path / "data", 1, label_csv=tmp_path / "labels")


def test_an_epoch_does_not_seem_to_end_at_a_bad_line(path, monkeypatch):
    monkeypatch.setattr(tables, "_BLOCK", 1)
    path.write_text("1\nx\n3\n")
    batches = mx.io.CSVIter(data_csv=path, data_shape=(1,), batch_size=1)
    next(batches)
    for says in ("line 2", "cut this epoch off"):
        with pytest.raises(mx.MXNetError, match=says):
            next(batches)


def libsvm_rows(path):
    batch = next(mx.io.LibSVMIter(data_libsvm=path, data_shape=(3,), batch_size=2))
    return np.column_stack([batch.label[0].asnumpy(), batch.data[0].asnumpy()]).tolist()


@pytest.mark.parametrize("line", ["-1 0:5 2:1", "-1\t2:1  0:5 ", "-1 qid:7 0:5 2 # note: 1:1", "-1.0 0:4 0:5e0 2:1"])
def test_libsvm_spellings(path, line):
    path.write_text(f"{line}\n+3\n")
    assert libsvm_rows(path) == [[-1, 5, 0, 1], [3, 0, 0, 0]]


def test_a_libsvm_label_may_have_a_weight(path):
    path.write_text("1:2 0:5\n")
    with pytest.warns(UserWarning, match="a label and its unused weight"):
        assert libsvm_rows(path)[0] == [1, 5, 0, 0]


@pytest.mark.parametrize("line", ["1 3:1", "1 -1:1", "1 0.5:1", "1 0:1:2 1", "1 0: 1:2", "1 0:1,5", "x 0:1"])
def test_a_bad_libsvm_line_is_named(path, line):
    path.write_text(f"1 0:1\n\n{line}\n")
    with pytest.raises(mx.MXNetError, match="rows: line 3 must be"):
        libsvm_rows(path)


def test_quoted_lists_and_indexes(path):
    path.write_text('"0"\t"1"\t"a ""b"".jpg"\n')
    assert text.read_image_list(path) == {0: ([1], 'a "b".jpg')}
    path.write_text('"0"\t"0"\n"1"\t48\n')
    assert text.read_index(path, int) == [(0, 0), (1, 48)]


@pytest.mark.skipif(sys.platform != "linux", reason="uses /proc")
def test_memory_does_not_grow_with_the_file(tmp_path):
    program = """
    def read(count):
        for name, line in (("svm", "1" + "".join(f" {i}:0.1234" for i in range(40))), ("csv", "0.1234," * 39 + "1")):
            with open(name, "w") as file:
                file.writelines([line + "\\n"] * count)
        shapes = {"data_shape": (40,), "batch_size": 250}
        both = zip(mx.io.LibSVMIter(data_libsvm="svm", **shapes), mx.io.CSVIter(data_csv="csv", **shapes))
        assert sum(1 for _ in both) == count // 250

    read(2000)
    print(extra_peak(lambda: read(100_000)))
    """
    assert int(last_line(program, tmp_path)) < 10  # the values alone have 16 MB in each file


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_libsvm_data_takes_the_dtype(tmp_path, dtype):
    (tmp_path / "x.svm").write_text("1 0:0.5 2:3\n")
    batch = next(mx.io.LibSVMIter(data_libsvm=tmp_path / "x.svm", data_shape=(3,), batch_size=1, dtype=dtype))
    values = batch.data[0].asnumpy()
    assert (values.dtype, values.tolist()) == (dtype, [[0.5, 0, 3]])
