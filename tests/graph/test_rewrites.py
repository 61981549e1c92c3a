"""The rewrite driver, and each rule: that it applies, that it keeps values and gradients, and when it must not."""

import contextlib

import numpy as np
import pytest

import mxnet as mx
from hybridize.helpers import close, sample, with_gradients
from mxnet import autograd, gluon
from reglue.backends.registry import Backend, register
from reglue.graph.graph import Graph
from reglue.passes.patterns import P
from reglue.passes.rewrite import Decline, PassConfig, rewrite_pass, rule, run_passes
from reglue.passes.simplify import merge_transposes


def planned(function, *inputs, training=False, marks_reuse=False):
    """Check the plan against eager code, and return its operators."""
    net = gluon.nn.HybridLambda(function)

    def run():
        mx.random.seed(0)
        return with_gradients(net, *inputs) if training else [net(*inputs)]

    want = run()
    net.hybridize()
    for _ in range(3):
        for got, expected in zip(run(), want, strict=True):
            close(got, expected)
    ((plan,),) = (replay.recording.program.plans.values() for replay in net._compiler)
    return list(operators_of(plan.emitted, marks_reuse))


def operators_of(code, marks_reuse):
    for node in code.graph.operators:
        if node.op == "_step":
            yield from operators_of(node.values.code.forward, marks_reuse)
        else:
            yield node.op + " in place" * (marks_reuse and node in code.targets)


def test_dropout_goes_in_prediction_only():
    assert planned(lambda F, x: F.Dropout(x, p=0.5) + 1, sample(9)) == ["_plus_scalar"]
    assert "Dropout" in planned(lambda F, x: F.Dropout(x, p=0.5) + 1, sample(9), training=True)
    assert "Dropout" in planned(lambda F, x: F.Dropout(x, p=0.5, mode="always") + 1, sample(9))


def test_dropout_stays_where_a_scope_asks_for_training():
    def always(F, x):
        with autograd.train_mode():
            return F.Dropout(x, p=0.5)

    assert planned(always, sample(9)) == ["Dropout"]


def test_gradient_stops_go_only_when_nothing_is_recorded():
    assert planned(lambda F, x: F.identity(F.BlockGrad(x)) * x, sample(3)) == ["broadcast_mul"]
    assert "BlockGrad" in planned(lambda F, x: F.identity(F.BlockGrad(x)) * x, sample(3), training=True)


def test_output_is_a_copy_even_if_nothing_is_left_to_compute():
    net, x = gluon.nn.HybridLambda(lambda F, x: [F.identity(x), F.identity(x)]), mx.nd.ones(2)
    net.hybridize()
    for _ in range(3):
        first, second = net(x)
        first[:] = 0
        assert x.asnumpy().all() and second.asnumpy().all()


@pytest.mark.parametrize(("second", "left"), [((2, 0, 1), []), ((1, 0, 2), ["transpose"]), ((), ["transpose"])])
def test_transposes_merge(second, left):
    ops = planned(lambda F, x: x.transpose((1, 2, 0)).transpose(second).exp(), sample(2, 3, 4), training=True)
    assert ops == [*left, "exp"]


def test_common_subexpressions_merge_unless_they_are_random():
    assert planned(lambda F, x: x.exp().sin() + x.exp().sin(), sample(3), training=True) == [
        "exp",
        "sin",
        "broadcast_add",
    ]
    ops = planned(lambda F, x: F.Dropout(x, p=0.5) - F.Dropout(x, p=0.5), sample(30), training=True)
    assert ops.count("Dropout") == 2


def test_constants_fold_unless_they_are_random():
    assert planned(lambda F, x: x + F.arange(3).exp(), sample(3)) == ["_constant", "broadcast_add"]
    assert "_random_uniform" in planned(lambda F, x: x + F.random.uniform(shape=3), sample(3))


@rule(P.exp(P.log().used_once().named("log")))
def cancel(site, log):
    return Decline("it is marked") if log.name == "marked" else site.add("_copy", *log.inputs)


def cancelled(symbol, config=None):
    return run_passes(symbol._graph, [rewrite_pass("cancel", cancel)], config or PassConfig())


def test_driver_rewires_keeps_names_and_origins_and_leaves_its_input_alone():
    symbol = mx.sym.exp(mx.sym.log(mx.sym.exp(mx.sym.log(mx.sym.var("x")))), name="result")
    graph = cancelled(symbol)
    assert [node.op for node in graph.operators] == ["_copy", "_copy"]
    assert graph.heads[0].name == "result_output"
    assert graph.heads[0].node.origin.location.filename == __file__
    assert len(symbol._graph.operators) == 4


def test_pattern_declines_a_value_with_two_users_or_that_is_an_output():
    log = mx.sym.log(mx.sym.var("x"))
    for symbol in (log.exp() + log, mx.sym.Group([log.exp(), log])):
        assert "_copy" not in [node.op for node in cancelled(symbol).operators]


