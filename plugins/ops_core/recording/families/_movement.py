"""Inputs for the ops that move elements about."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import ml_dtypes
import numpy as np
from opcase import Const, OpCase

_TYPES = ("bool", "uint8", "int64", "float16", ml_dtypes.bfloat16, "float64", "complex64")


def counting(*shape: int, dtype: Any = "float32") -> np.ndarray:
    """Return 1, 2, 3..., so that a misplaced element shows."""
    return np.arange(1, math.prod(shape) + 1).reshape(shape).astype(dtype)


def words(*shape: int) -> np.ndarray:
    return np.array([b"w%d" % n for n in range(math.prod(shape))], object).reshape(shape)


def in_every_type(*shape: int) -> Iterator[tuple[str, np.ndarray]]:
    for dtype in map(np.dtype, _TYPES):
        numbers = counting(*shape)
        yield dtype.name, numbers % 3 == 0 if dtype.kind == "b" else numbers.astype(dtype)
    yield "string", words(*shape)


def fed_and_constant(
    op: str, name: str, data: Sequence[Any], where: Sequence[Any], **options: Any
) -> Iterator[OpCase]:
    """Yield a case twice, since a lowering may take another path when `where` is constant."""
    yield OpCase(op, f"{name}_fed", [*data, *where], **options)
    yield OpCase(op, f"{name}_constant", [*data, *map(Const, where)], **options)


def no_ints(*shape: int) -> np.ndarray:
    return np.zeros(shape or 0, np.int32)
