"""Timing the cyclic garbage collector, which counts objects and cannot see their sizes."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_COLLECT_AFTER_BYTES = 32 << 20
_loaded_bytes = 0


def collect_earlier_models() -> None:
    """A dropped graph is a few cycles that hold all its weights. Don't let those pile up."""
    global _loaded_bytes
    if _loaded_bytes > _COLLECT_AFTER_BYTES:
        _loaded_bytes = 0
        gc.collect()


def count_loaded(size: int) -> None:
    global _loaded_bytes
    _loaded_bytes += size


@contextmanager
def collector_paused() -> Iterator[None]:
    """Building makes many objects and frees none, so collecting meanwhile only rescans them."""
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
