"""How each operator that can be in a fused backward pass sends its gradient on. Tests hold these to torch's own."""

from collections.abc import Callable
from typing import Any

import torch

from reglue.backends.adjoint.code import Backward, Term
from reglue.graph.node import Entry, Node
from reglue.ops.families import embedding
from reglue.ops.families.arithmetic import FORMS
from reglue.ops.families.gathering import positions
from reglue.ops.families.reductions import reduced_axes, reduced_shape
from reglue.ops.registry import lookup
from reglue.ops.rules import size_of
from reglue.passes.simplify import negated_pick

aten = torch.ops.aten
# A rule takes the gradient of each output. Only the parts of a split may be None.
Rule = Callable[..., None]
Condition = Callable[[Any, list[Any]], bool]  # of the attributes and the input shapes
RULES: dict[str, tuple[Rule, Condition | None]] = {}


def rule(*names: str, when: Condition | None = None) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update({lookup(name).name: (function, when) for name in names})
        return function

    return register


def _on_arrays(*keys: str) -> list[str]:
    return [name for key in keys for name in (FORMS[key].elementwise, FORMS[key].broadcast, FORMS[key].neutral)]


def _send(code: Backward, node: Node, gradient: Term, *ways: Callable[[Term], Term]) -> None:
    """Give each input that needs one its gradient, by its own way from that of the broadcast output."""
    wanted = [(entry, way) for entry, way in zip(node.inputs, ways) if entry in code.flowing]
    for entry, way in wanted:
        code.add(entry, code.unbroadcast(way(gradient.shared() if len(wanted) > 1 else gradient), Entry(node), entry))


# Arithmetic


@rule(*_on_arrays("add"), "add_n", "_plus_scalar", "_minus_scalar")
def _add(code: Backward, node: Node, gradient: Term) -> None:
    _send(code, node, gradient, *[lambda term: term] * len(node.inputs))


@rule(*_on_arrays("sub"))
def _subtract(code: Backward, node: Node, gradient: Term) -> None:
    _send(code, node, gradient, lambda term: term, lambda term: code.scaled(term, -1))


@rule(*_on_arrays("mul"))
def _multiply(code: Backward, node: Node, gradient: Term) -> None:
    lhs, rhs = node.inputs
    _send(code, node, gradient, lambda term: code.times(term, rhs), lambda term: code.times(term, lhs))


@rule(*_on_arrays("div"))
def _divide(code: Backward, node: Node, gradient: Term) -> None:
    share = code.computed(code.times(gradient, node.inputs[1], "div"))
    _send(code, node, share, lambda term: term, lambda term: code.times(code.scaled(term, -1), Entry(node)))


@rule("negative", "_rminus_scalar")
def _negate(code: Backward, node: Node, gradient: Term) -> None:
    code.add(node.inputs[0], code.scaled(gradient, -1))


@rule("_mul_scalar", "_div_scalar", when=lambda attrs, shapes: attrs.scalar != 0)
def _scale(code: Backward, node: Node, gradient: Term) -> None:
    number = float(node.values.scalar)
    code.add(node.inputs[0], code.scaled(gradient, number if node.op == "_mul_scalar" else 1 / number))


# Functions of one value: each takes the gradient, the input and the output.

_UNARY: dict[str, Callable[[Backward, Term, Entry, Entry], Term]] = {
    "square": lambda code, term, x, y: code.times(code.scaled(term, 2), x),
    "sqrt": lambda code, term, x, y: code.times(code.scaled(term, 0.5), y, "div"),
    "exp": lambda code, term, x, y: code.times(term, y),
    "log": lambda code, term, x, y: code.times(term, x, "div"),
    "relu": lambda code, term, x, y: code.through(term, aten.threshold_backward, y, 0),
    "sigmoid": lambda code, term, x, y: code.through(term, aten.sigmoid_backward, y),
    "tanh": lambda code, term, x, y: code.through(term, aten.tanh_backward, y),
    "softrelu": lambda code, term, x, y: code.through(term, aten.softplus_backward, x, 1, 20),
}


@rule("Activation", when=lambda attrs, shapes: attrs.act_type in _UNARY)
@rule(*(name for name in _UNARY if name != "softrelu"))
def _unary(code: Backward, node: Node, gradient: Term) -> None:
    derivative = _UNARY[node.values.act_type if node.op == "Activation" else node.op]
    code.add(node.inputs[0], derivative(code, gradient, node.inputs[0], Entry(node)))


@rule("softmax", "log_softmax", when=lambda attrs, shapes: len(shapes) == 1 and attrs.temperature in (None, 1))
def _softmax(code: Backward, node: Node, gradient: Term) -> None:
    output, term = code.saved(Entry(node)), code.spread(gradient, code.shape(Entry(node)))
    call = f"torch._{node.op}_backward_data({term.name}, {output}, {node.values.axis:d}, {output}.dtype)"
    code.add(node.inputs[0], Term(code.let(call), term.shape, term.scale, True))


# Shapes


@rule("sum", "mean")
def _reduce(code: Backward, node: Node, gradient: Term) -> None:
    before, after = code.shape(node.inputs[0]), code.shape(Entry(node))
    kept = reduced_shape(before, reduced_axes(len(before), node.values.axis, node.values.exclude), True)
    term = code.reshaped(code.spread(gradient, after), kept)
    code.add(node.inputs[0], term if node.op == "sum" else code.scaled(term, size_of(after) / size_of(before)))


