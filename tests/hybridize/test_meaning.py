"""What a hybridized block may do inside, take and return, and how it follows changes."""

import collections
import copy
import gc
import pickle
import warnings
import weakref

import numpy as np
import pytest

import mxnet as mx
from hybridize.helpers import close, hybridized, line_of, ready, sample, traces, with_gradients
from mxnet import autograd, gluon, nd
from mxnet.gluon import nn

pytestmark = pytest.mark.filterwarnings("error")
Pair = collections.namedtuple("Pair", "left right")


def test_nested_arguments_and_results_keep_their_form():
    class Nested(gluon.HybridBlock):
        def hybrid_forward(self, F, pair, table, mode="sum", extra=None):
            total = pair.left + pair.right if mode == "sum" else pair.left - pair.right
            return {"total": total, "rest": (table["a"] * table["k"], [extra, mode]), "again": Pair(total, pair.left)}

    net, (a, b) = ready(Nested()), (sample(2, seed=i) for i in range(2))
    for mode, sign in [("sum", 1), ("difference", -1)] * 2:
        result = net(Pair(a, b), {"a": b, "k": 3}, mode=mode)
        close(result["total"], a + sign * b)
        close(result["rest"][0], b * 3)
        assert result["rest"][1] == [None, mode]
        assert result["again"].left is result["total"] and result["again"].right is a
    assert traces(net) == 2


def test_one_and_true_are_different_arguments():
    net = hybridized(lambda F, x, flag: x * 2 if flag is True else x + flag)
    for flag, want in [(True, 6), (1, 4), (True, 6)]:
        close(net(nd.array([3]), flag), [want])


def test_same_array_twice_then_two_arrays():
    net, a, b = hybridized(lambda F, x, y: x - 2 * y), sample(3), sample(3, seed=1)
    close(net(a, a), -a)
    close(net(a, b), a - 2 * b)


def test_captured_array_is_an_input_by_reference():
    table = nd.array([1, 2])
    table.attach_grad()
    net = hybridized(lambda F, x: x * table)
    net(nd.ones(2))
    table[:] = 5
    with autograd.record():
        y = net(nd.array([3, 4]))
    y.backward()
    close(y, [15, 20])
    close(table.grad, [3, 4])
    assert traces(net) == 1


def test_reading_a_captured_value_retraces_when_it_changes():
    scale = nd.array([2])
    net = hybridized(lambda F, x: x * scale.asscalar())
    for value in (2, 2, 7, 7):
        if value != scale.asscalar():
            scale[:] = value
        close(net(nd.ones(1)), [value])
    assert traces(net) == 2


def test_array_made_inside_starts_afresh_on_each_call():
    def accumulate(F, x):
        total = nd.array([1, 1])
        total += x
        return total, nd.array([5])

    net = hybridized(accumulate)
    for _ in range(3):
        total, constant = net(nd.array([1, 2]))
        close(total, [2, 3])
        close(constant, [5])
        constant[:] = 0


def test_write_to_an_input_reaches_the_caller_as_it_does_eagerly():
    def bump(F, x):
        x[1] += 10
        x *= 2
        return x + 1

    net = hybridized(bump)
    for _ in range(3):
        x = nd.array([1, 2])
        close(net(x), [3, 25])
        close(x, [2, 24])
    assert traces(net) == 1


def test_write_through_a_view_reaches_its_base():
    def through(F, x):
        y = x * 2
        y.reshape(-1)[1] = 7
        y[1][0] = x[1, 1]
        return y

    net, x = ready(nn.HybridLambda(through), active=False), sample(2, 2)
    want = with_gradients(net, x)
    net.hybridize()
    for _ in range(2):
        for got, expected in zip(with_gradients(net, x), want):
            close(got, expected)


def test_stale_view_makes_the_block_eager():
    def stale(F, x):
        y = x * 1
        row = y[1]
        y[1, 0] = 9
        return row * 1

    net = hybridized(stale)
    with pytest.warns(UserWarning, match="another view"):
        close(net(nd.ones((2, 2))), [9, 1])
    close(net(nd.zeros((2, 2))), [9, 0])


