"""mypy accepts correct programs, and catches each mistake marked ``# type: ignore[code]`` with that code.

The other files in this folder are those programs. They are checked, and never run.
"""

import subprocess
import sys
from importlib import resources
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def test_mypy_finds_the_marked_mistakes_and_no_others():
    programs = sorted(path for path in HERE.glob("*.py") if path != Path(__file__))
    command = [sys.executable, "-m", "mypy", "--config-file", HERE / "mypy.ini", *programs]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("package", ["mxnet", "reglue"])
def test_package_declares_its_types(package):
    assert (resources.files(package) / "py.typed").is_file()
