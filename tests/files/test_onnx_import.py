"""An imported ONNX operator gives what ONNX Runtime gives."""

import numpy as np
import onnx
import pytest
from onnx import helper

import mxnet as mx
from reglue.backends import onnxruntime

IMAGE = (2, 4, 6, 5)


def ints(*values):
    return np.array(values, np.int64)


def floats(*shape):
    return np.random.RandomState(1).uniform(0.5, 1.5, shape).astype("float32")


def node(op_type, *constants, shape=IMAGE, opset=17, outputs=1, **attrs):
    names = ["" if each is None else f"c{i}" for i, each in enumerate(constants)]
    made = helper.make_node(op_type, ["x", *names], [f"y{i}" for i in range(outputs)], **attrs)
    return pytest.param([made], dict(zip(names, constants)), shape, opset, id=f"{op_type}-{opset}-{'-'.join(attrs)}")


def save(path, nodes, constants, shape, opset=17):
    initializers = [onnx.numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items() if name]
    inputs = [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ("batch", *shape[1:]))]
    outputs = list(map(helper.make_empty_tensor_value_info, nodes[-1].output))
    graph = helper.make_graph(nodes, "test", inputs, outputs, initializers)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9), path)
    return path


UNARY = "Abs Neg Erf Asin Softplus Selu Elu LeakyRelu HardSwish HardSigmoid Softmax Hardmax GlobalLpPool ArgMax"
VIEW = [
    helper.make_node("Shape", ["x"], ["batch"], end=1),
    helper.make_node("Concat", ["batch", "rest"], ["shape"], axis=0),
    helper.make_node("Reshape", ["x", "shape"], ["y"]),
]
MASK = [helper.make_node("Less", ["x", "row"], ["less"]), helper.make_node("Where", ["less", "x", "row"], ["y"])]
CASES = [
    *map(node, UNARY.split()),
    *(
        node(f"Reduce{kind}", axes=[1, -1], keepdims=0)
        for kind in ("Mean", "Max", "L1", "L2", "LogSumExp", "SumSquare")
    ),
    *(node(op_type, floats(4, 1, 1)) for op_type in ("Add", "Div", "Mean", "Max", "PRelu")),
    node("Sub", np.float32(2)),
    node("PRelu", floats(5)),
    node("ReduceSum", ints(2)),
    node("Softmax", opset=11),
    node("Gelu", opset=20),
    node("Clip", None, np.float32(0.2)),
    node("Clip", min=-0.1, opset=9),
    node("Conv", floats(2, 2, 3, 2), floats(2), group=2, strides=[2, 1], pads=[1, 0, 2, 1]),
    node("Conv", floats(2, 4, 3, 3), auto_pad="SAME_UPPER", strides=[2, 2]),
    node("Conv", floats(2, 4, 3), shape=(2, 4, 6), pads=[2, 0]),
    node("ConvTranspose", floats(4, 3, 3, 3), strides=[2, 2], pads=[1] * 4, output_padding=[1, 0]),
    node("MaxPool", kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1),
    node("MaxPool", kernel_shape=[2, 2], pads=[0, 1, 1, 0]),
    node("AveragePool", kernel_shape=[3, 3], pads=[1, 1, 1, 1]),
    node("AveragePool", kernel_shape=[3, 3], auto_pad="SAME_LOWER", strides=[2, 2]),
    node("LpPool", kernel_shape=[2, 2], p=3),
    node("BatchNormalization", *[floats(4)] * 4),
    node("InstanceNormalization", floats(4), floats(4)),
    node("LayerNormalization", floats(5)),
    node("LpNormalization", axis=1, p=1),
    node("LRN", size=3, alpha=0.5),
    node("Dropout"),
    node("Gemm", floats(3, 4), floats(1, 4), shape=(2, 3), alpha=0.5, beta=2.0),
    node("MatMul", floats(5, 3)),
    node("MatMul", floats(4, 5, 3)),
    node("TopK", ints(2), outputs=2, largest=0),
    node("Flatten", axis=2),
    node("Unsqueeze", ints(-1, 1)),
    node("Split", ints(1, 3), outputs=2, axis=1),
    node("Slice", ints(-1, 1), ints(-(2**62), 3), ints(2, 3), ints(-2, 1)),
    node("Gather", np.int64(-1), axis=2),
    node("Gather", ints(0, 2), axis=1),
    node("Expand", ints(3, 1, 1, 1, 1)),
    node("Tile", ints(1, 2, 1, 1)),
    node("Pad", ints(0, 0, 1, 2, 0, 0, 0, 1), mode="reflect"),
    node("DepthToSpace", blocksize=2, mode="CRD", shape=(2, 8, 2, 2)),
    node("Resize", None, np.float32([1, 1, 2, 2])),
    node("Resize", None, np.float32([1, 1, 2, 3]), mode="linear"),
    node("Cast", to=onnx.TensorProto.INT32),
    pytest.param(VIEW, {"rest": ints(2, -1)}, IMAGE, 17, id="view"),
    pytest.param(MASK, {"row": floats(5) - 1}, IMAGE, 17, id="mask"),
]


