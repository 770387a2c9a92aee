"""The ops that hand tensors on unchanged, in every kind of type."""

from __future__ import annotations

from collections.abc import Iterator

import ml_dtypes
import numpy as np
from opcase import Const, OpCase


def cases(rng: np.random.Generator) -> Iterator[OpCase]:
    numbers = rng.normal(size=(2, 3)) * 50
    strings = np.array([[b"", b"a\0"], [b"\xff\xfe", "é".encode()]], object)
    for dtype in ("bool", "int8", "int64", "float16", "float32", "complex64", ml_dtypes.bfloat16):
        values = numbers.astype(dtype)
        yield OpCase("Identity", values.dtype.name, [values], rtol=0, atol=0)
    levels = np.array([0, 7, 255], np.uint8)
    yield OpCase("Identity", "quint8", [levels], {"T": "quint8"})
    yield OpCase("Identity", "constant_quint8", [Const(levels)], {"T": "quint8"})
    yield OpCase("Identity", "string", [strings])
    yield OpCase("Identity", "string_scalar", [Const(b"a\0")])
    yield OpCase("Identity", "empty", [np.zeros((0, 3), np.float32)])
    yield OpCase("IdentityN", "mixed", [numbers, Const(3), strings])
    for op in ("Snapshot", "StopGradient", "PreventGradient"):
        yield OpCase(op, "float32", [numbers.astype(np.float32)])
    yield OpCase("Const", "float64", [], {"dtype": "float64", "value": numbers})
    yield OpCase("PlaceholderWithDefault", "unfed", [Const([1.5, 2.0])], {"shape": [None]})
    yield OpCase("Placeholder", "unfed", [], {"dtype": "float32"}, fails=True)