def test_scopes_inside_the_block_apply():
    def scoped(F, x):
        with autograd.pause():
            kept = F.Dropout(x * x, p=0.5)
        return kept * x

    net = hybridized(scoped)
    for _ in range(2):
        output, gradient = with_gradients(net, nd.array([2, 3]))
        close(output, [8, 27])
        close(gradient, sample(2, seed=9) * nd.array([4, 9]))


def test_dropout_draws_the_numbers_that_eager_code_draws():
    net = nn.HybridLambda(lambda F, x: (F.Dropout(x, p=0.5), F.Dropout(x, p=0.5))[1])
    results = []
    for active in (False, True, True):
        net.hybridize(active)
        mx.random.seed(3)
        with autograd.train_mode():
            results.append(net(nd.ones(50)))
    close(results[1], results[0])
    close(results[2], results[0])


class Scaled(gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        self.scale, self.shifts = 1, [0]

    def hybrid_forward(self, F, x):
        return x * self.scale + sum(self.shifts)


def stack_of(*blocks):
    net = nn.HybridSequential()
    net.add(*blocks)
    return ready(net)


def test_changes_below_a_block_take_effect():
    inner = Scaled()
    net, x = stack_of(stack_of(inner)), nd.ones(1)
    close(net(x), [1])
    inner.scale = 3
    close(net(x), [3])
    inner.shifts.append(4)
    close(net(x), [7])
    net[0].add(nn.HybridLambda("negative"))
    close(net(x), [-7])
    inner.scale = 3
    close(net(x), [-7])
    assert traces(net) == 4


def test_eager_parent_may_set_an_attribute_of_its_compiled_child():
    class Parent(gluon.Block):
        def __init__(self):
            super().__init__()
            self.child = Scaled()

        def forward(self, x, scale):
            self.child.scale = scale
            return self.child(x)

    net = ready(Parent())
    assert [net(nd.ones(1), scale).asscalar() for scale in (2, 5, 2)] == [2, 5, 2]


def test_replaced_child_cast_and_moved_parameters():
    class Head(gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.out = nn.Dense(2)

        def hybrid_forward(self, F, x):
            return self.out(x)

    net = ready(Head())
    net(sample(1, 3))
    net.out = nn.Dense(5)
    net.out.initialize(mx.init.One())
    close(net(nd.ones((1, 3))), [[3] * 5])
    net.cast("float64")
    net.collect_params().reset_ctx(mx.cpu(1))
    for _ in range(2):
        y = net(nd.ones((1, 3), mx.cpu(1), "float64"))
        assert (y.dtype, y.context, y.sum().asscalar()) == (np.float64, mx.cpu(1), 15)


def test_array_stored_in_an_attribute_follows_each_call():
    class Attention(gluon.HybridBlock):
        def hybrid_forward(self, F, x):
            self.weights = F.softmax(x)
            return self.weights * x

    net = ready(Attention())
    for seed in range(5):
        net(sample(3, seed=seed))
        close(net.weights, nd.softmax(sample(3, seed=seed)))
    assert traces(net) == 2


def test_block_that_carries_state_runs_eagerly():
    class Running(gluon.HybridBlock):
        total = None

        def hybrid_forward(self, F, x):
            self.total = x * 1 if self.total is None else self.total + x
            return self.total

    net = ready(Running())
    with pytest.warns(UserWarning, match="from one call to the next"):
        assert [net(nd.ones(1)).asscalar() for _ in range(4)] == [1, 2, 3, 4]


def test_escaped_symbol_acts_as_its_value():
    seen = []
    net = hybridized(lambda F, x: seen.append(x * 2) or x + 1)
    net(nd.array([1, 2]))
    close(seen[0], [2, 4])
    close(seen[0] + nd.ones(2), [3, 5])
    close(nd.relu(seen[0])[1:], [4])
    assert seen[0].shape == (2,)


def test_hook_sees_every_call_until_it_is_detached():
    net, seen = stack_of(nn.Dense(2), nn.Dense(1)), []
    net(sample(1, 3))
    with net[0].register_forward_hook(lambda block, inputs, output: seen.append(output.shape)):
        net(sample(4, 3))
        net(sample(5, 3))
    net(sample(6, 3))
    assert seen == [(4, 2), (5, 2)]
    assert net._compiler.replays


def test_dropped_block_frees_its_parameters_at_once():
    gc.collect()
    gc.disable()
    try:
        net = stack_of(nn.Dense(2), nn.BatchNorm())
        for _ in range(2):
            with_gradients(net, sample(4, 3))
        net.optimize_for(sample(4, 3), backend="MKLDNN")
        net(sample(4, 3))
        alive = [weakref.ref(each.data()._data) for each in net.collect_params().values()]
        del net
        assert [each() for each in alive] == [None] * 6
    finally:
        gc.enable()


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))])
def test_copy_of_a_compiled_block_is_independent(clone):
    net, x = stack_of(nn.Dense(2)), sample(4, 3)
    want = with_gradients(net, x)
    other = clone(net)
    net[0].weight.data()[:] = 0
    for got, expected in zip(with_gradients(other, x), want, strict=True):
        close(got, expected)


