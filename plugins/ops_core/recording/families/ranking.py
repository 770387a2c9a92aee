"""Top k, searching and bucketing."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from opcase import Const, OpCase


def cases(rng: np.random.Generator) -> Iterator[OpCase]:
    tied = rng.integers(-3, 4, (2, 3, 9)).astype(np.float32)
    for k in (0, 1, 4, 9):
        yield OpCase("TopKV2", f"ties_{k}", [tied, Const(k)])
    yield OpCase("TopKV2", "vector", [tied[0, 0].astype(np.int64), 3], {"index_type": "int64"})
    yield OpCase("TopKV2", "uint8", [tied.astype(np.int8).view(np.uint8), 3])
    yield OpCase("TopKV2", "infinite", [[1.0, -np.inf, np.inf, 0.0], 4])
    yield OpCase("TopKV2", "no_rows", [tied[:0], 2])
    yield OpCase("TopKV2", "too_many", [tied, 10], fails=True)
    for reverse in (False, True):
        yield OpCase("NthElement", f"reverse_{reverse}", [tied, 2], {"reverse": reverse})
    yield OpCase("NthElement", "past", [tied, 9], fails=True)
    rows = [[1, 3, 2], [2, 2, 2], [1, np.nan, 0], [np.inf, 0, 0], [1, 2, 3], [1, 2, 3], [1, 2, 3]]
    predictions, targets = np.array(rows, np.float32), [2, 1, 0, 0, 0, 3, -1]
    yield OpCase("InTopK", "two", [predictions, targets], {"k": 2})
    yield OpCase("InTopKV2", "one", [predictions, targets, 1])

    for length in (0, 1, 5, 16, 37):
        ordered = np.sort(rng.integers(0, 12, (2, length))).astype(np.float32)
        values = np.tile(np.array([*range(-1, 13), np.nan, np.inf], np.float32), (2, 1))
        yield OpCase("LowerBound", f"among_{length}", [ordered, values])
        yield OpCase("UpperBound", f"among_{length}", [ordered, values], {"out_type": "int64"})
        yield OpCase("Bucketize", f"among_{length}", [values], {"boundaries": ordered[0].tolist()})
    for dtype in ("int64", "float64", "float32"):
        near = np.array([-1, 0.1, 1, 2]).astype(dtype)
        yield OpCase("Bucketize", dtype, [near], {"boundaries": [-0.5, 0.1, 1.5]})
    yield OpCase("Bucketize", "unsorted", [[1.0]], {"boundaries": [2.0, 1.0]}, fails=True)
    yield OpCase("InvertPermutation", "short", [[2, 0, 1]])
    yield OpCase("InvertPermutation", "long", [rng.permutation(40)])
    yield OpCase("InvertPermutation", "repeated", [[1, 1, 0]], fails=True)
    yield OpCase("InvertPermutation", "past", [[0, 2]], fails=True)
