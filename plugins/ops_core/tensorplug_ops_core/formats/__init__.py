"""The file formats. Detecting one imports nothing heavy; reading it does."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

import tensorplug as tp

from .detection import detect_graphdef, detect_saved_model, detect_tfjs


def _on_demand(module: str, function: str) -> Callable[..., Any]:
    return lambda *args: getattr(importlib.import_module(f"{__name__}.{module}"), function)(*args)


FORMATS = [
    tp.Format(
        name="graphdef",
        detect=detect_graphdef,
        read=_on_demand("graphdef", "read"),
        write=_on_demand("writer", "write"),
        suffixes=(".pb", ".pbtxt", ""),
    ),
    tp.Format(
        name="saved_model", detect=detect_saved_model, read=_on_demand("saved_model", "read")
    ),
    tp.Format(name="tfjs", detect=detect_tfjs, read=_on_demand("tfjs", "read")),
]
