"""The gradient ops of saliency maps."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from opcase import Const, OpCase


def cases(rng: np.random.Generator) -> Iterator[OpCase]:
    def normal(*shape: int) -> np.ndarray:
        return rng.standard_normal(shape, np.float32)

    dy, x = normal(7), np.float32([-2, -0.5, 0, 0.5, 3, 6, 7])
    for name in ("Relu", "Relu6", "LeakyRelu", "Softplus", "Elu"):
        yield OpCase(f"{name}Grad", "plain", [dy, x])
    for name in ("Sigmoid", "Tanh", "Sqrt", "Rsqrt"):
        yield OpCase(f"{name}Grad", "plain", [x + 0.25, dy])
    yield OpCase("ReluGrad", "unlike", [dy[:3], x], fails=True)

    image = np.maximum(normal(2, 5, 6, 2), 0)  # ties, as after a Relu
    yield OpCase("BiasAddGrad", "plain", [image])
    for size, step, padding, area in (
        (2, 2, "VALID", (2, 3)),
        (3, 2, "SAME", (3, 3)),
        (4, 1, "SAME", (5, 6)),
    ):
        attrs = {"ksize": [1, size, size, 1], "strides": [1, step, step, 1], "padding": padding}
        pooled = normal(2, *area, 2)
        yield OpCase("MaxPoolGrad", f"window_{size}", [image, pooled, pooled], attrs)
        yield OpCase("AvgPoolGrad", f"window_{size}", [Const(list(image.shape)), pooled], attrs)
    inputs = [normal(*image.shape), image, normal(2), normal(2), normal(2) ** 2, normal(0)]
    yield OpCase("FusedBatchNormGradV3", "inference", inputs, {"is_training": False})
    inputs = [Const([3, 6]), [1, 4], Const([2, 0]), Const([1, -2]), normal(2)]
    yield OpCase("StridedSliceGrad", "row", inputs, {"shrink_axis_mask": 1})
