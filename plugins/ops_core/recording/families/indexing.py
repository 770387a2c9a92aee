"""Gathering and scattering."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from _movement import counting, fed_and_constant, in_every_type, no_ints, words
from opcase import Const, OpCase

_IGNORE = {"bad_indices_policy": "IGNORE"}


def _gathers(rng: np.random.Generator) -> Iterator[OpCase]:
    x = counting(2, 3, 4)
    for name, typed in in_every_type(3, 2):
        yield OpCase("Gather", name, [typed, [2, 0, 2]])
        yield OpCase("GatherNd", name, [typed, [[2, 1], [0, 0]]])
    for axis in (0, 1, -1):
        yield from fed_and_constant("GatherV2", f"scalar_{axis}", [x], [1, axis])
        yield OpCase("GatherV2", f"matrix_{axis}", [x, rng.integers(0, 2, (2, 3)), Const(axis)])
    for batch_dims, axis in ((1, 1), (1, 2), (2, 2), (-1, 2)):
        inputs = [x, rng.integers(0, 3, (2, 3, 2)), Const(axis)]
        yield OpCase("GatherV2", f"batch_{batch_dims}_{axis}", inputs, {"batch_dims": batch_dims})
    yield OpCase("GatherV2", "no_indices", [x, no_ints(0, 2), 1])
    yield OpCase("GatherV2", "empty_slices", [x[:, :0], [1, 1], 0])
    yield OpCase("GatherV2", "from_nothing", [x[:0], [0], 0], fails=True)
    for name, bad in {"negative": [0, -1], "past": 2, "wraps": np.array([2**32])}.items():
        yield from fed_and_constant("GatherV2", name, [x], [bad, 0], fails=True)
    for depth in range(4):
        yield OpCase("GatherNd", f"depth_{depth}", [x, rng.integers(0, 2, (2, 2, depth))])
    yield OpCase("GatherNd", "one", [x, [1, 2, 3]])
    yield OpCase("GatherNd", "none", [x, no_ints(0, 2)])
    yield OpCase("GatherNd", "past_its_axis", [x, [[0, 3]]], fails=True)
    yield OpCase("GatherNd", "too_deep", [x, [[0, 0, 0, 0]]], fails=True)
    yield OpCase("UnravelIndex", "vector", [[0, 7, 23], Const([2, 3, 4])])
    yield OpCase("UnravelIndex", "scalar", [np.int64(5), np.array([3, 2])])
    yield OpCase("UnravelIndex", "past", [[24], [2, 3, 4]], fails=True)
    yield OpCase("GatherNd", "ignored", [x, [[0, 3], [1, 1], [-1, 0]]], _IGNORE)


def _scatters(rng: np.random.Generator) -> Iterator[OpCase]:
    x, places = counting(2, 3, 2), [[1, 2], [0, 0], [1, 2]]
    updates = (rng.normal(size=(3, 2)) * 9).astype(np.float32)
    for kind in ("Update", "Add", "Sub", "Max", "Min"):
        op = f"TensorScatter{kind}"
        yield from fed_and_constant(op, "repeated", [x], [places, updates])
        yield OpCase(op, "elements", [x.astype(np.int32), [[[0, 1, 1]], [[1, 0, 0]]], [[9], [-9]]])
        yield OpCase(op, "past", [x, [[0, 3]], updates[:1]], fails=True)
    yield OpCase("TensorScatterUpdate", "string", [words(3), [[2]], [b"new"]])
    yield OpCase("TensorScatterUpdate", "none", [x, no_ints(0, 2), updates[:0]])
    yield OpCase("TensorScatterUpdate", "ignored", [x, [[0, 3], [1, 0]], updates[:2]], _IGNORE)
    yield OpCase("TensorScatterUpdate", "misfit", [x, places, updates.T], fails=True)
    yield OpCase("ScatterNd", "repeated", [places, updates, Const([2, 3, 2])])
    yield OpCase("ScatterNd", "bool", [[[1], [1], [3]], [True, True, False], [4]])
    yield OpCase("ScatterNd", "negative", [[[-1]], [1.0], [4]], fails=True)
    for op in ("DynamicStitch", "ParallelDynamicStitch"):
        indices, data = [4, [2, 0], [[1], [3]]], [x[0, 0], x[1, :2], -x[:, :1]]
        yield OpCase(op, "fed", [*indices, *data])
        yield OpCase(op, "constant", [*map(Const, indices), *data])
        yield OpCase(op, "misfit", [[0, 1], counting(3)], fails=True)
    yield OpCase("DynamicStitch", "last_wins", [[0, 1], [1], words(2), [b"new"]])
    yield OpCase("DynamicStitch", "nothing", [no_ints(), counting(0, 2)])
    yield OpCase("DynamicStitch", "negative", [[0, -1], counting(2)], fails=True)


def cases(rng: np.random.Generator) -> Iterator[OpCase]:
    yield from _gathers(rng)
    yield from _scatters(rng)
