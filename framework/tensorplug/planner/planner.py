"""Making the plan for one stretch of a frame."""

from __future__ import annotations

import sys

import attrs

from ..backend.handles import DEAD, Handle
from ..collector import collector_paused
from ..lowering import Value
from ..lowering.trace import CURRENT, Guard, Trace
from ..plugins.registry import installed
from .bind import Binder
from .fold_affine import fold_affine
from .fuse import fuse
from .liveness import live_instructions
from .plan import Plan
from .schedule import Frame, Step
from .settings import Settings
from .tracer import backend_of, trace_stretch


def make_plan(
    frame: Frame, start: int, slots: list[Handle], settings: Settings
) -> tuple[Plan, list[int], list[Guard]]:
    """Return a plan, the slots whose signatures it assumes, and its guards."""
    first = frame.steps[start]
    assert isinstance(first, Step)
    backend = backend_of(first.node, settings)
    trace = Trace(settings.scope, backend, slots, settings.optimize)
    outer, CURRENT.trace = CURRENT.trace, trace
    try:
        with collector_paused():
            stretch = trace_stretch(trace, frame, start, settings)
            # Every slot starts dead.
            writes = {slot: value for slot, value in stretch.writes.items() if value is not DEAD}
            outputs = [value for value in writes.values() if isinstance(value, Value)]
            instructions, users = live_instructions(trace.instructions, outputs)
            take_epilogues = []
            if settings.optimize:
                instructions = fold_affine(instructions, users)
                kernels = (
                    (name, installed().kernels.get((backend.name, name)))
                    for name in ("conv", "matmul")
                )
                take_epilogues = [name for name, kernel in kernels if kernel and kernel.epilogue]
            instructions = fuse(instructions, users, take_epilogues)
            releases = [slot for slot in stretch.reads if frame.last_use[slot] < stretch.end]
            plan = Binder(attrs.evolve(stretch, writes=writes), settings).bind(
                instructions, releases
            )
    finally:
        CURRENT.trace = outer
        trace.discard_from(0)
    if "plans" in settings.debug:
        print(plan, file=sys.stderr)
    return plan, stretch.reads, trace.guards
