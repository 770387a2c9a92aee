"""Finding the entry points of installed plugins, without importing any."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from importlib.machinery import PathFinder
from typing import NamedTuple

GROUP = "tensorplug"


class EntryPoint(NamedTuple):
    distribution: str
    version: str
    name: str
    target: str
    """A module, or `module:attribute`."""


def find_entry_points() -> list[EntryPoint]:
    """List the group's entry points in an order that does not depend on how they were installed.

    Importing `importlib.metadata` takes ten times as long as reading the folders that pip writes,
    so it is left for the rest: eggs, zip files and frozen applications.
    """
    is_plain = all(f is PathFinder or not hasattr(f, "find_distributions") for f in sys.meta_path)
    found = _from_folders() if is_plain else None
    return sorted(_from_metadata() if found is None else found)


def _from_metadata() -> Iterator[EntryPoint]:
    from importlib.metadata import distributions

    seen = set()
    for distribution in distributions():
        try:
            points = distribution.entry_points.select(group=GROUP)
            name = _normalized(distribution.name)
        except (AttributeError, OSError, TypeError, ValueError):
            continue  # damaged metadata, of any package at all
        if name not in seen:
            seen.add(name)
            for point in points:
                yield EntryPoint(name, distribution.version, point.name, _target(point.value))


def _from_folders() -> list[EntryPoint] | None:
    """Read each `NAME-VERSION.dist-info` on the path. Return None if there is more to it."""
    found, seen = [], set()
    for folder in sys.path:
        try:
            children = sorted(os.listdir(folder or "."))
        except NotADirectoryError:
            return None
        except (OSError, TypeError, ValueError):
            continue
        if "EGG-INFO" in children:
            return None
        for child in children:
            stem, _, suffix = child.rpartition(".")
            if suffix not in ("dist-info", "egg-info"):
                continue
            name, _, version = stem.partition("-")
            name = _normalized(name)
            if name in seen or name.startswith("~"):  # "~" marks what a stopped pip left behind
                continue
            seen.add(name)
            points = list(_read_group(os.path.join(folder, child, "entry_points.txt")))
            if points and (not version[:1].isdigit() or "-" in version):
                return None
            found += [EntryPoint(name, version, *point) for point in points]
    return found


def _read_group(path: str) -> Iterator[tuple[str, str]]:
    try:
        with open(path, "rb") as file:
            content = file.read()
    except OSError:
        return
    inside = False
    for line in map(str.strip, content.decode(errors="replace").splitlines()):
        if line.startswith("["):
            inside = line == f"[{GROUP}]"
        elif inside and "=" in line and not line.startswith("#"):
            name, _, value = line.partition("=")
            yield name.strip(), _target(value)


def _target(value: str) -> str:
    return value.partition("[")[0].replace(" ", "")


def _normalized(name: str) -> str:
    return name.lower().replace("_", "-").replace(".", "-")