class Gate(gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        self.inner, self.runs = nn.Dense(2), 0

    def hybrid_forward(self, F, x):
        self.runs += 1
        if x.sum() > 0:
            return self.inner(x)
        return -self.inner(x)


def test_reading_a_value_falls_back_with_one_warning_and_no_restart():
    gate = Gate()
    net = stack_of(gate)
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        results = [net(nd.full((1, 2), value)) for value in (1, -1, 1)]
    close(results[1], results[0])
    assert gate.runs == 3
    assert len(seen) == 1 and line_of(Gate.hybrid_forward, "if x.sum()") in str(seen[0].message)
    assert gate.inner._compiler.replays


def test_strict_and_export_refuse_a_value_read(tmp_path):
    line = line_of(Gate.hybrid_forward, "if x.sum()")
    with pytest.raises(mx.MXNetError, match=line):
        ready(Gate(), strict=True)(nd.ones((1, 2)))
    net = ready(Gate(), active=False)
    net(nd.ones((1, 2)))
    with pytest.raises(mx.MXNetError, match=line):
        net.export(tmp_path / "gate")
    assert not list(tmp_path.iterdir())


def test_block_that_keeps_retracing_warns_once():
    def by_length(F, x):
        return x / len(x)

    net = hybridized(by_length)
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        for size in range(1, 40):
            close(net(nd.ones(size)), np.full(size, 1 / size))
    assert len(seen) == 1 and line_of(by_length, "len(x)") in str(seen[0].message)


def test_trace_depends_only_on_the_shapes_that_it_read():
    net = hybridized(lambda F, x, y: x * y.shape[0] + x.ndim)
    for size in (1, 2, 3):
        close(net(nd.ones(size), nd.ones(4)), [5] * size)
    assert traces(net) == 1


class Modern(gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        self.dense = nn.Dense(3)
        self.gain = self.params.get("gain", shape=(3,), init="ones")

    def forward(self, x):
        assert isinstance(x, nd.NDArray)
        return nd.tanh(self.dense(x)) * self.gain.data() + x[:, :1]


@pytest.mark.parametrize("active", [False, True])
def test_forward_without_f_is_traced_and_exported(active, tmp_path):
    net, x = ready(Modern(), active=False), sample(4, 2)
    want = with_gradients(net, x)
    net.hybridize(active)
    for _ in range(2):
        for got, expected in zip(with_gradients(net, x), want):
            close(got, expected)
    assert not active or traces(net) == 1
    graph, weights = net.export(tmp_path / "modern", 3)
    assert (graph, weights) == (f"{tmp_path}/modern-symbol.json", f"{tmp_path}/modern-0003.params")
    close(gluon.SymbolBlock.imports(graph, "data", weights)(x), want[0])


def test_dry_traces_touch_nothing(tmp_path):
    net = stack_of(nn.BatchNorm(), nn.HybridLambda(lambda F, x: F.Dropout(x, p=0.5, mode="always")))
    net.hybridize(False)
    net(sample(4, 3))
    mx.random.seed(1)
    want = nd.random.uniform(shape=3)
    mx.random.seed(1)
    with autograd.record():
        net.infer_shape(sample(4, 3))
        net.export(tmp_path / "net")
        net.optimize_for(sample(4, 3), backend="MKLDNN")
    close(nd.random.uniform(shape=3), want)
    close(net[0].running_var.data(), [1, 1, 1])


def test_subclass_of_parameter_is_asked_on_every_run():
    class Counting(gluon.Parameter):
        calls = 0

        def data(self, ctx=None):
            self.calls += 1
            return super().data(ctx) * self.calls

    class Uses(gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.weight = Counting("weight", shape=(1,), init="ones")

        def hybrid_forward(self, F, x, weight):
            return x * weight

    net = Uses()
    net.weight.initialize()
    net.hybridize()
    assert [net(nd.ones(1)).asscalar() for _ in range(3)] == [1, 2, 3]


def test_retrace_gives_the_same_names():
    class Bare(gluon.HybridBlock):
        def hybrid_forward(self, F, x):
            return F.relu(x) * len(x)

    net = ready(Bare(prefix=""))
    net(nd.ones(1))
    net(nd.ones(2))
    first, second = ([node.name for node in replay.recording.graph.nodes] for replay in net._compiler)
    assert first == second


def test_memory_of_traces_and_plans_is_bounded():
    net = hybridized(lambda F, x, k: x * k)
    with pytest.warns(UserWarning, match="traced 8 times"):
        for k in range(100):
            net(nd.ones(1), k)
    for size in range(1, 100):
        net(nd.ones(size), 0)
    assert len(list(net._compiler)) <= 32
    assert max(len(replay.recording.program.plans) for replay in net._compiler) <= 16


def test_child_may_change_a_list_that_it_is_given():
    class Doubler(gluon.HybridBlock):
        def hybrid_forward(self, F, items):
            items[0] = items[0] * 2
            return items

    class Parent(gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.child = Doubler()

        def hybrid_forward(self, F, x):
            items = [x + 1]
            self.child(items)
            return items[0]

    net = ready(Parent(), strict=True)
    for _ in range(2):
        close(net(nd.ones(2)), [4, 4])


@pytest.mark.parametrize("through_forward", [False, True])
def test_the_caller_sees_edits_to_its_lists_and_dicts(through_forward, tmp_path):
    class Editor(gluon.HybridBlock):
        def hybrid_forward(self, F, x, states, notes):
            states[0] = states[0] + x
            notes["seen"] = [x * 2, "twice"]
            return x + 1

    class Parent(gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.child = Editor()

        def forward(self, x, states, notes):
            return self.child(x, states, notes=notes)

    net, states = Parent() if through_forward else Editor(), [mx.nd.zeros(2), "kept"]
    net.hybridize(strict=True)
    for step in range(1, 4):
        notes = {}
        close(net(mx.nd.ones(2), states, notes=notes), [2, 2])
        close(states[0], [step, step])
        close(notes["seen"][0], [2, 2])
        assert (states[1:], notes["seen"][1:]) == (["kept"], ["twice"])
    assert len(mx.sym.load(net.export(tmp_path / "net")[0]).list_outputs()) == 1


def test_exported_assignment_can_be_differentiated_by_mxnet(tmp_path):
    def assign(F, x):
        y = x * 1
        y[0], y[1, 1:] = x[1], 3
        return y

    net, x = hybridized(assign), sample(2, 3)
    want = net(x)
    graph, weights = net.export(tmp_path / "net")
    assert "_slice_assign" not in mx.sym.load(graph).tojson()  # MXNet's SymbolBlock would refuse the file
    close(gluon.SymbolBlock.imports(graph, "data", weights)(x), want)
