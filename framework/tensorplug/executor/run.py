"""One run: walking frames, and what runtime ops may ask of it."""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from ..backend.handles import DEAD, Handle, carry, to_host, unfrozen
from ..errors import Error, NodeError, Timeout, blame
from ..graph.attributes import FunctionRef
from ..limits import Limits
from ..planner.plan import RUN, Plan
from ..planner.planner import make_plan
from ..planner.schedule import Frame, Schedule, Step
from ..tensors import Constant
from .observer import Observer, report_outputs, timed
from .programs import Programs
from .site import Site
from .turn import Turn

T = TypeVar("T")
_clock = itertools.count()


class Run:
    """What a runtime op gets as its first argument."""

    to_host = staticmethod(to_host)
    carry = staticmethod(carry)

    def __init__(
        self, programs: Programs, timeout: float | None, observer: Observer | None
    ) -> None:
        self._programs, self._settings, self._observer = programs, programs.settings, observer
        self._timeout = timeout
        self._deadline = None if timeout is None else time.monotonic() + timeout
        self._depth = 0
        self._device = next(iter(self._settings.devices), "")

    def call(self, function: FunctionRef, args: Sequence[Handle]) -> list[Handle]:
        """Run a function of the graph's library."""
        Limits.current().check("max_call_depth", self._depth + 1, "the depth of function calls")
        schedule = self._programs.function(function, self._device)
        if len(args) != len(schedule.arguments):
            raise Error(
                f"'{function.name}' takes {len(schedule.arguments)} arguments, not {len(args)}."
            )
        results = self._nested(schedule, args)
        for result in results:
            if result is DEAD:
                raise Error(
                    f"the function '{function.name}' returns a tensor of an untaken branch."
                )
        return results

    def compute(self, lower: Callable[..., Any], *args: Handle, **static: Hashable) -> Handle:
        """Run `lower(*values, **static)`, a lowering with one result, on the backend.

        Its plans are kept under `lower` itself, so pass a module's function, not a closure.
        """
        try:
            return self._nested(
                self._programs.lowering(lower, len(args), static, self._device), args
            )[0]
        except NodeError as error:  # the op that asked is the one to name
            raise Error(error.problem) from error

    def resource(self, key: Hashable, make: Callable[[], T]) -> T:
        """Return the session's resource with this key, made on first use."""
        return self._settings.scope.resource(key, make)

    def path(self, name: str | bytes) -> Path:
        """Return the path of a file that the graph names, if it is in the model's folder."""
        folder = self._settings.scope.folder
        if folder is None:
            raise Error(f"may not read {name!r}. Give the Session a folder= that holds it.")
        return folder.admit(name)

    def cancel(self) -> None:
        """Stop the run, from any thread, at its next plan."""
        self._timeout, self._deadline = None, -math.inf

    def check_deadline(self) -> None:
        """Raise if the run should stop. An op that loops by itself calls this."""
        if self._deadline is not None and time.monotonic() > self._deadline:
            if self._timeout is None:
                raise Timeout("The run was cancelled.")
            raise Timeout(f"The run passed its timeout of {self._timeout:g} s and was stopped.")

    def _nested(self, schedule: Schedule, args: Sequence[Handle]) -> list[Handle]:
        device = self._device
        self._depth += 1
        try:
            return self._execute(schedule, list(args))
        finally:
            self._depth -= 1
            self._device = device

    def _execute(self, schedule: Schedule, args: list[Handle]) -> list[Handle]:
        """Run a schedule. `args` is emptied, so that each is freed after its last use."""
        slots = [DEAD] * len(schedule.root.last_use)
        for slot in reversed(schedule.arguments):
            slots[slot] = args.pop()
        self.check_deadline()
        self._iterate(schedule.root, slots)
        return [slots[slot] for slot in schedule.results]

    def _iterate(self, frame: Frame, slots: list[Handle]) -> None:
        """Run one iteration of a frame."""
        position, steps, sites = 0, frame.steps, frame.sites
        while position < len(steps):
            if self._deadline is not None:
                self.check_deadline()
            step = steps[position]
            if isinstance(step, Frame):
                self._loop(step, slots, frame.last_use, position)
                position += 1
                continue
            site = sites.get(position) or sites.setdefault(position, Site())
            plan = None if site.uses_variables else site.find(slots)
            if plan is None or plan.uses_variables:
                position = self._advance_locked(frame, position, site, slots)
            else:
                position = self._run_plan(plan, step, slots)

    def _turn(self) -> Turn:
        return Turn(self._settings.scope.lock, self.check_deadline)

    def _advance_locked(self, frame: Frame, position: int, site: Site, slots: list[Handle]) -> int:
        """Plan if need be. A plan that uses variables also runs under the lock, so is atomic."""
        step = frame.steps[position]
        assert isinstance(step, Step)
        with self._turn():
            plan = site.find(slots)
            if plan is None:
                plan, reads, guards = make_plan(frame, position, slots, self._settings)
                site.add(slots, plan, reads, guards)
            if plan.uses_variables:
                return self._run_plan(plan, step, slots)
        return self._run_plan(plan, step, slots)

    def _loop(self, frame: Frame, outer: list[Handle], last_use: list[int], position: int) -> None:
        every_trip: list[Handle] = [DEAD] * len(frame.last_use)
        for source, slot, is_invariant in frame.enters:
            if is_invariant:
                every_trip[slot] = outer[source]
        slots = every_trip.copy()
        for source, slot, _ in frame.enters:
            slots[slot] = outer[source]
            if last_use[source] <= position:
                outer[source] = None
        # A constant that a trip hands on unchanged is a weight; any other is a counter.
        starts = [slots[slot] for _, slot, is_invariant in frame.enters if not is_invariant]
        entered = {handle for handle in starts if type(handle) is Constant}
        del starts
        while True:
            self._iterate(frame, slots)
            for slot, target in frame.exits:
                if slots[slot] is not DEAD:
                    outer[target] = slots[slot]
            following, goes_on = every_trip.copy(), False
            for slot, target in frame.carried:
                handle = slots[slot]
                if handle is not DEAD:
                    goes_on = True
                    counts = type(handle) is Constant and handle not in entered
                    following[target] = unfrozen(handle) if counts else handle
            if not goes_on:
                return
            slots = following

    def _run_plan(self, plan: Plan, first: Step, slots: list[Handle]) -> int:
        plan.last_used = next(_clock)
        if self._device:
            self._device = first.node.assigned_device
        registers = plan.registers.copy()
        registers[RUN] = self
        for register, load in plan.loads:
            registers[register] = load(slots)
        for slot in plan.releases:
            slots[slot] = None
        calls = plan.calls if self._observer is None else timed(plan, self._observer)
        try:
            for function, args, result, frees, note in calls:  # noqa: B007
                if len(args) == 1:
                    made = function(registers[args[0]])
                elif len(args) == 2:
                    made = function(registers[args[0]], registers[args[1]])
                elif len(args) == 3:
                    made = function(registers[args[0]], registers[args[1]], registers[args[2]])
                else:
                    made = function(*map(registers.__getitem__, args))
                if isinstance(result, int):
                    registers[result] = made
                else:
                    for register, part in zip(result, made, strict=True):
                        registers[register] = part
                for register in frees:
                    registers[register] = None
        except Exception as error:
            registers.clear()  # or the traceback would keep the run's tensors
            raise blame(note.node.op, note.node.name, error)  # noqa: B904  (blame sets the cause)
        for slot, register in plan.stores:
            slots[slot] = registers[register]
        if self._observer is not None and not self._settings.optimize:
            report_outputs(first, slots, self._observer)
        return plan.end
