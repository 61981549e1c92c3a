"""Errors, mxnet.debug, and the pictures and tables of a model."""

import io
import json
import os
import sys
import traceback
from types import SimpleNamespace

import numpy as np
import pytest

import mxnet as mx
from hybridize.helpers import close, hybridized, line_of, ready, sample
from hybridize.stateful_pieces import PIECES, WIDTH, Chain
from hybridize.twins import ERRORS, assert_mentions, both_modes
from mxnet import autograd, gluon, nd
from mxnet.gluon import nn
from reglue.backends.registry import Backend, register
from reglue.passes.patterns import P
from reglue.passes.rewrite import rewrite_pass, rule


class Model(gluon.HybridBlock):
    def __init__(self):
        super().__init__(prefix="model_")
        with self.name_scope():
            self.conv, self.norm = nn.Conv2D(4, 3), nn.BatchNorm()
            self.head = nn.Dense(2, in_units=4)

    def hybrid_forward(self, F, x):
        features = F.tanh(self.norm(self.conv(x)), name="squash")
        return F.gammaln(self.head(features))


def called_model(**options):
    net = ready(Model(), **options)
    for _ in range(2):
        net(sample(2, 3, 3, 3))
    return net


def failure(function, *args):
    with pytest.raises(mx.MXNetError) as caught:
        function(*args)
    return caught.value


@pytest.mark.parametrize("options", [{"active": False}, {}, {"backend": "MKLDNN"}], ids=["eager", "hybrid", "region"])
def test_error_has_the_full_form(options):
    error = failure(called_model(**options), sample(2, 3, 5, 5))
    lines = str(error).splitlines()
    assert lines[0] == "FullyConnected: data has 36 features per row, but weight takes 4."
    assert [line.split()[0] for line in lines[1:]] == ["at", "block", "data", "weight", "bias", "fix"]
    assert line_of(Model.hybrid_forward, "self.head(") in lines[1]
    assert "model.head (Dense" in lines[2] and line_of(Model.__init__, "self.head =") in lines[2]
    assert "float32 (2, 4, 3, 3), flattened to (2, 36)" in lines[3]
    assert "parameter model_dense0_weight" in lines[4]
    assert "Pool to (2, 4, 1, 1)" in lines[6]
    assert {frame.filename for frame in traceback.extract_tb(error.__traceback__)} == {__file__}


def test_one_switch_shows_our_frames():
    previous = mx.debug.show_all_frames()
    try:
        error = failure(lambda: nd.ones(2) + nd.ones(3))
    finally:
        mx.debug.show_all_frames(previous)
    assert any("dispatch.py" in frame.filename for frame in traceback.extract_tb(error.__traceback__))


def test_error_that_only_values_cause_is_traced_back_to_its_line():
    def gather(F, x, rows):
        doubled = x * 2
        return doubled[rows]

    net = hybridized(gather)
    for _ in range(2):
        net(nd.ones(3), nd.array([1]))
    error = failure(net, nd.ones(3), nd.array([17]))
    assert isinstance(error, IndexError)
    assert "17" in str(error) and line_of(gather, "doubled[rows]") in str(error)


def test_bound_symbol_names_its_line_and_a_loaded_one_its_file(tmp_path):
    def build():
        return mx.sym.dot(mx.sym.var("a"), mx.sym.var("b"), name="product")

    arrays = {"a": nd.ones((2, 3)), "b": nd.ones((4, 5))}
    assert line_of(build, "sym.dot") in str(failure(build().bind, mx.cpu(), arrays))
    build().save(tmp_path / "graph.json")
    text = str(failure(mx.sym.load(tmp_path / "graph.json").bind, mx.cpu(), arrays))
    assert all(fact in text for fact in ("product", "graph.json", "(2, 3)", "(4, 5)"))


def test_exception_of_the_user_is_not_rebuilt():
    mine = KeyError("mine")

    def fails(F, x):
        raise mine

    with pytest.raises(KeyError) as caught:
        hybridized(fails)(nd.ones(1))
    assert caught.value is mine


