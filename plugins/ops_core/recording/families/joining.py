"""Joining and splitting."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from _movement import counting, in_every_type, words
from opcase import Const, OpCase


def cases(rng: np.random.Generator) -> Iterator[OpCase]:
    x = counting(2, 6, 3)
    for name, typed in in_every_type(2, 2):
        yield OpCase("ConcatV2", name, [typed, typed[:, :1], Const(-1)])
        yield OpCase("Pack", name, [typed, typed.T], {"axis": 1})
        yield OpCase("Unpack", name, [typed[0]], {"num": 2})
    yield OpCase("ConcatV2", "many", [*[x[:, i : i + 1] * i for i in range(6)] * 4, Const(1)])
    yield OpCase("ConcatV2", "empty_part", [x, x[:, :0], Const(-x), 1])
    yield OpCase("ConcatV2", "all_empty", [words(0, 2), words(0, 1), 1])
    yield OpCase("ConcatV2", "mismatch", [x, x[:1], 1], fails=True)
    yield OpCase("ConcatV2", "scalars", [1.0, 2.0, 0], fails=True)
    yield OpCase("Concat", "axis_first", [Const(0), x, x[:1]])
    yield OpCase("ConcatOffset", "three", [1, [2, 2, 7], [2, 3, 7], [2, 5, 7]])
    for axis in (0, 2, -1, -4):
        yield OpCase("Pack", f"axis_{axis}", [x, -x, 2 * x], {"axis": axis})
    yield OpCase("Pack", "scalars", [1, Const(2), 3])
    yield OpCase("Pack", "one", [x])
    yield OpCase("Pack", "mismatch", [x, x[:1]], fails=True)
    yield OpCase("Unpack", "last", [x], {"num": 3, "axis": -1})
    yield OpCase("Unpack", "empty_parts", [x[:, :0]], {"num": 2})
    yield OpCase("Unpack", "wrong_count", [x], {"num": 3}, fails=True)
    yield OpCase("Split", "middle", [Const(-2), x], {"num_split": 3})
    yield OpCase("Split", "empty", [1, x[:, :0]], {"num_split": 2})
    yield OpCase("Split", "uneven", [1, x], {"num_split": 4}, fails=True)
    for sizes in ([1, 2, 3], [2, -1, 1], [0, 6, -1]):
        yield OpCase("SplitV", f"into_{sizes}", [x, Const(sizes), Const(1)], {"num_split": 3})
    for sizes in ([1, 2, 2], [-1, -1, 1], [5, 2, -1]):
        yield OpCase("SplitV", f"into_{sizes}", [x, sizes, 1], {"num_split": 3}, fails=True)
