"""Fused regions and ONNX files mean what eager code means at small and large values, NaN, infinities and ties."""

import sys
import types

import numpy as np
import pytest
import torch

import mxnet as mx
from backends.test_lowering import LOWERED, ROWS, node_of
from operators import modes
from reglue.backends import onnxruntime, openvino
from reglue.backends.registry import Unsupported
from reglue.compile.model import Model
from reglue.compile.to_onnx import to_onnx
from reglue.graph.inference import infer
from reglue.graph.interpreter import run_on_tensors, specs_of
from reglue.graph.node import Entry, Node, Variable
from reglue.ops import rules
from reglue.ops.registry import Run, lookup

S = mx.sym
SIZES = [0, 1e-30, 1e-10, 1e-7, 1e-4, 0.01, 0.3, 0.49999997, 0.5, 0.99999, 1, 1.00001, 1.5, 2.5, 3, 9, 14, 16, 18, 30]
SIZES += [80, 88.5, 100, 1e4, 8388609, 3e9, 1e20, 3e38, np.inf]
SWEEP = np.array([*SIZES, *(-float(size) for size in SIZES), np.nan], "float32")
RUNTIMES = [onnxruntime, *[openvino] * openvino.is_installed()]
# The limits that docs/backends.md lists. In these, a NaN or an infinity spoils other neighbours than in torch.
SPREADING = {"LRN", "RNN", "_contrib_AdaptiveAvgPooling2D", "_contrib_BilinearResize2D", "_contrib_ROIAlign"}
# To these, such a value means nothing: it would be cast to an integer, or be the corner of a box.
FINITE_ONLY = {"Cast", "_contrib_quantize_v2", "_contrib_box_nms"}


def data_of(row):
    """The float inputs that are neither indices nor labels."""
    node = node_of(row)
    roles = {entry.node.name: role for entry, role in zip(node.inputs, node.call.input_names)}
    floats = [name for name, value in row.inputs.items() if value.dtype == np.float32 and value.size]
    return [name for name in floats if roles[name] not in node.call.op.no_gradient]


def is_elementwise(row):
    node = node_of(row)
    if row.family in ("arithmetic", "np_elementwise"):
        return len(data_of(row)) == len(row.inputs) <= 2
    alone = len(row.inputs) == 1 and row.family in ("unary", "activations") and "oftm" not in node.op
    return alone and (node.call.op.shape is rules.same_shape or node.op == "LeakyReLU")


