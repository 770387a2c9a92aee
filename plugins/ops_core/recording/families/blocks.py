"""Rearranging the blocks of an image, and cutting it into patches."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from _movement import counting
from opcase import Const, OpCase


def cases(rng: np.random.Generator) -> Iterator[OpCase]:
    x, margins = counting(2, 4, 5, 2), [[1, 1], [0, 1]]
    yield OpCase("SpaceToBatchND", "image", [x, Const([2, 3]), Const(margins)])
    yield OpCase("SpaceToBatchND", "sequence", [x, Const([2]), [[0, 0]]])
    yield OpCase("SpaceToBatchND", "volume", [x, Const([2, 1, 2]), [[0, 0], [1, 0], [0, 0]]])
    yield OpCase("SpaceToBatchND", "uneven", [x, Const([3]), [[0, 0]]], fails=True)
    yield OpCase("SpaceToBatch", "square", [x, margins], {"block_size": 2})
    batched = counting(12, 2, 2, 2)
    yield OpCase("BatchToSpaceND", "image", [batched, Const([2, 3]), Const(margins)])
    yield OpCase("BatchToSpaceND", "cropped_away", [batched, Const([2]), [[3, 1]]])
    yield OpCase("BatchToSpaceND", "overcropped", [batched, Const([2]), [[3, 2]]], fails=True)
    yield OpCase("BatchToSpaceND", "uneven", [batched, Const([5]), [[0, 0]]], fails=True)
    yield OpCase("BatchToSpace", "square", [batched, margins], {"block_size": 2})
    for side in (2, 3):
        attrs = {"block_size": side}
        yield OpCase("SpaceToDepth", f"by_{side}", [counting(2, 6, 6, 2)], attrs)
        yield OpCase("DepthToSpace", f"by_{side}", [counting(2, 1, 2, 36)], attrs)
    for op in ("SpaceToDepth", "DepthToSpace"):
        yield OpCase(op, "uneven", [x], {"block_size": 2}, fails=True)

    image = counting(1, 7, 6, 2)
    geometries = [((3, 2), (1, 1), (1, 1)), ((2, 3), (2, 3), (1, 1)), ((2, 2), (3, 2), (2, 3))]
    for padding in ("SAME", "VALID"):
        for number, geometry in enumerate(geometries):
            ksizes, strides, rates = ([1, *pair, 1] for pair in geometry)
            attrs = {"ksizes": ksizes, "strides": strides, "rates": rates, "padding": padding}
            yield OpCase("ExtractImagePatches", f"{padding}_{number}", [image], attrs)
        attrs = {"ksizes": [1, 2, 2, 3, 1], "strides": [1, 1, 2, 2, 1], "padding": padding}
        yield OpCase("ExtractVolumePatches", padding, [counting(1, 3, 3, 4, 2)], attrs)
