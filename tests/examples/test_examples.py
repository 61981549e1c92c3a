"""The examples run, and the recommender reads ratings as people save them."""

import re
import runpy
import sys
from pathlib import Path

import pytest

from reglue.backends import registry

EXAMPLES = Path(__file__).parents[2] / "examples"
RATINGS = [[1, 10, 4], [2, 10, 3.5], [2, 31, 5]]


def run(name, *args, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [name, *map(str, args)])
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    return capsys.readouterr().out


@pytest.fixture(scope="module")
def recommender():
    return runpy.run_path(str(EXAMPLES / "recommender.py"))


def test_digits(tmp_path, monkeypatch, capsys):
    output = run("digits.py", "--out", tmp_path, monkeypatch=monkeypatch, capsys=capsys)
    plain, optimized = map(float, re.findall(r"([\d.]+)%", output))
    assert plain >= 97 and optimized == plain
    assert sorted(path.name for path in tmp_path.iterdir()) == ["digits-0000.params", "digits-symbol.json"]


def test_recommender_says_that_it_generates_ratings_and_learns_them(monkeypatch, capsys):
    output = run("recommender.py", monkeypatch=monkeypatch, capsys=capsys)
    error, baseline = map(float, re.search(r"RMSE: ([\d.]+) .*: ([\d.]+)", output).groups())
    assert "generated" in output and error < 0.6 * baseline


FILES = {
    "u.data": b"1\t10\t4\t88\n2\t10\t3.5\t89\n2\t31\t5\t90\n",
    "ratings.dat": b"1::10::4::88\n2::10::3.5::89\n2::31::5::90",
    "ratings.csv": b"userId,movieId,rating,timestamp\n1,10,4.0,88\n2,10,3.5,89\n2,31,5.0,90\n",
    "windows": "userId,movieId,rating\r\n\r\n1, 10, 4\r\n2, 10, 3.5\r\n2, 31, 5\r\n".encode("utf-16"),
    "spreadsheet": '"rating";"userId";"movieId"\n4;1;10\n"3,5";2;10\n;;\n5;2;31\n'.encode("utf-8-sig"),
}


@pytest.mark.parametrize("name", FILES)
def test_ratings_are_read(name, recommender, tmp_path):
    (tmp_path / name).write_bytes(FILES[name])
    assert recommender["read_ratings"](tmp_path / name).tolist() == RATINGS


@pytest.mark.parametrize("line", ["3\t7", "3\tx\t4", "3\t7\tnan"])
def test_bad_line_is_reported_by_its_number(line, tmp_path, monkeypatch, capsys):
    (tmp_path / "u.data").write_text(f"1\t10\t4\n\n{line}\n")
    with pytest.raises(SystemExit, match=r"u\.data, line 3"):
        run("recommender.py", tmp_path / "u.data", monkeypatch=monkeypatch, capsys=capsys)


def test_custom_backend(monkeypatch, capsys):
    monkeypatch.setattr("reglue.backends.registry._backends", dict(registry._backends))
    output = run("custom_backend.py", monkeypatch=monkeypatch, capsys=capsys)
    assert "building a region of square, negative, exp" in output and float(output.split()[-1]) < 1e-5
