"""Every environment variable that reglue reads. ``docs/environment.md`` says what each does.

Nothing here imports torch, so that ``reglue diagnose`` works when that is broken.
"""

import os
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

T = TypeVar("T")

KNOWN: list[str] = []


class EnvironmentVariable(Generic[T]):
    """It is read at each ``get``, since programs set ``os.environ`` after their imports. Empty counts as unset."""

    def __init__(self, name: str, parse: Callable[[str], T], default: T) -> None:
        self.name, self._parse, self._default = name, parse, default
        KNOWN.append(name)

    def get(self) -> T:
        text = os.environ.get(self.name, "").strip()
        try:
            return self._parse(text) if text else self._default
        except ValueError:
            raise ValueError(f"The environment variable {self.name} must be a number, but it is {text!r}.") from None

    def set(self, text: str) -> None:
        """Pass a value to a library that reads the variable itself."""
        os.environ[self.name] = text


def _flag(name: str, default: bool = False) -> EnvironmentVariable[bool]:
    return EnvironmentVariable(name, lambda text: text.lower() not in ("0", "false", "no", "off"), default)


def _text(name: str) -> EnvironmentVariable[str | None]:
    return EnvironmentVariable(name, str, None)


def _integer(name: str) -> EnvironmentVariable[int | None]:
    return EnvironmentVariable(name, int, None)


# Computing
ENFORCE_DETERMINISM = _flag("MXNET_ENFORCE_DETERMINISM")
ELIMINATE_COMMON_EXPR = _flag("MXNET_ELIMINATE_COMMON_EXPR", True)
ENABLE_CUDA_GRAPHS = _flag("MXNET_ENABLE_CUDA_GRAPHS")
OPTIMIZER_AGGREGATION_SIZE = _integer("MXNET_OPTIMIZER_AGGREGATION_SIZE")
UPDATE_ON_KVSTORE = _flag("MXNET_UPDATE_ON_KVSTORE", True)
SUBGRAPH_BACKEND = _text("MXNET_SUBGRAPH_BACKEND")
GPU_AS_CPU = _flag("REGLUE_GPU_AS_CPU")
CACHE = _text("REGLUE_CACHE")
XDG_CACHE_HOME = _text("XDG_CACHE_HOME")
# Other libraries read these. They change which kernel is the fastest.
INSTRUCTION_LIMITS = list(
    map(_text, ("ATEN_CPU_CAPABILITY", "MKL_CBWR", "MKL_ENABLE_INSTRUCTIONS", "ONEDNN_MAX_CPU_ISA"))
)
CXX = _text("CXX")

# Messages
FULL_TRACEBACK = _flag("REGLUE_FULL_TRACEBACK")
STORAGE_FALLBACK_LOG_VERBOSE = _flag("MXNET_STORAGE_FALLBACK_LOG_VERBOSE", True)
PROFILER_AUTOSTART = _flag("MXNET_PROFILER_AUTOSTART")

# Downloads
HOME = _text("MXNET_HOME")
GLUON_REPO = _text("MXNET_GLUON_REPO")
APPDATA = _text("APPDATA")

# Several workers
DIST_TIMEOUT = EnvironmentVariable("REGLUE_DIST_TIMEOUT", float, 300.0)
WORLD_SIZE = _integer("WORLD_SIZE")
LOCAL_RANK = _integer("LOCAL_RANK")
RESTART_COUNT = _integer("TORCHELASTIC_RESTART_COUNT")
DMLC_ROLE = _text("DMLC_ROLE")
DMLC_NUM_WORKER = _integer("DMLC_NUM_WORKER")
DMLC_WORKER_ID = _integer("DMLC_WORKER_ID")
DMLC_RANK = _integer("DMLC_RANK")
DMLC_PS_ROOT_URI = _text("DMLC_PS_ROOT_URI")
DMLC_PS_ROOT_PORT = _integer("DMLC_PS_ROOT_PORT")
DMLC_INTERFACE = _text("DMLC_INTERFACE")
OTHER_LAUNCHERS = _integer("HOROVOD_SIZE"), _integer("OMPI_COMM_WORLD_SIZE"), _integer("PMI_SIZE")

# Written, for other libraries
INTERFACES = _text("GLOO_SOCKET_IFNAME"), _text("NCCL_SOCKET_IFNAME")
ORT_DISABLE_TELEMETRY = _flag("ORT_DISABLE_TELEMETRY")
CUBLAS_WORKSPACE_CONFIG = _text("CUBLAS_WORKSPACE_CONFIG")


def passed_on(names: Iterable[str]) -> dict[str, str]:
    """Those of the variables that are set, for a caller whose user names them."""
    return {name: os.environ[name] for name in names if name in os.environ}


def in_force() -> dict[str, str]:
    """The variables that are set and may matter, for a bug report."""
    families = ("MXNET_", "REGLUE_", "OMP_", "MKL_", "CUDA_VISIBLE_DEVICES")
    return {name: value for name, value in sorted(os.environ.items()) if name.startswith(families)}
