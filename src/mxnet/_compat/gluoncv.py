"""Lets GluonCV 0.10 be imported beside torch 2.

GluonCV has an optional half for PyTorch 1. Its ``__init__`` does without that half if torch is missing, but raises if
torch is newer, and reglue always brings a newer one. So its check is made to answer that the half is not available.

The check is bound in ``gluoncv`` before that imports ``mxnet``, and is called after it imports ``gluoncv.data``. The
import of ``gluoncv.data`` is therefore the moment to replace it, whichever package the program imported first.
Nothing else is changed, in GluonCV or in torch.
"""

import sys
from typing import Any


def _no_pytorch_half(*versions: Any, **more: Any) -> None:
    raise ImportError("GluonCV's PyTorch models need torch 1.")


class _ImportHook:
    """A finder that finds nothing."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> None:
        if name == "gluoncv.data" and "_require_pytorch_version" in (names := vars(sys.modules["gluoncv"])):
            names["_require_pytorch_version"] = _no_pytorch_half


def install() -> None:
    sys.meta_path.insert(0, _ImportHook)
