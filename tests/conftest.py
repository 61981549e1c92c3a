import pytest

import mxnet as mx


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", choices=["cpu", "gpu"], help="where tests that take `device` run")


@pytest.fixture
def device(request):
    """The context that --device names, as the default context."""
    with mx.Context(request.config.getoption("--device")) as ctx:
        yield ctx
