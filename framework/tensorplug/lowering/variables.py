"""Variables. One that plans only read is folded like a constant, until it is assigned."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..backend.handles import Handle, signature, to_host, unfrozen
from ..errors import Error
from ..tensors import Constant, Opaque
from .calls import record_call
from .trace import Kind, NotYetKnown, Trace, current
from .value import Value, from_constant

_MOST_REFOLDS = 3


class Variable(Opaque):
    """A cell that holds a tensor. As a value it is a resource handle; `ref` is a reference."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.ref = Ref(self)
        self.handle: Handle = None
        """The content, or None before the first assignment."""
        self._folded: Constant | None = None
        self._refolds = 0


class Ref(Opaque):
    """Is read on its way into any input that is not declared `ref(...)`.

    One that `aliases` also passes unread through nodes that only forward it. TensorFlow updates a
    variable's memory in place, so what went through an Identity earlier still shows the update.
    """

    def __init__(self, variable: Variable, aliases: bool = True) -> None:
        self.variable, self.aliases = variable, aliases


def _enter() -> Trace:
    trace = current()
    if trace.has_called_out:
        raise NotYetKnown
    if not trace.variables:  # once for each stretch, or near enough
        scope = trace.scope
        trace.guard("epoch", lambda _: scope.epoch)
    return trace


def is_initialized(variable: Variable) -> bool:
    trace = _enter()
    if variable in trace.variables:
        return True
    if variable.handle is None:  # only emptying it, which starts an epoch, unsets it again
        trace.guard(("unset", variable), lambda _: variable.handle is None)
    return variable.handle is not None


def read_variable(variable: Variable) -> Value:
    """Return a variable's content at this point of the run. Later assignments leave it alone."""
    if not is_initialized(variable):
        raise Error(f"the variable '{variable.name}' has no value yet. Run its initializer first.")
    trace = current()
    if variable not in trace.variables:
        is_weight = variable._refolds < _MOST_REFOLDS and not isinstance(variable.handle, Opaque)
        if trace.optimize and is_weight:  # a snapshot, so threads need no lock to use it
            variable._folded = variable._folded or Constant(to_host(variable.handle))
            value = from_constant(variable._folded)
        else:
            trace.uses_variables = True
            trace.guard(variable, lambda _: signature(variable.handle))
            value = trace.adopt(Value(), variable.handle, lambda _: variable.handle)
        trace.variables[variable] = value
    return trace.variables[variable]


def assign_variable(
    variable: Variable, value: Value | None, admit: Callable[[Handle, Handle], None] | None = None
) -> None:
    """Set a variable, or empty it with None.

    `admit(old, new)` may refuse the change by raising. It sees handles when the plan runs, so
    the plan need not know their shapes; `old` is None if the variable is empty.
    """
    trace = _enter()
    trace.uses_variables = True
    scope = trace.scope
    if variable in trace.variables:  # it is read and written together: state, not a weight
        variable._refolds = _MOST_REFOLDS

    def assign(_: Any, handle: Handle = None) -> None:
        if admit is not None:
            admit(variable.handle, handle)
        variable.handle = unfrozen(handle)
        if variable._folded is not None or handle is None:
            variable._folded = None
            variable._refolds += 1
            scope.epoch += 1

    record_call(Kind.RUNTIME, assign, [] if value is None else [value], 0, "state", True)
    if value is None:
        trace.has_called_out = True
    else:
        trace.variables[variable] = value
