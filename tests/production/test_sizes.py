"""Memory and time are in proportion to the work, and a size is checked before it is acted on."""

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import mxnet as mx
from hybridize.twins import ready
from isolation import MB, isolated, memory
from mxnet import autograd, nd
from mxnet.gluon import nn
from processes import last_line
from refusals import cases
from reglue.core import torch_private
from reglue.core.storage import storage_of
from small_models import HYBRID_FLAGS, small_cnn


def test_buckets_share_their_working_memory():
    program = """
    def network(length):
        hidden = mx.sym.FullyConnected(mx.sym.var("data").reshape((-1, 1)), num_hidden=10_000, name="words")
        label = mx.sym.var("softmax_label").reshape((-1,))
        return mx.sym.SoftmaxOutput(hidden, label, name="softmax"), ["data"], ["softmax_label"]

    def shapes(length):
        return [mx.io.DataDesc("data", (8, length))], [mx.io.DataDesc("softmax_label", (8, length))]

    def train(length):
        data, label = shapes(length)
        ones = [nd.ones((8, length))]
        module.forward_backward(mx.io.DataBatch(ones, ones, bucket_key=length, provide_data=data, provide_label=label))
        module.update()

    module = mx.mod.BucketingModule(network, 40)
    module.bind(*shapes(40))
    module.init_params()
    module.init_optimizer()
    train(40)
    print(extra_peak(lambda: [train(length) for length in range(39, 19, -1)]))
    """
    assert int(last_line(program)) < 150  # the largest bucket's output has 13 MB


@pytest.mark.parametrize("sharing", ["shared_exec", "reshape"])
def test_backward_can_be_repeated_after_a_partner_has_run(sharing):
    x = mx.sym.Embedding(mx.sym.var("x"), input_dim=5, output_dim=3, name="table")
    symbol = mx.sym.square(mx.sym.Dropout(mx.sym.BatchNorm(x, name="norm")))
    requests = dict.fromkeys(["table_weight", "norm_gamma", "norm_beta"], "write")
    first = symbol.simple_bind(mx.cpu(), requests, x=(4,))
    if sharing == "reshape":
        second = first.reshape(x=(2,))
    else:
        second = symbol.simple_bind(mx.cpu(), requests, shared_arg_names=list(requests), shared_exec=first, x=(2,))
    first.forward(True, x=nd.array([0, 1, 2, 3]), table_weight=nd.random.normal(shape=(5, 3)))
    weights, gradient = nd.arange(12).reshape(4, 3), first.grad_dict["table_weight"]
    first.backward(weights)
    expected = gradient.asnumpy().tolist()
    for _ in range(2):
        second.forward(True, x=nd.array([4, 0]))
        second.backward(weights[:2])
    assert gradient.asnumpy().tolist() != expected
    first.backward(weights)
    assert gradient.asnumpy().tolist() == expected


def test_executors_that_share_give_up_only_a_tape_that_is_outdated():
    symbol, x = mx.sym.square(mx.sym.var("x")), nd.array([2])
    first = symbol.bind(mx.cpu(), [x], [nd.zeros(1)])
    second = symbol.simple_bind(mx.cpu(), x=(1,), shared_exec=first)
    first.forward(True)
    first.backward(nd.ones(1))
    x[:] = 3
    second.forward(True)
    with pytest.raises(mx.MXNetError, match=r"x has been written.*Call forward again"):
        first.backward(nd.ones(1))
    first.forward(True)
    first.backward(nd.ones(1))
    assert first.grad_dict["x"].asscalar() == 6


def test_roi_align_of_a_runaway_box():
    program = """
    def align():
        global pooled
        pooled = nd.contrib.ROIAlign(nd.ones((1, 1, 8, 8)), nd.array([[0, 0, 0, 28_000, 28_000]]), (7, 7), 1 / 16)

    print(extra_peak(align) < 100, round(pooled.sum().asscalar() * 250**2))
    """
    assert last_line(program) == "True 64"  # a bin has 250 x 250 samples, and 8 x 8 of them are in the image


def test_huge_attributes_are_only_arithmetic():
    x = mx.sym.var("x")
    rnn = mx.sym.RNN(x, mode="gru", state_size=2, num_layers=10**12)
    assert rnn.infer_shape(x=(1, 1, 3))[0][1] == (42 + 36 * (10**12 - 1),)
    with mx.np_shape():
        x = x.as_np_ndarray()
        assert mx.sym.np.diagflat(x, k=-(10**9)).infer_shape(x=(2,))[1] == [(10**9 + 2,) * 2]
        with pytest.raises(mx.MXNetError, match="an operand has only 1"):
            mx.sym.np.tensordot(x, x, 10**12).infer_shape(x=(2,))
    with pytest.raises(mx.MXNetError, match="the limit is"):
        nd.split(nd.ones((1, 2)), 10**12)


