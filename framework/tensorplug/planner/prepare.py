"""Readying a body: pruning, passes, and refusing what no plugin can run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable

from ..errors import Error, NodeError, listing
from ..graph.bodies import called_functions, instantiate, prune
from ..graph.graph import Graph
from ..graph.handlers import Flow, NodeHandler
from ..graph.node import Node
from ..graph.ops import NodeClass
from ..plugins.registry import installed
from .settings import Settings

_ORDINARY = NodeHandler()


def handler_for(node_class: NodeClass | str) -> NodeHandler:
    handler = installed().handlers.get(node_class)
    if handler is None and node_class is not NodeClass.OTHER:
        raise Error(
            f"No plugin handles the node class {node_class}. Install one that does."
            + installed().why_missing("handlers", node_class)
        )
    return handler or _ORDINARY


def find_senders(graph: Graph) -> dict[Node, list[Node]]:
    """Map each node that receives to the nodes that send on its channel."""
    channelled = {cls: h for cls, h in installed().handlers.items() if h.channel is not None}
    senders: dict[Hashable, list[Node]] = defaultdict(list)
    receivers = {}
    for node in graph.nodes():
        handler = channelled.get(node.node_class)
        if handler is not None and handler.channel is not None:
            if handler.flow is Flow.SEND:
                senders[handler.channel(node)].append(node)
            else:
                receivers[node] = senders[handler.channel(node)]
    return receivers


def unsupported_nodes(body: Graph) -> list[Node]:
    """List the nodes with unknown ops in a body and in the functions that it calls."""
    found: list[Node] = []
    pending, seen = [body], set()
    while pending:
        for node in pending.pop().op_nodes():
            if node.op_def is None:
                found.append(node)
            for reference in called_functions(node):
                if reference.name not in seen and body.library.find(reference.name):
                    seen.add(reference.name)
                    pending.append(instantiate(body.library, reference))
                    prune(pending[-1], find_senders(pending[-1]))
    return found


def prepare(body: Graph, settings: Settings) -> None:
    """Make a pruned body ready to schedule."""
    if settings.optimize:
        apply_passes(body, validate="validate" in settings.debug)
    if any(node.op_def is None for node in body.nodes()):
        _refuse(unsupported_nodes(body))


def apply_passes(body: Graph, validate: bool = False) -> None:
    """Rewrite a pruned body as the installed passes do before a run, and prune after each."""
    passes = sorted(installed().passes.items(), key=lambda item: (item[1].order, item[0]))
    for name, definition in passes:
        if definition.stage != "run":
            continue
        revision = body.revision
        try:
            definition.rewrite(body)
        except Error:
            raise
        except Exception as error:
            problem = f"{type(error).__name__}: {error}"
            raise Error(
                f"The pass '{name}' failed with {problem}. optimize=False runs without passes."
            ) from error
        if body.revision != revision:
            prune(body, find_senders(body))
            if validate:
                _validate(body, name)


def _validate(body: Graph, after: str) -> None:
    try:
        body.validate()
    except NodeError as error:
        raise Error(f"The graph is broken after the pass '{after}': {error}") from None


def _refuse(nodes: list[Node]) -> None:
    by_op: dict[str, list[str]] = defaultdict(list)
    for node in nodes:
        by_op[node.op].append(f"'{node.name}'")
    named = "; ".join(f"{op} (at {listing(names, 2)})" for op, names in sorted(by_op.items()))
    raise Error(
        f"No installed plugin provides these ops: {named}. Install one that does, "
        "or cut them off: feed their outputs, or fetch an earlier tensor."
        + installed().why_missing("ops", *by_op)
    )
