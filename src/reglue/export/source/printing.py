"""Gives names to members and values, and prints the classes. A name from a file only ever becomes an identifier."""

import ast
import builtins
import keyword
import re
from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence

import torch
from torch import Tensor

from reglue.export.source import library
from reglue.export.source.code import ForwardBody, Statement, parsed, placeholders, substituted
from reglue.export.source.writer import Writer

_WIDTH, _LONGEST_NESTED = 120, 72
_LONGEST_NAME, _LONGEST_VARIABLE = 40, 18
_NEAR = 8  # steps. A value that lives longer is named after its layer, and not x, y or z.
_ATTRIBUTES = frozenset(dir(torch.nn.Module()))
_ACTIVATIONS = ("nn.BatchNorm", "FrozenBatchNorm", "nn.PReLU", "nn.Dropout", "nn.LayerNorm", "nn.InstanceNorm")


def identifier(title: str, taken: Collection[str], longest: int = _LONGEST_NAME) -> str:
    """A long title loses its first words."""
    words = re.findall(r"[A-Za-z0-9]+", title.removesuffix("_fwd"))
    words = [word for word, after in zip(words, [*words[1:], ""]) if word != after or word.isdigit()]
    while len("_".join(words)) > longest and len(words) > 1 and words[1][0].isalpha():
        del words[0]
    name = "_".join(words)[:_LONGEST_NAME] or "value"
    name = stem = f"n{name}" if name[0].isdigit() else name
    for number in range(2, len(taken) + 4):
        if name not in taken and not keyword.iskeyword(name):
            break
        name = f"{stem}_{number}"
    return name


def _reserved() -> set[str]:
    """What a variable must not hide, and the names that linters refuse."""
    return {*library.names(), "self", "inner", "slice", "sum", "super", "l", "I", "O"}


def _text(expression: ast.expr, bare: bool = False) -> str:
    text = ast.unparse(expression).replace("'", '"').replace("e+", "e")
    text = re.sub(r"(?<=[\[ ]):(?=[A-Za-z]\w*\.)", ": ", text)  # as formatters space a slice
    return text[1:-1] if bare and isinstance(expression, ast.Tuple) and len(expression.elts) > 1 else text


def _wrapped(start: str, expression: ast.expr, indent: int, end: str = "", bare: bool = False) -> Iterator[str]:
    margin = " " * indent
    if len(line := f"{margin}{start}{_text(expression, bare)}{end}") <= _WIDTH:
        yield line
        return
    if isinstance(expression, ast.Call):
        opening, closing = f"{_text(ast.Call(expression.func, [], []))[:-1]}", ")"
        items = [("", each) for each in expression.args] + [(f"{k.arg}=", k.value) for k in expression.keywords]
    elif isinstance(expression, ast.List | ast.Tuple):
        (opening, closing), items = (
            "[]" if isinstance(expression, ast.List) else "()",
            [("", e) for e in expression.elts],
        )
    elif isinstance(expression, ast.Subscript):
        index = f"{margin}    {_text(ast.Subscript(ast.Name(''), expression.slice))[1:-1]}"
        yield from (f"{margin}{start}{_text(ast.Attribute(expression.value, ''))[:-1]}[", index, f"{margin}]{end}")
        return
    else:
        yield from (f"{margin}{start}(", f"{margin}    {_text(expression)}", f"{margin}){end}")
        return
    yield f"{margin}{start}{opening}"
    if len(items) > 1 and len(line := f"{margin}    {', '.join(key + _text(each) for key, each in items)}") <= _WIDTH:
        yield line
    else:
        for key, each in items:
            yield from _wrapped(key, each, indent + 4, ",")
    yield f"{margin}{closing}{end}"


