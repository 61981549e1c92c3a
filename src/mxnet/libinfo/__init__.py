"""The version. MXNet also found its native library here, but there is none.

This is a package so that it survives when the old wheel is installed over ours: it then wins over that wheel's
``libinfo.py``, which the old code imports first of all, and can tell the user what happened.
"""

from pathlib import Path
from typing import NoReturn

from reglue.core import installation
from reglue.core.errors import MXNetError

if installation.has_old_files(str(Path(__file__).parents[1])):
    raise ImportError(installation.conflict())

__all__ = ["__version__", "find_conf_path", "find_include_path", "find_lib_path"]

__version__ = "1.9.1"  # the level of the API, which clients check; reglue.__version__ is ours


def find_lib_path(prefix: str = "libmxnet") -> NoReturn:
    """Raise an error: there is no native library."""
    raise MXNetError(
        f"There is no {prefix}, and so no C API or headers: reglue is Python on PyTorch. "
        "Write an operator with mx.operator.CustomOp, or export the model to ONNX to run it from another language."
    )


find_conf_path = find_include_path = find_lib_path
