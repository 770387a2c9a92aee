"""Depthwise convolutions and pools: windows in which each channel keeps to itself."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

import tensorplug as tp
from tensorplug.primitives import identity_of

from ..buffers import FLOAT, allocator, copy_into
from ..geometry import Windows
from .movement import padder
from .reduction import COMBINE

_LONG_ENOUGH = 320  # elements in an inner loop that pay for starting it


def depthwise(windows: Windows) -> Callable[[tp.Array, tp.Array], tp.Array]:
    """Return `run(x, w)`. `einsum` multiplies and adds in one pass, with no temporary."""
    batch, height, width, filters = windows.result
    (rows, columns), (down, across) = windows.size, windows.dilations
    multiplier, stride = filters // windows.image[3], windows.strides[1]
    image = (*windows.image[:3], filters)
    pad, new = padder(image, windows.image_pads), allocator(windows.result)
    pixel = 4 * filters
    line = windows.padded[2] * pixel
    outer = (windows.padded[1] * line, windows.strides[0] * line)

    def padded(x: tp.Array) -> tp.Array:
        return pad((x.repeat(multiplier, -1) if multiplier > 1 else x).reshape(image), 0)

    def by_pixels(x: tp.Array, w: tp.Array) -> tp.Array:
        shape = (batch, height, width, rows, columns, filters)
        steps = (*outer, stride * pixel, down * line, across * pixel, 4)
        seen = np.ndarray(shape, FLOAT, padded(x), 0, steps)
        return np.einsum("nhwijc,ijc->nhwc", seen, w.reshape(shape[3:]), out=new())  # type: ignore[no-any-return]

    # With the weights repeated along a row, the inner loop is the whole row.
    new_taps = allocator((rows, columns, width, filters))
    row_shape = (batch, height, rows, columns, width * filters)

    def along_rows(seen: tp.Array, w: tp.Array) -> tp.Array:
        taps, result = new_taps(), new()
        taps[...] = w.reshape(rows, columns, 1, filters)
        out = result.reshape(batch, height, -1)
        np.einsum("nhijx,ijx->nhx", seen, taps.reshape(row_shape[2:]), out=out)
        return result

    def by_rows(x: tp.Array, w: tp.Array) -> tp.Array:
        steps = (*outer, down * line, across * pixel, 4)
        return along_rows(np.ndarray(row_shape, FLOAT, padded(x), 0, steps), w)

    if filters >= _LONG_ENOUGH or batch * height < 4 or (stride > 1 and filters >= 128):
        return by_pixels
    if stride == 1:
        return by_rows
    new_columns = allocator((batch, windows.padded[1], columns, width, filters))

    def by_gathered_rows(x: tp.Array, w: tp.Array) -> tp.Array:
        gathered = new_columns()
        steps = (outer[0], line, across * pixel, stride * pixel, 4)
        copy_into(gathered, np.ndarray(gathered.shape, FLOAT, padded(x), 0, steps))
        each_image, each_line, each_column = gathered.strides[:3]
        steps = (each_image, windows.strides[0] * each_line, down * each_line, each_column, 4)
        return along_rows(np.ndarray(row_shape, FLOAT, gathered, 0, steps), w)

    return by_gathered_rows


def _slide(
    x: tp.Array, combine: np.ufunc, axis: int, size: int, stride: int, count: int
) -> tp.Array:
    """Combine `count` windows along one axis."""

    def part(array: tp.Array, start: int, length: int, step: int) -> tp.Array:
        return array[(slice(None),) * axis + (slice(start, start + (length - 1) * step + 1, step),)]

    def joined(a: tp.Array, b: tp.Array) -> tp.Array:
        result: tp.Array = combine(a, b, out=allocator(a.shape)())
        return result

    # Overlapping windows share work: each doubling makes every element stand for twice as many.
    span, terms = 1, []
    while size > 3 * span and size > 2 * stride:
        if size & span:
            size -= span
            terms.append(part(x, size, count, stride))
        length = x.shape[axis] - span
        x, span = joined(part(x, 0, length, 1), part(x, span, length, 1)), 2 * span
    terms += [part(x, start, count, stride) for start in range(0, size, span)]
    total = joined(*terms[:2]) if len(terms) > 1 else terms[0]
    for term in terms[2:]:
        combine(total, term, out=total)
    return total


def build_pool(params: Mapping[str, Any], specs: Sequence[tp.TensorSpec]) -> Any:
    if specs[0].dtype != FLOAT:
        return NotImplemented
    windows, shape = Windows.of(params, specs), params["outputs"][0].shape
    combine, fill = COMBINE[params["op"]], identity_of(params["op"], FLOAT)
    pad = padder(windows.image, windows.image_pads)

    def run(x: tp.Array) -> tp.Array:
        x = pad(x.reshape(windows.image), fill)
        for axis, (size, stride) in enumerate(zip(windows.size, windows.strides, strict=True), 1):
            x = _slide(x, combine, axis, size, stride, windows.result[axis])
        return x.reshape(shape)

    return run
