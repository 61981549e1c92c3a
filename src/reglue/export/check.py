"""Comparing a converted model with the original."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from reglue.compile.model import Model
from reglue.export.signature import all_operators
from reglue.graph.graph import Graph
from reglue.graph.node import Node
from reglue.ops.rules import Spec

Outputs = Callable[[], Sequence[Tensor]]
TOLERANCE = 1e-4
HALF_TOLERANCE = 0.02
INT8_TOLERANCE = 0.05  # one rounding that tips the other way spreads through the later layers
_SELECTING = ("_contrib_box_nms", "_contrib_MultiBoxDetection", "_contrib_Proposal", "_contrib_MultiProposal", "topk")
# Of the detections, the share that may differ, since a near tie in a score or an overlap can tip either way.
_STRAYS, _STRAYS_WHEN_COARSE = 0.02, 0.2
_DRAWS, _FARTHEST_MEAN, _WIDEST_SPREAD = 64, 5.0, 1.6  # the mean in standard errors, and the spread as a ratio


class Agreement(NamedTuple):
    error: float  # the largest, relative to an output's largest value
    problem: str | None = None  # why it fails, whatever the error
    notes: tuple[str, ...] = ()

    def against(self, tolerance: float) -> str | None:
        if self.problem or self.error <= tolerance:
            return self.problem
        return f"the largest error, {self.error:.1e}, is over the tolerance of {tolerance:g}."

    def __str__(self) -> str:
        found = (
            "It did not pass its check."
            if self.problem
            else f"The largest error is {self.error:.1e} of the original's scale."
        )
        return " ".join([found, *self.notes])


def usual_tolerance(model: Model, inputs: Mapping[str, Spec]) -> float:
    specs = model.specs(inputs)
    is_half = any(specs[entry].dtype in (torch.float16, torch.bfloat16) for entry in model.graph.uses)
    return INT8_TOLERANCE if model.graph.is_int8 else HALF_TOLERANCE if is_half else TOLERANCE


def combined(verdicts: Sequence[Agreement]) -> Agreement:
    problem = next((each.problem for each in verdicts if each.problem), None)
    notes = tuple(dict.fromkeys(note for each in verdicts for note in each.notes))
    return Agreement(max((each.error for each in verdicts), default=0.0), problem, notes)


def largest_error(got: Sequence[Tensor], want: Sequence[Tensor]) -> float:
    """The largest difference in any array, over that array's largest value. A mismatch of any other kind is 1."""
    errors = [0.0]
    for ours, theirs in zip(got, want, strict=True):
        if ours.shape != theirs.shape:
            return 1.0
        ours, theirs = ours.double(), theirs.double()
        if ours.numel():
            same = (ours == theirs) | (ours.isnan() & theirs.isnan())
            scale = float(theirs.nan_to_num(0, 0, 0).abs().max()) or 1.0
            errors.append(float(((ours - theirs).abs() / scale).masked_fill(same, 0).nan_to_num(1, 1).max()))
    return max(errors)


def _is_random(node: Node) -> bool:
    """In prediction."""
    if node.op == "Dropout":
        return bool(node.values.mode == "always" and node.values.p)
    return node.call is not None and bool(node.call.random) and node.op not in ("RNN", "LeakyReLU", "Custom")


def _after(graph: Graph, test: Callable[[Node], bool]) -> list[int]:
    """The numbers of the outputs that depend on a node which passes the test."""
    found = set()
    for node in graph.operators:
        inner = (each for body in node.subgraphs for each in all_operators(body))
        if test(node) or any(entry.node in found for entry in node.inputs) or any(map(test, inner)):
            found.add(node)
    return [number for number, head in enumerate(graph.heads) if head.node in found]


def _as_rows(outputs: Sequence[Tensor], images: int, count: int) -> Tensor:
    """One row for each detection, from all its outputs, with its image's number last. Class -1 is no detection."""
    numbers = torch.arange(count)[:, None] // (count // images)
    rows = torch.cat([*(each.double().reshape(count, -1) for each in outputs), numbers], 1)
    return rows[rows[:, 0] != -1]