@pytest.mark.parametrize("active", [False, True])
def test_where(active):
    net = called_model(active=active)
    assert line_of(Model.hybrid_forward, "squash") in mx.debug.where(net, "model_squash")
    assert "model.head" in mx.debug.where(net(mx.sym.var("x")), "model_dense0_fwd_output")
    with pytest.raises(ValueError, match="Did you mean 'model_squash'"):
        mx.debug.where(net, "model_sqash")


def test_explain_gives_traces_regions_and_code():
    text = mx.debug.explain(called_model(backend="MKLDNN"))
    assert "trace 1: first call" in text
    assert "MKLDNN region of 4 operators" in text
    assert "model_gammaln0 (gammaln) is in no region: it has no ONNX form" in text
    assert "def plan(" in text and "float32 (2, 3, 3, 3)" in text


def test_explain_gives_the_reason_for_a_retrace():
    def by_length(F, x):
        return x / len(x)

    net = hybridized(by_length)
    net(nd.ones(2))
    net(nd.ones(3))
    retrace = next(line for line in mx.debug.explain(net).splitlines() if "trace 2:" in line)
    assert "(2,) has changed" in retrace and line_of(by_length, "len(x)") in retrace


def test_check_passes_a_sound_block_and_leaves_it_as_it_was():
    net = nn.HybridSequential()
    net.add(Model(), nn.Dropout(0.5))
    ready(net)(sample(2, 3, 3, 3))
    before = {name: each.data().asnumpy() for name, each in net.collect_params().items()}
    mx.random.seed(5)
    draw = nd.random.uniform(shape=3)
    mx.random.seed(5)
    verdict = mx.debug.check(net, sample(2, 3, 3, 3))
    assert verdict and str(verdict).count("agrees with eager") == 4
    close(nd.random.uniform(shape=3), draw)
    for name, each in net.collect_params().items():
        np.testing.assert_array_equal(each.data().asnumpy(), before[name])
        assert each.grad_req == "null" or not (each.grad().asnumpy().any() or each.data()._fresh_grad)


def test_check_finds_a_frozen_environment_variable(monkeypatch):
    def scaled(F, x):
        shifted = x + 1
        return F.tanh(shifted * float(os.getenv("SCALE")))

    monkeypatch.setenv("SCALE", "2")
    net = hybridized(scaled)
    net(sample(3))
    monkeypatch.setenv("SCALE", "5")
    verdict = mx.debug.check(net, sample(3))
    assert not verdict
    assert "first at _mul_scalar" in verdict and line_of(scaled, "getenv") in verdict


