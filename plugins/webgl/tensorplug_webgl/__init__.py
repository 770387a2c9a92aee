"""The webgl backend: tensors in OpenGL textures, and shaders that compute on them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import tensorplug as tp
from tensorplug.primitives import PRIMITIVES


def _make_backend(**options: Any) -> tp.Backend:
    from .backend import WebGLBackend

    return WebGLBackend(**options)


def _build(name: str, *args: Any) -> Any:
    from .kernels import build

    return build(name, *args)


@tp.hookimpl
def tensorplug_register_backends(register: Callable[..., None]) -> None:
    register("webgl", _make_backend)


@tp.hookimpl
def tensorplug_register_kernels(register: Callable[..., None]) -> None:
    for name in PRIMITIVES:
        register("webgl", name, partial(_build, name), epilogue=name in ("conv", "matmul"))
