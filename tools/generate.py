"""Write the files that follow from the code: stubs for editors, the operator reference, and the public names.

Run it as `make generate` after a change to an operator or a signature. A test fails while they are out of date.
"""

import importlib
import inspect
import pkgutil
import warnings
from pathlib import Path

from stubs import NOTICE, is_literal, is_ours, stub_files

import mxnet
from mxnet._frontend import functions as _functions
from reglue.backends.onnx import lowering
from reglue.export import source
from reglue.export.signature import HEADS
from reglue.ops import registry

ROOT = Path(__file__).parents[1]


def parameters(function):
    """The signature, with only those defaults that are spelled alike by every Python and NumPy."""

    class Elided:
        def __repr__(self):
            return "..."

    def plain(each):
        kept = each.default is each.empty or (type(each.default).__module__ == "builtins" and is_literal(each.default))
        return each.replace(default=each.default if kept else Elided(), annotation=each.empty)

    signature = inspect.signature(function, follow_wrapped=is_ours(function))
    return str(inspect.Signature(map(plain, signature.parameters.values())))


# The operator reference


def public_path(spelling):
    place, name = _functions.place_of(spelling)
    return {"op": name, "npi": spelling, "_internal": spelling}.get(place, f"{place}.{name}")


def reference():
    ways_out = {"py": {*source.written_operators(), *HEADS}, "onnx": {*lowering.lowered_operators(), *HEADS}}
    families = {}
    for op in registry.operators():
        if not op.internal:
            *packages, family = op.kernel.__module__.split(".")
            families.setdefault(("NumPy: " if "np" in packages else "") + family.strip("_"), []).append(op)
    lines = [
        f"<!-- {NOTICE} -->\n# Operators\n",
        "Each is a function of `mx.nd` and `mx.sym`. Inputs come before the `;` and attributes after it. A name with a",
        "leading underscore is in `_internal`, or is what `mx.np` writes to a graph. `help()` has the full text.",
        "The last column has its [ways out](leaving.md). A `.pt2` takes those with `py`, and others that trace.",
    ]
    for family, ops in sorted(families.items(), key=lambda item: (item[0].startswith("NumPy"), item[0])):
        lines += [
            f"\n## {family.replace('_', ' ')}\n",
            "| Operator | Arguments | What it does | Ways out |",
        ]
        lines.append("|---|---|---|---|")
        for op in sorted(ops, key=lambda op: op.name.lower()):
            inputs = ", ".join([*op.inputs, *([f"*{op.variadic}"] if op.variadic else [])])
            attributes = ", ".join(
                f"{name}={default!r}" if is_literal(default) else name for name, (_, default) in op.attributes.items()
            )
            arguments = f"{inputs}; {attributes}".removesuffix("; ") or "-"
            ways = ", ".join(way for way, names in ways_out.items() if op.name in names)
            summary = " ".join(op.doc.partition("\n\n")[0].split()).replace("``", "`").replace("|", "\\|")
            lines.append(f"| `{public_path(op.name)}` | `{arguments}` | {summary} | {ways} |")
    return "\n".join(lines) + "\n"


# The public names


def public_modules():
    for found in pkgutil.walk_packages(mxnet.__path__, "mxnet."):
        if all(not part.startswith("_") or part == "_internal" for part in found.name.split(".")):
            yield importlib.import_module(found.name)


def public_bases(cls, seen):
    for base in cls.__bases__:
        yield from [base] if id(base) in seen else public_bases(base, seen)


def class_members(cls, seen):
    """Those of a class that has no public path count as its subclass's own."""
    for base in cls.__mro__:
        if base is cls or (is_ours(base) and id(base) not in seen):
            yield from ((name, each) for name, each in vars(base).items() if not name.startswith("_"))


def surface():
    seen, lines, classes = {}, [], {}
    for module in [mxnet, *sorted(public_modules(), key=lambda module: (module.__name__.count("."), module.__name__))]:
        exported, repeats = set(vars(module).get("__all__", ())), []
        for name, thing in sorted(vars(module).items()):
            path = f"{module.__name__}.{name}"
            if inspect.ismodule(thing):
                wanted = thing.__name__.startswith("mxnet.") and hasattr(module, "__path__") and thing.__name__ != path
            else:
                wanted = callable(thing) and getattr(thing, "__module__", None) == module.__name__
            if not (name in exported or (wanted and not name.startswith("_"))):
                continue
            if id(thing) in seen or not (callable(thing) and is_ours(thing)):
                repeats.append(name)
            else:
                seen[id(thing)] = path
                lines.append(path + parameters(thing.__init__ if inspect.isclass(thing) else thing))
                classes |= {path: thing} if inspect.isclass(thing) else {}
        lines += [f"{module.__name__}.{name}" for name in repeats] or [module.__name__]
    for path, cls in classes.items():
        lines += [f"{path} < {seen[id(base)]}" for base in public_bases(cls, seen)]
        for name in dict(class_members(cls, seen)):
            member = inspect.getattr_static(cls, name)
            member = getattr(member, "__func__", member)
            lines.append(f"{path}.{name}{parameters(member) if inspect.isfunction(member) else ''}")
    return "\n".join(sorted(set(lines))) + "\n"


def files():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return {
            **{ROOT / f"src/mxnet/_stubs/{name}.pyi": text for name, text in stub_files().items()},
            ROOT / "docs/operators.md": reference(),
            ROOT / "tests/api/public_names.txt": surface(),
        }


if __name__ == "__main__":
    for file, content in files().items():
        file.write_text(content, encoding="utf-8")
