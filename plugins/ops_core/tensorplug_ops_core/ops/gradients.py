"""The gradient ops that saliency maps and Grad-CAM bring into a model exported for inference."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

import tensorplug as tp
from tensorplug.lowering import (
    Value,
    cast,
    constant,
    elementwise,
    full,
    op,
    reduce,
    reshape,
    resize,
    scatter,
    where,
)

from ..arguments import INT32, int_vector
from ..numeric import FLOAT, require, widen
from ..windows import Layout, Slide, is_channels_first
from .pooling import max_pool_with_argmax
from .slicing import written_slice


def _require_shape(gradient: Value, shape: Sequence[int]) -> None:
    if require(gradient, FLOAT).shape != tuple(shape):
        raise tp.Error(f"its gradient must have the shape {tuple(shape)}, not {gradient.shape}.")


def _define(name: str, inputs: list[str], rule: Callable[[Value, Value], Value]) -> None:
    @op(name, inputs=inputs, outputs=["z" if inputs[0] == "y" else "backprops"])
    def lower(a: Value, b: Value) -> Value:
        _require_shape(a, b.shape)
        return rule(a, b)


_OF_INPUT, _OF_OUTPUT = ["gradients", "features"], ["y", "dy"]
_define("ReluGrad", _OF_INPUT, lambda dy, x: dy * cast(x > 0, dy.dtype))
_define("Relu6Grad", _OF_INPUT, lambda dy, x: dy * cast((x > 0) & (x < 6), dy.dtype))
_define("SoftplusGrad", _OF_INPUT, lambda dy, x: dy * elementwise("sigmoid", x))
_define("EluGrad", ["gradients", "outputs"], lambda dy, y: where(y < 0, (y + 1) * dy, dy))
_define("SigmoidGrad", _OF_OUTPUT, lambda y, dy: dy * y * (1 - y))
_define("TanhGrad", _OF_OUTPUT, lambda y, dy: dy * (1 - y * y))
_define("SqrtGrad", _OF_OUTPUT, lambda y, dy: dy * 0.5 / y)
_define("RsqrtGrad", _OF_OUTPUT, lambda y, dy: dy * -0.5 * y * y * y)


@op("LeakyReluGrad", inputs=_OF_INPUT, outputs=["backprops"])
def leaky_relu_grad(dy: Value, x: Value, *, alpha: float = 0.2) -> Value:
    _require_shape(dy, x.shape)
    return where(x > 0, dy, dy * alpha)


@op("BiasAddGrad", inputs=["out_backprop"], outputs=["output"])
def bias_add_grad(dy: Value, *, data_format: str = "NHWC") -> Value:
    kept = 1 if is_channels_first(data_format) else dy.ndim - 1
    return cast(reduce(widen(dy), "sum", set(range(dy.ndim)) - {kept}), dy.dtype)


@op("MaxPoolGrad", inputs=["orig_input", "orig_output", "grad"], outputs=["output"])
def max_pool_grad(
    x: Value,
    y: Value,
    dy: Value,
    *,
    ksize: Sequence[int],
    strides: Sequence[int],
    padding: str,
    data_format: str = "NHWC",
) -> Value:
    layout = Layout.of(data_format, 4)
    image, dy = layout.to_channels_last(x), layout.to_channels_last(dy, "grad")
    _, sources = max_pool_with_argmax(
        image,
        ksize=layout.reorder(ksize, "ksize"),
        strides=layout.reorder(strides, "strides"),
        padding=padding,
        Targmax=INT32,
        include_batch_in_index=True,
    )
    _require_shape(dy, sources.shape)
    sums = scatter(full((x.size,), 0, x.dtype), sources, dy, "sum")
    return layout.restore(reshape(sums, image.shape))


def _shared_out(dy: Value, slide: Slide, axis: int) -> Value:
    """Give each position its part of every window that covers it."""
    starts, positions = slide.starts(), np.arange(slide.size)[:, None]
    latest = (positions + slide.before) // slide.stride
    windows = latest - np.arange(min(-(-slide.taps // slide.stride), slide.size + slide.before))
    real = windows.clip(0, slide.count - 1)
    covers = (windows == real) & (positions < starts[real] + slide.taps)
    inside = np.minimum(starts + slide.taps, slide.size) - starts.clip(0)
    return resize(dy, real, covers / inside[real], axis)


@op("AvgPoolGrad", inputs=["orig_input_shape: int32", "grad"], outputs=["output"])
def avg_pool_grad(
    shape: Value,
    dy: Value,
    *,
    ksize: Sequence[int],
    strides: Sequence[int],
    padding: str,
    data_format: str = "NHWC",
) -> Value:
    layout, sizes = Layout.of(data_format, 4), int_vector(shape, "orig_input_shape", 4, least=0)
    tp.Limits.current().check_tensor(sizes, dy.dtype)
    batch, *area, channels = layout.reorder(sizes, "orig_input_shape")
    down, across = layout.slides(area, layout.spatial(ksize, "ksize"), strides, padding)
    wide = widen(layout.to_channels_last(dy, "grad"))
    _require_shape(wide, (batch, down.count, across.count, channels))
    if not dy.size:
        return full(sizes, 0, dy.dtype)
    return layout.restore(cast(_shared_out(_shared_out(wide, down, 1), across, 2), dy.dtype))


@op(
    "FusedBatchNormGradV3",
    inputs=["y_backprop", "x", "scale: float32", *[f"reserve_space_{n}: U" for n in (1, 2, 3)]],
    outputs=[
        "x_backprop",
        "scale_backprop: U",
        "offset_backprop: U",
        "reserve_space_4: U",
        "reserve_space_5: U",
    ],
)
def fused_batch_norm_grad(
    dy: Value,
    x: Value,
    scale: Value,
    mean: Value,
    variance: Value,
    _: Value,
    *,
    epsilon: float = 0.0001,
    data_format: str = "NHWC",
    is_training: bool = True,
) -> list[Value]:
    if is_training:
        raise tp.Error("training is not supported. Export the model with training=False.")
    _require_shape(dy, x.shape)
    layout, axes = Layout.of(data_format, x.ndim), range(x.ndim - 1)
    dy, image = widen(layout.to_channels_last(dy)), widen(layout.to_channels_last(x))
    per_deviation, unused = elementwise("rsqrt", variance + epsilon), constant([], scale.dtype)
    dx = layout.restore(cast(dy * (scale * per_deviation), x.dtype))
    by_scale = reduce(dy * (image - mean), "sum", axes) * per_deviation
    return [dx, by_scale, reduce(dy, "sum", axes), unused, unused]


@op(
    "StridedSliceGrad",
    inputs=["shape: Index", "begin: Index", "end: Index", "strides: Index", "dy"],
    outputs=["output"],
)
def strided_slice_grad(
    shape: Value,
    begin: Value,
    end: Value,
    strides: Value,
    dy: Value,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Value:
    zeros = full(int_vector(shape, "shape", least=0), 0, dy.dtype)
    masks = (begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
    return written_slice(zeros, begin, end, strides, dy, masks)
