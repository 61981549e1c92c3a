"""The side of a Symbol that describes its graph: the names, the attributes, and the shapes and types that follow."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self, TypeVar

from mxnet._frontend.types import Dims, DType, Int, MaybeNone
from mxnet.symbol import _inference
from mxnet.symbol._traced import Traced
from reglue.core.errors import MXNetValueError, entry_point
from reglue.graph.graph import Graph
from reglue.graph.naming import BARE_ANNOTATIONS
from reglue.graph.node import Node

T = TypeVar("T")
# For the arguments, the outputs and the auxiliary states.
Inferred = tuple[list[T] | MaybeNone, list[T] | MaybeNone, list[T] | MaybeNone]


class Described(Traced):
    @property
    def _graph(self) -> Graph:
        return Graph.of(self._heads)

    @property
    def _node(self) -> Node | None:
        """The node of the outputs, if they all have the same one."""
        nodes = {head.node for head in self._heads}
        return nodes.pop() if len(nodes) == 1 else None

    def list_arguments(self) -> list[str]:
        """Return the names of the variables, without the auxiliary states. Lists for ``bind`` follow this order.

        Example:
            >>> sym.BatchNorm(sym.var("x"), name="bn").list_arguments()
            ['x', 'bn_gamma', 'bn_beta']
        """
        return [node.name for node in self._graph.split_variables()[0]]

    def list_auxiliary_states(self) -> list[str]:
        """Return the names of the variables that operators update, such as BatchNorm's moving mean.

        Example:
            >>> sym.BatchNorm(sym.var("x"), name="bn").list_auxiliary_states()
            ['bn_moving_mean', 'bn_moving_var']
        """
        return [node.name for node in self._graph.split_variables()[1]]

    def list_inputs(self) -> list[str]:
        """Return the names of all the variables."""
        return [node.name for node in self._graph.variables]

    def list_outputs(self) -> list[str]:
        """Return the names of the outputs.

        Example:
            >>> sym.split(sym.var("x"), num_outputs=2, name="halves").list_outputs()
            ['halves_output0', 'halves_output1']
        """
        return [head.name for head in self._heads]

    def get_internals(self) -> Self:
        """Return a group of every variable and every output in the graph. Select from it to cut a model short.

        Example:
            >>> net = sym.relu(sym.FullyConnected(sym.var("x"), num_hidden=4, name="fc"), name="act")
            >>> net.get_internals().list_outputs()
            ['x', 'fc_weight', 'fc_bias', 'fc_output', 'act_output']
            >>> net.get_internals()["fc_output"]
            <Symbol fc>
        """
        return self._of_entries([entry for node in self._graph.nodes for entry in node.outputs], is_group=True)

    def get_children(self) -> Self | MaybeNone:
        """Return a group of the direct inputs, or None if there are none."""
        inputs = [entry for node in dict.fromkeys(head.node for head in self._heads) for entry in node.inputs]
        return self._of_entries(inputs, is_group=True) if inputs else None

    def attr(self, key: str) -> str | MaybeNone:
        """Return one attribute of the node, or None."""
        node = self._node
        return None if node is None else _visible(node).get(key, node.attrs.get(f"__{key}__"))

    def list_attr(self, recursive: bool = False) -> dict[str, str]:
        """Return the attributes of the node."""
        if recursive:
            raise DeprecationWarning("For the attributes of every node, use attr_dict().")
        return _visible(self._heads[0].node)

    def attr_dict(self) -> dict[str, dict[str, str]]:
        """Return the attributes of every node that has any, by node name."""
        return {node.name: _visible(node) for node in self._graph.nodes if node.attrs}

    def _set_attr(self, **kwargs: str) -> None:
        node = self._node
        if node is None or not all(isinstance(value, str) for value in kwargs.values()):
            raise MXNetValueError("_set_attr sets strings, on a symbol that is not a group.")
        for key, value in kwargs.items():
            if key == "name":
                node.name = value
                continue
            if node.call is not None and key in node.call.values:
                node.call = node.call.replace(**{key: value})
            node.attrs[f"__{key}__" if key in BARE_ANNOTATIONS else key] = value

    @entry_point
    def infer_shape(self, *args: Sequence[Int] | None, **kwargs: Sequence[Int] | None) -> Inferred[Dims]:
        """Return the shapes of the arguments, the outputs and the auxiliary states, as three lists.

        If too little is known, there is a warning, and all three are None. Shapes that conflict raise an error.

        Args:
            *args: Shapes in the order of ``list_arguments``, with None for an unknown one. It is more usual to give
                them by name. A size of 0 is unknown, or -1 in NumPy mode.

        Example:
            >>> sym.FullyConnected(sym.var("x"), num_hidden=4).infer_shape(x=(8, 3))
            ([(8, 3), (4, 3), (4,)], [(8, 4)], [])
        """
        return _inference.infer_shapes(self._graph, args, kwargs, partial=False)

    @entry_point
    def infer_shape_partial(self, *args: Sequence[Int] | None, **kwargs: Sequence[Int] | None) -> Inferred[Dims]:
        """As ``infer_shape``, but return what is known even if something is not."""
        return _inference.infer_shapes(self._graph, args, kwargs, partial=True)

    @entry_point
    def infer_type(self, *args: DType | None, **kwargs: DType | None) -> Inferred[Any]:
        """Return the dtypes of the arguments, the outputs and the auxiliary states, or three Nones.

        Args:
            *args: Types in the order of ``list_arguments``, with None for an unknown one. They may be given by name
                instead.

        Example:
            >>> (sym.var("a") + sym.var("b")).infer_type(a="float16")[1]
            [<class 'numpy.float16'>]
        """
        return _inference.infer_dtypes(self._graph, args, kwargs, partial=False)

    @entry_point
    def infer_type_partial(self, *args: DType | None, **kwargs: DType | None) -> Inferred[Any]:
        """As ``infer_type``, but return what is known even if something is not."""
        return _inference.infer_dtypes(self._graph, args, kwargs, partial=True)


def _visible(node: Node) -> dict[str, str]:
    bare = {key: node.attrs[f"__{key}__"] for key in BARE_ANNOTATIONS if f"__{key}__" in node.attrs}
    return node.attrs | bare
