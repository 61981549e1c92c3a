"""Whatever a backend supports, and in whatever order backends come, regions make no cycle and change no value."""

from hypothesis import given, seed, settings
from hypothesis import strategies as st

import mxnet as mx
from hybridize.helpers import close, sample
from reglue.backends.registry import Backend, BackendChoice, Built, register
from reglue.graph.graph import Graph
from reglue.graph.interpreter import run_on_tensors
from reglue.ops.registry import Run
from reglue.passes.simplify import merge_common_subexpressions

OPERATORS = {
    "tanh": lambda a, b: mx.sym.tanh(a),
    "sin": lambda a, b: mx.sym.sin(a),
    "elemwise_add": lambda a, b: a + b,
    "elemwise_mul": lambda a, b: a * b,
    "Concat": lambda a, b: mx.sym.concat(*list(mx.sym.split(a, 2, axis=0))[::-1], dim=0),
}
NAMES = [*OPERATORS, "SliceChannel"]
steps = st.lists(
    st.tuples(st.sampled_from(list(OPERATORS)), st.integers(0, 5), st.integers(0, 5)), min_size=1, max_size=20
)


def interpreting(name, supported, passes=()):
    def build(graph, specs, constants):
        return Built(lambda tensors: run_on_tensors(graph, tensors, Run(mx.cpu(), False)))

    register(Backend(name, passes, lambda node: None if node.op in supported else "unsupported", build))
    return BackendChoice(name, {})


@seed(0)
@settings(max_examples=150, deadline=None, database=None)
@given(
    steps,
    st.sets(st.integers(1, 6)),
    st.lists(st.tuples(st.sets(st.sampled_from(NAMES)), st.booleans()), min_size=1, max_size=3),
)
def test_random_partitions(steps, also_outputs, backends):
    values = [mx.sym.var("x"), mx.sym.var("y")]
    for name, a, b in steps:
        values.append(OPERATORS[name](values[-1 - a % len(values)], values[-1 - b % len(values)]))
    symbol = mx.sym.Group([values[-1], *(values[-back % len(values)] for back in also_outputs)])
    graph, taken = symbol._graph, set()
    for number, (supported, merges) in enumerate(backends):
        graph = interpreting(f"test{number}", supported, [merge_common_subexpressions] * merges).apply(graph)
        graph.verify()
        taken |= supported
    assert not taken & {node.op for node in Graph.of(graph.heads).operators}
    inputs = {"x": sample(4), "y": sample(4, seed=1)}
    partitioned = mx.sym.load_json(mx.sym.Symbol._of_entries(graph.heads).tojson())
    for got, want in zip(partitioned.eval(**inputs), symbol.eval(**inputs), strict=True):
        close(got, want)
