"""``reglue im2rec`` and ``reglue index``."""

import json
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

import mxnet as mx
from reglue.cli import main

NAMES = ["cat/0.png", "cat/1.png", "cat/2.PNG", "dog/0.png", "dog/old/1.png"]


def pixels(number):
    return np.random.default_rng(number).integers(256, size=(12 + 6 * number, 18, 3), dtype=np.uint8)


@pytest.fixture(autouse=True)
def images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number, name in enumerate(NAMES):
        Path("images", name).parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(f"images/{name}", pixels(number))
    Path("images/cat/notes.txt").write_text("no image")


def im2rec(*flags):
    return main(["im2rec", "set", "images", *flags])


def keys(path):
    return [int(line.split()[0]) for line in Path(path).read_text().splitlines()]


def packed(stem="set"):
    with mx.recordio.MXIndexedRecordIO(f"{stem}.idx", f"{stem}.rec", "r") as reader:
        return {key: mx.recordio.unpack_img(reader.read_idx(key)) for key in reader.keys}


def test_list_and_classes_are_those_of_mxnets_tool(capsys):
    assert im2rec("--list", "--recursive") == 0
    assert capsys.readouterr().out == "cat 0\ndog 1\ndog/old 2\n"
    assert Path("set.lst").read_text().splitlines() == [
        "2\t0.000000\tcat/2.PNG",
        "0\t0.000000\tcat/0.png",
        "4\t2.000000\tdog/old/1.png",
        "3\t1.000000\tdog/0.png",
        "1\t0.000000\tcat/1.png",
    ]


def test_shares_and_chunks():
    im2rec("--list", "--recursive", "--no-shuffle", "--train-ratio", "0.4", "--test-ratio", "0.2")
    assert [keys(f"set_{part}.lst") for part in ("test", "train", "val")] == [[0], [1, 2], [3, 4]]
    im2rec("--list", "--recursive", "--no-shuffle", "--chunks", "2")
    assert [keys(f"set_{chunk}.lst") for chunk in range(2)] == [[0, 1, 2], [3, 4]]
    assert im2rec() == 0
    assert [list(packed(stem)) for stem in ("set_val", "set_1", "set_test")] == [[3, 4], [3, 4], [0]]


def test_a_link_to_a_folder_above_is_not_followed():
    Path("images/dog/all").symlink_to("..")
    im2rec("--list", "--recursive")
    assert len(keys("set.lst")) == len(NAMES)


@pytest.mark.parametrize("flags", [["--pass-through"], ["--encoding", ".png", "--num-thread", "3"]])
def test_packs_every_image_in_the_order_of_the_list(flags):
    im2rec("--list", "--recursive")
    assert im2rec(*flags) == 0
    records = packed()
    assert list(records) == keys("set.lst")
    for key, (header, image) in records.items():
        assert (header.id, header.label) == (key, [0, 0, 0, 1, 2][key])
        assert np.array_equal(image, pixels(key))


@pytest.mark.parametrize(
    ("flags", "change"),
    [
        (["--center-crop"], lambda image: image[3:21]),
        (["--resize", "9"], lambda image: cv2.resize(image, (9, 12))),
        (["--center-crop", "--resize", "6"], lambda image: cv2.resize(image[3:21], (6, 6))),
        (["--color", "0"], lambda _: cv2.imread("images/cat/2.PNG", 0)),
    ],
)
def test_changes_images(flags, change):
    Path("set.lst").write_text("7\t1\tcat/2.PNG\n")
    im2rec("--encoding", ".png", *flags)
    assert np.array_equal(packed()[7][1], change(pixels(2)))


def test_further_labels_are_packed_or_reported(capsys):
    Path("set.lst").write_text("0\t2\t5\t0.5\tcat/0.png\n")
    im2rec()
    assert packed()[0][0].label == 2 and "--pack-label" in capsys.readouterr().err
    im2rec("--pack-label")
    assert packed()[0][0].label.tolist() == [2, 5, 0.5]


def test_a_bad_image_is_named_and_skipped(capsys):
    im2rec("--list", "--recursive", "--no-shuffle")
    Path("images/cat/1.png").write_text("<html>")
    Path("images/dog/0.png").unlink()
    capsys.readouterr()
    assert im2rec("--json") == 0
    out, err = capsys.readouterr()
    assert json.loads(out)["packed"][0]["skipped"] == ["cat/1.png", "dog/0.png"]
    assert [line.split()[3] for line in err.splitlines()] == ["cat/1.png:", "dog/0.png:"]
    assert list(packed()) == [0, 2, 4]


@pytest.mark.parametrize(
    ("lines", "says"),
    [("0\t1\tabsent.png\n", "No image of"), ("0\tcat\tcat/0.png\n", "line 1"), ("-1\t0\tcat/0.png\n", "the key -1")],
)
def test_a_bad_list_leaves_the_old_records(lines, says, capsys):
    Path("set.rec").write_text("old")
    Path("set.lst").write_text(lines)
    assert im2rec() == 1 and says in capsys.readouterr().err
    assert Path("set.rec").read_text() == "old"


@pytest.mark.parametrize(("flags", "says"), [([], "--list"), (["--list"], "--recursive")])
def test_nothing_to_do_is_an_error(flags, says, capsys):
    assert im2rec(*flags) == 1 and says in capsys.readouterr().err


def test_scripts_find_the_tool_by_its_path():
    tool = mx.test_utils.get_im2rec_path()
    subprocess.run([sys.executable, tool, "--list", "--no-shuffle", "set", "images/cat"], check=True, timeout=120)
    assert keys("set.lst") == [0, 1, 2]


def test_index_numbers_the_records_or_takes_their_ids():
    im2rec("--list", "--recursive")
    im2rec()
    written = Path("set.idx").read_text()
    assert main(["index", "set.rec", "ids.idx", "--ids"]) == 0 and Path("ids.idx").read_text() == written
    assert main(["index", "set.rec"]) == 0
    assert {key: header.id for key, (header, _) in packed().items()} == dict(enumerate(keys("set.lst")))


def test_index_spoils_nothing(capsys):
    im2rec("--list", "--recursive")
    im2rec()
    Path("set.rec").write_bytes(Path("set.rec").read_bytes()[:-9])
    before = [Path(name).read_bytes() for name in ("set.rec", "set.idx")]
    assert main(["index", "set.rec"]) == 1 and "cut short" in capsys.readouterr().err
    assert main(["index", "set.rec", "set.rec"]) == 1 and "itself" in capsys.readouterr().err
    assert [Path(name).read_bytes() for name in ("set.rec", "set.idx")] == before