def variants(row):
    """Inputs for the row: each pair from the sweep, or else its own with the first one spoiled in each way."""
    names = data_of(row)
    if is_elementwise(row):
        grids = np.meshgrid(*[SWEEP] * len(names))
        finite = np.isfinite(grids).all(0)
        yield dict(zip(names, grids))
        yield {name: np.where(finite & (abs(grid) < 1e30), grid, 1) for name, grid in zip(names, grids)}
        return
    original = row.inputs[names[0]]
    spoiled = [original.round(), original * 0, original * 100]
    for value in () if node_of(row).op in FINITE_ONLY else (np.nan, np.inf, -np.inf):
        places = np.arange(original.size).reshape(original.shape)
        spoiled += [np.where(places == each, value, original) for each in (0, original.size // 2, original.size - 1)]
        spoiled += [np.full_like(original, value)]
    yield from ({**row.inputs, names[0]: np.asarray(each, "float32")} for each in spoiled)


def from_within(graph, names):
    """Make each of these inputs the quotient of two, so that NaN and infinities arise from finite values."""
    quotients = {}
    for node in graph.variables:
        if node.name in names:
            parts = [Entry(Variable(name)) for name in (node.name, f"{node.name}/")]
            quotients[node] = Entry(Node.of("elemwise_div", f"{node.name}_quotient", parts))
    return type(graph).of(graph.applied_to(quotients))


def as_quotients(values, names):
    tops = {name: np.nan_to_num(values[name], nan=0, posinf=1, neginf=-1) for name in names}
    return values | tops | {f"{name}/": np.isfinite(values[name]).astype("float32") for name in names}


def tensors_for(graph, values):
    return [torch.tensor(values[node.name]) for node in graph.variables]


def in_region(runtime, graph, values):
    specs = infer(graph, dict(zip(graph.variables, specs_of(tensors_for(graph, values)))))
    function = runtime.build(graph, specs, {}).function
    return lambda values: [each.numpy() for each in function(tensors_for(graph, values))]


def in_file(graph, values):
    model = Model(graph, {})
    names = [node.name for node in model.inputs]
    given = dict(zip(names, specs_of([torch.tensor(values[name]) for name in names])))
    session = onnxruntime.new_session(to_onnx(model, given, {}))
    return lambda values: session.run(None, {name: values[name] for name in names})


def assert_means_the_same(got, graph, values, elementwise, spreads):
    tensors = tensors_for(graph, values)
    wanted = [each.numpy() for each in run_on_tensors(graph, tensors, Run(mx.cpu(), False))]
    for output, want in zip(got, wanted, strict=True):
        output, want = output.astype("float64"), want.astype("float64")
        noise = 1e-36 if elementwise else 1e-4 * np.abs(want[np.isfinite(want)]).max(initial=0.01)
        if graph.heads[0].node.attrs.get("act_type") == "gelu":
            noise = 1e-6  # in torch too, 1 + erf(x) loses what is small
        right = np.isclose(output, want, rtol=1e-4, atol=noise, equal_nan=True)
        if elementwise:  # torch's own float32 overflows early in a few places
            precise = run_on_tensors(graph, [each.double() for each in tensors], Run(mx.cpu(), False))[0].float()
            right |= np.isclose(output, precise.numpy(), rtol=1e-4, atol=noise, equal_nan=True)
        if graph.heads[0].node.op == "_contrib_quantize_v2":
            right |= abs(output - want) == 1  # integer kernels round halves to even
        if spreads and not all(each.isfinite().all() for each in tensors):
            assert np.isfinite(want).all() or not np.isfinite(output).all()
            right |= ~np.isfinite(output) | ~np.isfinite(want)
        assert right.all(), f"{output[~right][:6]} for {want[~right][:6]}"


def is_max_pool(row):
    return node_of(row).op == "Pooling" and node_of(row).values.pool_type == "max" and not row.attrs.get("global_pool")


def is_lossy_in_files(row):
    is_old = tuple(map(int, onnxruntime.runtime().__version__.split(".")[:2])) < (1, 28)
    return is_max_pool(row) or (is_old and (node_of(row).op == "erf" or row.attrs.get("act_type") == "prelu"))


TABLE = [row for row in ROWS if data_of(row) and all(x.dtype != np.float64 for x in row.inputs.values())]


@pytest.mark.parametrize("row", TABLE, ids=lambda row: row.id)
def test_row_at_extreme_values(row):
    graph, elementwise, cases = modes.symbol_of(row)._graph, is_elementwise(row), list(variants(row))
    names, op = data_of(row)[: 1 + elementwise], node_of(row).op
    inner = from_within(graph, names)
    with mx.np_shape(row.is_numpy or any(not x.shape for x in row.inputs.values())):
        try:
            regions = [in_region(runtime, graph, cases[0]) for runtime in RUNTIMES]
            inner_regions = [in_region(runtime, inner, as_quotients(cases[0], names)) for runtime in RUNTIMES]
        except Unsupported as reason:
            pytest.skip(f"runs in torch: {reason}")
        file = in_file(graph, cases[0])
        for values in cases:
            for run in regions:
                assert_means_the_same(run(values), graph, values, elementwise, spreads=False)
            for run in inner_regions:
                assert_means_the_same(run(as_quotients(values, names)), graph, values, elementwise, op in SPREADING)
            if not is_lossy_in_files(row) or np.isfinite(values[names[0]]).all():
                assert_means_the_same(file(values), graph, values, elementwise, op in SPREADING)


def test_every_lowering_of_float_data_is_in_the_table():
    missing = LOWERED - {node_of(row).op for row in TABLE}
    takes_data = {name for name in missing if set(lookup(name).inputs) - set(lookup(name).no_gradient)}
    assert {name for name in takes_data if not lookup(name).internal and "quantize" not in name} == set()


def convolved(x):
    return S.Convolution(x, S.ones((16, 16, 1, 1)) / 16, kernel=(1, 1), num_filter=16, no_bias=True)


FUSED = {
    "relu": lambda x: S.relu(convolved(x)),
    "relu6": lambda x: S.clip(convolved(x), 0, 6),
    "open clip": lambda x: S.clip(convolved(x), 0, np.inf),
    "sum and relu": lambda x: S.relu(convolved(x) + x),
    "leaky": lambda x: S.LeakyReLU(convolved(x)),
    "tanh": lambda x: S.tanh(convolved(x)),
    "hard sigmoid": lambda x: S.hard_sigmoid(convolved(x)),
    "swish": lambda x: (y := convolved(x)) * S.sigmoid(y),
    "log of sigmoid": lambda x: S.log(S.sigmoid(convolved(x))),
    "long sort": lambda x: S.argsort(S.reshape(x, (-1,))),
    "few of many": lambda x: S.topk(S.reshape(x, (16, -1)).reshape((2, -1)), k=5),
    "few smallest": lambda x: S.topk(S.reshape(x, (2, -1)), k=5, is_ascend=True),
    "the smallest": lambda x: S.topk(S.reshape(x, (16, -1)), is_ascend=True),
}


@pytest.mark.parametrize("name", FUSED)
@pytest.mark.parametrize("last", [0, np.nan, np.inf, -np.inf])
def test_what_a_runtime_fuses_or_vectorizes(name, last):
    graph = FUSED[name](S.var("x"))._graph
    values = {"x": np.tile(np.array([-30, -16, 2, 2, 0, last, 7, 2], "float32"), (1, 16, 2, 1))}
    inner, quotients = from_within(graph, ["x"]), as_quotients(values, ["x"])
    results = [in_file(graph, values)(values)]
    for runtime in RUNTIMES:
        results += [in_region(runtime, graph, values)(values), in_region(runtime, inner, quotients)(quotients)]
    for result in results:
        assert_means_the_same(result, graph, values, elementwise=False, spreads=False)


@pytest.mark.parametrize("runtime", RUNTIMES, ids=lambda runtime: runtime.__name__)
def test_nan_in_a_weight_is_not_hidden(runtime):
    net = mx.gluon.nn.HybridSequential()
    net.add(mx.gluon.nn.Conv2D(2, 1, activation="relu", in_channels=1), mx.gluon.nn.MaxPool2D())
    net.initialize(mx.init.One())
    net[0].weight.data()[0] = np.nan
    net.optimize_for(mx.nd.ones((1, 1, 2, 2)), backend=runtime.__name__.rpartition(".")[2])
    np.testing.assert_array_equal(net(mx.nd.ones((1, 1, 2, 2))).asnumpy().ravel(), [np.nan, 1])


@pytest.mark.parametrize("kind", [mx.gluon.rnn.LSTM, mx.gluon.rnn.GRU])
def test_nan_in_a_sequence_reaches_just_the_steps_that_follow_it(kind):
    layer, x = kind(3, bidirectional=True, input_size=2), mx.nd.ones((4, 2, 2))
    layer.initialize()
    x[1, 0, 1] = np.nan
    graph = layer(S.var("x"))._graph
    weights = {name: each.data()._data for name, each in layer.collect_params().items()}
    session = onnxruntime.new_session(to_onnx(Model(graph, weights), {"x": specs_of([x._data])[0]}, {}))
    np.testing.assert_allclose(session.run(None, {"x": x.asnumpy()})[0], layer(x).asnumpy(), atol=1e-6)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_relu_of_integers_loads(dtype):
    values = {"x": np.array([-2, 3], dtype)}
    assert in_file(S.relu(S.var("x"))._graph, values)(values)[0].tolist() == [0, 3]


def test_a_file_that_onnx_runtime_cannot_load_is_written_with_a_warning():
    graph = S.Pooling(S.var("x"), kernel=(2, 2), pool_type="avg", name="pool")._graph
    with pytest.warns(UserWarning, match="ONNX Runtime cannot load.*AveragePool.*pool.*float32"):
        to_onnx(Model(graph, {}), {"x": rules.Spec((1, 1, 2, 2), torch.float64)}, {})


def test_topk_keeps_ties_in_order_on_a_long_axis():
    assert mx.nd.topk(mx.nd.arange(200) % 3, k=4).asnumpy().tolist() == [2, 5, 8, 11]


def test_a_region_may_return_its_input():
    kept = S.Dropout(S.var("x"))
    total = S.FullyConnected(kept, S.ones((1, 2)), num_hidden=1, no_bias=True)
    outputs = S.Group([total, kept]).optimize_for("MKLDNN").bind(mx.cpu(), {"x": mx.nd.array([[3, 4]])}).forward()
    assert [each.asnumpy().tolist() for each in outputs] == [[[7]], [[3, 4]]]


@pytest.mark.skipif(not openvino.is_installed(), reason="needs OpenVINO")
def test_a_program_still_finds_the_converter_of_openvino(monkeypatch):
    module = openvino.runtime()[0]
    monkeypatch.setitem(sys.modules, "openvino.tools.ovc", types.SimpleNamespace(convert_model=print))  # no telemetry
    assert module.convert_model is print
    assert not hasattr(module, "no_such_name")
