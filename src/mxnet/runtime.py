"""What this installation can do, under the names of MXNet's build options."""

import importlib.util
from collections import OrderedDict
from typing import NamedTuple, Self

import torch

from reglue.core import torch_private
from reglue.core.errors import MXNetError, suggestion

__all__ = ["Feature", "Features", "feature_list"]

_NEVER = "TENSORRT CPU_SSE4A JEMALLOC BLAS_ATLAS CAFFE SIGNAL_HANDLER DEBUG TVM_OP CUDA_RTC DIST_KVSTORE"
_WITH_AVX2 = "CPU_SSE CPU_SSE2 CPU_SSE3 CPU_SSE4_1 CPU_SSE4_2 CPU_AVX CPU_AVX2 SSE F16C"


class Feature(NamedTuple):
    """One capability, and whether it is there."""

    name: str
    enabled: bool

    def __repr__(self) -> str:
        return f"{'✔' if self.enabled else '✖'} {self.name}"


def feature_list() -> list[Feature]:
    """Return every feature. Most are those of the installed torch."""
    build, cuda = torch.__config__.show(), torch.version.cuda is not None
    enabled = {
        "CUDA": cuda,
        "CUDNN": cuda and torch.backends.cudnn.is_available(),
        "NCCL": cuda and torch.distributed.is_available() and torch.distributed.is_nccl_available(),
        **dict.fromkeys(_WITH_AVX2.split(), torch.backends.cpu.get_cpu_capability().startswith("AVX")),
        "OPENMP": torch.backends.openmp.is_available(),
        "BLAS_OPEN": "BLAS_INFO=open" in build,
        "BLAS_MKL": torch.backends.mkl.is_available(),
        "BLAS_APPLE": "BLAS_INFO=accelerate" in build,
        "LAPACK": torch_private.has_lapack(),
        "MKLDNN": torch.backends.mkldnn.is_available(),
        "OPENCV": importlib.util.find_spec("cv2") is not None,
        **dict.fromkeys(("PROFILER", "CXX14", "INT64_TENSOR_SIZE"), True),
        **dict.fromkeys(_NEVER.split(), False),
    }
    return [Feature(name, bool(value)) for name, value in enabled.items()]


class Features(OrderedDict[str, Feature]):
    """The features by name. There is one instance."""

    instance: "Self | None" = None

    def __new__(cls) -> Self:
        if cls.instance is None:
            cls.instance = super().__new__(cls)
            cls.instance.update({feature.name: feature for feature in feature_list()})
        return cls.instance

    def __repr__(self) -> str:
        return str(list(self.values()))

    def is_enabled(self, feature_name: str) -> bool:
        """Return whether the feature with this name, in either case, is there."""
        name = feature_name.upper()
        if name not in self:
            raise MXNetError(f"There is no feature {feature_name!r}.{suggestion(name, self)} There are {list(self)}.")
        return self[name].enabled
