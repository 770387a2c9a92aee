"""Ways to make a convolution a matrix product. The weights are a (window, filters) matrix."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import lru_cache, partial

import numpy as np

import tensorplug as tp

from ..buffers import FLOAT, allocator, copy_into, dense
from ..geometry import Windows
from .bands import Fill, Method
from .movement import padder

_BAND_FLOATS = 768 << 10
_FEWEST_BAND_PIXELS = 384  # BLAS packs the weights again for each band


def product_time(depth: int, columns: int) -> float:
    """Estimate the nanoseconds for one row of a product. BLAS is slow on few columns."""
    return 0.024 * (depth + 6) * (columns + 7)


def _method(make: Callable[[Windows], Fill], nanoseconds: float, floats: int) -> Method:
    return Method(lru_cache(make), nanoseconds, max(_FEWEST_BAND_PIXELS, _BAND_FLOATS // floats))


def _pointwise(windows: Windows) -> Fill:
    depth, filters = windows.image[3], windows.result[3]
    return lambda x, w, out: np.matmul(dense(x).reshape(-1, depth), w, out.reshape(-1, filters))


def unfolder(windows: Windows) -> Callable[[tp.Array], tp.Array]:
    """Return a function that makes a matrix with a row for each window of an image."""
    (rows, columns), channels = windows.size, windows.image[3]
    depth, pad = rows * columns * channels, padder(windows.image, windows.image_pads)
    shape, steps = (*windows.result[:3], rows, columns, channels), windows.steps
    # With runs this short, it is quicker to copy rows of the image into the matrix's columns.
    by_columns = channels == 1 and columns < 8 < windows.result[2]
    if by_columns:
        shape, steps = shape[3:] + shape[:3], steps[3:] + steps[:3]
    elif windows.dilations[1] == 1:
        shape, steps = (*shape[:4], columns * channels), (*steps[:4], 4)
    new = allocator(shape)

    def unfold(x: tp.Array) -> tp.Array:
        matrix = new()
        copy_into(matrix, np.ndarray(shape, FLOAT, pad(x, 0), 0, steps))
        return matrix.reshape(depth, -1).T if by_columns else matrix.reshape(-1, depth)

    return unfold


def _unfolded(windows: Windows) -> Fill:
    unfold, filters = unfolder(windows), windows.result[3]
    return lambda x, w, out: np.matmul(unfold(x), w, out.reshape(-1, filters))


def _grouped(groups: int, windows: Windows) -> Fill:
    depth, steps = windows.image[3] // groups, windows.steps
    shape, steps = (groups, *windows.result[:3], *windows.size, depth), (4 * depth, *steps)
    pad, new = padder(windows.image, windows.image_pads), allocator(shape)
    each = windows.result[3] // groups

    def fill(x: tp.Array, w: tp.Array, out: tp.Array) -> None:
        matrices = new()
        copy_into(matrices, np.ndarray(shape, FLOAT, pad(x, 0), 0, steps))
        weights, products = (m.reshape(-1, groups, each).swapaxes(0, 1) for m in (w, out))
        np.matmul(matrices.reshape(groups, -1, len(w)), weights, products)

    return fill


def _interleaved(windows: Windows) -> Fill:
    """In a signal, windows far enough apart do not overlap, so they are a matrix as they lie."""
    (batch, height, width, filters), steps = windows.result, windows.steps
    depth = windows.size[1] * windows.image[3]
    apart = -(-windows.size[1] // windows.strides[1])
    each, left = divmod(width, apart)
    pad, pixel = padder(windows.image, windows.image_pads), 4 * filters
    out_steps = (height * width * pixel, width * pixel, pixel, apart * pixel, 4)
    steps = (*steps[:3], apart * steps[2], 4)
    pieces = [(0, left, each + 1), (left, apart - left, each)]

    def fill(x: tp.Array, w: tp.Array, out: tp.Array) -> None:
        signal = pad(x, 0)
        for first, count, rows in pieces:
            if count and rows:
                shape = (batch, height, count, rows)
                seen = np.ndarray((*shape, depth), FLOAT, signal, first * steps[2], steps)
                np.matmul(
                    seen, w, np.ndarray((*shape, filters), FLOAT, out, first * pixel, out_steps)
                )

    return fill


def _by_window_rows(windows: Windows) -> Fill:
    """Read the image as one signal, with each row of the window as more filters, and add those."""
    (rows, columns), (batch, height, width, filters) = windows.size, windows.result
    lines, across, channels = windows.padded[1:]
    length = batch * lines * across
    signal = Windows.of_rows(length, channels, rows * filters)
    signal = signal._replace(size=(1, columns), result=(1, 1, length - columns + 1, rows * filters))
    multiply, pad = _interleaved(signal), padder(windows.image, windows.image_pads)
    new = allocator((batch, lines, across, rows, filters))
    tops = range(0, rows * windows.dilations[0], windows.dilations[0])

    def fill(x: tp.Array, w: tp.Array, out: tp.Array) -> None:
        products, out = new(), out.reshape(windows.result)
        by_row = w.reshape(rows, -1, filters).swapaxes(0, 1).reshape(-1, rows * filters)
        multiply(pad(x, 0), by_row, products)
        total, *rest = [products[:, top : top + height, :width, i] for i, top in enumerate(tops)]
        for term in rest:
            total = np.add(total, term, out)

    return fill


def _by_taps(windows: Windows) -> Fill:
    """With few filters, multiply each pixel by the weights of every tap, and add shifted planes."""
    (rows, columns), (batch, height, width, filters) = windows.size, windows.result
    lines, across, channels = windows.padded[1:]
    pixels, pad = batch * lines * across, padder(windows.image, windows.image_pads)
    new_planes = allocator((rows * columns * filters, pixels))
    new_sums = allocator((filters, pixels))
    down, right, tap = windows.dilations[0] * across, windows.dilations[1], filters * pixels
    length = pixels - (rows - 1) * down - (columns - 1) * right
    steps = (4 * (columns * tap + down), 4 * (tap + right), 4 * pixels, 4)

    def fill(x: tp.Array, w: tp.Array, out: tp.Array) -> None:
        planes, sums = new_planes(), new_sums()
        by_tap = w.reshape(-1, channels, filters).swapaxes(1, 2).reshape(-1, channels)
        np.matmul(by_tap, pad(x, 0).reshape(pixels, channels).T, planes)
        shifted = np.ndarray((rows, columns, filters, length), FLOAT, planes, 0, steps)
        np.add.reduce(shifted, (0, 1), out=sums[:, :length])
        wanted = sums.reshape(filters, batch, lines, across)[:, :, :height, :width]
        copy_into(out.reshape(windows.result), wanted.transpose(1, 2, 3, 0))

    return fill


def _methods(windows: Windows) -> Iterator[Method]:
    """Yield the methods that can do a convolution with one group."""
    (rows, columns), (_, height, width, filters) = windows.size, windows.result
    channels, taps = windows.image[3], rows * columns
    multiplying = product_time(taps * channels, filters)
    copying = rows * (3 + 0.1 * columns * channels)
    yield _method(_unfolded, multiplying + copying, taps * channels + filters)
    # Each interleaved product packs the weights again, so it needs many more rows than filters.
    if rows == 1 == windows.dilations[1] and width * windows.strides[1] >= 4 * filters * columns:
        yield _method(_interleaved, multiplying, taps * channels // 32 + filters)
    if windows.strides != (1, 1) or height * width < 1024:
        return
    # These two also compute the margin of each band, so a band must be well over a window high.
    excess = 1.1 * windows.padded[2] / width
    time = product_time(channels, taps * filters) + (0.2 * taps + 1.5) * filters
    margined = [_method(_by_taps, time * excess, (taps * filters + channels) // 2 + 1)]
    if rows > 1 == windows.dilations[1] and height * width >= 16 * taps * filters:
        time = 1.15 * product_time(columns * channels, rows * filters) + rows * (12 + 0.2 * filters)
        margined.append(
            _method(_by_window_rows, time * excess, (rows * filters + channels) // 2 + 1)
        )
    reach = (rows - 1) * windows.dilations[0]
    yield from (method for method in margined if method.most_pixels >= 6 * reach * width)


def choose_method(windows: Windows, groups: int) -> Method:
    depth, filters = math.prod(windows.size) * windows.image[3], windows.result[3]
    if groups > 1:
        time = product_time(depth // groups, filters) + 0.3 * depth
        return _method(partial(_grouped, groups), time, depth + filters)
    if windows.is_pointwise:
        return _method(_pointwise, product_time(depth, filters), depth + filters)
    return min(_methods(windows), key=lambda method: method.nanoseconds)
