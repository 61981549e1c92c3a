"""What the operator tables are made of. The recorder loads this under the real MXNet, so it uses only MXNet's API."""

import functools
import importlib
import zlib
from pathlib import Path

import numpy as np

import mxnet as mx

TABLES = Path(__file__).parent / "tables"


def uniform(shape, low=-1.0, high=1.0, dtype="float32"):
    """An input of evenly spread values. A bare shape stands for ``uniform(shape)``."""
    return lambda stream: stream.uniform(low, high, shape).astype(dtype)


def integers(shape, low, high, dtype="float32"):
    """An input of whole numbers from ``low`` up to, but without, ``high``."""
    return lambda stream: stream.randint(low, high, shape).astype(dtype)


def array(values, dtype="float32"):
    """An input with just these values."""
    return np.array(values, dtype)


@functools.cache
def _input_names(operator):
    arguments = mx.operator.get_operator_arguments(operator)
    return [name for name, kind in zip(arguments.names, arguments.types) if kind.startswith("NDArray")]


class Row:
    """One call. Inputs are given by position or by name, and the other keywords are attributes."""

    operator = family = None
    is_training = False
    out_like = ()

    def __init__(self, label, /, *inputs, **keywords):
        self.label, self._positional, self._keywords = label, inputs, keywords

    @property
    def id(self):
        return f"{self.operator}: {self.label}"

    @property
    def is_numpy(self):
        """Its operator belongs to ``mx.np`` or ``mx.npx``, and so runs on their arrays and under ``np_shape``."""
        return self.operator.startswith(("_np_", "_npi_", "_npx_"))

    def stream(self, purpose):
        """Random numbers that are the same on every machine and NumPy version."""
        return np.random.RandomState(zlib.crc32(f"{self.id}/{purpose}".encode()))

    @functools.cached_property
    def inputs(self):
        """The NumPy value of each input. Those given by position are called in0, in1 and so on."""
        given = {f"in{position}": each for position, each in enumerate(self._positional)}
        given |= {name: each for name, each in self._keywords.items() if name not in self.attrs}
        makers = {name: uniform(each) if isinstance(each, tuple) else each for name, each in given.items()}
        return {name: each(self.stream(name)) if callable(each) else each for name, each in makers.items()}

    @functools.cached_property
    def attrs(self):
        def is_input(name, value):
            return callable(value) or isinstance(value, np.ndarray) or name in _input_names(self.operator)

        return {name: value for name, value in self._keywords.items() if not is_input(name, value)}

    def call(self, F, operands, **more):
        """Apply the operator, from ``mx.nd`` or ``mx.sym``, to one operand for each of ``inputs``."""
        count = len(self._positional)
        named = dict(zip(list(self.inputs)[count:], operands[count:]))
        return _function(F, self.operator)(*operands[:count], **named, **self.attrs, **more)

    def training(self):
        """Run in training mode."""
        self.is_training = True
        return self


def _function(F, operator):
    module, _, rest = operator[1:].partition("_")
    if module in ("np", "npi", "npx"):
        return getattr(F.numpy._internal if module == "npi" else getattr(F, module), rest)
    if hasattr(F._internal, operator) or not operator.startswith("_"):
        return getattr(F._internal if operator.startswith("_") else F.op, operator)
    return getattr(getattr(F, module), rest)


class Case(Row):
    """A call that works. Unless a method says otherwise, it must give what the real MXNet gave."""

    tolerance = formula = difference = moments = None
    has_gradients = True

    def within(self, tolerance):
        """Allow this relative and absolute error, instead of the one for the dtype."""
        self.tolerance = tolerance
        return self

    def forward_only(self):
        """Leave gradients out, as where MXNet's backward pass is missing or crashes."""
        self.has_gradients = False
        return self

    def needs_out(self, *positions):
        """Eagerly, pass copies of these inputs as ``out``, without which MXNet cannot run the operator."""
        self.out_like = positions
        return self

    def computes(self, formula):
        """Expect ``formula(*inputs)``, in NumPy, and its finite differences. For where MXNet is wrong or cannot run."""
        self.formula = formula
        return self

    def differs(self, reason):
        """The comparison with MXNet must fail, for this reason."""
        self.difference = reason
        return self

    def draws(self, mean, variance):
        """The output is random, with these moments. Arrays of them apply along the output's leading axes."""
        self.moments = np.array(mean, float), np.array(variance, float)
        return self

    @property
    def is_recorded(self):
        return self.formula is None and self.moments is None

    def head_gradient(self, position, output):
        return self.stream(f"head{position}").uniform(0.5, 1.5, output.shape).astype(output.dtype)


class Rejects(Row):
    """A call that must raise an MXNetError whose text contains ``says``."""

    def __init__(self, label, /, *inputs, says, **keywords):
        super().__init__(label, *inputs, **keywords)
        self.says = says


class Cases(list):
    """The rows of one operator."""

    def __init__(self, operator, *rows):
        super().__init__(rows)
        for row in rows:
            row.operator = operator


def families():
    return sorted(path.stem for path in TABLES.glob("*.py"))


def rows_of(family):
    """The rows of every ``Cases`` that a table's module holds, directly or in a list."""
    rows = []
    for value in vars(importlib.import_module(f"operators.tables.{family}")).values():
        for table in value if type(value) is list else [value]:
            rows += table if isinstance(table, Cases) else []
    for row in rows:
        row.family = family
    ids = [row.id for row in rows]
    assert len(set(ids)) == len(ids), f"labels repeat: {sorted({each for each in ids if ids.count(each) > 1})}"
    return rows
