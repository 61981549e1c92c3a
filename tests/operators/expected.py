"""What a case must give: the values that were recorded from MXNet, one JSON line each, or those of its formula."""

import functools
import json
import zlib
from pathlib import Path

import numpy as np

from operators.modes import Result, as_list, variables_of

RECORDED = Path(__file__).parent / "recorded"


def fingerprint(case):
    """Changes with the row, so that an outdated recording is noticed."""
    inputs = [(name, x.dtype.name, x.shape, x.astype(float).round(3).tolist()) for name, x in case.inputs.items()]
    return zlib.crc32(json.dumps([inputs, case.attrs, case.is_training, case.has_gradients]).encode())


def _encode(values):
    flat = values.reshape(-1)
    shortest = [float(str(each)) for each in flat] if values.dtype.kind == "f" else flat.tolist()
    return [values.dtype.name, values.shape, shortest]


def _decode(stored):
    dtype, shape, flat = stored
    return np.array(flat, dtype).reshape(shape)


def line_for(case, plain, differentiated):
    """The record of a run without gradients and, unless that is None, of one with them."""

    def changed(result):
        return {k: _encode(x) for k, x in result.inputs.items() if not np.array_equal(x, case.inputs[k], True)}

    record = {"id": case.id, "row": fingerprint(case), "outputs": list(map(_encode, plain.outputs))}
    record["writes"] = changed(plain)
    if differentiated is not None:
        record["gradients"] = {name: _encode(values) for name, values in differentiated.gradients.items()}
        record["writes_with_backward"] = changed(differentiated)
    return json.dumps({key: value for key, value in record.items() if value != {}}, separators=(",", ":"))


@functools.cache
def _records(family):
    path = RECORDED / f"{family}.jsonl"
    return {record["id"]: record for record in map(json.loads, path.read_text().splitlines() if path.exists() else ())}


def _recorded(case, with_gradients):
    record = _records(case.family).get(case.id, {})
    if record.get("row") != fingerprint(case):
        raise LookupError(f"This row is new or has changed. Under MXNet, run tests/operators/record.py {case.family}")
    writes = record.get("writes_with_backward" if with_gradients else "writes", {})
    return Result(
        list(map(_decode, record["outputs"])),
        {name: _decode(stored) for name, stored in record.get("gradients", {}).items() if with_gradients},
        case.inputs | {name: _decode(stored) for name, stored in writes.items()},
    )


def _computed(case, with_gradients, step=1e-6):
    outputs = [np.asarray(each) for each in as_list(case.formula(*case.inputs.values()))]
    heads = [case.head_gradient(position, output) for position, output in enumerate(outputs)]
    wide = {name: x.astype(float) if x.dtype.kind == "f" else x for name, x in case.inputs.items()}

    def loss(name, index, offset):
        moved = wide[name].copy()
        moved[index] += offset
        return sum(np.sum(y * head) for y, head in zip(as_list(case.formula(*(wide | {name: moved}).values())), heads))

    gradients = {name: np.zeros_like(case.inputs[name]) for name in (variables_of(case) if with_gradients else ())}
    for name, gradient in gradients.items():
        for index in np.ndindex(gradient.shape):
            gradient[index] = (loss(name, index, step) - loss(name, index, -step)) / (2 * step)
    return Result(outputs, gradients, case.inputs)


@functools.cache
def expected(case, with_gradients):
    return (_recorded if case.formula is None else _computed)(case, with_gradients)
