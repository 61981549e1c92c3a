"""Running a block in every mode, and finding where the modes part."""

import bisect
import os
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from torch import Tensor

from mxnet.debug._comparison import differ, difference, uneven
from mxnet.debug._history import CALLS, NotCompared, first_problem, parameter_arrays, restoring
from mxnet.gluon import HybridBlock, SymbolBlock
from mxnet.gluon._compiler import Compiler
from reglue.array import dispatch, tape
from reglue.array.array import Array
from reglue.backends.registry import BackendChoice
from reglue.compile.program import Program, compiling_with
from reglue.core import random
from reglue.core.errors import MXNetError, MXNetTypeError, entry_point
from reglue.core.modes import state, switched
from reglue.core.report import current_origin
from reglue.core.source import Origin
from reglue.graph.graph import Graph
from reglue.graph.node import Entry
from reglue.trace.arguments import Arguments, input_names
from reglue.trace.run import Replay, TracedRun

Forward = Any  # a function of the input arrays, which returns what the block does


@dataclass
class Verdict:
    """What ``check`` found. It is true if every mode that could be compared agrees with eager."""

    lines: list[str] = field(default_factory=list)
    ok: bool = True

    def __bool__(self) -> bool:
        return self.ok

    def __contains__(self, text: str) -> bool:
        return text in str(self)

    def __repr__(self) -> str:
        return "\n".join(self.lines)


class _OperatorRun(NamedTuple):
    operator: str
    name: str | None
    origin: Origin
    outputs: list[Tensor]

    def __str__(self) -> str:
        return "\n    ".join([f"first at {self.operator}", *str(self.origin).splitlines()])


class _Result(NamedTuple):
    outputs: list[Tensor]
    gradients: dict[str, Tensor]


