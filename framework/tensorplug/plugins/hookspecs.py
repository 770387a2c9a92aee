"""The hooks. They only register; nothing calls one while a model runs.

Every `register` also takes `replace=True`, to take over a name that another plugin claims.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import pluggy

if TYPE_CHECKING:
    from ..backend.storage import DataId
    from ..dtypes import Array

PLUGIN_API = 1
"""A plugin module that sets `TENSORPLUG_API` higher than this is refused."""

hookspec = pluggy.HookspecMarker("tensorplug")
hookimpl = pluggy.HookimplMarker("tensorplug")
Register = Callable[..., None]


@hookspec
def tensorplug_register_backends(register: Register) -> None:
    """`register(name, factory)`, where `factory(**options)` returns a `Backend`."""


@hookspec
def tensorplug_register_ops(register: Register) -> None:
    """`register(source)`: an `OpDef`, a function made an op, or a module for all its ops."""


@hookspec
def tensorplug_register_kernels(register: Register) -> None:
    """`register(backend_name, primitive_or_op_name, build, epilogue=False)`."""


@hookspec
def tensorplug_register_node_handlers(register: Register) -> None:
    """`register(node_class, NodeHandler(...))`."""


@hookspec
def tensorplug_register_passes(register: Register) -> None:
    """`register(name, rewrite, order=100)`: `rewrite(body)` edits a graph; low orders go first.

    With `stage="export"` it runs only when a model is extracted, as `rewrite(body, evaluate)`.
    `evaluate(graph, tensors)` computes tensors of any graph with the model's variables and tables.
    """


@hookspec
def tensorplug_register_formats(register: Register) -> None:
    """`register(Format(...))`."""


@hookspec
def tensorplug_conformance_cases() -> Iterable[Any]:  # type: ignore[empty-body]
    """Return `tensorplug.conformance.Case`s for every backend to be tested on."""


class StorageHooks:
    """A backend's methods: checked against these when it is made, and then called directly."""

    @hookspec
    def write(self, data_id: DataId, values: Array) -> None:
        """Store a copy of `values`."""

    @hookspec
    def read_sync(self, data_id: DataId) -> Any:
        """Return the stored values as an array that the caller owns."""

    @hookspec
    async def read(self, data_id: DataId) -> Any:
        """Return what `read_sync` does, without blocking."""
