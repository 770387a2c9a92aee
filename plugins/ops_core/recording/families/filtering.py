"""Ops whose result's size depends on the data."""

from __future__ import annotations

from collections.abc import Iterator

import ml_dtypes
import numpy as np
from _movement import counting, no_ints, words
from opcase import OpCase


def cases(rng: np.random.Generator) -> Iterator[OpCase]:
    sparse = rng.integers(0, 2, (2, 3, 4))
    odd = np.array([np.nan, 0.0, -0.0, 1, np.nan, 1], np.float32)
    masks = {"bool": sparse > 0, "int": sparse[0], "floats": odd}
    for name, mask in {**masks, "none": sparse < 0, "empty": sparse[:, :0] > 0}.items():
        yield OpCase("Where", name, [mask])
    yield OpCase("Where", "scalar", [True], fails=True)
    lists = {
        "short": rng.integers(0, 5, 12, np.int32),
        "long": rng.integers(-40, 40, 300),
        "floats": odd,
        "many_floats": np.tile(odd, 50),
        "bfloat16": np.array([2, 1, 2], ml_dtypes.bfloat16),
        "string": words(3)[[2, 0, 2, 1, 0]],
        "empty": no_ints(),
    }
    for name, x in lists.items():
        yield OpCase("Unique", name, [x])
        yield OpCase("UniqueWithCounts", name, [x], {"out_idx": "int64"})
        yield OpCase("ListDiff", name, [x, x[:2]])
    yield OpCase("Unique", "matrix", [sparse[0]], fails=True)
    yield OpCase("UniqueV2", "no_axis", [lists["short"], no_ints()])
    for axis in (0, -1):
        for op in ("UniqueV2", "UniqueWithCountsV2"):
            yield OpCase(op, f"axis_{axis}", [np.tile(sparse[0], (2, 2)), [axis]])
    three = {"num_partitions": 3}
    yield OpCase("DynamicPartition", "rows", [counting(4, 2), [2, 0, 2, 0]], three)
    yield OpCase("DynamicPartition", "matrix", [words(2, 2), [[1, 0], [2, 1]]], three)
    yield OpCase("DynamicPartition", "scalar", [counting(2), 1], three)
    yield OpCase("DynamicPartition", "past", [counting(2), [0, 3]], three, fails=True)
