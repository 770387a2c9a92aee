"""Colour spaces, and adjusting an image's hue, saturation and contrast."""

from __future__ import annotations

import tensorplug as tp
from tensorplug.lowering import (
    Value,
    cast,
    concat,
    constant,
    equal,
    maximum,
    minimum,
    op,
    reduce,
    slice_axis,
    where,
)

from ..arguments import require_least_rank, require_rank


def _channels(images: Value) -> list[Value]:
    if images.shape[-1:] != (3,):
        raise tp.Error(f"images must have 3 channels, and have the shape {images.shape}.")
    return [slice_axis(images, -1, slice(c, c + 1)) for c in range(3)]


def _clamp(x: Value) -> Value:
    return minimum(maximum(x, 0), 1)


def _analyse(images: Value) -> tuple[Value, Value, Value]:
    """Return each pixel's hue, the spread of its channels, and the largest of them."""
    r, g, b = _channels(images)
    value = maximum(maximum(r, g), b)
    spread = value - minimum(minimum(r, g), b)
    sixth = 1 / spread * (1 / 6)
    green_or_blue = where(equal(g, value), sixth * (b - r) + 2 / 6, sixth * (r - g) + 4 / 6)
    hue = where(spread > 0, where(equal(r, value), sixth * (g - b), green_or_blue), 0)
    return where(hue < 0, hue + 1, hue), spread, value


def _saturation(spread: Value, value: Value) -> Value:
    return where(value > 0, spread / value, 0)


def _compose(hue: Value, spread: Value, value: Value) -> Value:
    """Round the wheel, red has a trough at cyan, and green and blue each have a peak."""
    centre, slope, height = (constant(c, hue.dtype) for c in ([3, 2, 4], [1, -1, -1], [-1, 2, 2]))
    return value - spread * (1 - _clamp(abs(hue * 6 - centre) * slope + height))


@op("RGBToHSV", inputs=["images"], outputs=["output"])
def rgb_to_hsv(images: Value) -> Value:
    hue, spread, value = _analyse(images)
    return concat([hue, _saturation(spread, value), value], -1)


@op("HSVToRGB", inputs=["images"], outputs=["output"])
def hsv_to_rgb(images: Value) -> Value:
    hue, saturation, value = _channels(images)
    return _compose(hue, saturation * value, value)


def _adjusted(images: Value, amount: Value, name: str) -> Value:
    require_least_rank(images, 3, "images")
    require_rank(amount, 0, name)
    return cast(images, "float32")


@op("AdjustHue", inputs=["images", "delta: float32"], outputs=["output"])
def adjust_hue(images: Value, delta: Value) -> Value:
    hue, spread, value = _analyse(_adjusted(images, delta, "delta"))
    return cast(_compose((hue + delta) % 1, spread, value), images.dtype)


@op("AdjustSaturation", inputs=["images", "scale: float32"], outputs=["output"])
def adjust_saturation(images: Value, scale: Value) -> Value:
    hue, spread, value = _analyse(_adjusted(images, scale, "scale"))
    saturation = _clamp(_saturation(spread, value) * scale)
    return cast(_compose(hue, saturation * value, value), images.dtype)


@op("AdjustContrastv2", inputs=["images", "contrast_factor: float32"], outputs=["output"])
def adjust_contrast(images: Value, factor: Value) -> Value:
    x = _adjusted(images, factor, "contrast_factor")
    mean = reduce(x, "sum", [-3, -2], keepdims=True) / max(x.shape[-3] * x.shape[-2], 1)
    return cast((x - mean) * factor + mean, images.dtype)
