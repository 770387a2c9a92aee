"""Primitives that take int32 positions as data. Any position is safe; lowerings `check` them."""

from __future__ import annotations

import math

import numpy as np

from ..dtypes import Array
from ..errors import Error
from ..tensors import TensorSpec
from .base import primitive
from .reduction import COMBINE


def _gather(x: Array, indices: Array, *, axis: int, batch_dims: int) -> Array:
    if batch_dims == 0:
        return np.asarray(x.take(indices, axis, mode="clip"), x.dtype)
    batch = math.prod(x.shape[:batch_dims])
    rows = x.reshape(batch, math.prod(x.shape[batch_dims:axis]), x.shape[axis], -1)
    picks = indices.reshape(batch, -1).clip(0, x.shape[axis] - 1)
    picked = rows[np.arange(batch)[:, None], :, picks].swapaxes(1, 2)
    return picked.reshape(x.shape[:axis] + indices.shape[batch_dims:] + x.shape[axis + 1 :])


@primitive("gather", _gather)
def gather_rule(x: TensorSpec, indices: TensorSpec, *, axis: int, batch_dims: int) -> TensorSpec:
    """Replace `axis` of `x` by its slices at `indices`, which are clamped into range.

    The first `batch_dims` axes of the two match, and each batch has its own indices.
    """
    if batch_dims > axis or x.shape[:batch_dims] != indices.shape[:batch_dims]:
        raise Error(
            f"shapes {x.shape} and {indices.shape} must share {batch_dims} batch axes "
            f"that come before axis {axis}."
        )
    return TensorSpec(x.shape[:axis] + indices.shape[batch_dims:] + x.shape[axis + 1 :], x.dtype)


def _scatter(x: Array, indices: Array, updates: Array, *, op: str) -> Array:
    result = x.copy()
    inside = (indices >= 0) & (indices < len(x))
    if not inside.all():
        indices, updates = indices[inside], updates[inside]
    if op == "set":
        result[indices] = updates
    else:
        COMBINE[op].at(result, indices, updates)
    return result


@primitive("scatter", _scatter)
def scatter_rule(x: TensorSpec, indices: TensorSpec, updates: TensorSpec, *, op: str) -> TensorSpec:
    """Combine row `i` of `updates` into row `indices[i]` of a copy of the matrix `x`.

    `op` is "sum", "prod", "max", "min" or "set", where the last update of a row wins.
    Updates for rows that do not exist are dropped.
    """
    if x.ndim != 2 or indices.ndim != 1 or updates.shape != (indices.size, x.shape[1]):
        raise Error(f"updates {updates.shape} do not fit {x.shape} at indices {indices.shape}.")
    if updates.dtype != x.dtype:
        raise Error(f"cannot put {updates.dtype} updates into {x.dtype}.")
    return TensorSpec(x.shape, x.dtype)


def _resize(x: Array, indices: Array, weights: Array, *, axis: int) -> Array:
    spread = (-1, *[1] * (x.ndim - axis - 1))
    result: Array = x.take(indices[:, 0], axis, mode="clip") * weights[:, 0].reshape(spread)
    for tap in range(1, indices.shape[1]):
        result += x.take(indices[:, tap], axis, mode="clip") * weights[:, tap].reshape(spread)
    return result


@primitive("resize", _resize)
def resize_rule(
    x: TensorSpec, indices: TensorSpec, weights: TensorSpec, *, axis: int
) -> TensorSpec:
    """Resample `axis`: slice `i` is the sum over `t` of `weights[i, t] * x[indices[i, t]]`.

    Indices are clamped into range. Bilinear, bicubic and area resizing differ only in the tables.
    """
    if indices.ndim != 2 or indices.shape != weights.shape or weights.dtype != x.dtype:
        raise Error(f"tables {indices.shape} and {weights.dtype} {weights.shape} do not match.")
    return TensorSpec((*x.shape[:axis], indices.shape[0], *x.shape[axis + 1 :]), x.dtype)
