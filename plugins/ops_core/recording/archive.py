"""Writing a family's file, which `tensorplug_ops_core.cases` reads."""

from __future__ import annotations

import base64
import gzip
import json
from pathlib import Path
from typing import Any

import numpy as np


class Archive:
    def __init__(self) -> None:
        self.cases: list[dict[str, Any]] = []
        self._positions: dict[str, int] = {}

    def keep(self, array: np.ndarray) -> int:
        """Store an array, and return its position."""
        if array.dtype == object:
            entry = ["string", array.shape, [_text(item) for item in array.flat]]
        else:
            entry = [array.dtype.name, array.shape, _text(array.tobytes())]
        return self._positions.setdefault(json.dumps(entry), len(self._positions))

    def write(self, path: Path) -> None:
        content = {"arrays": [json.loads(entry) for entry in self._positions], "cases": self.cases}
        text = json.dumps(content, separators=(",", ":"))
        draft = path.with_name(f"{path.name}.part")
        draft.write_bytes(gzip.compress(text.encode(), mtime=0))
        draft.replace(path)


def _text(data: bytes) -> str:
    return base64.b64encode(data).decode()