@pytest.mark.parametrize(("nodes", "constants", "shape", "opset"), CASES)
def test_operator(nodes, constants, shape, opset, tmp_path):
    path = save(tmp_path / "model.onnx", nodes, constants, shape, opset)
    x = np.random.RandomState(0).uniform(-1, 1, (7, *shape[1:])).astype("float32")
    symbol, args, aux = mx.contrib.onnx.import_model(path)
    got = symbol.bind(mx.cpu(), {**args, "x": mx.nd.array(x)}, aux_states=aux).forward()
    for output, want in zip(got, onnxruntime.new_session(onnx.load(path)).run(None, {"x": x}), strict=True):
        assert (output.shape, output.dtype) == (want.shape, want.dtype)
        np.testing.assert_allclose(output.asnumpy(), want, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("nodes", "constants", "shape", "opset"),
    [
        node("Resize", None, np.float32([1, 2, 2, 2])),
        node("Resize", None, np.float32([1, 1, 2, 2]), nearest_mode="ceil"),
        node("Resize", None, np.float32([1, 1, 2, 2]), opset=18, keep_aspect_ratio_policy="not_larger"),
        node("BatchNormalization", *[floats(4)] * 4, training_mode=1),
        node("Reshape", ints(0, 4, 30), allowzero=1),
    ],
)
def test_a_setting_that_would_be_lost_is_refused(nodes, constants, shape, opset, tmp_path):
    with pytest.raises(mx.MXNetError, match="there is no MXNet form of"):
        mx.contrib.onnx.import_model(save(tmp_path / "model.onnx", nodes, constants, shape, opset))


def test_what_cannot_be_imported_is_named(tmp_path):
    path = save(tmp_path / "model.onnx", [helper.make_node("Det", ["x"], ["y"], "volume")], {}, (1, 2, 2), 17)
    with pytest.raises(mx.MXNetError, match=r"Det node 'volume' of .*model.onnx"):
        mx.contrib.onnx.import_model(path)
    path.write_text("not a model")
    with pytest.raises(mx.MXNetError, match="not an ONNX model"):
        mx.contrib.onnx.import_model(path)


def assert_imports_exactly(path, sizes):
    block, session = mx.contrib.onnx.import_to_gluon(path, mx.cpu()), onnxruntime.new_session(onnx.load(path))
    for size in sizes:
        x = np.random.RandomState(0).uniform(-1, 1, (2, 4, *size)).astype("float32")
        np.testing.assert_allclose(block(mx.nd.array(x)).asnumpy(), session.run(None, {"x": x})[0], atol=2e-5)
    return block


def at_any_size(op_type, *constants, **attrs):
    return node(op_type, *constants, shape=(2, 4, "height", "width"), **attrs)


SAME = [{"auto_pad": mode, "strides": [2, 3]} for mode in ("SAME_UPPER", "SAME_LOWER")]
PLACES = [{"coordinate_transformation_mode": each} for each in ("half_pixel", "pytorch_half_pixel", "align_corners")]


@pytest.mark.parametrize(
    ("nodes", "constants", "shape", "opset"),
    [
        *(at_any_size("Conv", floats(2, 4, *kernel), **same) for kernel in ((3, 3), (1, 2), (4, 7)) for same in SAME),
        *(at_any_size(pool, kernel_shape=[3, 4], **same) for pool in ("MaxPool", "AveragePool") for same in SAME),
        *(at_any_size("Resize", None, np.float32([1, 1, 1.5, 0.3]), mode="linear", **each) for each in PLACES),
    ],
)
def test_positions_follow_a_dynamic_size(nodes, constants, shape, opset, tmp_path):
    path = save(tmp_path / "model.onnx", nodes, constants, shape, opset)
    assert_imports_exactly(path, [(5, 5), (6, 6), (7, 7), (8, 13)])


