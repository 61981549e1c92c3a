"""Contexts: MXNet's names for the places where arrays live."""

import functools
import re
import threading
from typing import Any, Self

import torch

from reglue.core import gpus, settings
from reglue.core.errors import MXNetError, MXNetValueError

_CPU = torch.device("cpu")


class _CurrentContext(threading.local):
    value: "Context"

    def __init__(self) -> None:
        self.outer: list[Context] = []


class _ContextType(type):
    @property
    def default_ctx(cls) -> "Context":
        """The context in which this thread makes new arrays."""
        return current_context()

    @default_ctx.setter
    def default_ctx(cls, ctx: "Context") -> None:
        Context._default_ctx.value = ctx


class Context(metaclass=_ContextType):
    """A device. As a ``with`` scope, it is where new arrays go. ``cpu(1)`` is not ``cpu(0)``.

    Args:
        device_type: "cpu", "gpu", "cpu_pinned" or "cpu_shared", or a context to copy. ``mx.cpu()`` and ``mx.gpu()`` are
            the usual way to make one.
        device_id: The number of the device.

    Example:
        >>> with mx.Context("cpu", 1):
        ...     x = nd.ones(2)
        >>> x.context, mx.current_context()
        (cpu(1), cpu(0))
    """

    devtype2str = {1: "cpu", 2: "gpu", 3: "cpu_pinned", 5: "cpu_shared"}
    devstr2type = {name: code for code, name in devtype2str.items()}
    _default_ctx = _CurrentContext()

    def __init__(self, device_type: "str | Context", device_id: int = 0) -> None:
        if isinstance(device_type, Context):
            device_id, device_type = device_type.device_id, device_type.device_type
        if device_type not in self.devstr2type:
            raise MXNetValueError(f"Unknown device type {device_type!r}. The choices are {list(self.devstr2type)}.")
        if device_type == "gpu" and settings.GPU_AS_CPU.get():
            device_type = "cpu"
        self.device_typeid: int = self.devstr2type[device_type]
        self.device_id: int = device_id

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read the form that ``str`` gives, such as ``gpu(1)``."""
        match = re.fullmatch(r"(\w+)\((\d+)\)", text)
        if match is None:
            raise ValueError(text)
        return cls(match[1], int(match[2]))

    @property
    def device_type(self) -> str:
        return self.devtype2str[self.device_typeid]

    @property
    def device(self) -> torch.device:
        """The torch device. Naming a GPU is free; this is where a missing one is noticed."""
        if self.device_typeid != 2:
            return _CPU
        if self.device_id >= (count := num_gpus()):
            advice = (
                "" if torch.version.cuda else " This torch has no CUDA; pytorch.org says how to install one that has."
            )
            raise MXNetError(f"{self} does not exist: torch sees {count} GPUs.{advice}")
        gpus.in_use.add(self.device_id)
        return torch.device("cuda", self.device_id)

    @property
    def is_pinned(self) -> bool:
        """Whether a copy to here goes to page-locked memory, which a GPU reads faster."""
        return self.device_typeid == 3 and gpus.can_pin()

    def is_beside(self, other: "Context") -> bool:
        """Whether both use the same copy of a parameter, as ``cpu(0)`` and a loader's ``cpu_shared(0)`` do."""
        return self.device_id == other.device_id and (self.device_typeid == 2) == (other.device_typeid == 2)

    def empty_cache(self) -> None:
        """Hand the GPU memory that no array uses back to the driver."""
        if self.device_typeid == 2:
            with torch.cuda.device(self.device):
                torch.cuda.empty_cache()

    def __hash__(self) -> int:
        return self.device_id * 8 + self.device_typeid

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Context)
            and self.device_typeid == other.device_typeid
            and self.device_id == other.device_id
        )

    def __str__(self) -> str:
        return f"{self.device_type}({self.device_id})"

    def __repr__(self) -> str:
        return str(self)

    def __enter__(self) -> Self:
        current = self._default_ctx
        current.outer.append(current.value)
        current.value = self
        return self

    def __exit__(self, ptype: Any, value: Any, trace: Any) -> None:
        self._default_ctx.value = self._default_ctx.outer.pop()


CPU = _CurrentContext.value = Context("cpu")


def current_context() -> Context:
    """Return the context of the innermost ``with`` scope, or ``cpu(0)``."""
    return Context._default_ctx.value


def num_gpus() -> int:
    """Return the number of CUDA devices that torch can use. Where the CPU stands in for them, it counts as one."""
    return 1 if settings.GPU_AS_CPU.get() else torch.cuda.device_count()


@functools.cache
def has_bfloat16() -> bool:
    """Whether this CPU multiplies bfloat16 with instructions of its own."""
    features = torch.cpu.get_capabilities()
    return torch.backends.mkldnn.is_available() and any(map(features.get, ("avx512_bf16", "amx_bf16", "bf16")))
