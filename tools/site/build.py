"""Build the manual and the API reference into build/site. Run it as `make docs`.

The pages keep their places in the repository, so that one link works both there and on the site. The reference is read
from the imported package, since many of its functions are made at run time.
"""

import functools
import importlib
import inspect
import re
import shutil
import sys
from pathlib import Path

from sphinx.cmd.build import main as sphinx

ROOT = Path(__file__).parents[2]
SOURCE, SITE = ROOT / "build/site-source", ROOT / "build/site"
PROPERTIES = property, functools.cached_property
# A name that several modules offer is described under the first.
SECTIONS = {
    "Arrays and symbols": """ndarray ndarray.random ndarray.linalg ndarray.sparse ndarray.image ndarray.contrib symbol
        symbol.contrib executor autograd operator context random name attribute numpy numpy.linalg numpy.random
        numpy_extension""",
    "Gluon": """gluon gluon.nn gluon.rnn gluon.loss gluon.utils gluon.data gluon.data.vision
        gluon.data.vision.transforms gluon.model_zoo.vision gluon.contrib.nn gluon.contrib.cnn gluon.contrib.rnn
        gluon.contrib.data gluon.contrib.estimator""",
    "Training": "optimizer lr_scheduler initializer metric kvstore contrib.amp module model callback monitor rnn",
    "Data": "io recordio image contrib.text.vocab contrib.text.embedding",
    "Tools": "debug visualization profiler contrib.quantization onnx contrib.onnx runtime util test_utils",
}


def is_ours(thing):
    return (getattr(thing, "__module__", None) or "").partition(".")[0] in ("mxnet", "reglue")


def public_things(module):
    """Classes first. A helper that the module has only imported is left out."""
    exported = getattr(module, "__all__", None)
    things = {
        name: thing
        for name, thing in vars(module).items()
        if not name.startswith("_") and (inspect.isclass(thing) or inspect.isroutine(thing)) and is_ours(thing)
        if (name in exported if exported else thing.__module__.startswith(module.__name__))
    }
    return sorted(things.items(), key=lambda item: (not inspect.isclass(item[1]), item[0].lower()))


def describe_class(name, cls, listed):
    """What it inherits from a class without an entry counts as its own."""
    bases = [base for base in cls.__mro__[1:] if base in listed]
    own = [base for base in cls.__mro__ if is_ours(base) and not any(issubclass(each, base) for each in bases)]
    members = {
        member
        for base in own
        for member, thing in vars(base).items()
        if not member.startswith("_") and (inspect.isroutine(thing) or isinstance(thing, property))
        if thing.__doc__ or not any(hasattr(each, member) for each in bases)  # an override that has nothing to add
    }
    parts = [f".. autoclass:: {name}"]
    if bases:
        parts.append(f"A subclass of :class:`~{listed[bases[0]]}`.")
    for member in sorted(members, key=str.lower):
        thing = inspect.getattr_static(cls, member)
        kind = "property" if isinstance(thing, PROPERTIES) else "method" if inspect.isroutine(thing) else "attribute"
        parts.append(f".. auto{kind}:: {member}")
    return "\n\n   ".join(parts)


def reference_page(module, things, listed):
    parts = [f"{module}\n{'=' * len(module)}", f".. automodule:: {module}"]
    elsewhere = []
    for name, thing in things:
        if listed[thing] != f"{module}.{name}":
            elsewhere.append(f":obj:`{name} <{listed[thing]}>`")
        elif module.startswith("mxnet.symbol") and is_an_array_function_too(module, name, thing):
            twin = getattr(sys.modules[module.replace("symbol", "ndarray")], name)
            elsewhere.append(f":obj:`{name} <{listed.get(twin, name)}>`")
        else:
            parts.append(describe_class(name, thing, listed) if inspect.isclass(thing) else f".. autofunction:: {name}")
    if elsewhere:
        parts += [".. rubric:: Also here, and described under another name", ", ".join(elsewhere)]
    return "\n\n".join(parts) + "\n"


def is_an_array_function_too(module, name, thing):
    twin = getattr(sys.modules[module.replace("symbol", "ndarray")], name, None)
    return twin is not None and twin.__doc__ == thing.__doc__


def write_reference():
    modules = [f"mxnet.{name}" for names in SECTIONS.values() for name in names.split()]
    contents = {module: public_things(importlib.import_module(module)) for module in modules}
    listed = {}
    for module, things in contents.items():
        for name, thing in sorted(things, key=lambda item: item[0] != item[1].__name__):  # an alias comes second
            listed.setdefault(thing, f"{module}.{name}")
    (SOURCE / "api").mkdir()
    for module, things in contents.items():
        (SOURCE / f"api/{module}.rst").write_text(reference_page(module, things, listed), encoding="utf-8")


def contents(caption, pages):
    return "\n".join(["\n```{toctree}", ":hidden:", f":caption: {caption}", "", *pages, "```\n"])


def write_manual():
    """The README is the front page, and its table gives the order of the others."""
    for folder in ("docs", "examples"):
        shutil.copytree(ROOT / folder, SOURCE / folder)
    for file in ("CONTRIBUTING.md", "LICENSE"):
        shutil.copy(ROOT / file, SOURCE)
    text = (ROOT / "README.md").read_text(encoding="utf-8")
    pages = re.findall(r"^\| \[(.+?)\]\((\S+)\.md\) \|", text.partition("## Manual")[2], re.MULTILINE)
    text += contents("Manual", [f"{title} <{page}>" for title, page in pages])
    for caption, names in SECTIONS.items():
        text += contents(f"API: {caption}", [f"{name} <api/mxnet.{name}>" for name in names.split()])
    (SOURCE / "index.md").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    for folder in (SOURCE, SITE):
        shutil.rmtree(folder, ignore_errors=True)
    write_manual()
    write_reference()
    options = ["--quiet", "--fail-on-warning", "--conf-dir", Path(__file__).parent, "--doctree-dir", SOURCE / ".cache"]
    sys.exit(sphinx([*map(str, options), str(SOURCE), str(SITE)]) or print(f"Open {SITE / 'index.html'}"))