def test_a_model_that_computes_a_remainder_refuses_the_sizes_that_it_would_get_wrong(tmp_path):
    nodes = [
        helper.make_node("Shape", ["x"], ["size"], start=3),
        helper.make_node("Mod", ["size", "four"], ["rest"]),
        helper.make_node("Concat", ["zeros", "rest"], ["pads"], axis=0),
        helper.make_node("Pad", ["x", "pads"], ["y"]),
    ]
    path = save(tmp_path / "model.onnx", nodes, {"four": ints(4), "zeros": ints(*[0] * 7)}, (2, 4, 3, "width"))
    with pytest.warns(UserWarning, match="multiples of 4"):
        block = assert_imports_exactly(path, [(3, 4), (3, 12)])
    with pytest.raises(mx.MXNetError, match="axis_3_of_x_must_be_a_multiple_of_4"):
        block(mx.nd.ones((2, 4, 3, 6)))


def test_the_branch_that_a_constant_chooses_is_imported(tmp_path):
    def branch(op_type):
        result = helper.make_tensor_value_info(op_type, onnx.TensorProto.FLOAT, None)
        return helper.make_graph([helper.make_node(op_type, ["x"], [op_type])], op_type, [], [result])

    choice = helper.make_node("If", ["flag"], ["y"], then_branch=branch("Neg"), else_branch=branch("Abs"))
    assert_imports_exactly(save(tmp_path / "model.onnx", [choice], {"flag": np.array(False)}, IMAGE), [IMAGE[2:]])


LOOP = helper.make_graph(
    [helper.make_node("Identity", ["go"], ["go_on"]), helper.make_node("Identity", ["old"], ["new"])],
    "body",
    *([helper.make_empty_tensor_value_info(name) for name in names.split()] for names in ("i go old", "go_on new")),
)


@pytest.mark.parametrize(
    ("op_type", "constants", "attrs", "says"),
    [
        ("ConstantOfShape", [ints(10**6, 10**6)], {}, "pass the limit of"),
        ("Range", [np.int64(0), np.int64(10**12), np.int64(1)], {}, "pass the limit of"),
        ("Expand", [floats(1), ints(10**12)], {}, "pass the limit of"),
        ("Tile", [floats(1), ints(10**12)], {}, "pass the limit of"),
        ("Add", [floats(10**5, 1), floats(10**5)], {}, "pass the limit of"),
        ("Loop", [np.int64(10**12), np.array(True), floats(1)], {"body": LOOP}, "no MXNet form"),
        ("Gather", [floats(2), ints(5)], {}, "Gather node"),
    ],
)
def test_constants_are_computed_within_bounds(op_type, constants, attrs, says, tmp_path):
    named = {f"c{i}": each for i, each in enumerate(constants)}
    nodes = [helper.make_node(op_type, list(named), ["w"], **attrs), helper.make_node("Add", ["x", "w"], ["y"])]
    with pytest.raises(mx.MXNetError, match=says) as caught:
        mx.contrib.onnx.import_model(save(tmp_path / "model.onnx", nodes, named, (1,)))
    assert "model.onnx" in str(caught.value)


def test_an_output_without_an_mxnet_form_is_named(tmp_path):
    norm = helper.make_node("LayerNormalization", ["x", "gamma"], ["y", "mean"])
    with pytest.raises(mx.MXNetError, match=r"model.onnx: it needs the value 'mean'"):
        mx.contrib.onnx.import_model(save(tmp_path / "model.onnx", [norm], {"gamma": floats(2)}, (1, 2)))


def test_a_weight_that_is_cut_short_is_named(tmp_path):
    path = save(tmp_path / "model.onnx", [helper.make_node("Add", ["x", "w"], ["y"])], {"w": floats(2)}, (1,))
    model = onnx.load(path)
    model.graph.initializer[0].dims[0] = 1000
    onnx.save(model, path)
    with pytest.raises(mx.MXNetError, match=r"weight 'w' of .*model.onnx"):
        mx.contrib.onnx.import_model(path)