class Printer:
    def __init__(self, w: Writer) -> None:
        self._w = w
        self._classes: dict[str, str] = {}  # the name of each class, by its body
        self._holders: dict[Hashable, list[tuple[str, bool]]] = {}  # of each array: a path, and whether it is a buffer
        self.state: dict[str, Tensor] = {}

    def _nested(self, scope: ForwardBody, members: Mapping[str, ast.expr]) -> tuple[list[Statement], list[ast.expr]]:
        """Put each value that is used once where it is used, while that leaves one layer to a short line."""
        everything = [*(step.expression for step in scope.steps), *scope.results]
        uses = Counter(name for each in everything for name in placeholders(each, "_v"))
        steps: dict[str, Statement] = {}

        def layers(expression: ast.expr) -> list[bool]:
            """For each layer that is called, whether it only finishes the work of the one before."""
            found = (self._w.members[name] for name in placeholders(expression, "_m"))
            return [m.constructor.startswith(_ACTIVATIONS) for m in found if m.kind in ("layer", "module")]

        def nest(expression: ast.expr) -> ast.expr:
            for name in placeholders(expression, "_v"):
                inner = steps.get(name)
                if inner and uses[name] == 1 and isinstance(inner.targets, ast.Name):
                    joined = substituted(expression, {name: inner.expression})
                    crowded = layers(inner.expression) and not all(layers(expression))
                    if not crowded and len(_text(substituted(joined, members))) <= _LONGEST_NESTED:
                        expression = joined
                        del steps[name]
            return expression

        for step in scope.steps:
            steps[step.defines[0]] = Statement(step.name, step.targets, nest(step.expression))
        results = [nest(scope.results[0])] if len(scope.results) == 1 else scope.results
        return list(steps.values()), results

    def _forward(self, scope: ForwardBody, members: Mapping[str, ast.expr], is_root: bool) -> Iterator[str]:
        steps, results = self._nested(scope, members)
        last = {name: index for index, step in enumerate(steps) for name in step.reads}
        last |= {name: len(steps) for result in results for name in placeholders(result, "_v")}
        returned = (
            {each.id for each in results if isinstance(each, ast.Name)} if len(results) > 1 and is_root else set()
        )
        names, taken, busy = dict(members), _reserved(), dict.fromkeys("xyz", -1)

        def name(value: str, index: int, is_titled: bool) -> str:
            free = [short for short, until in busy.items() if until <= index and short not in taken]
            if free and not is_titled and value not in returned and (last.get(value, 0) - index <= _NEAR or index < 0):
                busy[chosen := free[0]] = last.get(value, len(steps))
            else:
                avoided, longest = (
                    (taken, _LONGEST_NAME) if is_titled else ({*taken, *busy, *dir(builtins)}, _LONGEST_VARIABLE)
                )
                title = self._w.titles[value]
                is_fit = is_titled and re.fullmatch(r"[A-Za-z]\w*", title, re.ASCII) and not keyword.iskeyword(title)
                taken.add(chosen := title if is_fit and title not in taken else identifier(title, avoided, longest))
            names[value] = ast.Name(chosen)
            return chosen

        parameters = ast.Call(ast.Name("forward"), [parsed("self")], [])
        parameters.args += [ast.Name(name(value, -1, is_root)) for value in scope.parameters]
        yield from _wrapped("def ", parameters, 4, ":")
        for index, step in enumerate(steps):
            expression = substituted(step.expression, names)
            for value in step.defines:
                names[value] = ast.Name(name(value, index, False) if value in last else "_")
            targets = _text(substituted(step.targets, names), bare=True)
            if len(targets) > _WIDTH // 2:
                *before, targets = _wrapped("", substituted(step.targets, names), 8, " " * _WIDTH)
                yield from before
            yield from _wrapped(f"{targets.strip()} = ", expression, 8)
        result = results[0] if len(results) == 1 and not scope.as_tuple else ast.Tuple(results)
        yield from _wrapped("return ", substituted(result, names), 8, bare=True)

    def _declarations(self, name: str, attribute: str, path: Sequence[str]) -> Iterator[str]:
        member, constructor = self._w.members[name], self._w.members[name].constructor
        if member.scope is not None:
            body = self._body(member.scope, [*path, attribute])
            title = identifier("_".join([*path[-1:], attribute]), (), _LONGEST_VARIABLE).title().replace("_", "")
            taken = {*self._classes.values(), *_reserved(), *dir(builtins), "Model"}
            constructor = f"{self._classes.setdefault(body, identifier(title, taken))}()"
        if member.kind in ("buffer", "constant"):
            kept = ", persistent=False" * (member.kind == "constant")
            yield from _wrapped("", parsed(f'self.register_buffer("{attribute}", {constructor}{kept})'), 8)
        else:
            made = f"nn.Parameter({constructor})" if member.kind == "parameter" else constructor
            yield from _wrapped(f"self.{attribute} = ", parsed(made), 8)
        if member.frozen and set(member.frozen) == {slot for slot in member.arrays if slot.startswith(("w", "b"))}:
            yield f"        self.{attribute}.requires_grad_(False)"
        else:
            yield from (f"        self.{attribute}.{slot}.requires_grad_(False)" for slot in member.frozen)
        for slot, (identity, value) in member.arrays.items():
            self.state[key := ".".join([*path, attribute, *[slot] * bool(slot)])] = value
            self._holders.setdefault(identity, []).append((key, member.kind == "buffer"))

    def _ties(self) -> Iterator[str]:
        for holders in self._holders.values():
            # A parameter can take the place of a buffer, but not the other way round.
            first, *others = (path for path, _ in sorted(holders, key=lambda each: each[1]))
            yield from (f"        self.{path} = self.{first}" for path in others)

    def _body(self, scope: ForwardBody, path: Sequence[str]) -> str:
        attributes: dict[str, str] = {}
        taken = set(_ATTRIBUTES)
        for expression in (*(step.expression for step in scope.steps), *scope.results):
            for name in placeholders(expression, "_m"):
                if name not in attributes:
                    attributes[name] = identifier(self._w.members[name].name, taken)
                    taken.add(attributes[name])
        made = [line for name, attribute in attributes.items() for line in self._declarations(name, attribute, path)]
        made += [] if path else self._ties()
        start = ["    def __init__(self):", "        super().__init__()", *made, ""] if made else []
        members = {name: parsed(f"self.{attribute}") for name, attribute in attributes.items()}
        return "\n".join([*start, *self._forward(scope, members, not path)])

    def classes(self, scope: ForwardBody, about: str) -> list[str]:
        """Return the text of each class, with ``Model`` last, and fill in ``state``."""
        root = f'class Model(nn.Module):\n    """{about}"""\n\n{self._body(scope, [])}'
        return [*(f"class {name}(nn.Module):\n{body}" for body, name in self._classes.items()), root]