class _Checker:
    def __init__(self, block: HybridBlock, arguments: Arguments, training: bool) -> None:
        self.block, self.arguments, self.training = block, arguments, training

    @contextmanager
    def running(self, recording: bool = False) -> Iterator[list[Any]]:
        """Yield copies of the inputs, for a run that leaves nothing changed."""
        copies = [each._wrap(each._data.clone(), each._ctx) for each in self.arguments.leaves]
        for each in copies:
            if recording and each._data.is_floating_point():
                each.attach_grad()
        with restoring(self.block), switched(recording=recording, training=self.training):
            yield copies

    def eager(self, arrays: Sequence[Any]) -> Any:
        args, kwargs = self.arguments.rebuilt(arrays)
        with switched(compiling=False):
            return self.block(*args, **kwargs)

    def replay(self) -> Replay:
        """Return the trace that a call would use now, since a stale one is the usual culprit, or else a new one."""
        compiler = self.block._compiler or Compiler()
        with self.running(recording=self.training) as arrays:
            arguments = self.arguments._replace(leaves=arrays)
            if kept := compiler.kept(self.block, arguments):
                return kept
            run = TracedRun(self.block, dry=False)
            replay = run.run(arguments, compiling_with(None))[1]
        if run.abandoned is not None:
            raise NotCompared(f"it falls back to eager, because it {run.abandoned}")
        if run.unkept is not None:
            raise NotCompared(f"its trace is not kept, because it {run.unkept}")
        return replay

    def result(self, function: Forward, owner: Any = None) -> _Result:
        """Run ``function``. If ``owner`` is given, also differentiate, for the inputs and its parameters."""
        with self.running(recording=owner is not None) as arrays:
            outputs = Arguments.of((function(arrays),), {}).leaves
            heads = [each for each in outputs if each._tape is not None and each._data.is_floating_point()]
            gradients = {}
            if heads and owner is not None:
                named = dict(zip(input_names(len(arrays)), arrays))
                named |= {array._label or path: array for path, array in parameter_arrays(owner)}
                named = {name: each for name, each in named.items() if each._leaf is not None}
                weights = [head._wrap(uneven(head._data), head._ctx) for head in heads]
                found = tape.gradients(heads, list(named.values()), weights, False, False, self.training)
                gradients = {name: each._data for name, each in zip(named, found)}
        return _Result([each._data for each in outputs], gradients)

    def steps(self, function: Forward) -> list[_OperatorRun]:
        steps = []

        def note(call: Any, inputs: Sequence[Array], compute: Callable[[], list[Any]]) -> list[Any]:
            outputs, node = compute(), state.node
            origin = current_origin(node and node.origin)
            steps.append(
                _OperatorRun(call.op.title, node and node.name, origin, [each._data.clone() for each in outputs])
            )
            return outputs

        with self.running(recording=self.training) as arrays, dispatch.observing(note):
            function(arrays)
        return steps

    def parting_from_eager(self, replay: Replay) -> _OperatorRun | None:
        """Pair each node with the next eager operator of its kind and line."""
        eager, position = self.steps(self.eager), 0
        for step in self.steps(replay):
            for index in range(position, len(eager)):
                same_line = step.origin.location == eager[index].origin.location
                if eager[index].operator == step.operator and (same_line or step.origin.location is None):
                    position = index + 1
                    if differ(step.outputs, eager[index].outputs):
                        return step
                    break
            else:
                if step.operator not in ("_detach", "_copy", "Cast", "assignment", "reshape_like"):
                    return step  # the eager run took another branch
        return None

    def parting_by_name(self, replay: Replay, other: Forward) -> _OperatorRun | None:
        theirs = {step.name: step for step in self.steps(other)}
        named = (step for step in self.steps(replay) if step.name in theirs)
        return next((step for step in named if differ(theirs[step.name].outputs, step.outputs)), None)

    def parting_when_compiled(self, replay: Replay, backend: BackendChoice | None) -> _OperatorRun | None:
        """Compile the graph up to one node at a time, and close in on one that is wrong though its inputs are right."""
        recording = replay.recording
        nodes = recording.graph.pruned().operators

        def is_wrong(node: Any) -> bool:
            graph, results = Graph(recording.graph.nodes, node.outputs), []
            for choice, observers in ((backend, ()), (None, (lambda call, inputs, compute: compute(),))):
                with self.running() as arrays, switched(observers=observers):
                    outputs = Program(graph, choice)(
                        recording.inputs(arrays), recording.ctx, [type(arrays[0])] * len(node.outputs)
                    )
                results.append([each._data for each in outputs])
            return differ(*results)

        start = bisect.bisect_left(nodes, True, key=is_wrong)
        suspects = [*nodes[start : start + 1], *(head.node for head in recording.graph.heads if head.node.call)]
        culprit = None
        while (node := next(filter(is_wrong, suspects), None)) is not None:
            culprit, suspects = node, [entry.node for entry in node.inputs if entry.node.call]
        if culprit is None or culprit.call is None:
            return None
        return _OperatorRun(culprit.call.op.title, Entry(culprit).node.name, culprit.origin or Origin(), [])


def _compare(got: _Result, want: _Result) -> str | None:
    if len(got.outputs) != len(want.outputs):
        return f"it has {len(got.outputs)} outputs instead of {len(want.outputs)}"
    pairs = [(f"output {i}", *pair) for i, pair in enumerate(zip(got.outputs, want.outputs))]
    pairs += [(f"the gradient of {k}", v, want.gradients[k]) for k, v in got.gradients.items() if k in want.gradients]
    return next((f"{name} {text}" for name, a, b in pairs if (text := difference(a, b))), None)


def _reloaded(checker: _Checker, replay: Replay) -> SymbolBlock:
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(), checker.running() as arrays:
        warnings.simplefilter("ignore")
        block = checker.block
        block._note_call(checker.arguments._replace(leaves=arrays))
        graph, weights = block.export(os.path.join(folder, "model"))
        names = [each.name for each in block._cached_graph[0]]
        return SymbolBlock.imports(graph, names, weights, ctx=replay.recording.ctx)


