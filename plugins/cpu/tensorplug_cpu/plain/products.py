"""`matmul` and `conv`, as calls to BLAS."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

import tensorplug as tp

from ..buffers import FLOAT, allocator, copy_into, dense
from ..geometry import Windows
from ..weights import with_weights
from .channelwise import depthwise
from .elementwise import build_epilogue
from .movement import padder

_BAND_FLOATS = 128 << 10  # of unfolded windows at a time
_FEWEST_BAND_PIXELS = 512  # BLAS packs the weights again for each band

Product = Callable[[tp.Array, tp.Array], tp.Array]


def _as_matrix(w: tp.Array) -> tp.Array:
    return np.require(w.reshape(-1, w.shape[-1]), requirements="CA")


def _bands(shape: tuple[int, ...], most: int) -> Iterator[tuple[Any, ...]]:
    """Cut an array into even, adjacent parts of about `most` elements or fewer."""
    each = math.prod(shape[1:])
    if each > most:
        inner = list(_bands(shape[1:], most))
        yield from ((index, *band) for index in range(shape[0]) for band in inner)
    else:
        step = -(-shape[0] // -(-shape[0] * each // most))
        yield from ((slice(start, start + step),) for start in range(0, shape[0], step))


def _window_steps(windows: Windows) -> tuple[int, ...]:
    """Return the bytes along (image, row, column, window row, window column, channel)."""
    _, height, width, channels = windows.padded
    pixel, line = 4 * channels, 4 * channels * width
    (down, across), (below, beside) = windows.strides, windows.dilations
    return height * line, down * line, across * pixel, below * line, beside * pixel, 4


def _pointwise(windows: Windows) -> Product:
    depth, new = windows.image[3], allocator((math.prod(windows.result[:3]), windows.result[3]))
    return lambda x, w: np.matmul(dense(x).reshape(-1, depth), w, new())


def _unfolded(windows: Windows, groups: int) -> Product:
    """Copy a band of windows into the rows of a matrix, and multiply that by the weights."""
    (rows, columns), channels, filters = windows.size, windows.image[3], windows.result[3]
    depth = rows * columns * channels
    shape, steps = (*windows.result[:3], rows, columns, channels), _window_steps(windows)
    if groups > 1:
        shape = (*shape[:3], groups, rows, columns, channels // groups)
        steps = (*steps[:3], 4 * channels // groups, *steps[3:])
    elif windows.dilations[1] == 1:
        shape, steps = (*shape[:4], columns * channels), (*steps[:4], 4)
    most = max(_FEWEST_BAND_PIXELS, _BAND_FLOATS // depth)
    bands = list(_bands(windows.result[:3], most))
    pad, new = padder(windows.image, windows.image_pads), allocator(windows.result)
    new_room = allocator((min(math.prod(shape[:3]), 2 * most) * depth,))
    # With runs this short, it is quicker to copy rows of the image into the matrix's columns.
    by_columns = groups == 1 and channels == 1 and columns < 8 < windows.result[2]

    def run(x: tp.Array, w: tp.Array) -> tp.Array:
        seen = np.ndarray(shape, FLOAT, pad(x.reshape(windows.image), 0), 0, steps)
        result, room = new(), new_room()
        for band in bands:
            part, out = seen[band], result[band].reshape(-1, filters)
            matrix = room[: part.size]
            if by_columns:
                inner = len(shape) - 3
                part = part.transpose(*range(-inner, 0), *range(part.ndim - inner))
                matrix.reshape(part.shape)[...] = part
                np.matmul(matrix.reshape(depth, -1).T, w, out)
                continue
            copy_into(matrix.reshape(part.shape), part)
            if groups == 1:
                np.matmul(matrix.reshape(-1, depth), w, out)
            else:
                a, b, c = (
                    m.reshape(len(m), groups, -1).swapaxes(0, 1)
                    for m in (matrix.reshape(-1, depth), w, out)
                )
                np.matmul(a, b, c)
        return result

    return run


def build_conv(params: Mapping[str, Any], specs: Sequence[tp.TensorSpec]) -> Any:
    if specs[0].dtype != FLOAT:
        return NotImplemented
    windows, groups, shape = Windows.of(params, specs), params["groups"], params["outputs"][0].shape
    if groups == windows.image[3] > 1:
        multiply = depthwise(windows)
    elif groups == 1 and windows.is_pointwise:
        multiply = _pointwise(windows)
    else:
        multiply = _unfolded(windows, groups)
    finish = build_epilogue(params.get("epilogue"), shape, specs[2:])

    def run(x: tp.Array, w: tp.Array, *extras: tp.Array) -> tp.Array:
        return finish(multiply(x, w).reshape(shape), *extras)

    return with_weights(run, specs[1], _as_matrix)


def build_matmul(params: Mapping[str, Any], specs: Sequence[tp.TensorSpec]) -> Any:
    a, b = specs[:2]
    if a.dtype != FLOAT:
        return NotImplemented
    shape, flip_a, flip_b = params["outputs"][0].shape, params["transpose_a"], params["transpose_b"]
    finish, new = build_epilogue(params.get("epilogue"), shape, specs[2:]), allocator(shape)
    as_one = a.ndim > 2 and b.ndim == 2 and not flip_a  # one large product, not many small ones

    def run(a: tp.Array, b: tp.Array, *extras: tp.Array) -> tp.Array:
        result, b = new(), b.mT if flip_b else b
        if as_one:
            np.matmul(a.reshape(-1, a.shape[-1]), b, result.reshape(-1, shape[-1]))
        else:
            np.matmul(a.mT if flip_a else a, b, result)
        return finish(result, *extras)

    return with_weights(run, b, _as_matrix) if b.ndim == 2 and b.constant else run
