"""What each hook's `register` takes, and who gets a name that several plugins claim."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from ..backend.base import Backend, KernelBuilder
from ..errors import Error
from ..graph.handlers import NodeHandler
from ..graph.ops import NodeClass, OpDef

if TYPE_CHECKING:
    from ..formats import Format

Entries = Iterator[tuple[Hashable, Any]]


class KernelDef(NamedTuple):
    build: KernelBuilder
    epilogue: bool


class PassDef(NamedTuple):
    rewrite: Callable[..., None]
    order: int
    stage: str


class Claim(NamedTuple):
    plugin: str
    key: Hashable
    value: Any
    replace: bool


def _require(is_right: bool, given: object, what: str) -> None:
    if not is_right:
        raise Error(f"register() was given {given!r:.80} for {what}.")


def _backend(name: str, factory: Callable[..., Backend]) -> Entries:
    _require(isinstance(name, str) and name != "", name, "the backend's name")
    _require(callable(factory), factory, "a Backend class, or a function that makes a backend")
    yield name, factory


def _ops(source: Any) -> Entries:
    found = [source] if isinstance(source, OpDef) else getattr(source, "__tensorplug_ops__", [])
    _require(bool(found), source, "an op, or a module of ops. Use tensorplug.lowering.op")
    for op in found:
        yield op.name, op


def _kernel(backend: str, name: str, build: KernelBuilder, *, epilogue: bool = False) -> Entries:
    _require(isinstance(backend, str), backend, "the backend's name")
    _require(isinstance(name, str), name, "the name of a primitive or an op")
    _require(callable(build), build, "a kernel builder")
    yield (backend, name), KernelDef(build, epilogue)


def _handler(node_class: NodeClass | str, handler: NodeHandler) -> Entries:
    _require(isinstance(node_class, NodeClass | str), node_class, "a node class")
    _require(isinstance(handler, NodeHandler), handler, "a NodeHandler")
    yield node_class, handler


def _pass(
    name: str, rewrite: Callable[..., None], *, order: int = 100, stage: str = "run"
) -> Entries:
    _require(isinstance(name, str), name, "the name of a pass")
    _require(callable(rewrite), rewrite, "a function that rewrites a graph")
    _require(isinstance(order, int), order, "the order, an integer")
    _require(stage in ("run", "export"), stage, 'the stage, "run" or "export"')
    yield name, PassDef(rewrite, order, stage)


def _format(format: Format) -> Entries:
    from ..formats import Format

    _require(isinstance(format, Format), format, "a Format")
    yield format.name, format


class Kind(NamedTuple):
    hook: str
    noun: str
    entries: Callable[..., Entries]


KINDS = {
    "backends": Kind("tensorplug_register_backends", "backend", _backend),
    "ops": Kind("tensorplug_register_ops", "op", _ops),
    "kernels": Kind("tensorplug_register_kernels", "kernel", _kernel),
    "handlers": Kind("tensorplug_register_node_handlers", "node class", _handler),
    "passes": Kind("tensorplug_register_passes", "pass", _pass),
    "formats": Kind("tensorplug_register_formats", "format", _format),
}


def label(key: Hashable) -> str:
    if isinstance(key, NodeClass):
        return key.name
    return f"{key[0]}:{key[1]}" if isinstance(key, tuple) else str(key)


def settle(noun: str, claims: Iterable[Claim]) -> tuple[dict[Any, Claim], dict[Any, str]]:
    """Return the claim that gets each name, and why each other name goes to nobody."""
    rivals: dict[Hashable, list[Claim]] = {}
    for claim in claims:
        rivals.setdefault(claim.key, []).append(claim)
    winners, clashes = {}, {}
    for key, made in rivals.items():
        strongest = [claim for claim in made if claim.replace] or made
        if all(claim.value == strongest[0].value for claim in strongest[1:]):
            winners[key] = strongest[0]
            continue
        plugins = sorted({claim.plugin for claim in strongest})
        who = f"by {' and '.join(plugins)}" if len(plugins) > 1 else f"twice by {plugins[0]}"
        repair = "let only one say" if strongest[0].replace else "have one register it with"
        clashes[key] = (
            f"The {noun} '{label(key)}' is claimed {who}. Remove one, or {repair} replace=True."
        )
    return winners, clashes
