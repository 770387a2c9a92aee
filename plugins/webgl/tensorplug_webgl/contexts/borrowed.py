"""The host program's own context, with its state put back after each use."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import tensorplug as tp

from .. import gl
from .base import Context, Unavailable
from .egl import Library
from .state import HostState

Finder = Callable[[str], int | None]


def _address(pointer: Any) -> int | None:
    return ctypes.cast(pointer, ctypes.c_void_p).value if pointer else None


def _window_system() -> tuple[Callable[[], int | None], Finder]:
    """Return how to name the current context, and how to find its functions."""
    with suppress(Unavailable):
        egl = Library()
        if egl.GetCurrentContext():
            return egl.GetCurrentContext, egl.find
    try:
        from OpenGL.platform import PLATFORM  # GLX, WGL, CGL or OSMesa, as the host chose

        PLATFORM.GetCurrentContext()
    except (ImportError, AttributeError, TypeError) as error:
        raise Unavailable(f"no context is current, or PyOpenGL cannot see it: {error}") from None

    def find(name: str) -> int | None:
        exported = getattr(PLATFORM.GL, name, None)
        return _address(exported or PLATFORM.getExtensionProcedure(name.encode()))

    return lambda: _address(PLATFORM.GetCurrentContext()), find


class BorrowedContext(Context):
    kind = "current"
    any_thread = False

    def __init__(self) -> None:
        self._current, self._find = _window_system()
        self._handle = self._current()
        if not self._handle:
            raise Unavailable("no OpenGL context is current on this thread.")
        self._state = HostState(gl.Functions(self._find))

    def find(self, name: str) -> int | None:
        return self._find(name)

    def enter(self) -> None:
        if self._current() != self._handle:
            raise tp.Error(
                "This backend borrows an OpenGL context that is not current on this thread. "
                "Make it current first, or use context='egl'."
            )
        self._state.set_aside()

    def leave(self) -> None:
        self._state.restore()

    def destroy(self) -> None:
        """Leave the context to its owner."""
