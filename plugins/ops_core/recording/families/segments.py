"""Reducing by segment, and counting."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from _movement import counting, fed_and_constant, no_ints
from opcase import Const, OpCase


def cases(rng: np.random.Generator) -> Iterator[OpCase]:
    x = (rng.normal(size=(6, 2)) * 9).astype(np.float32)
    gappy, shuffled = [1, 1, 1, 3, 4, 4], np.array([3, 0, -1, 3, 1, 0])
    odd = np.array([-np.inf, np.inf, np.nan, 1, 2, np.nan], np.float32)
    for kind in ("Sum", "Prod", "Max", "Min", "Mean"):
        op = f"Segment{kind}"
        yield from fed_and_constant(op, "gaps", [x], [gappy])
        yield OpCase(op, "int32", [x.astype(np.int32), gappy])
        yield OpCase(op, "infinite", [odd[:2], [0, 1]])
        yield OpCase(op, "nothing", [x[:0], no_ints()])
        if kind == "Mean":
            continue
        op = f"Unsorted{op}"
        for dtype in ("float32", "int32", "float64"):
            yield OpCase(op, dtype, [x.astype(dtype), shuffled, Const(5)])
        yield OpCase(op, "float16", [x.astype(np.float16), shuffled, 5], rtol=2e-3)
        yield OpCase(op, "matrix_of_ids", [x, rng.integers(0, 3, x.shape), 3])
        yield OpCase(op, "infinite", [odd[:2], [0, 1], 2])
        yield OpCase(op, "nothing", [x[:0], no_ints(), 2])
        yield OpCase(op, "past", [x, shuffled, 3], fails=True)
    yield OpCase("SegmentSum", "nan", [odd, gappy])
    yield OpCase("SegmentSum", "unsorted", [x, [0, 2, 1, 2, 3, 3]], fails=True)
    yield OpCase("SegmentSum", "negative", [x, [-1, 0, 1, 2, 3, 3]], fails=True)
    yield OpCase("SegmentSum", "too_few_ids", [x, [0, 1]], fails=True)

    values, unweighted = rng.integers(0, 6, (2, 6), np.int32), counting(0)
    yield OpCase("Bincount", "counts", [values, 4, no_ints()])
    yield OpCase("Bincount", "weighted", [values, Const(8), x.T])
    yield OpCase("Bincount", "no_bins", [values, 0, unweighted])
    yield OpCase("Bincount", "negative", [[1, -1], 4, unweighted], fails=True)
    yield OpCase("Bincount", "negative_size", [values, -1, unweighted], fails=True)
    for name, rows, weights in (("vector", values[0], x[:, 0]), ("matrix", values, x.T)):
        yield OpCase("DenseBincount", name, [rows, 4, unweighted])
        yield OpCase("DenseBincount", f"{name}_weighted", [rows, 4, weights])
        yield OpCase(
            "DenseBincount", f"{name}_binary", [rows, 4, unweighted], {"binary_output": True}
        )
    yield OpCase("HistogramFixedWidth", "outliers", [x, [-5.0, 5.0], 4])
    yield OpCase("HistogramFixedWidth", "edges", [values, [0, 5], 5], {"dtype": "int64"})
    yield OpCase("HistogramFixedWidth", "tenths", [counting(20) / 10 - 1, [-1.0, 1.0], 20])
    yield OpCase("HistogramFixedWidth", "falling", [x, [1.0, 0.0], 4], fails=True)
