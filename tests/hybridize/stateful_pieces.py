"""Small blocks that write, store, count and branch. Each takes and gives rows of WIDTH numbers."""

import copy
import random
import types

import numpy as np

import mxnet as mx
from mxnet import autograd, gluon, nd
from mxnet.gluon import nn

WIDTH = 4


class Piece(gluon.HybridBlock):
    """`other` is the second input of the whole model, which may share memory with the first."""

    carries = False  # whether it keeps state, while predicting, that no file can hold
    rate = 1.0

    def change(self, value):
        """What a caller does between calls."""
        self.rate = value

    def vector(self, name, **options):
        return self.params.get(f"{name}_weight", shape=(WIDTH,), **options)


class Layers(Piece):
    def __init__(self):
        super().__init__()
        self.dense, self.drop = nn.Dense(WIDTH, in_units=WIDTH), nn.Dropout(0.25)
        self.norm = nn.BatchNorm(in_channels=WIDTH, epsilon=0.1)

    def hybrid_forward(self, F, x, other):
        return self.drop(self.norm(self.dense(x + other)).tanh()) * self.rate


class Twins(Piece):
    """Both layers' parameters have the same names."""

    def __init__(self):
        super().__init__()
        self.student = nn.Dense(WIDTH, in_units=WIDTH)
        self.student.initialize(mx.init.Uniform(1))
        self.teacher = copy.deepcopy(self.student)
        self.teacher.weight.set_data(self.student.weight.data() * 0.25)

    def hybrid_forward(self, F, x, other):
        return self.student(x) - self.teacher(x)


class ClipsWeight(Piece):
    def __init__(self):
        super().__init__()
        self.weight = self.vector("clipped")

    def hybrid_forward(self, F, x, other, weight):
        with autograd.pause():
            weight[:] = F.clip(weight, -0.5, 0.5)
        return x * weight


class MovesAverage(Piece):
    carries = True

    def __init__(self):
        super().__init__()
        self.average = self.vector("average")

    def hybrid_forward(self, F, x, other, average):
        if self.carries or autograd.is_training():
            with autograd.pause():
                average[:] = 0.5 * average + 0.5 * x.mean(axis=0)
        return x - average


class MovesAverageInTraining(MovesAverage):
    carries = False


class PassesStraightThrough(Piece):
    def hybrid_forward(self, F, x, other):
        hidden = x * 2
        with autograd.pause():
            hidden[:] = F.tanh(hidden)
        return hidden + other


class WritesInput(Piece):
    def hybrid_forward(self, F, x, other):
        if not autograd.is_recording():
            other *= 0.5
        return x + other


class WritesInputUnderPause(Piece):
    def hybrid_forward(self, F, x, other):
        with autograd.pause():
            other[:] = F.clip(other, -0.5, 0.5)
        return x + other


class WritesSlice(Piece):
    """The slice is a view of one row, and a copy of several."""

    def hybrid_forward(self, F, x, other):
        with autograd.pause():
            right = other[:, 2:]
            right -= 0.25
        return x + F.concat(right, right, dim=1)


class FitsOnce(Piece):
    def __init__(self):
        super().__init__()
        self.center, self.fitted = self.vector("center", grad_req="null"), False

    carries = property(lambda self: not self.fitted)

    def change(self, value):
        self.fitted = False

    def hybrid_forward(self, F, x, other, center):
        if not self.fitted:
            with autograd.pause():
                center[:] = x.mean(axis=0)
            self.fitted = True
        return x - center


class StoresPenalty(Piece):
    def hybrid_forward(self, F, x, other):
        self.penalty = (x * x).mean() * self.rate if autograd.is_training() else None
        return x + 0.25


class StoresMean(Piece):
    def __init__(self):
        super().__init__()
        self.mean = nd.zeros(WIDTH)

    def change(self, value):
        self.mean = nd.full(WIDTH, value)

    def hybrid_forward(self, F, x, other):
        if autograd.is_training():
            self.mean = x.mean(axis=0).detach()
        return x - self.mean


class Delays(Piece):
    carries = True

    def __init__(self):
        super().__init__()
        self.previous = nd.zeros(WIDTH)

    def hybrid_forward(self, F, x, other):
        result, self.previous = x + self.previous, x.mean(axis=0).detach()
        return result


class NotesRows(Piece):
    def forward(self, x, other):
        self.rows = x.shape[0]
        return super().forward(x, other)

    def hybrid_forward(self, F, x, other):
        return x / self.rows


class Counts(Piece):
    carries, calls = True, 0

    def hybrid_forward(self, F, x, other):
        self.calls += 1
        return x / (1 + self.calls % 3)


class Logs(Piece):
    def __init__(self):
        super().__init__()
        self.modes = []

    def hybrid_forward(self, F, x, other):
        self.modes.append(autograd.is_training())
        return x * self.rate


class DropsPath(Piece):
    def forward(self, x, other):
        if autograd.is_training() and random.random() + np.random.rand() < 1:
            return x + 0
        return x + other.tanh()


class Gates(Piece):
    carries = True

    def hybrid_forward(self, F, x, other):
        def scaled(factor):
            self.chosen = x * factor
            return self.chosen

        return F.contrib.cond(other.sum() > 0.01, lambda: scaled(0.5), lambda: scaled(-self.rate))


class Chooses(Piece):
    def hybrid_forward(self, F, x, other):
        return F.contrib.cond(other.sum() > 0.01, lambda: x * self.rate, lambda: x - other)


class RestoresMode(Piece):
    def hybrid_forward(self, F, x, other):
        before = autograd.set_training(False)
        x = F.Dropout(x, p=0.5)
        autograd.set_training(before)
        return F.Dropout(x, p=0.25)


class ReadsHelper(Piece):
    def __init__(self):
        super().__init__()
        self.config = types.SimpleNamespace(rate=1.0)

    def change(self, value):
        self.config.rate = value

    def hybrid_forward(self, F, x, other):
        return x * self.config.rate


class ReadsContainers(Piece):
    def __init__(self):
        super().__init__()
        self.table = ("rates", {"rates": [1.0]})

    def change(self, value):
        self.table[1]["rates"][0] = value

    def hybrid_forward(self, F, x, other):
        key, table = self.table
        return x * table[key][0]


class ReadsArray(Piece):
    def __init__(self):
        super().__init__()
        self.factors = np.ones(WIDTH)

    def change(self, value):
        self.factors[1:] = value

    def hybrid_forward(self, F, x, other):
        return x * nd.array(self.factors)


def _kinds(parent):
    return [each for child in parent.__subclasses__() for each in (child, *_kinds(child))]


PIECES = {kind.__name__: kind for kind in _kinds(Piece)}


class Chain(gluon.HybridBlock):
    def __init__(self, names):
        super().__init__()
        self.pieces = nn.HybridSequential()
        self.pieces.add(*(PIECES[name]() for name in names))
        self.head = nn.Dense(2, in_units=WIDTH)
        for parameter in self._collect_params_with_prefix().values():  # collect_params refuses Twins
            if parameter._data is None:
                parameter.initialize(default_init=mx.init.Uniform(1))

    def hybrid_forward(self, F, x, other):
        for piece in self.pieces:
            x = piece(x, other)
        return self.head(x)
