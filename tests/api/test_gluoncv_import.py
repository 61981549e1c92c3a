"""A package that starts as GluonCV does is imported, before or after mxnet. ``make clients`` has the real one."""

import subprocess
import sys

import pytest
import torch

PACKAGE = """
def _require_pytorch_version(low, high):
    raise RuntimeError("torch is too new")

import mxnet
from . import data
try:
    _require_pytorch_version("1.4.0", "2.0.0")
except ImportError:
    pass
"""


@pytest.mark.parametrize("order", ["mxnet, gluoncv", "gluoncv, mxnet"])
def test_either_may_be_imported_first(order, tmp_path):
    (tmp_path / "gluoncv").mkdir()
    (tmp_path / "gluoncv" / "__init__.py").write_text(PACKAGE)
    (tmp_path / "gluoncv" / "data.py").touch()
    code = f"import {order}, torch; assert torch.__version__ == {str(torch.__version__)!r}"
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
