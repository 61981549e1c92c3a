import pytest

import mxnet as mx


@pytest.fixture(autouse=True)
def numpy_mode():
    with mx.np_shape(), mx.np_array():
        yield
