"""The cpu backend: numpy storage and fast kernels."""

from __future__ import annotations

from collections.abc import Callable

import tensorplug as tp


@tp.hookimpl
def tensorplug_register_backends(register: Callable[..., None]) -> None:
    from .backend import CpuBackend

    register("cpu", CpuBackend)
