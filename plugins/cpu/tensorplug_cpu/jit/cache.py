"""Object files on disk. Whatever goes wrong here, the code is only compiled again."""

from __future__ import annotations

import hashlib
import os
import sys
from contextlib import suppress
from pathlib import Path

_MOST_FILES = 4096
_DIGEST_BYTES = 32


def default_folder() -> Path | None:
    if given := os.environ.get("TENSORPLUG_CPU_CACHE"):
        return Path(given)
    if base := os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME"):
        return Path(base, "tensorplug", "cpu")
    try:
        home = Path.home()
    except RuntimeError:
        return None
    return home / ("Library/Caches" if sys.platform == "darwin" else ".cache") / "tensorplug/cpu"


def _digest(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


class Cache:
    """Each file is a digest of its key and its code, and then the code."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._pruned = False

    def read(self, key: str) -> bytes | None:
        if self._folder is None:
            return None
        try:
            with open(self._folder / f"{key}.o", "rb") as file:
                # This will be run, so another user's file is not taken. Windows reports owner 0.
                owner = os.fstat(file.fileno()).st_uid
                if owner and owner != os.geteuid():
                    return None
                digest, code = file.read(_DIGEST_BYTES), file.read()
        except OSError:
            return None
        return code if digest == _digest(key, code) else None

    def write(self, key: str, code: bytes) -> None:
        if self._folder is None:
            return
        draft = self._folder / f"{key}.{os.getpid()}.part"
        try:
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            draft.write_bytes(_digest(key, code) + code)
            draft.replace(self._folder / f"{key}.o")
            if not self._pruned:
                self._pruned = True
                self._prune(self._folder)
        except OSError:
            with suppress(OSError):
                draft.unlink()

    @staticmethod
    def _prune(folder: Path) -> None:
        files = list(folder.glob("tp_*"))
        if len(files) > _MOST_FILES:
            for path in sorted(files, key=os.path.getmtime)[: len(files) - _MOST_FILES // 2]:
                path.unlink()
