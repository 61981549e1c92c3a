"""What else is installed. Nothing here imports torch, so that ``reglue diagnose`` works when that is broken.

The old ``mxnet`` wheel and ours both own the folder ``mxnet``, and pip lets one overwrite the other.
"""

import json
import os
import sys

from reglue.core import settings

_NATIVE_LIBRARIES = ("libmxnet.so", "libmxnet.dylib", "libmxnet.dll")


def compiler_names() -> list[str]:
    """The C++ compilers that Inductor would look for."""
    return [chosen] if (chosen := settings.CXX.get()) else ["g++", "clang++", "cl"]


def has_old_files(folder: str) -> bool:
    """Whether a package folder holds files of the old wheel. This is cheap enough for every import."""
    return any(os.path.exists(os.path.join(folder, name)) for name in _NATIVE_LIBRARIES)


def conflict() -> str | None:
    """If the old wheel is anywhere on the import path, say so and what to type."""
    folders = [folder for entry in sys.path if has_old_files(folder := os.path.join(entry, "mxnet"))]
    if not folders:
        return None
    from importlib import metadata

    beside = metadata.distributions(path=[os.path.dirname(folder) for folder in folders])
    names = {each.name for each in beside if any(file.parts[0] == "mxnet" for file in each.files or ())}
    old = " ".join(sorted(names - {"reglue"})) or "mxnet"
    return (
        f"The old {old} package is installed in {folders[0]}, where it overwrites or hides reglue's files. Type:\n"
        f"    python -m pip uninstall --yes {old}\n"
        f"    python -m pip install --force-reinstall --no-deps {_source()}\n"
        "If a library requires mxnet, install the empty package in reglue's folder placeholder/ before it."
    )


def _source() -> str:
    """What pip installed us from. No index has the name, so it must not be asked for by name."""
    from importlib import metadata
    from shlex import quote

    for distribution in metadata.distributions(name="reglue"):
        if record := distribution.read_text("direct_url.json"):
            origin = json.loads(record)
            if vcs := origin.get("vcs_info"):
                return quote(f"{vcs['vcs']}+{origin['url']}@{vcs['commit_id']}")
            return ("--editable " if origin.get("dir_info", {}).get("editable") else "") + quote(origin["url"])
    return "PATH_TO_REGLUE"
