"""Ways to make a convolution a matrix product. The weights are a (window, filters) matrix."""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

import tensorplug as tp

from ..buffers import FLOAT, allocator, copy_into, dense
from ..geometry import Windows
from .bands import Fill, Method
from .movement import padder

_BAND_FLOATS = int(os.environ.get("BF", 256)) << 10
_FEWEST_BAND_PIXELS = 384  # BLAS packs the weights again for each band


def product_time(depth: int, columns: int) -> float:
    """Estimate the nanoseconds for one row of a product. BLAS is slow on few columns."""
    return 0.024 * (depth + 6) * (columns + 7)


def _copy_time(runs: int, length: int) -> float:
    return runs * (3 + 0.1 * length)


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


def _spread(whole_window: bool, windows: Windows) -> Fill:
    """With few filters, multiply each pixel by the weights of every tap, and add shifted products.

    That is done for the taps along a row, with the rows unfolded, or for the whole window.
    """
    (rows, columns), (batch, height, width, filters) = windows.size, windows.result
    lines, across, channels = windows.padded[1:]
    if whole_window:
        pad, taps = padder(windows.image, windows.image_pads), (rows, columns)
        matrix: Callable[[tp.Array], tp.Array] = lambda x: pad(x, 0).reshape(-1, channels)  # noqa: E731
    else:
        column = windows._replace(size=(rows, 1), result=(batch, height, across, filters))
        matrix, taps, lines = unfolder(column), (1, columns), height
    pixels = batch * lines * across
    new_products, new_sums = (
        allocator((math.prod(taps) * filters, pixels)),
        allocator((filters, pixels)),
    )
    shifts = (windows.dilations[0] * across, windows.dilations[1])
    length = pixels - (taps[0] - 1) * shifts[0] - (taps[1] - 1) * shifts[1]
    tap = 4 * filters * pixels
    steps = (columns * tap + 4 * shifts[0], tap + 4 * shifts[1], 4 * pixels, 4)
    order = (0, 1, 3, 2) if whole_window else (1, 3, 0, 2)

    def fill(x: tp.Array, w: tp.Array, out: tp.Array) -> None:
        products, sums = new_products(), new_sums()
        by_tap = w.reshape(rows, columns, channels, filters).transpose(order)
        np.matmul(by_tap.reshape(len(products), -1), matrix(x).T, products)
        shifted = np.ndarray((*taps, filters, length), FLOAT, products, 0, steps)
        np.add.reduce(shifted, (0, 1), out=sums[:, :length])
        planes = sums.reshape(filters, batch, lines, across)[:, :, :height, :width]
        copy_into(out.reshape(windows.result), planes.transpose(1, 2, 3, 0))

    return fill


def choose_method(windows: Windows, groups: int) -> Method:
    (rows, columns), channels, filters = windows.size, windows.image[3], windows.result[3]
    depth = rows * columns * channels
    multiplying = product_time(depth // groups, filters)
    if groups == 1 and windows.is_pointwise:
        return _method(_pointwise, multiplying, depth + filters)
    make = _unfolded if groups == 1 else partial(_grouped, groups)
    methods = [_method(make, multiplying + _copy_time(rows, depth // rows), depth + filters)]
    if groups > 1 or columns == 1:
        return methods[0]
    if (
        rows == 1 == windows.dilations[1]
        and windows.result[2] * windows.strides[1] >= 4 * filters * columns
    ):
        methods.append(Method(_interleaved, multiplying, 32 * _BAND_FLOATS // depth + 1))
    if windows.strides[1] == 1 and math.prod(windows.result[:3]) >= 1024:
        excess = windows.padded[2] / windows.result[2]
        for whole_window in (False, True)[: 1 + (windows.strides[0] == 1)]:
            unfolded = 1 if whole_window else rows
            spread = rows * columns * filters // unfolded
            time = product_time(unfolded * channels, spread) + 0.2 * spread + 1.5 * filters
            time += 0.2 * time if whole_window else _copy_time(rows, channels)
            method = _method(
                partial(_spread, whole_window), time * excess, spread + unfolded * channels
            )
            if not whole_window or method.most_pixels >= 4 * rows * windows.result[2]:
                methods.append(method)
    return min(methods, key=lambda method: method.nanoseconds)
