"""Transposing, reversing, rolling, repeating and padding."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np
from _movement import counting, fed_and_constant, in_every_type, no_ints
from opcase import Const, OpCase


def cases(rng: np.random.Generator) -> Iterator[OpCase]:
    x = counting(2, 3, 4)
    for name, typed in in_every_type(2, 3):
        yield OpCase("Transpose", name, [typed, Const([1, 0])])
        yield OpCase("Tile", name, [typed, Const([2, 2])])
        yield OpCase("Pad", name, [typed, Const([[1, 0], [0, 2]])])
    yield OpCase("Transpose", "rank_6", [counting(2, 1, 2, 3, 2, 2), [5, 2, 0, 4, 1, 3]])
    yield OpCase("Transpose", "empty", [x[:0], [2, 0, 1]])
    yield OpCase("Transpose", "repeated", [x, [0, 1, 1]], fails=True)
    yield OpCase("ConjugateTranspose", "complex", [x * np.complex64(1 + 2j), [2, 0, 1]])
    yield OpCase("Reverse", "flags", [x, [True, False, True]])
    yield OpCase("ReverseV2", "two", [x, [-1, 1]])
    yield OpCase("ReverseV2", "none", [x, no_ints()])
    yield OpCase("ReverseV2", "twice", [x, [2, -1]], fails=True)
    for batch, seq in itertools.permutations(range(3), 2):
        lengths = rng.integers(0, x.shape[seq] + 1, x.shape[batch])
        attrs = {"batch_dim": batch, "seq_dim": seq}
        yield OpCase("ReverseSequence", f"axes_{batch}_{seq}", [x, lengths], attrs)
    yield OpCase("ReverseSequence", "too_long", [x, [1, 4]], {"seq_dim": 1}, fails=True)
    yield from fed_and_constant("Roll", "axis_twice", [x], [[1, -7, 2], [2, 1, -1]])
    yield OpCase("Roll", "scalar_shift", [x, np.int64(10), 1])
    yield OpCase("Roll", "empty", [x[:0], 1, 0])
    for multiples in ([1, 1, 1], [2, 1, 3], [1, 0, 2]):
        yield OpCase("Tile", f"by_{multiples}", [x[:, :1], multiples])
    yield OpCase("Tile", "negative", [x, [1, -1, 1]], fails=True)
    yield OpCase("BroadcastTo", "stretch", [x[:, :1], [2, 2, 3, 4]])
    yield OpCase("BroadcastTo", "to_empty", [x[:1], [0, 3, 4]])
    yield OpCase("BroadcastTo", "clash", [x, [2, 6, 4]], fails=True)

    widths = [[0, 1], [2, 0], [1, 3]]
    yield OpCase("PadV2", "fed_value", [x, Const(widths), -np.inf])
    yield OpCase("PadV2", "empty", [x[:0], widths, 7.0])
    yield OpCase("Pad", "negative", [x, [[0, 0], [-1, 0], [0, 0]]], fails=True)
    yield OpCase("Pad", "too_few", [x, [[1, 1]]], fails=True)
    for mode in ("REFLECT", "SYMMETRIC"):
        attrs = {"mode": mode}
        yield OpCase("MirrorPad", mode, [x, Const(widths)], attrs)
        whole = [counting(3), [[3, 3]]]
        yield OpCase("MirrorPad", f"{mode}_whole", whole, attrs, fails=mode == "REFLECT")
