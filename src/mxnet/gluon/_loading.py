"""Pairing saved arrays with parameters, under any of the naming schemes that MXNet has had."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from mxnet._frontend.types import Contexts
from mxnet.gluon._parameter import Parameter
from mxnet.ndarray import utils
from reglue.core.errors import MXNetError, suggestion
from reglue.formats.files import Path
from reglue.formats.params import bare_name
from reglue.trace.values import CAPTURED_PREFIX

_LISTED = 8


class ParameterMismatch(MXNetError, AssertionError):
    """Saved arrays do not fit the parameters."""


class Options(NamedTuple):
    ctx: Contexts | None = None
    allow_missing: bool = False
    ignore_extra: bool = False
    cast_dtype: bool = False
    dtype_source: str = "current"


def read(filename: Path) -> dict[str, Any]:
    saved = utils.load(filename)
    if saved and not isinstance(saved, dict):
        raise ParameterMismatch(f"{os.fspath(filename)} holds a list of arrays, but parameters need names.")
    return dict(saved)


def without_kinds(saved: Mapping[str, Any]) -> dict[str, Any]:
    return {bare_name(name): array for name, array in saved.items()}


def common_prefix(names: Iterable[str]) -> str:
    return os.path.commonprefix(list(names))  # noqa: RUF071 (these are not paths)


def best_naming(
    by_path: Mapping[str, Parameter], by_name: Mapping[str, Parameter], prefix: str, saved: Mapping[str, Any]
) -> Mapping[str, Parameter]:
    """Return the parameters under whichever names the file uses."""
    stripped = {name.removeprefix(prefix): parameter for name, parameter in by_name.items()}
    best = max((by_path, by_name, stripped), key=lambda naming: len(naming.keys() & saved.keys()))
    if best.keys() >= saved.keys() or best.keys() <= saved.keys():
        return best
    return _renumbered(by_name, saved) or best


def _renumbered(by_name: Mapping[str, Parameter], saved: Iterable[str]) -> dict[str, Parameter] | None:
    """Pair names that differ only by the running numbers which a second instance of a model gets."""

    def ordered(names: Iterable[str]) -> list[tuple[list[str], list[int], str]]:
        shared = len(common_prefix(names).rpartition("_")[0])
        tails = ((name[shared:], name) for name in names)
        return sorted((re.split(r"\d+", t), [int(n) for n in re.findall(r"\d+", t)], name) for t, name in tails)

    ours, theirs = ordered(by_name), ordered(list(saved))
    if [pattern for pattern, _, _ in ours] != [pattern for pattern, _, _ in theirs]:
        return None
    return {their[2]: by_name[our[2]] for our, their in zip(ours, theirs)}


def without_captured(saved: Mapping[str, Any], wanted: Iterable[str]) -> dict[str, Any]:
    """Drop the constants that ``export`` saves beside the parameters, unless they are parameters here."""
    names = set(wanted)
    return {name: array for name, array in saved.items() if name in names or not name.startswith(CAPTURED_PREFIX)}


def assign(parameters: Mapping[str, Parameter], saved: Mapping[str, Any], source: str, options: Options) -> None:
    """Load all of ``saved``, or else none of it and say everything that is wrong."""
    saved = without_captured(saved, parameters)
    covered = {id(parameters[name]) for name in saved if name in parameters}
    missing = [name for name, parameter in parameters.items() if id(parameter) not in covered]
    extra = [name for name in saved if name not in parameters]
    unfit = []
    for name in saved.keys() & parameters.keys():
        try:
            parameters[name]._check_load(saved[name], options.ctx, options.cast_dtype)
        except AssertionError as error:
            unfit.append(str(error) if name == parameters[name].name else f"{name}: {error}")
    sections = {"These do not fit": sorted(unfit)}
    if not options.allow_missing:
        lines = [name + suggestion(name, extra) if i < _LISTED else name for i, name in enumerate(missing)]
        sections["These are missing from it (allow_missing=True skips them)"] = lines
    if not options.ignore_extra:
        sections["These are extra in it (ignore_extra=True skips them)"] = extra
    if any(sections.values()):
        report = [f"Cannot load the parameters in {source}."]
        for title, lines in sections.items():
            if lines:
                more = [f"and {len(lines) - _LISTED} more"] * (len(lines) > _LISTED)
                report.append("\n    ".join([f"  {title}:", *lines[:_LISTED], *more]))
        raise ParameterMismatch("\n".join(report))
    for name, array in saved.items():
        if name in parameters:
            parameters[name]._load_init(array, options.ctx, options.cast_dtype, options.dtype_source)
