"""Turning TensorFlow's spelling of a dilated convolution back into one.

    SpaceToBatchND → [ExpandDims] → Conv2D or DepthwiseConv2dNative → [Squeeze] → BatchToSpaceND

The paddings and crops are often computed from the input's shape. They stay inputs of the new
node, whose lowering knows their values.
"""

from __future__ import annotations

import numpy as np

import tensorplug as tp

_UNIT_AXES = {1: 1, -3: 1, 2: 2, -2: 2}


def space_to_batch(body: tp.Graph) -> None:
    for node in body.op_nodes():
        if node.op == "BatchToSpaceND" and node.num_inputs == 3:
            _rewrite(body, node)


def _integers(node: tp.Node) -> list[int] | None:
    value = node.attrs.get("value")
    if node.op != "Const" or not isinstance(value, np.ndarray) or value.dtype.kind != "i":
        return None
    return [int(item) for item in value.flat] if value.ndim <= 1 and value.size <= 2 else None


def _chain(last: tp.Node) -> list[tp.Node] | None:
    """Return the nodes from SpaceToBatchND to `last`, if they have the right ops."""
    steps: list[tuple[tuple[str, ...], int]] = [(("Conv2D", "DepthwiseConv2dNative"), 2)]
    if last.input_node(0).op == "Squeeze":
        steps = [(("Squeeze",), 1), *steps, (("ExpandDims",), 2)]
    chain = [last]
    for ops, inputs in (*steps, (("SpaceToBatchND",), 3)):
        node = chain[0].input_node(0)
        if node.op not in ops or node.num_inputs != inputs:
            return None
        chain.insert(0, node)
    return chain


def _is_private(chain: list[tp.Node]) -> bool:
    """Say whether nothing else reads the convolution, or waits for a part of the chain."""
    return (
        all(len(node.out_edges) == 1 for node in chain[1:-1])
        and not any(edge.is_control_edge for edge in chain[0].out_edges)
        and len({(node.requested_device, node.assigned_device) for node in chain}) == 1
    )


def _is_plain(convolution: tp.Node) -> bool:
    given = convolution.attrs
    return (
        given.get("padding") == "VALID"
        and convolution.attr("data_format") == "NHWC"
        and list(given.get("strides", ())) == list(convolution.attr("dilations")) == [1, 1, 1, 1]
    )


def _unit_axis(expand: tp.Node, squeeze: tp.Node) -> int | None:
    """Return the spatial axis that a one-dimensional convolution adds and then removes."""
    added, removed = _integers(expand.input_node(1)) or [], squeeze.attr("squeeze_dims")
    if len(added) != 1 or len(removed) != 1:
        return None
    axis = _UNIT_AXES.get(added[0])
    return axis if axis == _UNIT_AXES.get(removed[0]) else None


def _rewrite(body: tp.Graph, last: tp.Node) -> None:
    chain = _chain(last)
    if chain is None or not _is_private(chain):
        return
    first, convolution = chain[0], chain[len(chain) // 2]
    constants = [first.input_node(1), last.input_node(1)]
    block = _integers(constants[0])
    if (
        not block
        or min(block) < 1
        or block != _integers(constants[1])
        or not _is_plain(convolution)
    ):
        return
    unit_axis: int | None = 0
    if len(chain) == 5:
        unit_axis = _unit_axis(chain[1], chain[3]) if len(block) == 1 else None
        constants.append(chain[1].input_node(1))
    if unit_axis is None:
        return

    edges = [
        first.input_edge(0),
        convolution.input_edge(1),
        first.input_edge(2),
        last.input_edge(2),
    ]
    inputs = [(edge.src, edge.src_output) for edge in edges]
    awaited = [earlier for node in (*chain, *constants) for earlier in node.control_inputs]
    users = [(edge.src_output, edge.dst, edge.dst_input) for edge in last.out_edges]
    attributes = {
        "block_shape": block,
        "unit_axis": unit_axis,
        "depthwise": convolution.op != "Conv2D",
    }
    name, device = last.name, last.assigned_device
    body.remove_node(last)
    dilated = body.add_node(name, "_DilatedConv2D", inputs, attributes, last.requested_device)
    dilated.assigned_device = device
    for earlier in awaited:
        body.add_control_edge(earlier, dilated)
    for output, user, port in users:
        body.add_edge(dilated, output, user, port)
