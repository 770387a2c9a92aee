"""Trying everything that each plugin provides, to say what works and why the rest does not."""

from __future__ import annotations

from collections.abc import Iterator

import attrs

from ..errors import suggest
from ..primitives import PRIMITIVES
from .claims import KINDS, label
from .loading import describe
from .registry import Plugin, Registry, get_backend


@attrs.frozen
class Findings:
    name: str
    distribution: str
    version: str
    provides: dict[str, list[str]]
    devices: dict[str, str]
    """For each backend that can be made here, what it runs on."""
    unusable: dict[str, str]
    """For each other backend, why not. That may be the machine, and is no fault."""
    faults: list[str]
    notes: list[str]


def survey(registry: Registry, plugin: Plugin) -> Findings:
    provides: dict[str, list[str]] = {}
    faults, notes = [], list(_idle_kernels(registry, plugin))
    for kind in KINDS:
        table = registry.table(kind)
        for key in dict.fromkeys(claim.key for claim in plugin.claims(kind)):
            if key in table.clashes:
                faults.append(table.clashes[key])
            elif (winner := table.winners[key]).replace and winner.plugin != plugin.label:
                notes.append(
                    f"Its {KINDS[kind].noun} '{label(key)}' is replaced by {winner.plugin}."
                )
            else:
                provides.setdefault(kind, []).append(label(key))
    devices, unusable = {}, {}
    for name in provides.get("backends", ()):
        try:
            backend = get_backend(name)
            devices[name] = backend.describe()
            backend.close()
        except Exception as error:
            unusable[name] = describe(error)
    point, all_faults = plugin.point, [*plugin.faults.values(), *faults]
    return Findings(
        point.name,
        point.distribution,
        point.version,
        provides,
        devices,
        unusable,
        all_faults,
        notes,
    )


def _idle_kernels(registry: Registry, plugin: Plugin) -> Iterator[str]:
    known = {*PRIMITIVES, *registry.ops}
    for claim in plugin.claims("kernels"):
        assert isinstance(claim.key, tuple)
        backend, name = claim.key
        if backend not in registry.backends:
            why = f"there is no backend '{backend}'.{suggest(backend, registry.backends)}"
        elif name not in known:
            why = f"there is no primitive or op '{name}'.{suggest(name, known)}"
        else:
            continue
        yield f"Its kernel '{label(claim.key)}' is never used: {why}"


def mixed_install(registry: Registry) -> str | None:
    """Say how to repair an install of both the bundle and its parts."""
    if not registry.mixed:
        return None
    parts = " ".join(registry.mixed)
    return (
        f"The bundle 'tensorplug' is installed together with its parts ({parts}). They share "
        "files, so removing or upgrading one breaks the other. Repair it with:\n"
        f"  pip uninstall -y tensorplug {parts}\n"
        "and then install either the bundle (pip install .) or the parts, not both."
    )
