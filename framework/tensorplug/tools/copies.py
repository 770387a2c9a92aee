"""Copies of a model to experiment on, which leave its own variables and tables as they are."""

from __future__ import annotations

import pickle
from collections.abc import Mapping

import attrs

from ..backend.base import Backend
from ..errors import Error
from ..formats import TensorInfo
from ..graph.bodies import boundary, called_functions
from ..graph.graph import Graph
from ..graph.node import Node
from ..graph.ops import ARGUMENT, RESULT
from ..model import Model
from ..planner.prepare import apply_passes
from ..session import Session
from .request import Request


class Copies:
    """Opens sessions that each start from the state that a model has now."""

    def __init__(self, model: Model) -> None:
        self._model, self._state = model, model._session._pickled_state()

    def session(
        self, graph: Graph, backend: Backend | None = None, optimize: bool | None = None
    ) -> Session:
        original = self._model._session
        session = Session(
            graph,
            backend or original.backend,
            fallback=original._settings.fallback,
            optimize=original._settings.optimize if optimize is None else optimize,
            limits=original._limits,
            folder=self._model._file.folder,
        )
        session._settings.scope.resources.update(pickle.loads(self._state))
        return session


def add_placeholder(graph: Graph, name: str, info: TensorInfo) -> Node:
    candidates = [op for op in graph.library.ops if op.feed_shape and not op.inputs]
    if not candidates:
        raise Error("No installed plugin provides placeholders. Install tensorplug-ops-core.")
    op_def = min(candidates, key=lambda op: op.name)
    shapes = {key: info.shape for key, kind in op_def.kinds.items() if kind.startswith("Shape")}
    typed = {op_def.outputs[0].type: info.dtype} if info.dtype else {}
    return graph.add_node(name, op_def.name, attrs=typed | shapes)


def copy_nodes(
    body: Graph, graph: Graph, copies: dict[Node, Node], names: Mapping[Node, str]
) -> None:
    """Copy into `graph` the nodes of a body that `copies` lacks, bar its results, and all edges."""
    for node in body.op_nodes():
        if node not in copies and node.op not in (ARGUMENT, RESULT):
            copies[node] = graph.import_node(node, names.get(node))
    for edge in body.edges():
        if edge.src in copies and edge.dst in copies:
            graph.add_edge(copies[edge.src], edge.src_output, copies[edge.dst], edge.dst_input)


def with_calls_opened(request: Request) -> Request:
    """Return the same request of a graph in which calls are inlined, if it makes any.

    A TensorFlow 2 model is otherwise a single node.
    """
    body = request.body()
    if not any(any(called_functions(node)) for node in body.op_nodes()):
        return request
    apply_passes(body)
    graph = Graph(body.library)
    fed = [*request.inputs.values(), *map(TensorInfo, request.fixed)]
    copies = {}
    for node, info in zip(boundary(body, ARGUMENT), fed, strict=True):
        typed = attrs.evolve(info, dtype=node.attrs.get("T"))
        copies[node] = add_placeholder(graph, node.name, typed)
    names = [f"{node.name}:0" for node in copies.values()]
    copy_nodes(body, graph, copies, {})
    edges = [result.input_edge(0) for result in boundary(body, RESULT)]
    names += [f"{copies[edge.src].name}:{edge.src_output}" for edge in edges]
    renamed = iter(names)
    inputs = {key: attrs.evolve(info, name=next(renamed)) for key, info in request.inputs.items()}
    fixed = {next(renamed): value for value in request.fixed.values()}
    outputs = {key: attrs.evolve(info, name=next(renamed)) for key, info in request.outputs.items()}
    return Request(graph, inputs, outputs, fixed)
