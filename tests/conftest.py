import os
import tempfile

import pytest

import mxnet as mx
from reglue import tune
from reglue.ops import convolving, multiplying


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", choices=["cpu", "gpu"], help="where tests that take `device` run")


def pytest_configure(config):
    folder = tempfile.TemporaryDirectory()
    config.add_cleanup(folder.cleanup)
    os.environ["REGLUE_CACHE"] = folder.name  # timings under the load of a test run must not stand for the machine
    if config.getoption("--device") == "gpu":
        os.environ["NVIDIA_TF32_OVERRIDE"] = "0"  # the tolerances are for float32, and TF32 keeps ten bits
        if not mx.context.num_gpus():
            raise pytest.UsageError("--device gpu needs a GPU, and torch sees none.")


@pytest.fixture
def device(request):
    """The context that --device names, as the default context."""
    with mx.Context(request.config.getoption("--device")) as ctx:
        yield ctx


@pytest.fixture
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def prefer(monkeypatch):
    """Name variants, which are then taken wherever they apply. Each call returns the list of those that were taken."""

    def forget():
        convolving._for_training.cache_clear()
        multiplying._variant.cache_clear()

    def choose(*names):
        taken = []

        def fastest(key, variants, trials, always=False):
            taken.append(next((each for each in names if each in variants), variants[0]))
            return taken[-1]

        forget()
        monkeypatch.setattr(tune, "fastest", fastest)
        return taken

    yield choose
    forget()