def _compare_detections(got: Sequence[Tensor], want: Sequence[Tensor], tolerance: float) -> Agreement:
    leading = next((each.shape[:2] for each in want if each.dim() > 2), (1, len(want[0])))
    images, count = leading[0], leading[0] * leading[1]
    fit = [i for i, x in enumerate(want) if count and count in (len(x), x.shape[:2].numel()) and x.numel()]
    rest = largest_error(*([x for i, x in enumerate(side) if i not in fit] for side in (got, want)))
    if not fit:
        return Agreement(rest)
    ours, theirs = (_as_rows([side[i] for i in fit], images, count) for side in (got, want))
    if not len(ours) or not len(theirs):
        note = "The inputs gave no detections, so none were compared. Give real ones with --samples."
        return (
            Agreement(rest, None, (note,))
            if len(ours) == len(theirs)
            else Agreement(1, "only one side has detections.")
        )
    # Each output is on the scale of its largest value, but a narrow one holds classes, scores and corners side by side.
    sizes = theirs.nan_to_num(0, 0, 0).abs().amax(0).split([*(want[i].numel() // count for i in fit), 1])
    scale = torch.cat([each if len(each) <= 7 else each.max().expand(len(each)) for each in sizes])
    ours, theirs = (each.nan_to_num(0, 1e30, -1e30) / scale.masked_fill(scale == 0, 1) for each in (ours, theirs))
    distances = [
        torch.cat([torch.cdist(part, b, torch.inf).amin(1) for part in a.split(256)])
        for a, b in ((ours, theirs), (theirs, ours))
    ]
    strays = max(abs(len(ours) - len(theirs)), *(int((each > tolerance).sum()) for each in distances))
    nearest = torch.cat(distances)
    differ = f"{strays} of {len(theirs)} detections differ"
    if strays > len(theirs) * (_STRAYS if tolerance < HALF_TOLERANCE else _STRAYS_WHEN_COARSE):
        return Agreement(max(rest, float(nearest.max())), f"{differ} by more than the tolerance of {tolerance:g}.")
    notes = (f"{differ}, as near ties can make them. The error is that of the others.",) if strays else ()
    return Agreement(max(rest, float(nearest[nearest <= tolerance].max())), None, notes)


def _compare_draws(got: Tensor, want: Tensor, tolerance: float) -> Agreement:
    """Each has the draws of one output along its first axis."""
    slack = tolerance * (float(want.abs().max()) or 1)
    variances = got.var(0), want.var(0)
    distance = ((got.mean(0) - want.mean(0)).square() / (sum(variances) / len(want) + slack**2)).mean().sqrt()
    ours, theirs = (float(each.mean().sqrt()) + slack for each in variances)
    if distance <= _FARTHEST_MEAN and max(ours / theirs, theirs / ours) <= _WIDEST_SPREAD:
        return Agreement(0, None, (f"Random outputs were compared by their mean and spread over {len(want)} draws.",))
    return Agreement(1, "a random output has another mean or spread than the original's.")


def compare(graph: Graph, converted: Outputs, original: Outputs, tolerance: float) -> Agreement:
    """Each function runs its model on the same inputs."""
    want, got = original(), converted()
    for head, ours, theirs in zip(graph.heads, got, want, strict=True):
        if theirs.isnan().any() or (theirs.numel() and not theirs.isfinite().any()):
            problem = f"the original gives NaN or nothing finite in {head.name}, so the result cannot be checked."
            return Agreement(1, f"{problem} Look at its weights, or give real inputs with --samples.")
        if ours.isnan().any() or ours.shape != theirs.shape:
            return Agreement(1, f"{head.name} " + ("holds NaN." if ours.isnan().any() else "has another shape."))
    random = _after(graph, _is_random)
    selected = [number for number in _after(graph, lambda node: node.op in _SELECTING) if number not in random]
    selected = [number for number in selected if want[number].dim() > 1]
    plain = [number for number in range(len(want)) if number not in (*random, *selected)]
    verdicts = [Agreement(largest_error([got[i] for i in plain], [want[i] for i in plain]))]
    if selected:
        verdicts.append(_compare_detections([got[i] for i in selected], [want[i] for i in selected], tolerance))
    draws = [[[x.double() for x in run()] for _ in range(_DRAWS if random else 0)] for run in (converted, original)]
    for number in random:
        ours, theirs = (torch.stack([outputs[number] for outputs in side]) for side in draws)
        verdicts.append(_compare_draws(ours, theirs, tolerance))
    return combined(verdicts)