def test_reason_for_declining_is_kept():
    config = PassConfig()
    cancelled(mx.sym.exp(mx.sym.log(mx.sym.var("x"), name="marked"), name="e"), config)
    assert config.remarks == ["cancel declined e: it is marked"]


def test_pass_that_breaks_the_graph_is_named():
    def backwards(graph, config):
        return Graph(graph.nodes[::-1], graph.heads)

    with pytest.raises(mx.MXNetError, match="Pass backwards broke the graph"):
        run_passes(mx.sym.var("x").exp()._graph, [backwards], PassConfig())


def test_shapes_and_types_are_inferred_backwards():
    total = mx.sym.FullyConnected(mx.sym.var("x"), num_hidden=4, name="fc") + mx.sym.var("y", shape=(5, 0))
    assert total.infer_shape(x=(0, 3))[0] == [(5, 3), (4, 3), (4,), (5, 4)]
    assert total.infer_type(y="float64")[0] == [np.float64] * 4


def test_operators_that_change_nothing_go():
    def idle(F, x):
        return x.reshape((0, -1)).astype("float32").flatten().expand_dims(1).mean(axis=1).sum(axis=1)

    assert planned(idle, sample(2, 3), training=True) == ["sum"]
    assert planned(lambda F, x: x.astype("float64").reshape((3, 2)), sample(2, 3)) == ["Cast", "Reshape"]


def test_variable_that_a_rewrite_cuts_off_still_gets_zeros():
    net, x, like = gluon.nn.HybridLambda(lambda F, x, like: F.reshape_like(x, like) * 2), sample(3), sample(3)
    net.hybridize()
    like.attach_grad()
    for _ in range(3):
        like.grad[:] = 7
        with autograd.record():
            y = net(x, like)
        y.backward()
        close(like.grad, [0, 0, 0])


def test_pooling_moves_before_relu_unless_that_is_used_again():
    def pool(F, x, **more):
        return F.Pooling(x, kernel=(2, 2), stride=(2, 2), **more)

    x = sample(1, 2, 5, 5)
    assert planned(lambda F, x: pool(F, x.relu()), x, training=True) == ["Pooling", "relu"]
    assert planned(lambda F, x: pool(F, x.relu(), pad=(2, 2)), x) == ["relu", "Pooling"]
    assert planned(lambda F, x: pool(F, x.relu(), pool_type="avg"), x) == ["relu", "Pooling"]
    assert planned(lambda F, x: pool(F, y := x.relu()) * y.sum(), x)[:2] == ["relu", "Pooling"]


@pytest.mark.parametrize("take", [lambda x, i: x[:, i - 4], lambda x, i: x.slice_axis(-1, i, i + 1)])
def test_sibling_slices_become_one_split_unless_they_are_few(take):
    def product(F, x):
        return take(x, 0) * take(x, 1).exp() * take(x, 3).sin()

    assert planned(product, sample(2, 4), training=True).count("SliceChannel") == 1
    assert "SliceChannel" not in planned(product, sample(2, 40), training=True)


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize(("steps", "products"), [(4, 1), (3, 3)])
def test_projection_is_hoisted_only_if_it_takes_every_step(axis, steps, products):
    def unrolled(F, x, weight, bias):
        state = 0.5
        for row in F.split(x, 4, axis=axis, squeeze_axis=True)[:steps]:
            state = F.tanh(F.FullyConnected(row, weight, bias, num_hidden=2) * state)
        return state

    ops = planned(unrolled, sample(4, 4, 4), sample(2, 4, seed=1), sample(2, seed=2), training=True)
    assert ops.count("FullyConnected") == products


def test_buffers_are_reused_only_where_nothing_else_reads_them():
    x, y = sample(2, 3), sample(2, 3, seed=1)
    assert planned(lambda F, x, y: (y + (x + y)).relu(), x, y, training=True, marks_reuse=True)[1:] == [
        "broadcast_add in place",
        "relu in place",
    ]
    for function in (
        lambda F, x, y: (x.exp() + y).sin() * x.relu(),  # exp keeps its output for backward, and x is the caller's
        lambda F, x, y: (x + y).relu() * (x + y),
        lambda F, x, y: (x[:1] + y[:1]) + x,
    ):
        assert not any("in place" in op for op in planned(function, x, y, training=True, marks_reuse=True))
    assert "relu" in planned(
        lambda F, x, y: (total := x + y).T.reshape((2, 3))[:] * total.relu(), x, y, marks_reuse=True
    )


