"""Resizing images."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np
from opcase import Const, OpCase

_KERNELS = "lanczos1 lanczos3 lanczos5 gaussian box triangle keyscubic mitchellcubic".split()


def cases(rng: np.random.Generator) -> Iterator[OpCase]:
    image = rng.random((1, 5, 6, 2), np.float32)
    pixels = rng.integers(0, 256, (2, 3, 4, 1), np.uint8)
    strip = rng.random((1, 1, 94, 1), np.float32)  # long enough for float32 to round coordinates
    sizes = {"up": (image, [8, 7]), "down": (image, [2, 4]), "dot": (image, [1, 1])}
    sizes |= {"same": (image, [5, 6]), "uint8": (pixels, [5, 3]), "strip": (strip, [2, 141])}
    for op in ("ResizeBilinear", "ResizeBicubic", "ResizeNearestNeighbor", "ResizeArea"):
        flags = ["align_corners"] if op == "ResizeArea" else ["align_corners", "half_pixel_centers"]
        for flag, (name, (x, size)) in itertools.product([None, *flags], sizes.items()):
            attrs, atol = {flag: True} if flag else {}, 1e-5 * float(x.max())
            yield OpCase(op, f"{name}_{flag or 'legacy'}", [x, Const(size)], attrs, atol=atol)
        yield OpCase(op, "no_images", [image[:0], [2, 2]])
        yield OpCase(op, "to_nothing", [image, [0, 2]], fails=True)
        yield OpCase(op, "from_nothing", [image[:, :0], [2, 2]], fails=True)
    both = {"align_corners": True, "half_pixel_centers": True}
    yield OpCase("ResizeBilinear", "both_flags", [image, [2, 2]], both, fails=True)
    for kernel, antialias in itertools.product(_KERNELS, (True, False)):
        attrs = {"kernel_type": kernel, "antialias": antialias}
        inputs = [image, [3, 9], [0.6, 1.5], [0.0, 0.0]]
        yield OpCase("ScaleAndTranslate", f"{kernel}_antialias_{antialias}", inputs, attrs)
    yield OpCase("ScaleAndTranslate", "shifted", [image, [6, 6], [1.0, 0.7], [1.25, -0.5]])
    yield OpCase("ScaleAndTranslate", "no_scale", [image, [2, 2], [0.0, 1], [0.0, 0]], fails=True)
