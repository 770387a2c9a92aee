"""A whole graph, for TensorFlow to answer."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs


@attrs.frozen
class Run:
    """One `Session.run`, in terms of TensorFlow's tensors and operations."""

    fetches: Sequence[Any]
    feeds: Mapping[Any, Any] = attrs.field(factory=dict)
    targets: Sequence[Any] = ()
    fails_at: str | None = None
    """The node that an error must name, if TensorFlow refuses the run."""
    carried: Mapping[Any, Any] = attrs.field(factory=dict)
    """Tensors to feed with what an earlier run fetched."""


@attrs.frozen
class GraphCase:
    """`build()` adds to TensorFlow's default graph, and returns the runs of one session."""

    name: str
    build: Callable[[], Sequence[Run]]
