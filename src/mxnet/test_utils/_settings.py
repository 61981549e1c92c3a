"""The surroundings of a test: its context, its environment, and what the machine has."""

import functools
import os
import platform
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from mxnet.util import getenv, setenv
from reglue.core import settings
from reglue.core.devices import Context, current_context, num_gpus

__all__ = [
    "DummyIter",
    "assert_exception",
    "default_context",
    "default_dtype",
    "discard_stderr",
    "environment",
    "get_im2rec_path",
    "has_tvm_ops",
    "is_aarch64_run",
    "is_cd_run",
    "is_op_runnable",
    "list_gpus",
    "retry",
    "set_default_context",
]


def default_context() -> Context:
    """Return the context that tests run on."""
    return current_context()


def set_default_context(ctx: Context) -> None:
    """Choose the context that this thread's tests run on."""
    Context._default_ctx.value = ctx


def default_dtype() -> Any:
    """Return float32."""
    return np.float32


def list_gpus() -> range:
    """Return the ids of the GPUs."""
    return range(num_gpus())


def get_im2rec_path(home_env: str = "MXNET_HOME") -> str:
    """Return the path of ``im2rec.py``: in the ``tools`` of the folder that the variable names, or else reglue's."""
    homes = [*filter(None, settings.passed_on([home_env]).values()), str(Path(__file__).parents[1])]
    return str(next(path for home in homes if (path := Path(home, "tools", "im2rec.py")).is_file()))


def has_tvm_ops() -> bool:
    """Return False: no operator is compiled by TVM."""
    return False


def is_op_runnable() -> bool:
    """Return True: every operator runs on every device that torch supports."""
    return True


def is_aarch64_run() -> bool:
    """Return whether this is a 64-bit ARM machine."""
    return platform.machine() == "aarch64"


def is_cd_run() -> bool:
    """Return whether the environment variable CD_JOB marks this as a release job."""
    return getenv("CD_JOB") == "1"


@contextmanager
def environment(*args: Any) -> Iterator[None]:
    """Set environment variables in a scope, from a name and a value or from a dict. None removes a variable."""
    if len(args) != 2 and not (len(args) == 1 and isinstance(args[0], Mapping)):
        raise ValueError(f"environment takes a name and a value, or one dict, but was given {args}.")
    wanted = args[0] if len(args) == 1 else {args[0]: args[1]}
    before = {name: getenv(name) for name in wanted}
    try:
        for name, value in wanted.items():
            setenv(name, value)
        yield
    finally:
        for name, value in before.items():
            setenv(name, value)


@contextmanager
def discard_stderr() -> Iterator[None]:
    """Drop what the process writes to its standard error within this scope."""
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        with open(os.devnull, "w") as sink:
            os.dup2(sink.fileno(), 2)
            yield
    finally:
        sys.stderr.flush()
        os.dup2(saved, 2)
        os.close(saved)


def retry(n: int) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Decorate a test that depends on chance, so that only ``n`` failed assertions in a row fail it."""
    if n < 1:
        raise ValueError(f"n must be at least 1, but it is {n}.")

    def decorate(test: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(test)
        def attempt(*args: Any, **kwargs: Any) -> Any:
            for _ in range(n - 1):
                try:
                    return test(*args, **kwargs)
                except AssertionError:
                    continue
            return test(*args, **kwargs)

        return attempt

    return decorate


def assert_exception(f: Callable[..., Any], exception_type: Any, *args: Any, **kwargs: Any) -> None:
    """Assert that ``f(*args, **kwargs)`` raises ``exception_type``."""
    try:
        f(*args, **kwargs)
    except exception_type:
        return
    raise AssertionError(f"{getattr(f, '__name__', f)} did not raise {exception_type}.")


class DummyIter:
    """Gives the first batch of another iterator for ever, so that a model can be timed without its data loading."""

    def __init__(self, real_iter: Any) -> None:
        self.real_iter, self.batch_size = real_iter, real_iter.batch_size
        self.provide_data, self.provide_label = real_iter.provide_data, real_iter.provide_label
        self.the_batch = next(real_iter)

    def __iter__(self) -> "DummyIter":
        return self

    def next(self) -> Any:
        """Return the same batch again."""
        return self.the_batch

    __next__ = next

    def reset(self) -> None:
        """Do nothing: there is no end to come back from."""
