"""What the installed plugins provide."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Iterator
from functools import cached_property
from importlib.metadata import entry_points
from types import ModuleType
from typing import TYPE_CHECKING, Any

import attrs
import pluggy

from ..backend.base import Backend, KernelBuilder
from ..errors import Error, listing
from ..graph.handlers import NodeHandler
from ..graph.ops import NodeClass, OpDef
from . import hookspecs

if TYPE_CHECKING:
    from ..formats import Format
    from ..graph.graph import Graph

Claims = Iterator[tuple[Hashable, Any]]


@attrs.frozen
class KernelDef:
    build: KernelBuilder
    epilogue: bool


@attrs.frozen
class PassDef:
    rewrite: Callable[[Graph], None]
    order: int


def _backend(name: str, factory: Callable[..., Backend]) -> Claims:
    yield name, factory


def _ops(source: OpDef | ModuleType | Callable[..., Any]) -> Claims:
    found = [source] if isinstance(source, OpDef) else vars(source).get("__tensorplug_ops__")
    if found is None:
        raise Error(f"{source!r} defines no op. Decorate a function with tensorplug.lowering.op.")
    for op in found:
        yield op.name, op


def _kernel(backend: str, name: str, build: KernelBuilder, *, epilogue: bool = False) -> Claims:
    yield (backend, name), KernelDef(build, epilogue)


def _handler(node_class: NodeClass | str, handler: NodeHandler) -> Claims:
    yield node_class, handler


def _pass(name: str, rewrite: Callable[[Graph], None], *, order: int = 100) -> Claims:
    yield name, PassDef(rewrite, order)


def _format(format: Format) -> Claims:
    yield format.name, format


class Registry:
    """Each table is filled when first used, so a run pays only for the hooks it needs."""

    def __init__(self) -> None:
        self.manager = pluggy.PluginManager("tensorplug")
        self.manager.add_hookspecs(hookspecs)
        for point in entry_points(group="tensorplug"):
            self.manager.register(point.load(), point.name)

    def _collect(self, hook: str, claims: Callable[..., Claims]) -> dict[Any, Any]:
        table: dict[Any, Any] = {}

        def register(*args: Any, replace: bool = False, **kwargs: Any) -> None:
            table.update(claims(*args, **kwargs))

        getattr(self.manager.hook, f"tensorplug_register_{hook}")(register=register)
        return table

    @cached_property
    def backends(self) -> dict[str, Callable[..., Backend]]:
        return self._collect("backends", _backend)

    @cached_property
    def ops(self) -> dict[str, OpDef]:
        return self._collect("ops", _ops)

    @cached_property
    def kernels(self) -> dict[tuple[str, str], KernelDef]:
        return self._collect("kernels", _kernel)

    @cached_property
    def handlers(self) -> dict[NodeClass | str, NodeHandler]:
        return self._collect("node_handlers", _handler)

    @cached_property
    def passes(self) -> dict[str, PassDef]:
        return self._collect("passes", _pass)

    @cached_property
    def formats(self) -> dict[str, Format]:
        return self._collect("formats", _format)


_lock = threading.RLock()
_installed: Registry | None = None


def installed() -> Registry:
    global _installed
    if _installed is not None:
        return _installed
    with _lock:
        if _installed is None:
            _installed = Registry()
        return _installed


def get_backend(name: str, **options: Any) -> Backend:
    """Make a backend. Options are the backend's own."""
    factories = installed().backends
    if name not in factories:
        raise Error(f"No backend '{name}'. Installed: {listing(sorted(factories))}.")
    backend = factories[name](**options)
    backend.name = name
    return backend
