"""Cutting boxes out of images."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from _movement import counting, no_ints
from opcase import Const, OpCase


def cases(rng: np.random.Generator) -> Iterator[OpCase]:
    image = rng.random((2, 5, 9, 2), np.float32)
    boxes = [[0, 0, 1, 1], [0.1, 0.2, 0.7, 0.9], [0.9, 0.8, 0.2, 0.1], [-0.3, 0.4, 0.6, 1.4]]
    which = [0, 1, 1, 0]
    for method in ("bilinear", "nearest"):
        attrs = {"method": method, "extrapolation_value": -2.0}
        for size in ([3, 5], [1, 1], [9, 1]):
            name = f"{method}_{size[0]}_by_{size[1]}"
            yield OpCase("CropAndResize", name, [image, boxes, which, Const(size)], attrs)
    op = "CropAndResize"
    yield OpCase(op, "uint8", [(image * 255).astype(np.uint8), boxes, which, [2, 3]], atol=1e-3)
    yield OpCase(op, "no_boxes", [image, counting(0, 4), no_ints(), [2, 2]])
    yield OpCase(op, "no_such_image", [image, boxes, [0, 1, 2, 0], [2, 2]], fails=True)
    yield OpCase(op, "nan_box", [image, [[0, np.nan, 1, 1]], [0], [2, 2]], fails=True)
    yield OpCase(op, "no_size", [image, boxes, which, [0, 2]], fails=True)
