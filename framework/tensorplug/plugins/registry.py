"""What the installed plugins provide, and what is wrong with any of them.

Nothing here takes a lock: plugins' code runs while a table is filled, and may import, fork or ask
for a table itself. Threads that race do the same work twice, and all use the first result.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from ..errors import Error, listing, suggest
from .claims import KINDS, Claim, KernelDef, PassDef, settle
from .discovery import EntryPoint, find_entry_points
from .loading import StillImporting, describe, hooks_of, import_plugin
from .making import make_backend

if TYPE_CHECKING:
    from ..backend.base import Backend
    from ..formats import Format
    from ..graph.handlers import NodeHandler
    from ..graph.ops import NodeClass, OpDef

_BUNDLE = "tensorplug"
_LOADING = "loading"


class _Busy(threading.local):
    def __init__(self) -> None:
        self.hooks: set[tuple[Plugin, str]] = set()


_busy = _Busy()


class Plugin:
    """One entry point, or an object given in its place."""

    def __init__(self, point: EntryPoint, given: object = None) -> None:
        self.point, self._given = point, given
        self.label = f"{point.distribution} {point.version}".strip()
        if point.distribution == _BUNDLE:
            self.label += f" ({point.name})"
        self.faults: dict[str, str] = {}
        """By the kind of thing that could not be registered, or "loading" for all of them."""
        self._hooks: Any = None
        self._claims: dict[str, list[Claim]] = {}

    def call(self, hook: str, kind: str, use: Callable[[Any], None]) -> bool:
        """Give the hook to `use`, and say whether that went well."""
        if self._hooks is None and _LOADING not in self.faults:
            try:
                self._hooks = hooks_of(self._given or import_plugin(self.point.target))
            except StillImporting:
                raise
            except Exception as error:
                problem = error if isinstance(error, Error) else f"is broken: {describe(error)}"
                self._fail(_LOADING, str(problem))
        if self._hooks is None:
            return False
        if (self, kind) in _busy.hooks:
            raise StillImporting
        _busy.hooks.add((self, kind))
        try:
            use(getattr(self._hooks, hook))
        except (Exception, SystemExit) as error:
            self._fail(kind, f"provides no {kind}, as {hook} failed: {describe(error)}")
            return False
        finally:
            _busy.hooks.discard((self, kind))
        return True

    def claims(self, kind: str) -> list[Claim]:
        """Return all that one hook registers, or nothing if it fails part of the way."""
        if kind in self._claims:
            return self._claims[kind]
        made: list[Claim] = []

        def register(*args: Any, replace: bool = False, **kwargs: Any) -> None:
            for key, value in KINDS[kind].entries(*args, **kwargs):
                made.append(Claim(self.label, key, value, replace))

        went_well = self.call(KINDS[kind].hook, kind, lambda hook: hook(register=register))
        return self._claims.setdefault(kind, made if went_well else [])

    def _fail(self, kind: str, problem: str) -> None:
        fault = f"The plugin {self.label} {problem}"
        if self.faults.setdefault(kind, fault) is fault:
            _log(fault)


def _log(fault: str) -> None:
    import logging  # not a warning, which a filter could turn into everybody's error

    logging.getLogger("tensorplug").warning("%s", fault)


class Table(NamedTuple):
    values: dict[Any, Any]
    winners: dict[Any, Claim]
    clashes: dict[Any, str]


class Registry:
    """Each table is filled when first used, so a run pays only for the hooks it needs."""

    def __init__(self, plugins: Sequence[Plugin], mixed: Sequence[str] = ()) -> None:
        self.plugins = plugins
        self.mixed = mixed
        """The parts that are installed as well as the bundle, which has the same files."""
        self._tables: dict[str, Table] = {}

    @classmethod
    def discover(cls) -> Registry:
        owners: dict[str, list[EntryPoint]] = {}
        for point in find_entry_points():
            owners.setdefault(point.target, []).append(point)
        shared = [{point.distribution for point in points} for points in owners.values()]
        mixed = {name for names in shared if _BUNDLE in names for name in names} - {_BUNDLE}
        return cls([Plugin(points[0]) for points in owners.values()], sorted(mixed))

    def table(self, kind: str) -> Table:
        if found := self._tables.get(kind):
            return found
        claims, is_whole = [], True
        for plugin in self.plugins:
            try:
                claims += plugin.claims(kind)
            except StillImporting:
                is_whole = False
        winners, clashes = settle(KINDS[kind].noun, claims)
        table = Table({key: claim.value for key, claim in winners.items()}, winners, clashes)
        if kind == "kernels":  # a missing kernel would pass for a fallback
            table.values.update({key: _refusing(why) for key, why in clashes.items()})
        if is_whole and self._tables.setdefault(kind, table) is table:
            for clash in clashes.values():
                _log(clash)
        return self._tables.get(kind, table)

    @property
    def backends(self) -> dict[str, Callable[..., Backend]]:
        return self.table("backends").values

    @property
    def ops(self) -> dict[str, OpDef]:
        return self.table("ops").values

    @property
    def kernels(self) -> dict[tuple[str, str], KernelDef]:
        return self.table("kernels").values

    @property
    def handlers(self) -> dict[NodeClass | str, NodeHandler]:
        return self.table("handlers").values

    @property
    def passes(self) -> dict[str, PassDef]:
        return self.table("passes").values

    @property
    def formats(self) -> dict[str, Format]:
        return self.table("formats").values

    def why_missing(self, kind: str, *keys: Hashable) -> str:
        """Return lines to end an error with: the faults that may be why a table lacks `keys`.

        With no keys, every clash in the table is listed.
        """
        clashes = self.table(kind).clashes
        lines = [why for key, why in clashes.items() if key in keys or not keys]
        if not (keys and len(lines) == len(keys)):
            lines += [p.faults[k] for p in self.plugins for k in (_LOADING, kind) if k in p.faults]
        return "".join(f"\n{line}" for line in lines)


def _refusing(why: str) -> KernelDef:
    def build(*_: object) -> None:
        raise Error(why)

    return KernelDef(build, False)


_current: dict[None, Registry] = {}


def installed() -> Registry:
    return _current.get(None) or _current.setdefault(None, Registry.discover())


@contextmanager
def plugged(*plugins: object) -> Iterator[None]:
    """Act as if these modules or objects were installed, in this process and for this block.

    A graph knows the ops that there were when it was made.
    """
    before = installed()
    names = [getattr(plugin, "__name__", type(plugin).__name__) for plugin in plugins]
    added = [Plugin(EntryPoint(n, "", n, n), p) for n, p in zip(names, plugins, strict=True)]
    _current[None] = Registry([*before.plugins, *added], before.mixed)
    try:
        yield
    finally:
        _current[None] = before


def get_backend(name: str, **options: Any) -> Backend:
    """Make a backend. Options are the backend's own."""
    if not isinstance(name, str):
        raise Error(f"A backend is given by its name or as an instance, not as {name!r}.")
    registry = installed()
    table = registry.table("backends")
    if claim := table.winners.get(name):
        return make_backend(name, claim.plugin, claim.value, options)
    if name in table.clashes:
        raise Error(table.clashes[name])
    faults = registry.why_missing("backends", name)
    advice = suggest(name, table.values)
    is_broken = any(plugin.faults and plugin.point.name == name for plugin in registry.plugins)
    if not advice and not is_broken and name.isidentifier():
        advice = (
            f" Install it with: pip install ./plugins/{name}\n"
            "That is for a backend in tensorplug's source; any other has a package of its own."
        )
    raise Error(f"No backend '{name}'. Installed: {listing(sorted(table.values))}.{advice}{faults}")
