"""Slices, with bounds that are constant and bounds that are fed."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from _movement import counting, fed_and_constant, in_every_type
from opcase import Const, OpCase

_KEYS = {
    "row": np.s_[1],
    "column_from_the_end": np.s_[:, -2],
    "element": np.s_[2, 0, -1],
    "window": np.s_[1:3, 1:-1],
    "whole_by_bounds": np.s_[0:9, 9:-9:-1],
    "strided": np.s_[::2, 1::3, 4:0:-2],
    "reversed": np.s_[::-1, :1:-1],
    "clamped": np.s_[-99:2, 2:99],
    "empty": np.s_[2:1, 1],
    "ellipsis": np.s_[..., 1],
    "ellipsis_of_nothing": np.s_[0, 1:, ..., :2],
    "new_axes": np.s_[None, 1, ..., None, 2:4, None],
}


def encode(key: Any) -> tuple[list[list[int]], dict[str, int]]:
    """Return the begin, end and strides, and the masks, that stand for a numpy index."""
    masks = dict.fromkeys(("begin", "end", "ellipsis", "new_axis", "shrink_axis"), 0)
    rows = []
    for at, item in enumerate(key if isinstance(key, tuple) else (key,)):
        if isinstance(item, slice):
            rows.append((item.start or 0, item.stop or 0, item.step or 1))
            masks["begin"] |= (item.start is None) << at
            masks["end"] |= (item.stop is None) << at
        elif isinstance(item, int):
            rows.append((item, item + 1, 1))
            masks["shrink_axis"] |= 1 << at
        else:
            rows.append((0, 0, 1))
            masks["new_axis" if item is None else "ellipsis"] |= 1 << at
    return np.transpose(rows).tolist(), {f"{name}_mask": mask for name, mask in masks.items()}


def cases(rng: np.random.Generator) -> Iterator[OpCase]:
    x = counting(3, 4, 5)
    for name, key in _KEYS.items():
        (begin, end, strides), masks = encode(key)
        yield from fed_and_constant("StridedSlice", name, [x], [begin, end, strides], attrs=masks)
        yield OpCase("StridedSlice", f"{name}_end_fed", [x, Const(begin), end, strides], masks)
        value = -counting(*x[key].shape)
        yield OpCase("TensorStridedSliceUpdate", name, [x, begin, end, strides, value], masks)
    bounds, masks = encode(np.s_[1:, 0])
    for name, typed in in_every_type(3, 2):
        yield OpCase("StridedSlice", name, [typed, *bounds], masks)
        yield OpCase("Slice", name, [typed, Const([1, 0]), Const([2, 1])])
    fixed = [Const(vector) for vector in bounds]
    yield OpCase("TensorStridedSliceUpdate", "broadcast", [x, *fixed, -counting(5)], masks)
    yield OpCase("TensorStridedSliceUpdate", "misfit", [x, *fixed, counting(4)], masks, fails=True)
    yield OpCase("StridedSlice", "int64_bounds", [x, *np.array([[1], [2**62], [1]])])
    yield OpCase("StridedSlice", "scalar", [2.5, [0], [0], [1]], {"new_axis_mask": 1})
    both = {"new_axis_mask": 1, "shrink_axis_mask": 3, "begin_mask": 2}
    yield OpCase("StridedSlice", "masks_overlap", [x, [1, 2], [2, 3], [1, 1]], both)
    for name, key in {"past": 3, "before": -4, "many": (0, 0, 0, 0), "two": (..., ...)}.items():
        bounds, masks = encode(key)
        yield from fed_and_constant("StridedSlice", name, [x], bounds, attrs=masks, fails=True)
    shrunk = {"shrink_axis_mask": 1}
    yield OpCase("StridedSlice", "past_in_empty", [x[:, :0], [3], [4], [1]], shrunk, fails=True)
    yield OpCase("StridedSlice", "no_stride", [x, [0], [2], [0]], fails=True)

    yield from fed_and_constant("Slice", "inner", [x], [[1, 0, 2], [2, -1, 2]])
    yield from fed_and_constant("Slice", "at_the_end", [x], [[3, 0, 0], [-1, 4, 5]])
    yield from fed_and_constant("Slice", "too_long", [x], [[1, 0, 0], [3, 1, 1]], fails=True)
    yield OpCase("Slice", "negative_begin", [x, [-1, 0, 0], [1, 1, 1]], fails=True)
    yield OpCase("Slice", "short_begin", [x, [0], [1]], fails=True)
