"""Joining a file's nodes, which may come in any order, into a graph."""

from __future__ import annotations

from collections.abc import Iterable

import tensorplug as tp


def assemble(nodes: Iterable[tp.NodeDef], functions: Iterable[tp.FunctionDef]) -> tp.Graph:
    graph = tp.Graph(tp.FunctionLibrary(functions))
    # Graphs dumped from inside TensorFlow's runtime list the source and the sink.
    ends = {node.name: node for node in (graph.source, graph.sink)}
    unjoined = []
    for spec in nodes:
        node = ends.get(spec.name) if spec.op == "NoOp" else None
        node = node or graph.add_node(
            spec.name, spec.op, (), spec.attrs, spec.device, extras=spec.extras
        )
        if spec.inputs:
            unjoined.append((node, spec.inputs))
    for node, inputs in unjoined:
        index = 0
        for name in inputs:
            try:
                source, port = graph.endpoint(name)
                graph.add_edge(source, port, node, index if port >= 0 else port)
            except tp.Error as error:
                raise tp.NodeError(node.op, node.name, f"bad input '{name}'. {error}") from None
            index += port >= 0
    graph.validate()
    return graph
