"""Reading inside a model's folder only, and writing without losing the earlier file."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from typing import BinaryIO

import attrs

from .errors import Error


def _absolute(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.abspath(path))


@attrs.frozen
class ModelFolder:
    """The one folder that a model may name files in."""

    root: Path = attrs.field(converter=_absolute)
    follow_links: bool = True

    def resolve(self, name: str) -> Path:
        """Return the path for a relative name found in the model."""
        spelled = PureWindowsPath(name)  # splits at both kinds of slash
        if spelled.anchor or ".." in spelled.parts or "\0" in name:
            raise Error(
                f"the model names the path {name!r}, which is absolute or leaves its folder "
                f"{self.root}. Put the file inside the folder and name it relative to there."
            )
        path = self.root / name
        if not self.follow_links:
            target = Path(os.path.realpath(path))
            if not target.is_relative_to(os.path.realpath(self.root)):
                raise Error(
                    f"{path} is a link to {target}, outside the model's folder. "
                    "Copy the file in, or load with follow_links=True."
                )
        return path

    def admit(self, name: str | bytes) -> Path:
        """Return the path for an op's input, which the loader may have fed in full."""
        return self.resolve(os.fsdecode(name).removeprefix(os.path.join(self.root, "")))


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a new file that takes the place of `path` only once it is whole."""
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        if target.exists() and not target.is_file():  # a device or a pipe must not be replaced
            with open(target, "wb") as file:
                yield file
            return
        try:
            with open(partial, "xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                partial.chmod(target.stat().st_mode)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise Error(f"Cannot write {path}: {error.strerror or error}.") from error
