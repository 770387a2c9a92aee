"""A backend on PyTorch. Importing torch takes seconds, so nothing here does until it is used."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import tensorplug as tp
from tensorplug.primitives import PRIMITIVES

TENSORPLUG_API = 1


def _make(device: str = "cpu") -> tp.Backend:
    from .backend import TorchBackend

    return TorchBackend(device)


def _build(primitive: str, attrs: dict[str, Any], specs: list[tp.TensorSpec], backend: Any) -> Any:
    from . import kernels

    params = {name: value for name, value in attrs.items() if name != "outputs"}
    builder = kernels.BUILDERS.get(primitive)
    return builder(backend, *specs, **params) if builder else NotImplemented


@tp.hookimpl
def tensorplug_register_backends(register: Callable[..., None]) -> None:
    register("torch", _make)


@tp.hookimpl
def tensorplug_register_kernels(register: Callable[..., None]) -> None:
    for name in PRIMITIVES:
        register("torch", name, partial(_build, name), epilogue=name in ("matmul", "conv"))
