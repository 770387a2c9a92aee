"""What a session's planner is told, and what it reports back."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping

import attrs

from ..backend.base import Backend
from ..errors import Error, FallbackWarning, NodeError, listing
from ..graph.node import Node
from ..lowering.scope import Scope

FALLBACK_POLICIES = ("warn", "error", "ignore")


@attrs.frozen
class Placement:
    """Where a node ran, and why."""

    op: str
    where: str
    """A backend's name; "host"; or "plan" for a node that left nothing to run."""
    why: str
    fallback: bool = False


def fallback_policy(given: str | None) -> str:
    policy = given or os.environ.get("TENSORPLUG_FALLBACK") or "warn"
    if policy not in FALLBACK_POLICIES:
        source = "fallback" if given else "TENSORPLUG_FALLBACK"
        raise Error(f"{source} is {policy!r}. Use one of: {', '.join(FALLBACK_POLICIES)}.")
    return policy


@attrs.define(eq=False)
class Settings:
    scope: Scope
    backend: Backend
    devices: Mapping[str, Backend]
    fallback: str
    optimize: bool
    debug: frozenset[str] = attrs.field(
        factory=lambda: frozenset(os.environ.get("TENSORPLUG_DEBUG", "").split(","))
    )
    placements: dict[str, Placement] = attrs.field(factory=dict)
    _warned: bool = False

    def report_fallbacks(self, backend: Backend, found: list[tuple[Node, str]]) -> None:
        """Apply the policy to the nodes of a new plan that left the device, each with a reason."""
        node, why = found[0]
        if self.fallback == "error":
            raise NodeError(
                node.op,
                node.name,
                f"would fall back to the host: {why}. Allow that with fallback='warn'.",
            )
        if self.fallback == "warn" and not self._warned:
            self._warned = True
            ops = listing(dict.fromkeys(node.op for node, _ in found))
            warnings.warn(
                f"Some work falls back from '{backend.name}' to the host ({ops}), first at "
                f"'{node.name}': {why}. model.placement() lists it all.",
                FallbackWarning,
                stacklevel=2,
            )
