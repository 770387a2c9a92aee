"""Waiting for a session's lock without missing a deadline."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress


class Turn:
    __slots__ = ("_lock", "_while_waiting")

    def __init__(self, lock: threading.RLock, while_waiting: Callable[[], None]) -> None:
        self._lock, self._while_waiting = lock, while_waiting

    def __enter__(self) -> None:
        while not self._lock.acquire(timeout=0.05):
            self._while_waiting()

    def __exit__(self, *_: object) -> None:
        self._lock.release()


def release_all(lock: threading.RLock) -> None:
    """Let go of whatever this thread holds. Ctrl-C can come between any two lines of a `Turn`."""
    with suppress(RuntimeError):
        while True:
            lock.release()
