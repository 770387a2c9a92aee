"""Reading numbers from text as TensorFlow does, which is stricter than Python."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import tensorplug as tp

from .bytestrings import quoted


def _read_float(text: bytes) -> float:
    if not text.lstrip(b"+-").lower().startswith(b"0x"):
        return float(text)
    try:
        return float.fromhex(text.decode("ascii"))
    except OverflowError:
        return -math.inf if text.startswith(b"-") else math.inf


def text_reader(dtype: np.dtype[Any]) -> Callable[[bytes], Any]:
    """Return a function that reads one element of this type."""
    if dtype.kind == "O":
        return lambda text: text
    if dtype.kind not in "iuf":
        raise tp.Error(f"cannot read {dtype} from text.")
    is_float = dtype.kind == "f"
    allowed = range(0) if is_float else range(np.iinfo(dtype).min, np.iinfo(dtype).max + 1)
    largest = float(np.finfo(dtype).max) if is_float else 0.0

    def read(text: bytes) -> Any:
        try:
            number = _read_float(text.strip()) if is_float else int(text)
        except ValueError:
            number = None
        if number is None or b"_" in text or not (is_float or number in allowed):
            raise tp.Error(f"{quoted(text)} is not a valid {dtype}.")
        if is_float and abs(number) > largest:
            with np.errstate(over="ignore"):
                return dtype.type(number)
        return number

    return read
