"""Cutting boxes out of images, at one size. The boxes are data, and stay on the device."""

from __future__ import annotations

import numpy as np

import tensorplug as tp
from tensorplug.lowering import (
    Value,
    broadcast_to,
    cast,
    check,
    elementwise,
    full,
    gather,
    index,
    op,
    reshape,
    where,
)

from ..arguments import checked_indices, int_vector, iota, require_rank
from .metadata import with_axis


def _samples(boxes: Value, axis: int, size: int, count: int) -> tuple[Value, Value]:
    """Return where each box samples one axis of the image, and whether that is inside it.

    The shape is (box, count, 1) for the rows and (box, 1, count) for the columns.
    """
    start, stop = (index(boxes, slice(None), side, None, None) for side in (axis, axis + 2))
    if count > 1:
        step = (stop - start) * (size - 1) / (count - 1)
        at = start * (size - 1) + cast(iota(count, trailing=1 - axis), "float32") * step
    else:
        at = (start + stop) * 0.5 * (size - 1)
    inside = (at >= 0) & (at <= size - 1)
    return where(inside, at, 0), inside


def _whole(at: Value, rounding: str) -> Value:
    return cast(elementwise(rounding, at), "int32")


def _nearest(at: Value) -> Value:
    """Halves round up. Adding a half first would also carry the float just below one over."""
    return _whole(at, "floor") + cast(_fraction(at) >= 0.5, "int32")


def _fraction(at: Value) -> Value:
    return at - elementwise("floor", at)


def _blend(a: Value, b: Value, share: Value) -> Value:
    return a + (b - a) * share


@op(
    "CropAndResize",
    inputs=["image", "boxes: float32", "box_ind: int32", "crop_size: int32"],
    outputs=["crops: float32"],
)
def crop_and_resize(
    image: Value,
    boxes: Value,
    box_ind: Value,
    crop_size: Value,
    *,
    method: str = "bilinear",
    extrapolation_value: float = 0.0,
) -> Value:
    require_rank(image, 4, "image")
    batch, height, width, channels = image.shape
    rows, columns = int_vector(crop_size, "crop_size", 2, least=1)
    if method not in ("bilinear", "nearest"):
        raise tp.Error(f"method must be bilinear or nearest, not '{method}'.")
    if not height or not width:
        raise tp.Error(f"cannot crop the empty images {image.shape}.")
    if boxes.size == box_ind.size == 0:
        return full((0, rows, columns, channels), 0, "float32")
    if box_ind.ndim != 1 or boxes.shape != (box_ind.size, 4):
        raise tp.Error(f"boxes {boxes.shape} must be four numbers for each of {box_ind.shape}.")
    check(abs(boxes) < np.inf, "a box has the coordinate {}.", boxes)
    which = reshape(checked_indices(box_ind, batch, "box_ind"), (box_ind.size, 1, 1))
    y, y_inside = _samples(boxes, 0, height, rows)
    x, x_inside = _samples(boxes, 1, width, columns)
    pixels = reshape(image, (batch * height * width, channels))

    # Columns and channels are one axis until the end: broadcasting over three channels is slow.
    count, run = box_ind.size, columns * channels

    def per_channel(along: Value) -> Value:
        spread = broadcast_to(with_axis(along, -1), (*along.shape, channels))
        return reshape(spread, (count, 1, run))

    def read(row: Value, *along: Value) -> list[Value]:
        start = (which * height + row) * width
        found = [reshape(gather(pixels, start + at), (count, rows, run)) for at in along]
        return [cast(values, "float32") for values in found]

    if method == "nearest":
        (crops,) = read(_nearest(y), _nearest(x))
    else:
        sides, share = (_whole(x, "floor"), _whole(x, "ceil")), per_channel(_fraction(x))
        top_left, top_right = read(_whole(y, "floor"), *sides)
        bottom_left, bottom_right = read(_whole(y, "ceil"), *sides)
        top, bottom = _blend(top_left, top_right, share), _blend(bottom_left, bottom_right, share)
        crops = _blend(top, bottom, _fraction(y))
    crops = where(y_inside & per_channel(x_inside), crops, extrapolation_value)
    return reshape(crops, (count, rows, columns, channels))
