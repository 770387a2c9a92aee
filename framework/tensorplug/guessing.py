"""The likely inputs and outputs of a graph whose file names none."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from .feeds import describe_feed
from .formats import Signature, TensorInfo
from .graph.graph import Graph
from .graph.node import Node
from .graph.order import post_order


def _reached(roots: Iterable[Node], neighbours: Callable[[Node], list[Node]]) -> set[Node]:
    return set(post_order(roots, neighbours, lambda cycle: None))


def _only_has_effects(node: Node) -> bool:
    op_def = node.op_def
    return op_def is not None and op_def.stateful and not op_def.outputs


def _is_end(node: Node) -> bool:
    """Say whether a node computes a tensor, not a reference, that no other node reads."""
    op_def = node.op_def
    if not node.num_inputs or node.num_outputs == 0 or any(n.id > 1 for n in node.out_nodes):
        return False
    return op_def is None or not any(arg.is_ref for arg in op_def.outputs)


def guess_signature(graph: Graph) -> Signature:
    """Take as outputs the tensors that nothing reads, and as inputs the placeholders they need."""
    nodes = graph.op_nodes()
    ends = [node for node in nodes if _is_end(node)]
    # A saver ends in its file's name, handed back after the effect that is its purpose.
    after_effects = _reached(filter(_only_has_effects, nodes), lambda node: node.out_nodes)
    ends = [n for n in ends if n not in after_effects or n.output_dtype() != "string"]
    needed = _reached(ends, lambda node: node.in_nodes) if ends else set(nodes)
    starts = [
        n for n in nodes if n in needed and not n.num_inputs and n.op_def and n.op_def.feed_shape
    ]
    return Signature(
        {node.name: describe_feed(f"{node.name}:0", (node, 0)) for node in starts},
        {node.name: TensorInfo(f"{node.name}:0", node.output_dtype()) for node in ends},
    )
