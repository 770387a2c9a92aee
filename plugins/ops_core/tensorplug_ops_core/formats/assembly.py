"""Joining a file's nodes, which may come in any order, into a graph."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import tensorplug as tp
from tensorplug.rewriting import CONTROL, split_tensor_name, topological_order


def assemble(nodes: Iterable[tp.NodeDef], functions: Iterable[tp.FunctionDef]) -> tp.Graph:
    graph = tp.Graph(tp.FunctionLibrary(functions))
    early = []  # nodes that come before an input of theirs
    for spec in nodes:
        if spec.name in (graph.source.name, graph.sink.name) and spec.op == "NoOp":
            continue  # a graph dumped from inside TensorFlow's runtime lists them
        sources: list[Any] = [
            (graph.find_node(name), port) for name, port in map(split_tensor_name, spec.inputs)
        ]
        in_order = all(source for source, _ in sources)
        inputs = sources if in_order else ()
        node = graph.add_node(
            spec.name, spec.op, inputs, spec.attrs, spec.device, extras=spec.extras
        )
        if in_order:
            _check_input_count(node)
        else:
            early.append((node, spec.inputs))
    for node, names in early:
        _join(graph, node, names)
        _check_input_count(node)
    topological_order([node for node, _ in early])  # refuses a cycle, which must pass through one
    return graph


def _join(graph: tp.Graph, node: tp.Node, inputs: Sequence[str]) -> None:
    index = 0
    for name in inputs:
        try:
            source, port = graph.endpoint(name)
            graph.add_edge(source, port, node, CONTROL if port == CONTROL else index)
        except tp.Error as error:
            raise tp.NodeError(node.op, node.name, f"bad input '{name}'. {error}") from None
        index += port != CONTROL


def _check_input_count(node: tp.Node) -> None:
    if op_def := node.op_def:
        try:
            op_def.group_inputs(range(node.num_inputs), node.attrs)
        except tp.Error as error:
            raise tp.NodeError(node.op, node.name, str(error)) from None
