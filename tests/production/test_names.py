"""A name from a file is shown as it is, and does nothing."""

import pytest

import mxnet as mx
from reglue import cli

NAME, SHOWN = "a\nb\x1b[2J&amp;", "a\\nb\\x1b[2J&amp;"


@pytest.fixture
def symbol():
    return mx.sym.FullyConnected(mx.sym.var(NAME), num_hidden=2, name=NAME + "2")


def test_summaries(symbol, tmp_path, capsys):
    symbol.save(tmp_path / "model-symbol.json")
    for show in (lambda: mx.viz.print_summary(symbol), lambda: cli.main(["inspect", f"{tmp_path}/model-symbol.json"])):
        show()
        printed = capsys.readouterr().out
        assert SHOWN in printed and "a\nb" not in printed and "\x1b" not in printed


def test_errors(symbol):
    with pytest.raises(mx.MXNetError) as caught:
        symbol.infer_shape(**{NAME: (1, 3), NAME + "2_weight": (5, 5)})
    assert SHOWN in str(caught.value) and "\x1b" not in str(caught.value)


def test_pictures(symbol):
    assert "&amp;amp;" in mx.viz.plot_network(symbol).source
