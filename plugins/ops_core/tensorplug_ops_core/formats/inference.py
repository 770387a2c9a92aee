"""Working out the type and count attributes that a graph built by hand leaves out.

tensorplug takes them from a node's inputs; TensorFlow wants them in the file.
"""

from __future__ import annotations

from typing import Any

import numpy as np

import tensorplug as tp
from tensorplug.rewriting import topological_order

from .tensors import UnsupportedTensor


def complete_attributes(graph: tp.Graph) -> dict[str, dict[str, Any]]:
    """Return each node's attributes, with those that follow from its inputs added."""
    completed: dict[str, dict[str, Any]] = {}
    types: dict[tp.Edge, tp.DType | None] = {}
    for node in topological_order(graph.nodes()):
        given = completed[node.name] = dict(node.attrs)
        op_def = node.op_def
        if op_def is None:
            continue
        inputs = [types.get(edge) for edge in node.data_edges]
        for arg, group in zip(op_def.inputs, op_def.group_inputs(inputs, given), strict=True):
            _learn(arg, group if isinstance(group, list) else [group], given)
        if node.node_class is tp.NodeClass.CONSTANT:
            _type_constant(node, given)
        known = {**op_def.defaults, **given}
        for edge in node.out_edges:
            if not edge.is_control_edge:
                types[edge] = _output_type(op_def, known, edge.src_output)
    return completed


def _output_type(op_def: tp.OpDef, known: dict[str, Any], port: int) -> tp.DType | None:
    for arg in op_def.outputs:
        length = arg.length(known)
        if length is None or port < length:
            return arg.dtype(known, port)
        port -= length
    return None


def _learn(arg: tp.Arg, types: list[tp.DType | None], given: dict[str, Any]) -> None:
    if arg.count:
        given.setdefault(arg.count, len(types))
    if arg.is_type_list:
        if all(types):
            given.setdefault(arg.type, types)
    elif arg.type_attr and any(types):
        given.setdefault(arg.type, next(filter(None, types)))


def _type_constant(node: tp.Node, given: dict[str, Any]) -> None:
    """Make the value an array of the node's dtype, as running the node would."""
    value = given.get("value")
    if value is None or isinstance(value, UnsupportedTensor | tp.AttrRef):
        return
    try:
        if "dtype" not in given:
            given["dtype"] = tp.DType.of(np.asarray(value).dtype)
        given["value"] = np.asarray(value, tp.as_dtype(given["dtype"]))
    except (TypeError, ValueError, OverflowError) as error:
        raise tp.NodeError(node.op, node.name, f"its value is not a tensor: {error}") from None
