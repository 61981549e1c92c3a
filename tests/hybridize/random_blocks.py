"""A Hypothesis strategy for blocks made of random operators, indexing, writes, loops and nested blocks."""

import functools
from typing import NamedTuple

from hypothesis import strategies as st

import mxnet as mx
from mxnet import autograd, gluon, nd


class Step(NamedTuple):
    """Computes a new value from two earlier ones, ``a`` and ``b``."""

    kind: str
    a: int
    b: int
    detail: object


def assign(target, key, value):
    result = target * 1
    result[key] = value
    return result


def add_in_place(target, key, value):
    result = target * 1
    alias = result
    result[key] += value
    result *= 0.5
    return alias


def paused(F, a):
    with autograd.pause():
        frozen = F.tanh(a)
    return a * frozen


def scan(F, a, b):
    rows, state = F.contrib.foreach(lambda row, total: (row * total, F.tanh(total + row)), a, a[-1] * 0.5)
    return rows + state


KINDS = {
    "tanh": lambda F, a, b, _: F.tanh(a),
    "relu": lambda F, a, b, _: a.relu(),
    "softmax": lambda F, a, b, axis: F.softmax(a, axis=axis),
    "negate": lambda F, a, b, _: 1 - -a,
    "scale": lambda F, a, b, number: a * number + 1,
    "add": lambda F, a, b, _: a + b,
    "subtract": lambda F, a, b, _: a - b,
    "multiply": lambda F, a, b, _: a * b,
    "divide": lambda F, a, b, _: a / (b * b + 1),
    "maximum": lambda F, a, b, _: F.maximum(a, b),
    "mask": lambda F, a, b, _: a * (b > 0.3),
    "strict": lambda F, a, b, _: F.elemwise_add(a, b),
    "eager_call": lambda F, a, b, _: nd.sigmoid(a) + nd.array([2]),
    "sum": lambda F, a, b, axis: a.sum(axis=axis),
    "mean": lambda F, a, b, axis: F.mean(a, axis=axis, keepdims=True),
    "transpose": lambda F, a, b, _: F.transpose(a),
    "flatten": lambda F, a, b, _: a.reshape((0, -1)),
    "expand": lambda F, a, b, axis: a.expand_dims(axis),
    "concat": lambda F, a, b, axis: F.concat(a, b, dim=axis),
    "split": lambda F, a, b, axis: F.split(a, num_outputs=2, axis=axis)[1],
    "through_integers": lambda F, a, b, _: (a * 4).astype("int32").astype(a.dtype),
    "stop": lambda F, a, b, _: F.BlockGrad(a) + a.detach(),
    "pause": lambda F, a, b, _: paused(F, a),
    "dropout": lambda F, a, b, _: F.Dropout(a, p=0.3),
    "read_shape": lambda F, a, b, _: a / len(a) + a.shape[-1],
    "read_mode": lambda F, a, b, _: a * 2 if autograd.is_training() else a - 1,
    "index": lambda F, a, b, key: a[key],
    "fill": lambda F, a, b, key: assign(a, key, 0.25),
    "assign": lambda F, a, b, key: assign(a, key, b),
    "add_in_place": lambda F, a, b, key: add_in_place(a, key, b.mean()),
    "foreach": lambda F, a, b, _: scan(F, a, b),
    "cond": lambda F, a, b, _: F.contrib.cond(b.sum() > 0.1, lambda: a * 2, lambda: F.sin(a)),
}

bounds = st.none() | st.integers(-3, 3)
slices = st.builds(slice, bounds, bounds, st.sampled_from([None, None, 2, -1, -2]))
basic_items = st.integers(-2, 2) | slices | st.just(slice(None)) | st.none() | st.just(Ellipsis)


def keys(lists):
    return st.lists(basic_items | st.sampled_from(lists), min_size=1, max_size=3).map(tuple)


axes = st.integers(-2, 2)
DETAILS = {
    **dict.fromkeys(["softmax", "sum", "mean", "expand", "concat", "split"], axes),
    # Which of two writes to one element wins is undefined, so a write names each element once.
    **dict.fromkeys(["fill", "assign", "add_in_place"], keys([[0], [-1], [[0]]])),
    "index": keys([[0], [0, -1], [[-1], [0]]]),
    "scale": st.sampled_from([0.5, -1.5, 2]),
}


class Recipe(NamedTuple):
    steps: tuple
    outputs: tuple


class RandomBlock(gluon.HybridBlock):
    def __init__(self, recipe):
        super().__init__()
        self.recipe = recipe
        with self.name_scope():
            self.gain = self.params.get("gain", shape=(1,), init=mx.init.Constant(0.7))
            for number, step in enumerate(recipe.steps):
                if step.kind == "dense":
                    self.register_child(gluon.nn.Dense(3, flatten=False), str(number))
                elif step.kind == "block":
                    self.register_child(RandomBlock(step.detail), str(number))

    def hybrid_forward(self, F, x, y, gain):
        values = [x, y, gain]
        for number, (kind, a, b, detail) in enumerate(self.recipe.steps):
            if kind == "dense":
                values.append(self._children[str(number)](values[a]))
            elif kind == "block":
                values.append(self._children[str(number)](values[a], y=values[b])[-1])
            else:
                values.append(KINDS[kind](F, values[a], values[b], detail))
        return [values[position] for position in self.recipe.outputs]


def draw_recipe(draw, shapes, depth=0):
    """Most steps fit the shapes, so that the later ones are reached. Returns the recipe and its last shape."""
    shapes, steps = [*shapes, (1,)], []
    for _ in range(draw(st.integers(1, 4 if depth else 9))):
        kind = draw(st.sampled_from([*KINDS, "index", "assign", "dense", *["block"] * (depth < 2)]))
        a, b = (len(shapes) - 1 - draw(st.integers(0, len(shapes) - 1)) for _ in range(2))
        detail, shape = draw(DETAILS.get(kind, st.none())), None
        if kind == "block":
            detail, shape = draw_recipe(draw, [shapes[a], shapes[b]], depth + 1)
        else:
            shape = result_shape(kind, shapes[a], shapes[b], detail)
        if shape is not None or draw(st.integers(0, 15)) == 15:
            steps.append(Step(kind, a, b, detail))
            shapes.append(shape or (1,))
    everything = range(len(shapes))
    some = draw(st.lists(st.sampled_from(everything), max_size=2))
    return Recipe(tuple(steps), (*(everything if draw(st.booleans()) else some), len(shapes) - 1)), shapes[-1]


def result_shape(kind, a, b, detail):
    if kind == "dense":
        return (*a[:-1], 3)
    try:
        result = KINDS[kind](nd, nd.ones(a), nd.ones(b), detail)
    except mx.MXNetError:
        return None
    return result.shape if result.size and result.ndim < 5 else None


def all_steps(recipe):
    return functools.reduce(lambda n, s: n + [s] + (all_steps(s.detail) if s.kind == "block" else []), recipe.steps, [])


@st.composite
def blocks_and_shapes(draw):
    """A recipe, and the shapes of two inputs for each of several calls."""
    sizes = st.integers(1, 4)
    batch, *rest = draw(st.lists(sizes, min_size=1, max_size=3))
    other = draw(st.sampled_from([rest, [1] * len(rest), rest[:1]]))
    first = (batch, *rest), (batch, *other)
    resized = draw(sizes)
    odd = tuple(draw(st.lists(sizes, min_size=1, max_size=3)))
    return draw_recipe(draw, first)[0], [first, ((resized, *rest), (resized, *other)), (odd, first[1])]
