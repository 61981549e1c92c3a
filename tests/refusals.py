"""Bad input ends in a Python exception whose text names the file or the cause."""

from contextlib import contextmanager

import pytest

import mxnet as mx
from mxnet import nd

ERRORS = (mx.MXNetError, RuntimeError, ValueError, TypeError, IndexError, AssertionError, OSError)


def cases(table):
    return pytest.mark.parametrize("case", table)


def mentions(error, *facts):
    """Is any fact in the text? A fact is a word or a shape; case, spaces and brackets are free."""
    text = str(error).lower().replace(" ", "")
    forms = [
        form
        for fact in facts
        for form in ([sep.join(map(str, fact)) for sep in ",x"] if isinstance(fact, tuple) else [fact])
    ]
    return any(form.lower().replace(" ", "") in text for form in forms)


@contextmanager
def refused(*facts, kind=ERRORS):
    """The block must raise an error that mentions at least one of the facts."""
    with pytest.raises(kind) as caught:
        yield
    assert mentions(caught.value, *facts), f"none of {facts} is in: {str(caught.value)[-600:]}"


def table():
    return nd.array([[0, 1], [2, 3], [4, 5]])
