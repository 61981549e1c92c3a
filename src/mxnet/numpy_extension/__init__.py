"""What NumPy lacks, for ``mx.np`` arrays: the operators of neural networks, contexts and files. This is ``mx.npx``."""

# mypy: implicit-reexport

from typing import TYPE_CHECKING, Any

from mxnet._frontend import functions as _functions
from mxnet.context import Context, cpu, cpu_pinned, current_context, gpu, gpu_memory_info, num_gpus
from mxnet.ndarray.ndarray import waitall
from mxnet.numpy._types import ndarray as _ndarray
from mxnet.numpy_extension import image, random, utils
from mxnet.numpy_extension.utils import load, save
from mxnet.util import get_cuda_compute_capability, is_np_array, is_np_shape, reset_np, set_np

if TYPE_CHECKING:
    from mxnet._stubs.numpy_extension import *

_functions.populate(globals(), _ndarray, "npx")

if not TYPE_CHECKING:  # a type checker would accept any name

    def __getattr__(name: str) -> Any:
        _functions.missing(globals(), name)
