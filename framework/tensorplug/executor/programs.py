"""The schedules of one session, for one revision of its graph."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any
from weakref import WeakSet

import numpy as np

from ..collector import collector_paused
from ..graph.attributes import FunctionRef
from ..graph.bodies import cut, instantiate, prune
from ..graph.functions import FunctionLibrary
from ..graph.graph import Graph
from ..graph.ops import Arg, OpDef, OpRegistry
from ..planner.partition import partition
from ..planner.prepare import find_senders, prepare
from ..planner.schedule import Frame, Schedule, Step, schedule
from ..planner.settings import Settings

_MOST_SCHEDULES = 1024


def _hashable(value: Any) -> Any:
    if isinstance(value, FunctionRef):
        public = [(key, _hashable(item)) for key, item in value.attrs.items() if key[:1] != "_"]
        return value.name, *public
    if isinstance(value, np.ndarray):
        return value.shape, value.dtype, value.tobytes()
    return tuple(map(_hashable, value)) if isinstance(value, list) else (type(value), value)


class Programs:
    def __init__(self, library: FunctionLibrary, settings: Settings) -> None:
        self.library, self.settings = library, settings
        self._schedules: dict[Hashable, Schedule] = {}
        self._frames: WeakSet[Frame] = WeakSet()

    def build(self, body: Graph, device: str) -> Schedule:
        """Schedule a pruned body, whose nodes are on `device` unless they say otherwise."""
        with collector_paused():
            prepare(body, self.settings)
            if self.settings.devices:
                partition(body, self.settings.devices, device)
            made = schedule(body)
        pending = [made.root]
        with self.settings.scope.lock:
            while pending:
                self._frames.add(frame := pending.pop())
                pending += [step for step in frame.steps if isinstance(step, Frame)]
        return made

    def function(self, reference: FunctionRef, device: str) -> Schedule:
        key = (_hashable(reference) if reference.attrs else reference.name, device)
        if found := self._schedules.get(key):
            return found
        body = instantiate(self.library, reference)
        prune(body, find_senders(body))
        return self._keep(key, self.build(body, device))

    def lowering(
        self, lower: Callable[..., Any], count: int, static: dict[str, Hashable], device: str
    ) -> Schedule:
        """Schedule one call of a lowering that takes `count` values and gives one."""
        key = (lower, count, device, *static.items())
        if found := self._schedules.get(key):
            return found
        inputs = (Arg("operand"),) * count
        op_def = OpDef(lower.__name__, inputs, (Arg("result"),), lambda *xs: lower(*xs, **static))
        graph = Graph(OpRegistry([op_def]))
        operands = [(graph.add_node(f"<operand {i}>", "<operand>"), 0) for i in range(count)]
        node = graph.add_node(f"<{lower.__name__}>", op_def.name, operands)
        return self._keep(key, self.build(cut(graph, operands, [(node, 0)]), device))

    def close(self) -> None:
        """Drop every plan now. Frames are cycles, and would keep weights until a collection."""
        for frame in list(self._frames):
            frame.sites.clear()
            for step in frame.steps:
                if isinstance(step, Step):
                    step.call = None

    def _keep(self, key: Hashable, made: Schedule) -> Schedule:
        with self.settings.scope.lock:
            if len(self._schedules) >= _MOST_SCHEDULES:
                del self._schedules[next(iter(self._schedules))]
            return self._schedules.setdefault(key, made)