def test_check_finds_state_that_shows_only_in_later_calls():
    class Warming(gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.log = io.StringIO()  # its position is kept inside a library, where no guard looks

        def hybrid_forward(self, F, x):
            self.log.write(".")
            return x * self.log.tell()

    verdict = mx.debug.check(Warming(), sample(2, 3))
    assert not verdict and "over 9 calls: in call 2, a prediction, output 0 differs" in verdict


@pytest.mark.parametrize("name", PIECES)
def test_check_passes_blocks_with_state_and_leaves_them_alone(name):
    net, twin, inputs = *(seeded_chain(name) for _ in range(2)), (sample(2, WIDTH), sample(2, WIDTH) + 0.5)
    verdict = mx.debug.check(net, *inputs)
    assert "a hybridized copy does what an eager one does" in verdict
    assert verdict or (net.pieces[0].carries and "Cannot export" in verdict)
    close(net(*(each.copy() for each in inputs)), twin(*inputs))


def seeded_chain(name):
    mx.random.seed(0)
    np.random.seed(0)
    return Chain([name])


def test_check_finds_the_operator_that_a_backend_gets_wrong():
    @rule(P.tanh().named("node"))
    def wrong(site, node):
        return site.add("sigmoid", *node.inputs)

    register(Backend("sloppy", passes=[rewrite_pass("sloppy", wrong)]))
    verdict = mx.debug.check(called_model(), sample(2, 3, 3, 3), backend="sloppy")
    assert "hybridized: agrees" in verdict and "optimized with sloppy: output 0 differs" in verdict
    assert "first at tanh" in verdict and line_of(Model.hybrid_forward, "squash") in verdict


@pytest.mark.parametrize("active", [False, True])
def test_detect_nan_forward_and_backward(active):
    def distance(F, x):
        squares = x * x - 1
        root = F.sqrt(squares)
        return root * 2

    net = hybridized(distance, active=active)
    net(nd.array([2]))
    with mx.debug.detect_nan():
        close(net(nd.array([2])), [12**0.5])
        forward = failure(net, nd.array([0]))
        x = nd.array([1])
        x.attach_grad()
        with autograd.record():
            y = net(x)
        backward = failure(y.backward)
    assert str(forward).startswith("sqrt: its output has NaN")
    assert str(backward).startswith("sqrt: its gradient has infinity, in backward")
    assert all(line_of(distance, "F.sqrt") in str(error) for error in (forward, backward))
    assert np.isnan(net(nd.array([0])).asscalar())


def test_summaries(capsys):
    net = called_model()
    net.summary(sample(2, 3, 3, 3))
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["Conv2D-1", "(2,", "4,", "1,", "1)", "112"] in rows and ["Trainable", "params:", "130"] in rows
    mx.viz.print_summary(net(mx.sym.var("data")), {"data": (2, 3, 3, 3)})
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["model_conv0_fwd(Convolution)", "4x1x1", "112", "data"] in rows and ["Total", "params:", "130"] in rows


def test_picture_shows_shapes_regions_and_lines():
    source = mx.viz.plot_network(called_model(backend="MKLDNN")).source
    assert "subgraph cluster_0" in source and "4x1x1" in source
    assert line_of(Model.hybrid_forward, "squash") in source


def test_profiler_writes_blocks_and_lines(tmp_path):
    net = called_model()
    mx.profiler.set_config(filename=tmp_path / "trace.json")
    mx.profiler.set_state("run")
    with autograd.record():
        y = net(sample(2, 3, 3, 3))
    y.backward()
    mx.profiler.set_state("stop")
    assert json.loads(mx.profiler.dumps(reset=True, format="json"))["Time"]["operator"]["tanh"]["Count"] == 1
    mx.profiler.dump()
    events = {event["name"]: event for event in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]}
    assert (
        events["FullyConnected"]["args"]["block"] == events["_backward_FullyConnected"]["args"]["block"] == "model.head"
    )
    assert line_of(Model.hybrid_forward, "squash") in events["tanh"]["args"]["line"]


THIS_FILE = __file__.replace("\\", "/").rsplit("/", 1)[-1]


def test_wrong_feature_count_names_file_operator_block_and_shapes():
    class Model(nn.HybridBlock):
        def __init__(self):
            super().__init__()
            self.scorer = nn.Dense(5, in_units=12, prefix="scorer_")

        def hybrid_forward(self, F, x):
            return self.scorer(x)

    kinds = []
    for net in both_modes(Model):
        with pytest.raises(ERRORS) as caught:
            net(mx.nd.ones((3, 7))).asnumpy()
        assert_mentions(caught.value, (5, 12), (3, 7), "FullyConnected", "scorer", THIS_FILE)
        kinds.append(caught.type)
    assert kinds[0] is kinds[1]


def test_the_summary_has_no_row_for_a_label(capsys):
    mx.viz.print_summary(mx.sym.SoftmaxOutput(mx.sym.var("data"), name="softmax"), {"data": (1, 3)})
    text = capsys.readouterr().out
    assert "data(null)" in text
    assert "softmax_label" not in text


def test_an_error_in_a_notebook_names_the_cell(monkeypatch):
    compiler = SimpleNamespace(format_code_name={"123.py": ["Cell", "In[4]"]}.get)
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: SimpleNamespace(compile=compiler)))
    with pytest.raises(mx.MXNetError, match=r"at +Cell In\[4\], line 2 "):
        exec(compile("\nnd.ones(2) + nd.ones(3)", "123.py", "exec"))


def test_detect_nan_around_backward_alone():
    x = nd.zeros(2)
    x.attach_grad()
    with mx.autograd.record():
        y = nd.sqrt(x) * x
    with pytest.raises(mx.MXNetError, match=r"(?s)gradient of a variable has NaN.*forward pass"), mx.debug.detect_nan():
        y.backward()
