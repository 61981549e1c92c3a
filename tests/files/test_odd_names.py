"""A name from a file is kept and shown as it is, and does nothing."""

import json

import pytest

import mxnet as mx
from mxnet import nd
from mxnet.gluon import nn
from refusals import cases
from reglue import cli
from small_models import close, ready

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


NAMES = {
    "double quotes": 'say "hi"',
    "single quote": "it's",
    "newline": "first\nsecond",
    "backslash": "dir\\new\\",
    "python keyword": "lambda",
    "format fields": "{0} %s #1",
    "chinese": "\u5377\u79ef",
}


@pytest.mark.usefixtures("in_empty_folder")
@cases(NAMES)
def test_odd_node_name_survives_json_and_runs(case):
    name = NAMES[case]
    text = mx.sym.relu(mx.sym.var(name), name=name + "2").tojson()
    assert [node["name"] for node in json.loads(text)["nodes"]] == [name, name + "2"]
    symbol = mx.sym.load_json(text)
    assert symbol.list_arguments() == [name]
    close(symbol.bind(mx.cpu(), {name: nd.array([-1, 2])}).forward()[0], [0, 2])


@pytest.mark.usefixtures("in_empty_folder")
@cases(NAMES)
def test_odd_parameter_name_survives_export(case):
    net, x = ready(nn.Dense(2, in_units=3, prefix=NAMES[case])), nd.ones((1, 3))
    want = net(x).asnumpy()
    net.export("m")
    assert "arg:" + NAMES[case] + "weight" in nd.load("m-0000.params")
    again = mx.gluon.SymbolBlock.imports("m-symbol.json", "data", "m-0000.params")
    again.hybridize()
    close(again(x), want)
