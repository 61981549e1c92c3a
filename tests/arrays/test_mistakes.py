"""Wrong shapes, dtypes and indices are explained and never crash. Where MXNet defined a result, that stands."""

from contextlib import contextmanager, suppress

import numpy as np
import pytest

import mxnet as mx
from hybridize import twins
from hybridize.twins import assert_mentions
from isolation import isolated
from mxnet import nd
from mxnet.gluon import nn
from refusals import ERRORS, cases, refused
from small_models import close, dense_net, ready, sample


@contextmanager
def numpy_mode():
    with mx.np_shape(True), mx.util.np_array(True):
        yield


def image(channels=3):
    return nd.ones((1, channels, 6, 6))


def convolve(**settings):
    return nd.Convolution(image(), nd.ones((4, 3, 3, 3)), kernel=(3, 3), num_filter=4, no_bias=True, **settings)


# the mistake, then facts of which the message must name one
MISTAKES = {
    "shapes do not broadcast": (lambda: nd.ones((2, 13)) + nd.ones((2, 17)), (2, 13), (2, 17)),
    "concat of unfit shapes": (lambda: nd.concat(nd.ones((2, 13)), nd.ones((2, 17)), dim=0), "13", "17"),
    "reshape to a larger size": (lambda: nd.ones((2, 13)).reshape((5, 17)), (2, 13), (5, 17), "size"),
    "wrong feature count": (lambda: dense_net()(nd.ones((2, 13))), (2, 13), (5, 13), "13 features"),
    "image without a batch axis": (lambda: ready(nn.Conv2D(4, 3))(nd.ones((3, 6, 6))), (3, 6, 6), "4D"),
    "float32 plus float64": (lambda: nd.ones(2) + nd.ones(2, dtype="float64"), "float64"),
    "float64 into a float32 network": (lambda: dense_net()(nd.ones((2, 7), dtype="float64")), "float64"),
    "unknown dtype": (lambda: nd.ones(2).astype("complex64"), "complex64"),
    "numpy array into a network": (lambda: dense_net()(np.ones((2, 7))), "numpy", "NDArray"),
    "list into an operator": (lambda: nd.relu([1.0, 2.0]), "NDArray", "list"),
    "gpu that does not exist": (lambda: nd.ones(2, ctx=mx.gpu(63)), "gpu", "cuda"),
    "input on another context": (lambda: dense_net()(nd.ones((2, 7), ctx=mx.cpu(1))), "cpu(1)"),
    "axis out of range": (lambda: nd.ones((2, 3)).sum(axis=17), "axis", "17"),
    "top k of fewer": (lambda: nd.topk(nd.ones(3), k=17), "17"),
    "misspelt argument": (lambda: convolve(strides=(2, 2)), "strides"),
    "row past the end": (lambda: nd.ones((3, 2))[17], "17"),
    "take in raise mode": (lambda: nd.take(nd.ones(3), nd.array([17]), mode="raise"), "17", "index", "indices"),
}


@cases(MISTAKES)
def test_mistake_is_explained_and_work_goes_on(case):
    mistake, *facts = MISTAKES[case]
    with refused(*facts):
        mistake().asnumpy()
    close(nd.ones(2) + 1, [2, 2])


def assign(array, key):
    array[key] = 1
    return array


FAR = 10**9


INDEX = ("index", "indices", "bound", "range")


DANGEROUS_MISTAKES = {
    "convolution stride 0": (lambda: convolve(stride=(0, 0)), "stride"),
    "pooling stride 0": (lambda: nd.Pooling(image(), kernel=(2, 2), stride=(0, 0)), "stride"),
    "split into 0 parts": (lambda: nd.split(image(), num_outputs=0), "num_outputs"),
    "negative size": (lambda: nd.ones((2, -17)), "-17", "negative"),
    "forty terabytes": (lambda: nd.ones((10**4, FAR)), "memory", "alloc", "too large", "2^31"),
    "read rows far past the end": (lambda: nd.ones((3, 2))[nd.array([0, FAR], dtype="int32")], *INDEX),
    "write rows far past the end": (lambda: assign(nd.zeros((3, 2)), [0, FAR]), *INDEX),
    "write rows just past the end": (lambda: assign(nd.zeros((3, 2)), [0, 3]), *INDEX),
    "scatter_nd past the end": (lambda: nd.scatter_nd(nd.ones(1), nd.array([[FAR], [0]]), shape=(3, 2)), *INDEX),
    "sequence length past the end": (
        lambda: nd.SequenceLast(nd.ones((3, 1, 2)), nd.array([FAR]), use_sequence_length=True),
        "length",
        *INDEX,
    ),
    "csr column past the end": (lambda: nd.sparse.csr_matrix(([1.0], [FAR], [0, 1]), shape=(1, 3)), *INDEX),
}


@cases(DANGEROUS_MISTAKES)
@isolated
def test_dangerous_mistake_is_explained_and_work_goes_on(case):
    mistake, *facts = DANGEROUS_MISTAKES[case]
    with refused(*facts, kind=(*ERRORS, MemoryError)):
        mistake().asnumpy()
    close(nd.ones(2) + 1, [2, 2])


