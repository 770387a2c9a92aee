"""`RmsNorm`, an op that TensorFlow lacks. As a lowering, it runs on every backend's own kernels."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np

import tensorplug as tp
from tensorplug.lowering import Value, elementwise, op, reduce

if TYPE_CHECKING:
    from tensorplug.conformance import Case

TENSORPLUG_API = 1


@op("RmsNorm", inputs=["x", "scale"], outputs=["y"])
def rms_norm(x: Value, scale: Value, *, epsilon: float = 1e-6) -> Value:
    """Divide each row by its root mean square, and multiply by `scale`."""
    if x.ndim == 0 or scale.shape != x.shape[-1:]:
        raise tp.Error(f"the scale {scale.shape} must have one value for each column of {x.shape}.")
    mean_square = reduce(x * x, "sum", [-1], keepdims=True) / x.shape[-1]
    return x * elementwise("rsqrt", mean_square + epsilon) * scale


@tp.hookimpl
def tensorplug_register_ops(register: Callable[..., None]) -> None:
    register(rms_norm)


@tp.hookimpl
def tensorplug_conformance_cases() -> Iterator[Case]:
    from tensorplug.conformance import Case

    rng = np.random.default_rng(0)
    for label, shape, epsilon in [("small", (3, 5), 1e-6), ("wide", (2, 7, 300), 0.25)]:
        x, scale = (rng.normal(size=size).astype(np.float32) for size in (shape, shape[-1]))
        y = x / np.sqrt(np.mean(x**2, -1, keepdims=True) + epsilon) * scale
        name, attrs = f"rms_norm/RmsNorm/{label}", {"epsilon": epsilon}
        yield Case.of_op(name, "RmsNorm", [x, scale], [y], attrs, constants=[1])
    yield Case.of_op("rms_norm/RmsNorm/short_scale", "RmsNorm", [x, scale[:2]], None)
