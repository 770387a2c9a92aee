"""Holding BLAS to a number of threads while runs are in progress."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class _Limit:
    """BLAS has one setting for the whole process. Of runs that overlap, the strictest decides."""

    def __init__(self) -> None:
        self._libraries: list[Any] | None = None
        self._original: list[int] = []
        self._wanted: list[int] = []
        self._lock = threading.Lock()

    @contextmanager
    def at_most(self, threads: int) -> Iterator[None]:
        wanted = self._wanted
        with self._lock:
            if self._libraries is None:
                from threadpoolctl import ThreadpoolController

                self._libraries = ThreadpoolController().select(user_api="blas").lib_controllers
            if not wanted:
                self._original = [library.get_num_threads() for library in self._libraries]
            wanted.append(threads)
            self._apply()
        try:
            yield
        finally:
            with self._lock:
                wanted.remove(threads)
                self._apply()

    def _apply(self) -> None:
        for library, original in zip(self._libraries or (), self._original, strict=False):
            library.set_num_threads(min(self._wanted, default=original))

    def forget_runs(self) -> None:
        """The threads that were running do not exist in a forked child."""
        was_limited, self._wanted, self._lock = bool(self._wanted), [], threading.Lock()
        if was_limited:
            self._apply()


_limit = _Limit()
at_most = _limit.at_most
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_limit.forget_runs)