@entry_point
def check(block: HybridBlock, *inputs: Any, backend: str | None = None) -> Verdict:
    """Compare the eager, hybridized, exported-and-reloaded and optimized runs of a block, with their gradients.

    The verdict names the first operator and line at which a mode parts from eager. An eager and a hybridized copy then
    go through several calls and training steps, which shows what a block's state does later. The block, its statistics
    and the random state are left as they were, except that parameters which were waiting for their shapes are
    initialized.

    Args:
        block: An initialized HybridBlock, hybridized or not.
        *inputs: The arguments of a typical call.
        backend: The backend for the optimized run. By default it is the block's own, or else "MKLDNN".

    Returns:
        A ``Verdict``, which is true if all agree, and prints as a line for each mode.

    Example:
        >>> net = nn.Dense(2, in_units=3)
        >>> net.initialize()
        >>> bool(mx.debug.check(net, nd.ones((4, 3))))
        True
    """
    if not isinstance(block, HybridBlock):
        raise MXNetTypeError(
            f"check needs a HybridBlock, but this is a {type(block).__name__}, whose own code always runs eagerly. "
            "Check the HybridBlocks in it."
        )
    arguments, verdict = block._as_arguments(*inputs), Verdict()
    own = block._compiler and block._compiler.backend
    choice = BackendChoice(backend, {}) if backend else own or BackendChoice("MKLDNN", {})
    parameters = [
        each for _, part in block._blocks_by_path() for each in (*part._params.values(), *part._reg_params.values())
    ]
    if any(parameter._deferred_init for parameter in parameters):
        with random.rewinding():
            block.infer_shape(*inputs)
            for parameter in parameters:
                if parameter._is_sized:
                    parameter._finish_deferred_init()

    def judge(mode: str, run: Callable[[], _Result], want: _Result, locate: Callable[[], _OperatorRun | None]) -> None:
        try:
            problem = _compare(run(), want)
        except MXNetError as error:
            problem, locate = f"it fails: {error}", lambda: None
        verdict.lines.append(f"{mode}: {problem or 'agrees with eager'}")
        if problem:
            verdict.ok = False
            if step := locate():
                verdict.lines.append(f"  {step}")

    def compare_modes(checker: _Checker) -> None:
        suffix = ", in training" if checker.training else ""
        try:
            replay = checker.replay()
        except NotCompared as reason:
            verdict.lines.append(f"hybridized{suffix}: not compared, as {reason}")
            return
        # Prediction is checked as it is really run, without a tape.
        want = checker.result(checker.eager, block if checker.training else None)
        judge(
            f"hybridized{suffix}",
            lambda: checker.result(replay, block if checker.training else None),
            want,
            lambda: checker.parting_from_eager(replay) or checker.parting_when_compiled(replay, own or None),
        )
        if checker.training:
            return
        optimized = replay._replace(recording=replay.recording.compiled_by(compiling_with(choice)))
        judge(
            f"optimized with {choice.name}",
            lambda: checker.result(optimized),
            want,
            lambda: checker.parting_when_compiled(replay, choice) or checker.parting_from_eager(replay),
        )
        loaded: list[SymbolBlock] = []

        def run_loaded(arrays: Sequence[Any]) -> Any:
            with warnings.catch_warnings(action="ignore"):  # the block itself has warned of unused inputs
                return loaded[0](*arrays)

        def load_and_run() -> _Result:
            loaded.append(_reloaded(checker, replay))
            return checker.result(run_loaded, None if "recording" in replay.recording.guards.modes else loaded[0])

        judge(
            "exported and reloaded",
            load_and_run,
            want if "recording" in replay.recording.guards.modes else checker.result(checker.eager, block),
            lambda: checker.parting_by_name(replay, run_loaded) or checker.parting_from_eager(replay),
        )

    for training in (False, True):
        compare_modes(_Checker(block, arguments, training))
    try:
        problem = first_problem(block, arguments)
        verdict.ok &= problem is None
        verdict.lines.append(f"over {len(CALLS)} calls: {problem or 'a hybridized copy does what an eager one does'}")
    except NotCompared as reason:
        verdict.lines.append(f"over {len(CALLS)} calls: not compared, as {reason}")
    return verdict