class Work(TorchDispatchMode):
    """Counts the elements of the tensors that are made."""

    elements = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        if isinstance(result, torch.Tensor) and not function.is_view and not function._schema.is_mutable:
            self.elements += result.numel()
        return result


def test_filling_an_array_under_record_does_not_copy_it_for_each_row():
    row = nd.ones(10)
    row.attach_grad()
    with Work() as work:
        with autograd.record():
            table, mask = nd.zeros((200, 10)), nd.zeros((200, 10))
            for i in range(200):
                table[i] = row * i
                mask[i, :3] = 1
                mask[i] += 1
            total = table * mask
        total.backward()
    assert row.grad.asnumpy().tolist() == [2 * 19900] * 3 + [19900] * 7
    assert work.elements < 50 * table.size


KEYS = [0, (1, 2), slice(1, 3), (slice(None), -1), slice(None, None, -2), [2, 0], (..., None), ([0, 1], [1, 1])]


@pytest.mark.parametrize("seed", range(40))
def test_assignments_between_reads_have_the_gradients_of_copies(seed):
    stream = np.random.RandomState(seed)
    x, reference = nd.array([1.5]), torch.tensor([1.5], requires_grad=True)
    x.attach_grad()
    with autograd.record():
        ours, theirs, totals = nd.ones((4, 3)), torch.ones(12), [x * x, reference * reference]
        for step in range(10):
            key, kind = KEYS[stream.randint(len(KEYS))], stream.randint(6)
            if kind == 0:
                totals = totals[0] + (ours * ours * x).sum(), totals[1] + (theirs * theirs * reference).sum()
                continue
            chosen = np.isin(np.arange(12), np.arange(12).reshape(4, 3)[key])
            ours[key] = step if kind == 1 else x * x * step
            theirs = torch.where(torch.tensor(chosen), step if kind == 1 else reference * reference * step, theirs)
        total = totals[0] + (ours * nd.arange(12).reshape(4, 3)).sum()
        (first,) = autograd.grad(total, [x], create_graph=True, retain_graph=True)
    (want,) = torch.autograd.grad(totals[1] + theirs @ torch.arange(12.0), reference, create_graph=True)
    np.testing.assert_equal(ours.asnumpy().ravel(), theirs.detach().numpy())
    for _ in range(2):
        total.backward(retain_graph=True)
        assert x.grad.asscalar() == pytest.approx(want.item())
    first.backward()
    assert x.grad.asscalar() == pytest.approx(torch.autograd.grad(want, reference)[0].item())


def test_a_running_total_is_not_walked_again_at_each_step(monkeypatch):
    visits, saved_fields = [], torch_private.saved_fields
    monkeypatch.setattr(torch_private, "saved_fields", lambda kind: visits.append(kind) or saved_fields(kind))
    x, total, terms = nd.ones(1), nd.zeros(1), []
    x.attach_grad()
    for _ in range(100):
        with autograd.record():
            loss, term = x * x, x * x
            total = total + term
        terms.append(term)
        loss.backward()
    assert len(visits) < 1000
    terms[0].backward()  # which frees the far end of the total's history, and so makes it a constant
    with autograd.record():
        loss = total * x
    loss.backward()
    assert x.grad.asscalar() == 100


def test_live_views_are_not_swept_for_each_new_one():
    x = nd.zeros(127)
    views = [x[i : i + 1] for i in range(126)]
    for _ in range(3):
        x[:1]
    assert len(storage_of(x._data).arrays) == len(views) + 4


@cases(["static_shape"])
@isolated(seconds=180)
def test_2000_input_shapes_take_bounded_memory(case):
    net = small_cnn(**HYBRID_FLAGS[case])
    shapes = [(1, 3, height, width) for height in range(20, 60) for width in range(20, 70)]
    resident = []
    for index in np.random.RandomState(0).permutation(len(shapes)):
        assert net(nd.ones(shapes[index])).asnumpy().shape == (1, 3)
        resident.append(memory("VmRSS"))
    assert resident[-1] - resident[10] < 500 * MB
    assert resident[-1] - resident[1200] < 40 * MB  # caches may fill, but by now they must be full


def test_memory_stays_flat_while_input_sizes_keep_changing():
    def resident_pages():
        try:
            with open("/proc/self/statm") as status:
                return int(status.read().split()[1])
        except OSError:
            pytest.skip("resident size is not available on this platform")

    def run(sizes):
        for rows, cols in sizes:
            assert net(mx.nd.ones((1, 8, rows, cols))).asnumpy().shape == (1, 8, rows, cols)

    net = ready(nn.Conv2D(8, 3, padding=1, in_channels=8))
    sizes = [(rows, cols) for rows in range(33, 3, -1) for cols in range(33, 3, -1)]
    run(sizes[:300])
    before = resident_pages()
    run(sizes[300:])
    assert resident_pages() - before < 2500