def test_a_product_merges_into_its_sum_unless_it_is_needed_again():
    a, b = sample(3, 4), sample(4, seed=1)
    assert planned(lambda F, a, b: a - a * b, a, b) == ["_add_product"]
    assert "_add_product" in planned(lambda F, a, b: F.tanh(F.tanh(a * b + a) * 2), a, b, training=True)
    assert "_add_product" not in planned(lambda F, a, b: a * b - a, a, b)
    assert "_add_product" not in planned(lambda F, a, b: (product := a * b) + a + product, a, b)


def test_transposes_merge_only_if_the_rank_is_known_and_an_output_between_them_stays():
    first = mx.sym.transpose(mx.sym.var("x"), name="first")
    both, x = mx.sym.Group([mx.sym.transpose(first), first]), sample(2, 3)
    assert run_passes(both._graph, [rewrite_pass("merge", merge_transposes)], PassConfig()).heads == tuple(both._heads)
    for got, want in zip(both.eval(x=x), (x, x.T), strict=True):
        close(got, want)


def exported_operators(function, x, folder):
    """Check the file against eager code, in both modes, and return its operators."""
    net = gluon.nn.HybridLambda(function)
    net(x)
    again = gluon.SymbolBlock.imports(net.export(folder / "net")[0], "data")
    for run in (lambda block: [block(x)], lambda block: with_gradients(block, x)):
        results = []
        for block in (net, again):
            mx.random.seed(0)
            results.append(run(block))
        for want, got in zip(*results, strict=True):
            close(got, want)
    return again._cached_graph[1]._graph.operators


def test_detach_is_exported_as_a_gradient_stop(tmp_path):
    assert exported_operators(lambda F, x: x.detach() * x, sample(3), tmp_path)[0].op == "BlockGrad"


def test_mode_of_a_scope_is_exported_as_an_attribute_and_no_other_is(tmp_path):
    def dropping(scope):
        def function(F, x):
            with scope():
                return F.Dropout(x, p=0.5)

        (node,) = exported_operators(function, sample(20), tmp_path)
        return node.values.mode, node.values.p

    assert dropping(autograd.train_mode) == ("always", 0.5)
    assert dropping(contextlib.nullcontext) == ("training", 0.5)


@pytest.mark.parametrize(
    ("function", "classic", "dtype"),
    [
        (lambda F, x: F.np.tanh(x), "tanh", "float16"),
        (lambda F, x: x.sum(axis=1), "sum", "int32"),
        (lambda F, x: x.reshape(3, -1), "Reshape", "int32"),
        (lambda F, x: F.np.concatenate([x, x], 1), "Concat", "int32"),
    ],
)
def test_numpy_operator_becomes_the_classic_one_only_for_plain_floats(function, classic, dtype):
    with mx.np_shape(), mx.np_array():
        x = sample(2, 3).as_np_ndarray() * 5
        assert planned(function, x) == [classic]
        assert classic not in planned(function, x.astype(dtype))


def test_cached_subgraph_is_inlined():
    inner = (mx.sym.var("a") - mx.sym.var("b")).tojson()
    x = mx.sym.var("x")
    outer = mx.sym._internal._CachedOp(x * 5, x, subgraph=inner)
    assert outer.eval(x=mx.nd.ones(1))[0].asscalar() == 4


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("settings", [{}, {"keepdims": True}, {"mode": "wrap"}])
def test_negated_pick_is_one_kernel(settings, training):
    def loss(F, x):
        return -F.pick(F.log_softmax(x.tanh().exp() * 2), F.arange(4) * 2 - 1, **settings).reshape(-1).reshape((2, 2))

    def plain(F, x):
        return -F.pick(F.log_softmax(x.tanh().exp() * 2), F.arange(4) * 2 - 1, **settings)

    assert "_negated_pick" in planned(plain, sample(4, 3), training=training)
    assert planned(loss, sample(4, 3), training=training).count("Reshape") == 1


@pytest.mark.parametrize(
    "function",
    [
        lambda F, x: -F.pick(x, F.arange(3), axis=0),
        lambda F, x: -2 * F.pick(x, F.arange(3)),
        lambda F, x: -(picked := F.pick(x, F.arange(3))) + picked.exp(),
    ],
)
def test_other_picks_stay(function):
    assert "pick" in planned(function, sample(3, 3), training=True)


@pytest.mark.parametrize("joins", [("predicting",), ("training",), ("predicting", "training")])
def test_a_backend_says_which_pipelines_it_joins(joins):
    register(Backend("cancelling", passes=[rewrite_pass("cancel", cancel)], joins=joins))
    net, x = gluon.nn.HybridLambda(lambda F, x: x.log().exp()), -mx.nd.ones(1)
    net.hybridize(backend="cancelling")
    net(x)
    for mode, scope in {"predicting": autograd.predict_mode, "training": autograd.train_mode}.items():
        with scope():
            assert (net(x).asscalar() == -1) == (mode in joins)
