"""What a class of nodes does: when a node fires, its effect, and where its outputs go."""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import attrs

from .node import Node


class Firing(enum.Enum):
    """When a node fires. One that does not is dead, as are all of its outputs."""

    ALL = "when no data or control input is dead"
    ANY = "when a data input is live"
    ALWAYS = "even when inputs are dead"


class Flow(enum.Enum):
    """Where a node's outputs go."""

    STAY = "to the same iteration of the same frame"
    ENTER = "into a child frame"
    EXIT = "to the parent frame, when this one ends"
    NEXT = "to the next iteration"
    SEND = "to the node that receives on the same channel"
    RECEIVE = "like STAY; its one input is what was sent on its channel"


@attrs.frozen(kw_only=True)
class NodeHandler:
    """The behaviour of one node class."""

    firing: Firing = Firing.ALL
    flow: Flow = Flow.STAY
    effect: Callable[[Node, list[Any]], Sequence[Any]] | None = None
    """Maps input `Value`s to output `Value`s while planning; any of them may be `DEAD`.

    Without one, the op's lowering is used.
    """
    forwards: bool = False
    """Whether the node hands its data on untouched, so that an aliasing `Ref` need not be read."""
    frame: Callable[[Node], tuple[str, bool]] | None = None
    """For ENTER: the frame's name, and whether every iteration sees the value."""
    channel: Callable[[Node], Hashable] | None = None
    """For SEND and RECEIVE: what pairs them."""
    make: Callable[..., Node] | None = None
    """Adds a node of this class for the framework, which knows no op's name.

    CONSTANT: make(graph, name, array). SEND and RECV: make(graph, name, tensor_name,
    send_device, recv_device, dtype), without edges.
    """
