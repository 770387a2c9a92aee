"""Two node classes beside TensorFlow's own.

                 ┌─ 0 ─► Square ─┐
    x ─► Route ──┤               ▼
           ▲     └─ 1 ─►  ...  OrElse ─► the square, or the default if x went another way
         index                   ▲
                              default

An output that Route does not take is dead, and so is all that depends on it, until an OrElse.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

import tensorplug as tp
from tensorplug.lowering import DEAD, Value, op

if TYPE_CHECKING:
    from tensorplug.conformance import Case

TENSORPLUG_API = 1


@op("Route", inputs=["data", "index: int32"], outputs=["outputs: N * T"], node_class="route")
@op("OrElse", inputs=["value", "default"], outputs=["output"], node_class="or_else")
def signatures() -> None:
    """The handlers below say what these do."""


def _route(node: tp.Node, inputs: list[Value]) -> list[Any]:
    data, index = inputs
    chosen, ways = index.item(), node.attr("N")  # each index that is seen gets a plan of its own
    if not 0 <= chosen < ways:
        raise tp.Error(f"has outputs 0 to {ways - 1}, and was asked for {chosen}.")
    return [data if way == chosen else DEAD for way in range(ways)]


def _or_else(node: tp.Node, inputs: list[Any]) -> list[Any]:
    value, default = inputs
    return [default if value is DEAD else value]


@tp.hookimpl
def tensorplug_register_ops(register: Callable[..., None]) -> None:
    register(signatures)


@tp.hookimpl
def tensorplug_register_node_handlers(register: Callable[..., None]) -> None:
    register("route", tp.NodeHandler(effect=_route))
    register("or_else", tp.NodeHandler(firing=tp.Firing.ALWAYS, effect=_or_else))


def _square_or_keep() -> tp.Graph:
    graph = tp.Graph()
    graph.add_node("x", "Placeholder", attrs={"dtype": "float32"})
    graph.add_node("index", "Placeholder", attrs={"dtype": "int32"})
    graph.add_node("route", "Route", ["x", "index"], {"N": 3})
    graph.add_node("square", "Square", ["route:0"])
    graph.add_node("y", "OrElse", ["square", "x"])
    return graph


@tp.hookimpl
def tensorplug_conformance_cases() -> Iterator[Case]:
    from tensorplug.conformance import Case, Step

    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    feeds = [{"x": x, "index": np.array(index, np.int32)} for index in (0, 2, 3)]
    steps = [
        Step(feeds[0], {"y": x * x}),
        Step(feeds[1], {"y": x, "route:2": x}),
        Step(feeds[2], {"y": None}, fails_at="route"),
    ]
    yield Case("routing/square_or_keep", _square_or_keep, steps)
