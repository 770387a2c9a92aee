"""Colour spaces and adjustments."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np
from _movement import counting
from opcase import OpCase


def cases(rng: np.random.Generator) -> Iterator[OpCase]:
    corners = np.array(list(itertools.product((0, 1), repeat=3)), np.float32)
    image = np.stack([corners, corners / 2, *rng.random((2, 8, 3), np.float32)])
    for op in ("RGBToHSV", "HSVToRGB"):
        yield OpCase(op, "image", [image])
        yield OpCase(op, "pixel", [np.array([0.9, 0.2, 0.4])])
        yield OpCase(op, "four_channels", [counting(2, 4)], fails=True)
    amounts = {
        "AdjustHue": (0.2, -0.7),
        "AdjustSaturation": (0.4, 3.0),
        "AdjustContrastv2": (0.5, 2.0),
    }
    for op, (first, second) in amounts.items():
        yield OpCase(op, "image", [image, first])
        yield OpCase(op, "batch", [image.reshape(2, 4, 4, 3) * 255, second], atol=1e-3)
        yield OpCase(op, "signed", [image - 0.6, first])
        yield OpCase(op, "matrix", [corners, first], fails=True)
