"""`conv`, and with it any product whose right side is laid out as a filter is."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

import tensorplug as tp
from tensorplug.primitives import Expr

from ..launch import Pass, Target, Tiles
from ..layouts import ceil_div
from ..records import Record
from ..shaders import products as text
from ..shaders.frame import Operand
from ..tuning import MOST_STEPS
from .elementwise import Access, broadcasting, strided, strides_of
from .epilogues import Epilogue, fuse
from .movement import build_zero_pad
from .planes import Run
from .products import complex_product, in_passes, then, with_epilogue
from .reduction import window_uniforms

_WIDEST_UNROLLED = 16


def _laid_out(target: Target, columns: int, transposed: bool, values: tp.Array) -> Record:
    matrix = values.T if transposed else values.reshape(-1, values.shape[-1])
    padded = np.zeros((len(matrix), columns), values.dtype)
    padded[:, : matrix.shape[1]] = matrix
    return Record.caching(target.weights, padded)


def _with_filter(
    target: Target,
    w: tp.TensorSpec,
    columns: int,
    width: int,
    making: Callable[[Operand], Run],
    transposed: bool = False,
) -> Any:
    """Give a kernel its second operand as a matrix of `columns`. A constant is laid out once."""
    if w.constant is not None:
        target.weights.pool.extent(
            w.size // w.shape[-1 - transposed] * columns, *target.weights[1:]
        )
        run = making(target.operand("w", width, target.weights))
        key = (target.weights, columns, transposed)
        kept = w.constant.derived(key, partial(_laid_out, target, columns, transposed))
        return tp.Kernel(lambda x, _, *extras: run(x, kept, *extras), ignores=(1,))
    run = making(target.operand("w", width))
    if columns == w.shape[-1]:
        return run
    pad = build_zero_pad(target, w, columns)
    return lambda x, given, *extras: run(x, pad(given), *extras)


def _tile_columns(choices: Sequence[int], columns: int, exact: bool) -> int:
    """Return the best number of columns in a tile of those that waste no more than a quarter."""
    return next(
        n for n in choices if -columns % n * 4 <= (0 if exact else columns) and n <= columns
    )


def build_dense(
    target: Target,
    result: tp.TensorSpec,
    w: tp.TensorSpec,
    extras: Sequence[tp.TensorSpec],
    expr: Expr | None,
    *,
    channels: int,
    window: Mapping[str, int] | None = None,
    groups: int = 1,
    transposed: bool = False,
) -> Any:
    """Multiply each pixel's `window`, or without one its `channels`, by the matrix `w`.

    Filters are padded to whole texels, and a last pass drops the padding. Tiles depend on the
    filter and hardly on the image, so a new image size compiles nothing.
    """
    filters, tuning = result.shape[-1], target.tuning
    width = target.width(filters // groups if groups > 1 else 0)
    depth = target.width(channels // groups)
    columns, pixels, steps = (
        ceil_div(filters, width),
        result.size // filters,
        w.size // filters // depth,
    )
    padded = tp.TensorSpec((*result.shape[:-1], columns * width), result.dtype)
    is_whole = padded.shape == result.shape
    in_one_pass = steps <= MOST_STEPS
    fused = fuse(expr, result, extras, not window) if is_whole and in_one_pass else None
    epilogue = (in_one_pass and (fused or fuse(None, padded, (), not window))) or Epilogue()
    rows = tuning.product_rows if pixels > 1 else 1
    across = _tile_columns(tuning.product_columns, columns // groups, groups > 1) if rows > 1 else 1
    body = text.convolution(epilogue.finish(result, width), rows, across, depth, bool(window))
    tiles = ceil_div(columns, across)
    uniforms = {"PIXELS": pixels, "COLUMNS": columns, "TILES": tiles, **epilogue.uniforms}
    uniforms["DEPTH"] = channels // groups // depth
    if window:
        uniforms |= {**window, "CHANNELS": channels // depth, "GROUP_COLUMNS": columns // groups}

    def making(filter_operand: Operand) -> Run:
        operands = {"x": depth, "w": filter_operand, **epilogue.operands(width)}
        count = Tiles(ceil_div(pixels, rows) * tiles)

        def one_pass(**span: int) -> Pass:
            return Pass(target, body, padded, width, operands, uniforms | span, count)

        product = epilogue.feeding(in_passes(target, padded, steps, one_pass))
        if is_whole:
            return product if fused else with_epilogue(target, product, result, extras, expr)
        accesses = [Access(0, strides_of(padded.shape))]
        accesses += [broadcasting(extra.shape, result.ndim) for extra in extras]
        return then(product, strided(target, result, accesses, expr))

    return _with_filter(target, w, columns * width, width, making, transposed)


def _build_depthwise(
    target: Target,
    result: tp.TensorSpec,
    w: tp.TensorSpec,
    extras: Sequence[tp.TensorSpec],
    expr: Expr | None,
    window: Mapping[str, int],
) -> Any:
    (batch, height, across, channels), run = result.shape, target.tuning.depthwise_run
    width, fused = target.width(channels), fuse(expr, result, extras, False)
    epilogue, tiles = fused or Epilogue(), ceil_div(across, run)
    shape = window["WINDOW_X"], window["STRIDE_X"], window["DILATION_X"]
    body = text.depthwise(epilogue.finish(result, width), run, *shape)
    uniforms = {**window, "COLUMNS": channels // width, "TILES": tiles, **epilogue.uniforms}
    count = Tiles(batch * height * tiles * channels // width)

    def making(filter_operand: Operand) -> Run:
        operands = {"x": width, "w": filter_operand, **epilogue.operands(width)}
        product = epilogue.feeding(Pass(target, body, result, width, operands, uniforms, count))
        return product if fused else with_epilogue(target, product, result, extras, expr)

    return _with_filter(target, w, channels, width, making)


def build_conv(
    target: Target,
    result: tp.TensorSpec,
    x: tp.TensorSpec,
    w: tp.TensorSpec,
    *extras: tp.TensorSpec,
    epilogue: Expr | None = None,
    **params: Any,
) -> Any:
    if result.dtype.kind == "c":
        return complex_product(build_conv, target, result, [x, w, *extras], epilogue, **params)
    groups, channels, (down, across, _, filters) = params["groups"], x.shape[3], w.shape
    if groups == down == across == 1 == max(params["strides"]) and x.shape[:3] == result.shape[:3]:
        return build_dense(target, result, w, extras, epilogue, channels=channels)
    window = window_uniforms(x, result, w.shape, params["strides"], params["pads"])
    window["DILATION_Y"], window["DILATION_X"] = params["dilations"]
    if groups == channels == filters and across <= _WIDEST_UNROLLED and down <= MOST_STEPS:
        return _build_depthwise(target, result, w, extras, epilogue, window)
    return build_dense(
        target, result, w, extras, epilogue, channels=channels, window=window, groups=groups
    )