def softmax_gradient(label):
    x = nd.ones((1, 3))
    x.attach_grad()
    with mx.autograd.record():
        y = nd.SoftmaxOutput(x, nd.array([label]))
    y.backward()
    return x.grad


def integers(*values):
    return nd.array(values, dtype="int32")


UNDEFINED = {
    "integer division by zero": lambda: integers(1, 2) / integers(0, 1),
    "integer remainder by zero": lambda: integers(1, 2) % integers(0, 1),
    "label past the last class": lambda: softmax_gradient(FAR),
    "region in an image that is not there": lambda: nd.ROIPooling(image(), nd.array([[FAR, 0, 0, 3, 3]]), (2, 2), 1.0),
    "ctc label past the alphabet": lambda: nd.ctc_loss(nd.ones((4, 1, 3)), nd.array([[1, FAR]])),
    "nan as an index": lambda: nd.take(nd.ones(3), nd.array([np.nan])),
    "nan in a sort": lambda: nd.argsort(nd.array([1, np.nan, 0] * 100)),
    "nan in a sampling grid": lambda: nd.BilinearSampler(image(), nd.full((1, 2, 3, 3), np.nan)),
    "nan probabilities": lambda: nd.random.multinomial(nd.full((3,), np.nan)),
    "nan as a poisson rate": lambda: nd.sample_poisson(nd.full((1,), np.nan)),
}


@cases(UNDEFINED)
@isolated
def test_undefined_result_is_a_value_or_an_error_and_never_a_crash(case):
    with suppress(*ERRORS, ZeroDivisionError):
        UNDEFINED[case]().asnumpy()
    close(nd.ones(2) + 1, [2, 2])


def table():
    return nd.array([[0, 1], [2, 3], [4, 5]])


DEFINED = {
    "take clips": (lambda: nd.take(table(), nd.array([-4, 17])), [[0, 1], [4, 5]]),
    "take wraps": (lambda: nd.take(table(), nd.array([-1, 4]), mode="wrap"), [[4, 5], [2, 3]]),
    "embedding clips": (lambda: nd.Embedding(nd.array([17]), table(), input_dim=3, output_dim=2), [[4, 5]]),
    "one_hot leaves the row off": (lambda: nd.one_hot(nd.array([-1, 17]), 2), [[0, 0], [0, 0]]),
    "slice stops at the end": (lambda: table()[1:17], [[2, 3], [4, 5]]),
}


@cases(DEFINED)
def test_index_out_of_range_keeps_its_defined_result(case):
    compute, want = DEFINED[case]
    close(compute(), want)


EMPTY = {
    "sum": (lambda: mx.np.zeros((0, 3)).sum(axis=0), np.zeros(3)),
    "mean": (lambda: mx.np.zeros((0, 3)).mean(axis=1), np.zeros(0)),
    "concatenate": (lambda: mx.np.concatenate([mx.np.zeros((0, 3)), mx.np.ones((1, 3))]), np.ones((1, 3))),
    "dot": (lambda: mx.np.dot(mx.np.zeros((2, 0)), mx.np.zeros((0, 3))), np.zeros((2, 3))),
    "dense": (lambda: ready(nn.Dense(2, in_units=3))(mx.np.zeros((0, 3))), np.zeros((0, 2))),
    "convolution": (lambda: ready(nn.Conv2D(2, 3, in_channels=3))(mx.np.zeros((0, 3, 6, 6))), np.zeros((0, 2, 4, 4))),
}


@cases(EMPTY)
@isolated
def test_empty_batch_gives_the_natural_result(case):
    compute, want = EMPTY[case]
    with numpy_mode():
        close(compute(), want)


@isolated
def test_maximum_of_nothing_is_refused():
    with numpy_mode(), refused("zero", "empty", (0, 3)):
        mx.np.zeros((0, 3)).max(axis=0).asnumpy()


NAN_PATHS = {
    "sum": lambda x: x.sum(axis=(1, 2, 3)),
    "max": lambda x: x.max(axis=(1, 2, 3)),
    "relu": nd.relu,
    "dense": lambda x: ready(nn.Dense(2))(x),
    "convolution": lambda x: ready(nn.Conv2D(2, 3), nn.BatchNorm())(x),
}


@cases(NAN_PATHS)
def test_nan_shows_in_its_own_sample_and_no_other(case):
    x = sample(2, 3, 6, 6)
    x[0, 1, 2, 2] = np.nan
    y = NAN_PATHS[case](nd.array(x)).asnumpy()
    assert np.isnan(y[0]).any() and not np.isnan(y[1]).any()


def test_take_from_an_empty_array_raises():
    with pytest.raises((*twins.ERRORS, IndexError)) as caught:
        mx.nd.take(mx.nd.array(np.zeros((0, 3))), mx.nd.array([1, 2]), mode="wrap").asnumpy()
    assert_mentions(caught.value, "take", (0, 3))
