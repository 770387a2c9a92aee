"""Watching a run, for profilers and debuggers."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from typing import Any

from ..backend.handles import Handle, Marker, to_host
from ..graph.node import Node
from ..planner.plan import Call, Note, Plan
from ..planner.schedule import Step


class Observer:
    """Pass a subclass to `run` as `observer=`. The device is drained after every call."""

    def on_call(self, note: Note, started: float, seconds: float) -> None:
        """One call of a plan has ended. `note` has its `node`, `what`, `where` and `nbytes`.

        The time of a call that runs a function includes that of the function's own calls.
        """

    wants_values = False

    def on_node(self, node: Node, outputs: Mapping[int, Any]) -> None:
        """A node has fired, in a loop or a function too.

        `outputs` has the arrays of the ports that are used. This needs `wants_values`, and
        `optimize=False`.
        """


def timed(plan: Plan, observer: Observer) -> Iterator[Call]:
    for call in plan.calls:
        started = time.perf_counter()
        yield call
        plan.backend.synchronize()
        observer.on_call(call.note, started, time.perf_counter() - started)


def report_outputs(step: Step, slots: list[Handle], observer: Observer) -> None:
    if observer.wants_values and not step.node.op.startswith("<"):
        handles = {port: slots[slot] for port, slot in step.outputs.items()}
        arrays = {port: to_host(h) for port, h in handles.items() if type(h) is not Marker}
        if arrays:
            observer.on_node(step.node, arrays)