@rule("Reshape", "reshape_like", "Flatten", "expand_dims", "squeeze")
def _reshape(code: Backward, node: Node, gradient: Term) -> None:
    code.add(node.inputs[0], code.reshaped(code.spread(gradient, code.shape(Entry(node))), code.shape(node.inputs[0])))


@rule("transpose")
def _transpose(code: Backward, node: Node, gradient: Term) -> None:
    rank = len(gradient.shape)
    axes = [axis % rank for axis in node.values.axes or range(rank)[::-1]]
    back = tuple(map(axes.index, range(rank)))
    name = code.let(f"{gradient.name}.permute({back})")
    code.add(node.inputs[0], gradient._replace(name=name, shape=tuple(gradient.shape[axis] for axis in back)))


@rule("SliceChannel")
def _split(code: Backward, node: Node, *gradients: Term | None) -> None:
    shape, some = code.shape(Entry(node)), next(filter(None, gradients))
    zero = (
        Term(code.let(f"{some.name}.new_zeros({(1,) * len(shape)})"), (1,) * len(shape)) if None in gradients else some
    )
    parts = ", ".join(code.plain(each or zero, shape) for each in gradients)
    whole = code.let(f"torch.{'stack' if node.values.squeeze_axis else 'cat'}([{parts}], {node.values.axis:d})")
    code.add(node.inputs[0], Term(whole, code.shape(node.inputs[0]), owned=True))


@rule("Concat", "stack")
def _join(code: Backward, node: Node, gradient: Term) -> None:
    term, shapes = code.spread(gradient, code.shape(Entry(node))), [code.shape(entry) for entry in node.inputs]
    if node.op == "stack":
        parts = f"{term.name}.unbind({node.values.axis:d})"
    else:
        parts = f"{term.name}.split_with_sizes({[shape[node.values.dim] for shape in shapes]}, {node.values.dim:d})"
    for entry, shape, name in zip(node.inputs, shapes, code.unpack(parts, len(shapes))):
        if entry in code.flowing:
            code.add(entry, Term(name, shape, term.scale))


# Lookups


@rule("pick", negated_pick.name)
def _pick(code: Backward, node: Node, gradient: Term) -> None:
    (data, index), mode = node.inputs, node.values.mode
    axis, gradient = (node.values.axis, gradient) if node.op == "pick" else (1, code.scaled(gradient, -1))
    shape = code.shape(data)
    column = reduced_shape(shape, (axis % len(shape),), True)
    values = code.settled(code.reshaped(code.spread(gradient, code.shape(Entry(node))), column)).name
    find = code.constant(lambda indices: positions(indices, shape[axis], mode).reshape(column), "positions")
    call = f"{values}.new_zeros({shape}).scatter_({axis:d}, {find}({code.saved(index)}), {values})"
    code.add(data, Term(code.let(call), shape, owned=True))


def _has_dense_gradient(attrs: Any, shapes: list[Any]) -> bool:
    return not (attrs.sparse_grad or embedding.is_mostly_untouched(size_of(shapes[0]), *shapes[1]))


@rule("Embedding", when=_has_dense_gradient)
def _embedding(code: Backward, node: Node, gradient: Term) -> None:
    (data, weight), rows = node.inputs, node.values.input_dim
    indices = f"{code.constant(positions, 'positions')}({code.saved(data)}, {rows:d}, 'clip')"
    values = code.plain(gradient, code.shape(Entry(node)))
    call = (
        f"{code.constant(aten.embedding_dense_backward.default, 'embedding')}({values}, {indices}, {rows:d}, -1, False)"
    )
    code.add(weight, Term(code.let(call), code.shape(weight), owned=True))


# Products


@rule("FullyConnected")
def _fully_connected(code: Backward, node: Node, gradient: Term) -> None:
    data, weight = node.inputs[:2]
    (units, features), shape = code.shape(weight), code.shape(Entry(node))
    count = size_of(shape) // units
    rows = code.reshaped(Term(code.plain(gradient, shape), shape), (count, units))
    if data in code.flowing:
        product = Term(rows.name, (count, features), product="mm", factor=code.saved(weight))
        code.add(data, product if product.shape == code.shape(data) else code.reshaped(product, code.shape(data)))
    inputs = None
    if weight in code.flowing:
        inputs = code.reshaped(Term(code.saved(data), code.shape(data)), (count, features)).name
    if all(entry.node.call is None for entry in node.inputs[1:]):
        code.postponed.setdefault(node.inputs[1:], []).append((rows.name, inputs))
    else:
        weight_gradients(code, node.inputs[1:], [(rows.name, inputs)])


def weight_gradients(code: Backward, parameters: tuple[Entry, ...], uses: list[Any]) -> None:
    """A layer that is used at many steps gets its gradient from one large product, instead of a sum of small ones."""

    def joined(names: Any) -> Any:
        return names[0] if len(names) == 1 else code.let(f"torch.cat([{', '.join(names)}])")

    (weight, *biases), (rows, inputs) = parameters, zip(*uses)
    if any(entry in code.flowing for entry in parameters):
        rows = joined(rows)
    if weight in code.flowing:
        code.add(weight, Term(f"{rows}.t()", code.shape(weight), product="mm", factor=joined(inputs)))
    for bias in biases:
        if bias in code.flowing:
            total = Term(code.let(f"{rows}.sum(0)"), code.shape(weight)[:1], owned=True)
            code.add(bias, code.reshaped(total, code.shape(bias)))
