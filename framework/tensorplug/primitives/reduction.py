"""Primitives that work along one axis: reductions, scans, selection and the Fourier transform."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..dtypes import Array, NumpyType, is_narrow_float
from ..errors import Error
from ..tensors import TensorSpec
from .base import primitive

INDEX = np.dtype(np.int32)
COMBINE: dict[str, np.ufunc] = {
    "sum": np.add,
    "prod": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}


def identity_of(op: str, dtype: NumpyType) -> Any:
    """Return what reducing no elements gives."""
    if op in ("sum", "prod"):
        return int(op == "prod")
    if dtype.kind == "b":
        return op == "min"
    if dtype.kind in "iu":
        return np.iinfo(dtype).max if op == "min" else np.iinfo(dtype).min
    return np.inf if op == "min" else -np.inf


def widened(x: Array) -> Array:
    return x.astype(np.float32) if is_narrow_float(x.dtype) else x


def _without(shape: tuple[int, ...], axis: int) -> tuple[int, ...]:
    return shape[:axis] + shape[axis + 1 :]


def _reduce(x: Array, *, op: str, axis: int) -> Array:
    wide = widened(x)
    # numpy sums pairwise only along the last axis; elsewhere a long float32 sum drifts.
    drifts = op == "sum" and wide.dtype == np.float32 and x.shape[axis] > 1024
    total = COMBINE[op].reduce(wide, axis, np.float64 if drifts else wide.dtype)
    return np.asarray(total, x.dtype)


@primitive("reduce", _reduce)
def reduce_rule(x: TensorSpec, *, op: str, axis: int) -> TensorSpec:
    """Remove `axis` by "sum", "prod", "max" or "min".

    "max" and "min" pass NaN on, and on bool they are any and all.
    """
    return TensorSpec(_without(x.shape, axis), x.dtype)


def _arg_reduce(x: Array, *, op: str, axis: int) -> Array:
    x = widened(x)
    if x.dtype.kind == "f" and np.isnan(x).any():
        x = np.where(np.isnan(x), identity_of(op, x.dtype), x)
    return np.asarray(x.argmax(axis) if op == "max" else x.argmin(axis), INDEX)


@primitive("arg_reduce", _arg_reduce)
def arg_reduce_rule(x: TensorSpec, *, op: str, axis: int) -> TensorSpec:
    """The int32 position of the first "max" or "min" along `axis`.

    NaN counts as the worst value: -inf for "max", inf for "min".
    """
    if x.shape[axis] == 0:
        raise Error(f"axis {axis} of the shape {x.shape} is empty.")
    return TensorSpec(_without(x.shape, axis), INDEX)


def _scan(x: Array, *, op: str, axis: int) -> Array:
    wide = widened(x)
    return COMBINE[op].accumulate(wide, axis, wide.dtype).astype(x.dtype, copy=False)


@primitive("scan", _scan)
def scan_rule(x: TensorSpec, *, op: str, axis: int) -> TensorSpec:
    """The running "sum" or "prod" along `axis`, each element included."""
    return TensorSpec(x.shape, x.dtype)


def _top_k(x: Array, *, k: int) -> Array:
    # A stable rising sort of the reversed row, read backwards, puts ties in index order.
    order = np.argsort(widened(x)[..., ::-1], -1, kind="stable")[..., : -k - 1 : -1]
    return np.asarray(x.shape[-1] - 1 - order, INDEX)


@primitive("top_k", _top_k)
def top_k_rule(x: TensorSpec, *, k: int) -> TensorSpec:
    """The int32 positions of the `k` largest along the last axis, largest first.

    Of equals the earlier comes first, and NaN is the largest. With `k` the whole axis, it sorts.
    """
    if not x.shape or not 0 <= k <= x.shape[-1]:
        raise Error(f"cannot take the top {k} along the last axis of the shape {x.shape}.")
    return TensorSpec((*x.shape[:-1], k), INDEX)


def _fft(x: Array, *, inverse: bool) -> Array:
    return (np.fft.ifft if inverse else np.fft.fft)(x).astype(x.dtype, copy=False)


@primitive("fft", _fft)
def fft_rule(x: TensorSpec, *, inverse: bool) -> TensorSpec:
    """The discrete Fourier transform of complex `x` along its last axis, of any length.

    The inverse divides by the length.
    """
    if x.dtype.kind != "c" or not x.shape:
        raise Error(f"needs a complex tensor with at least one axis, not {x.dtype} {x.shape}.")
    return TensorSpec(x.shape, x.dtype)
