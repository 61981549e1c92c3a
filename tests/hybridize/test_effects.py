"""A replay writes what eager code writes: to inputs, parameters and attributes."""

import warnings

import pytest

import mxnet as mx
from hybridize.helpers import traces, values, with_ones
from mxnet import autograd, gluon, nd
from mxnet.gluon import nn

# Writes under autograd.pause()


class Clipped(gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        self.weight = self.params.get("weight", shape=(2,))
        self.shift = self.params.get("shift_weight", shape=(2,))

    def hybrid_forward(self, F, x, weight, shift):
        with autograd.pause():
            weight[:] = F.clip(weight, -0.5, 0.5)
        return x * weight + shift


def test_weight_clipped_under_pause_keeps_its_gradient():
    block = with_ones(Clipped())
    for scale in (1, 2, 3):
        with autograd.record():
            y = block(nd.array([1, 2]) * scale)
        y.backward()
        assert values(block.weight.grad()) == [scale, 2 * scale]


def test_weight_clipped_under_pause_is_stored_on_every_recorded_call():
    block = with_ones(Clipped())
    for _ in range(3):
        block.weight.set_data(nd.array([4, -4]))
        with autograd.record():
            block(nd.ones(2))
        assert values(block.weight.data()) == [0.5, -0.5]


def test_write_through_a_view_under_pause_is_replayed():
    class Decays(gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.weight = self.params.get("weight", shape=(2,))

        def hybrid_forward(self, F, x, weight):
            with autograd.pause():
                weight[1:] *= 0.5
            return x + weight

    block = with_ones(Decays())
    block.hybridize(strict=True)
    for expected in (0.5, 0.25, 0.125):
        with autograd.record():
            y = block(nd.zeros(2))
        y.backward()
        assert values(y) == values(block.weight.data()) == [1, expected]
        assert values(block.weight.grad()) == [1, 1]


def test_rounding_under_pause_lets_the_gradient_pass_straight_through():
    class Rounded(gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.first, self.second = (nn.Dense(1, in_units=1, use_bias=False) for _ in range(2))

        def hybrid_forward(self, F, x):
            hidden = self.first(x)
            with autograd.pause():
                hidden[:] = F.round(hidden)
            return self.second(hidden)

    block = with_ones(Rounded())
    for value in (1.25, 2.25, 3.25):
        with autograd.record():
            y = block(nd.array([[value]]))
        y.backward()
        assert values(block.first.weight.grad()) == [value]


# Attributes that the block sets while it runs


def test_size_noted_in_forward_reaches_hybrid_forward():
    class Average(gluon.HybridBlock):
        def forward(self, x):
            self.rows = x.shape[0]
            return super().forward(x)

        def hybrid_forward(self, F, x):
            return F.sum(x, axis=0) / self.rows

    block = with_ones(Average())
    assert [values(block(nd.ones((rows, 1)))) for rows in (2, 4, 2)] == [[1], [1], [1]]


def test_initialization_from_the_first_batch_happens_once():
    class Centered(gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.center = self.params.get("center_weight", shape=(1,), grad_req="null")
            self.fitted = False

        def hybrid_forward(self, F, x, center):
            if not self.fitted:
                center[:] = x.mean()
                self.fitted = True
            return x - center

    block = with_ones(Centered())
    assert values(block(nd.array([1, 3]))) == [-1, 1]
    assert values(block(nd.array([11, 13]))) == [9, 11]


def test_prediction_reads_the_array_that_the_latest_training_call_stored():
    class LastMean(gluon.HybridBlock):
        def hybrid_forward(self, F, x):
            if autograd.is_training():
                self.mean = x.mean()
            return x - self.mean

    block = with_ones(LastMean())
    for level in (1, 2, 3, 4):
        with autograd.train_mode():
            block(nd.full(2, level))
        assert values(block(nd.zeros(2))) == [-level, -level]


def test_attribute_set_by_a_pre_hook_takes_effect():
    class Scaled(gluon.HybridBlock):
        def hybrid_forward(self, F, x):
            return x * self.factor

    block, factors = with_ones(Scaled()), iter([1.0, 2.0, 3.0])
    block.register_forward_pre_hook(lambda hooked, inputs: setattr(hooked, "factor", next(factors)))
    assert [values(block(nd.ones(1))) for _ in range(3)] == [[1], [2], [3]]


def test_previous_input_kept_in_an_attribute_is_returned():
    class Delay(gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.previous = nd.zeros(1)

        def hybrid_forward(self, F, x):
            result, self.previous = self.previous, x.copy()
            return result

    block = with_ones(Delay())
    assert [values(block(nd.array([n]))) for n in (1, 2, 3, 4)] == [[0], [1], [2], [3]]


def test_attribute_cleared_in_predict_mode_is_cleared_on_every_call():
    class Penalized(gluon.HybridBlock):
        def hybrid_forward(self, F, x):
            self.penalty = (x * x).sum() if autograd.is_training() else None
            return x + 1

    block = with_ones(Penalized())
    for _ in range(3):
        with autograd.train_mode():
            block(nd.ones(2))
        block(nd.ones(2))
        assert block.penalty is None


# Arrays that share memory


def test_write_to_an_input_is_seen_through_the_same_array_passed_twice():
    class DoubleFirst(gluon.HybridBlock):
        def hybrid_forward(self, F, a, b):
            a *= 2
            return a + b

    block = with_ones(DoubleFirst())
    assert values(block(nd.ones(1), nd.ones(1))) == [3]
    both = nd.ones(1)
    assert values(block(both, both)) == [4]


def test_slice_that_was_a_view_for_one_row_is_a_copy_for_more():
    class Sizes(gluon.HybridBlock):
        def hybrid_forward(self, F, boxes):
            sizes = boxes[:, 2:]
            sizes -= boxes[:, :2]
            return sizes

    block = with_ones(Sizes())
    block(nd.array([[1, 1, 3, 3]]))
    boxes = nd.array([[1, 1, 3, 3], [2, 2, 5, 5]])
    assert values(block(boxes)) == [2, 2, 3, 3]
    assert values(boxes) == [1, 1, 3, 3, 2, 2, 5, 5]


def test_copy_of_a_buffer_keeps_its_value_when_the_buffer_is_overwritten():
    class Delay(gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.held = self.params.get("held_weight", shape=(1,), grad_req="null")

        def forward(self, x):
            result = nd.zeros_like(x)
            self.held.data().copyto(result)
            x.copyto(self.held.data())
            return result

    block = with_ones(Delay())
    assert [values(block(nd.array([n]))) for n in (2, 3, 4)] == [[1], [2], [3]]


def test_output_that_is_a_view_of_an_input_stays_one():
    block = with_ones(nn.HybridLambda(lambda F, x: x.reshape(-1)))
    for _ in range(3):
        x = nd.ones((2, 2))
        block(x)[:] = 5
        assert values(x) == [5] * 4


def test_write_to_an_input_is_seen_through_another_that_overlaps_it():
    def double_first(F, a, b):
        a *= 2
        return a + b

    block = with_ones(nn.HybridLambda(double_first))
    assert values(block(nd.ones(2), nd.ones(2))) == [3, 3]
    whole = nd.ones(3)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert values(block(whole[:2], whole[1:])) == [4, 3]
    assert values(whole) == [2, 2, 1]


def test_mean_teacher_moves_on_every_step():
    class MeanTeacher(gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.student = self.params.get("student_weight", shape=(1,))
            self.teacher = self.params.get("teacher_weight", shape=(1,))

        def hybrid_forward(self, F, x, student, teacher):
            with autograd.pause():
                teacher[:] = (teacher + student) / 2
            return x * student

    block = with_ones(MeanTeacher())
    block.student.set_data(nd.array([9]))
    for expected in (5, 7, 8):
        with autograd.record():
            block(nd.ones(1))
        assert values(block.teacher.data()) == [expected]
    assert traces(block) == 1


# Branches and checks


def test_attribute_set_in_a_branch_comes_from_the_branch_taken():
    class Gate(gluon.HybridBlock):
        def hybrid_forward(self, F, x):
            def scaled(factor):
                self.chosen = x * factor
                return self.chosen

            return F.contrib.cond(x.sum() > 0, lambda: scaled(2), lambda: scaled(3))

    block = with_ones(Gate())
    with pytest.warns(UserWarning, match="changes Python's state inside a loop or a branch"):
        assert values(block(nd.ones(1))) == [2]
    assert values(block.chosen) == [2]


def test_constraint_check_raises_on_every_call_though_its_result_is_unused():
    class Positive(gluon.HybridBlock):
        def hybrid_forward(self, F, x):
            F.npx.constraint_check((x > 0).all(), "must be positive")
            return x * 2

    with mx.util.np_shape(True), mx.util.np_array(True):
        block = with_ones(Positive())
        block(mx.np.ones(2))
        with pytest.raises(ValueError, match="must be positive"):
            block(-mx.np.ones(2))
            mx.npx.waitall()


def test_a_branch_takes_an_array_as_a_write_has_left_it():
    def function(F, x):
        x *= 2
        noise = F.random.uniform(shape=3)
        noise += 1
        return F.contrib.cond(x.sum() > 0, lambda: x + noise, lambda: x - noise) - noise

    net = gluon.nn.HybridLambda(function)
    net.hybridize(strict=True)
    for _ in range(3):
        assert values(net(nd.ones(3))) == pytest.approx([2] * 3)


# Objects that a block makes and keeps


class Normal:
    def __init__(self, mean, inner=None):
        self.mean, self.inner, self.size = mean, inner, 3


def test_object_with_arrays_that_a_block_keeps_is_made_anew_by_each_replay():
    class Keeps(gluon.HybridBlock):
        def hybrid_forward(self, F, x):
            self.normal = Normal(x * 2, [Normal(x + 1)])
            return self.normal.mean + 1

    block, kept = with_ones(Keeps()), []
    for number in range(12):
        assert values(block(nd.array([number]))) == [2 * number + 1]
        kept.append(block.normal)
    assert [(*values(each.mean), *values(each.inner[0].mean), each.size) for each in kept] == [
        (2 * number, number + 1, 3) for number in range(12)
    ]
    assert traces(block) == 2


@pytest.mark.filterwarnings("ignore:.*runs eagerly")
def test_array_that_is_carried_in_an_object_is_that_of_the_last_call():
    class Sums(gluon.HybridBlock):
        def hybrid_forward(self, F, x):
            self.normal = Normal(self.normal.mean + x)
            return self.normal.mean

    block = with_ones(Sums())
    block.normal = Normal(nd.zeros(1))
    assert [values(block(nd.ones(1)))[0] for _ in range(8)] == list(range(1, 9))


@pytest.mark.filterwarnings("ignore:.*runs eagerly")
def test_object_that_refers_to_itself_keeps_doing_so():
    class Keeps(gluon.HybridBlock):
        def hybrid_forward(self, F, x):
            self.normal = Normal(x * 2)
            self.normal.inner = self.normal
            return x + 1

    block = with_ones(Keeps())
    for number in range(8):
        block(nd.array([number]))
        assert block.normal.inner is block.normal and values(block.normal.mean) == [2 * number]


# Writes between forward and backward

SHIELDS = {
    "copy": lambda F, queue: queue.copy(),
    "detached copy": lambda F, queue: queue.detach().copy(),
    "transpose": lambda F, queue: queue.T,
    "slice": lambda F, queue: F.slice_axis(queue, axis=0, begin=0, end=2),
}


@pytest.mark.parametrize(
    ("shield", "inside"), [*((each, True) for each in SHIELDS), *((each, False) for each in SHIELDS if each != "slice")]
)
def test_the_gradient_has_the_queue_as_it_was_before_it_was_refilled(shield, inside):
    def contrast(F, x, queue):
        scores = F.dot(x, SHIELDS[shield](F, queue))
        if inside:
            with autograd.pause():
                queue += 1
        return scores

    net, x, queue = nn.HybridLambda(contrast), nd.ones((1, 2)), nd.ones((2, 2))
    net.hybridize(strict=True)
    x.attach_grad()
    for step in (1, 2, 3):
        with autograd.record():
            scores = net(x, queue)
        if not inside:
            queue += 1
        scores.backward()
        assert x.grad.asnumpy().tolist() == [[2 * step] * 2]


@pytest.mark.parametrize("loss", [lambda F, x, c: F.square(x - c), lambda F, x, c: F.dot(x, c.T)])
def test_the_gradient_has_a_variable_as_it_was_before_the_block_moved_it(loss):
    def step(F, x, centers):
        result = loss(F, x, centers)
        with autograd.pause():
            centers += 1
        return result

    def gradients(hybridized):
        net, x, centers = nn.HybridLambda(step), nd.ones((2, 2)), nd.zeros((2, 2))
        net.hybridize(hybridized, strict=True)
        x.attach_grad()
        centers.attach_grad()
        for _ in range(3):
            with autograd.record():
                result = net(x, centers)
            result.backward()
            yield x.grad.asnumpy().tolist(), centers.grad.asnumpy().tolist()

    assert list(gradients(True)) == list(gradients(False))


def test_a_block_that_initializes_a_layer_again_does_so_on_each_call():
    layer = nn.Dense(1, in_units=1)
    layer.initialize()
    net = nn.HybridLambda(lambda F, x: layer.initialize(force_reinit=True) or layer(x))
    net.hybridize()
    with pytest.warns(UserWarning, match="initializes a parameter again"):
        assert len({net(nd.ones((1, 1))).asscalar() for _ in range(3)}) == 3


@pytest.mark.parametrize("hybridized", [False, True])
@pytest.mark.parametrize("position", [0, 1])
def test_a_head_gradient_may_be_a_buffer_of_the_same_pass(hybridized, position):
    net = nn.HybridLambda(lambda F, a, b: (a * a * 2 + b * b * 3) + 1)
    net.hybridize(hybridized)
    arrays = [nd.ones(2), nd.ones(2)]
    for each in arrays:
        each.attach_grad()
    for _ in range(3):
        arrays[position].grad[:] = 5
        with autograd.record():
            y = net(*arrays)
        y.backward(arrays[position].grad)
        assert [values(each.grad) for each in arrays] == [[20, 20], [30, 30]]
