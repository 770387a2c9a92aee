"""Getting an OpenGL context: each kind is tried in turn."""

from __future__ import annotations

import tensorplug as tp

from ..options import Options
from .base import Context, Unavailable
from .borrowed import BorrowedContext
from .egl import EglContext
from .osmesa import OsMesaContext
from .window import WindowContext

__all__ = ["Context", "open_context"]


def _open(kind: str, api: str, device: int | None) -> Context:
    if kind == "egl":
        return EglContext(api, device)
    if device is not None:
        raise Unavailable("only egl can choose a device.")
    if kind == "current":
        return BorrowedContext()
    return WindowContext(api) if kind == "glfw" else OsMesaContext(api)


def open_context(options: Options) -> Context:
    attempts: dict[str, None] = {}
    for kind in [options.context] if options.context else ["egl", "glfw", "osmesa"]:
        for api in [options.api] if options.api else ["gl", "gles"]:
            try:
                return _open(kind, api, options.device)
            except Unavailable as why:
                attempts[f"\n  {kind}: {why}"] = None
    raise tp.Error(f"No OpenGL context could be made.{''.join(attempts)}")
