"""What ``reglue run`` puts back. The values are those of Python 3.7 and NumPy 1.19."""

import ast

import pytest

from processes import last_line

IMPORTS = """
import array, base64, collections, fractions, inspect, io, json, pickle, random, threading, time, unittest
from html.parser import HTMLParser
from xml.etree import ElementTree
import numpy as np
"""
RESTORE = "import reglue.legacy; reglue.legacy.restore()\n"
EXPRESSIONS = {
    "isinstance({}, collections.Mapping), isinstance([], collections.Iterable)": (True, True),
    "tuple(inspect.getargspec(lambda a, b=2, *c, **d: 0))": (["a", "b"], "c", "d", (2,)),
    "inspect.formatargspec(*inspect.getargspec(lambda a, b=2, *c, **d: 0))": "(a, b=2, *c, **d)",
    "type(time.clock()).__name__": "float",
    "fractions.gcd(12, 18), fractions.gcd(12, -18)": (6, -6),
    "base64.decodestring(base64.encodestring(b'a'))": b"a",
    "array.array('B', [1]).tostring()": b"\1",
    "[each.tag for each in ElementTree.fromstring('<a><b/></a>').getchildren()]": ["b"],
    "len(ElementTree.fromstring('<a><b/><c><b/></c></a>').getiterator('b'))": 2,
    "HTMLParser().unescape('&amp;')": "&",
    "threading.current_thread().isAlive()": True,
    "unittest.TestCase().assertEquals(1, 1)": None,
    "json.loads('[1]', encoding='utf-8')": [1],
    "sorted(random.sample({1, 2}, 2)), random.randint(3.0, 3.0)": ([1, 2], 3),
    "random.seed(np.int64(5)) or random.random()": 0.6229016948897019,
    "open('text', 'w').close() or open('text', 'rU').read()": "",
    "__import__('imp').new_module('a').__name__": "a",
    "np.zeros(1, np.float).dtype.name, np.int is int, int(np.product([2, 3]))": ("float64", True, 6),
    "np.fromstring(b'\\1\\2', np.uint8).tolist(), np.fromstring('1 2', int, sep=' ').tolist()": ([1, 2], [1, 2]),
    "np.fromstring(b'\\1', np.uint8).flags.writeable": True,
    "np.arange(2, dtype='u1').tostring(), np.uint8(3).tostring()": (b"\0\1", b"\3"),
    "np.array([[1, 5], [2, 9]]).ptp(axis=1).tolist()": [4, 7],
    "np.array([1], '<u2').newbyteorder().tolist()": [256],
    "(x := np.zeros((2, 2), int)).itemset(3, 7) or x.itemset((0, 1), 5) or x.tolist()": [[0, 5], [0, 7]],
    "np.reshape(np.arange(2), newshape=(2, 1)).shape": (2, 1),
    "int(np.percentile([1, 2, 9], 60, interpolation='lower'))": 2,
    "np.histogram([0, 1], 2, normed=True)[0].tolist()": [1.0, 1.0],
    "np.lib.pad([1], 1).tolist(), np.lib.function_base.diff([1, 3]).tolist()": ([0, 1, 0], [2]),
    "np.cast['int8']([1.5]).tolist(), np.nbytes[np.float32]": ([1], 4),
    "np.find_common_type([np.float32], [np.int64, np.float64]).name": "float32",
    "np.issubsctype(np.zeros(1), np.floating), np.sctype2char(np.int8)": (True, "b"),
    "np.in1d([[1, 2]], [2]).tolist(), float(np.trapz([1, 3]))": ([False, True], 2.0),
    "pickle.loads(pickle.dumps(np.reshape)) is np.reshape": True,
    "float(np.ones(1)), int(np.ones((1, 1))), '%.1f' % np.ones(1), float(np.matrix(2))": (1.0, 1, "1.0", 2.0),
    "value('float(np.ones(2))')[:9], value('setattr(np.ndarray, \"a\", 1)')[:9]": ("TypeError", "TypeError"),
    "np.array([[1], [2, 3]]).tolist(), np.asarray([np.ones(1), np.ones(2)]).shape": ([[1], [2, 3]], (2,)),
    "value('np.array([[1], [2, 3]], dtype=float)')[:10]": "ValueError",
    "np.save('ragged', [[1], [2, 3]]) or np.load('ragged.npy', allow_pickle=True).tolist()": [[1], [2, 3]],
    "np.array([1], copy=False).tolist()": [1],
    "bool(np.ones(0)), bool(np.ones(1)), value('bool(np.ones(2))')[:10]": (False, True, "ValueError"),
    # mx.np finds NumPy's functions in a table.
    "type(np.reshape(__import__('mxnet').np.ones(2), (2, 1))).__module__.split('.')[0]": "mxnet",
}


@pytest.fixture(scope="module")
def values(tmp_path_factory):
    program = f"""
        def value(text):
            try:
                return eval(text, globals())
            except Exception as error:
                return repr(error)
        print({{text: value(text) for text in {list(EXPRESSIONS)}}})
    """
    return ast.literal_eval(last_line(program, tmp_path_factory.mktemp("legacy"), IMPORTS + RESTORE))


@pytest.mark.parametrize("text", EXPRESSIONS)
def test_gives_what_it_used_to(text, values):
    assert values[text] == EXPRESSIONS[text]


def test_importing_mxnet_restores_nothing():
    program = "import collections; print('Mapping' in vars(collections), 'asscalar' in vars(np))"
    assert last_line(program) == "False False"
