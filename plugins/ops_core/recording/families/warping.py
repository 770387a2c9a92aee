"""Projective transforms of images."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from opcase import Const, OpCase


def cases(rng: np.random.Generator) -> Iterator[OpCase]:
    image, op = rng.random((2, 4, 5, 2), np.float32), "ImageProjectiveTransformV3"
    transforms = [
        [0.83, -0.57, 1.21, 0.59, 0.81, -1.33, 0.011, 0.023],
        [4.13, 0.3, -13.17, -0.21, 4.71, -11.09, 0, 0],
    ]
    for interpolation in ("NEAREST", "BILINEAR"):
        for mode in ("CONSTANT", "NEAREST", "REFLECT", "WRAP"):
            attrs = {"interpolation": interpolation, "fill_mode": mode}
            inputs = [image, transforms, Const([6, 7]), -2.0]
            yield OpCase(op, f"{interpolation}_{mode}", inputs, attrs)
    smooth, halves = {"interpolation": "BILINEAR"}, [[1, 0, -0.5, 0, 1, 0.5, 0, 0]]
    yield OpCase(op, "uint8", [np.uint8(image * 255), halves, [4, 5], 9.0], smooth)
    yield OpCase(op, "halves", [image, halves, [4, 5], 9.0], {"interpolation": "NEAREST"})
    yield OpCase(op, "horizon", [image, [[1, 0, 0, 0, 1, 0, -0.5, 0]], [3, 4], 7.0], smooth)
    yield OpCase(op, "too_many", [image, halves * 3, [3, 4], 0.0], smooth, fails=True)
    yield OpCase("ImageProjectiveTransformV2", "plain", [image, transforms, [3, 3]], smooth)
