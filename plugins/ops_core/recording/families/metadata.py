"""Telling and changing shapes."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from _movement import counting, fed_and_constant, no_ints, words
from opcase import Const, OpCase


def cases(rng: np.random.Generator) -> Iterator[OpCase]:
    x, hollow = counting(2, 1, 3, 1), counting(4, 0, 3)
    for name, value in {"plain": x, "scalar": 1.5, "empty": hollow, "string": words(2)}.items():
        for op in ("Shape", "Size", "Rank"):
            yield OpCase(op, name, [value])
    for op in ("Shape", "Size"):
        yield OpCase(op, "int64", [x], {"out_type": "int64"})
    yield OpCase("ShapeN", "three", [x, hollow, counting()], {"out_type": "int64"})
    yield OpCase("EnsureShape", "fits", [x], {"shape": [2, None, 3, 1]})
    yield OpCase("EnsureShape", "other_size", [x], {"shape": [2, None, 4, 1]}, fails=True)
    yield OpCase("EnsureShape", "other_rank", [x], {"shape": [2, 3]}, fails=True)

    yield from fed_and_constant("Reshape", "inferred", [x], [np.array([-1, 2])])
    yield OpCase("Reshape", "to_scalar", [counting(1, 1), no_ints()])
    yield OpCase("Reshape", "string", [words(2, 2), [4]])
    yield OpCase("Reshape", "empty_inferred", [hollow, [5, -1]])
    yield OpCase("Reshape", "inferred_beside_zero", [hollow, [0, -1, 2]])
    for name, shape in {
        "count": [5],
        "uneven": [4, -1],
        "twice": [-1, -1],
        "sign": [-2, -3],
    }.items():
        yield OpCase("Reshape", f"bad_{name}", [x, shape], fails=True)

    yield OpCase("Squeeze", "all", [x])
    yield OpCase("Squeeze", "chosen", [x], {"squeeze_dims": [-1, 3]})
    yield OpCase("Squeeze", "not_one", [x], {"squeeze_dims": [0]}, fails=True)
    for dim in (0, 2, -1, -3, [1]):
        yield OpCase("ExpandDims", f"at_{dim}", [counting(2, 3), Const(dim)])
    yield OpCase("ExpandDims", "past_the_end", [counting(2, 3), 3], fails=True)

    pairs = [
        ([2, 1, 3], [4, 1]),
        ([1, 0], [5, 1]),
        (no_ints(), [2]),
        ([1, 3], [1, 3]),
        ([1, 3], [3]),
    ]
    for op in ("BroadcastArgs", "BroadcastGradientArgs"):
        for number, pair in enumerate(pairs):
            yield OpCase(op, f"pair_{number}", pair)
        yield OpCase(op, "clash", [[2, 3], [4]], fails=True)
