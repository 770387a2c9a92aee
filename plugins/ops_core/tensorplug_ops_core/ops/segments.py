"""Reducing the rows of a tensor that share an id, and counting values."""

from __future__ import annotations

from typing import Any

import numpy as np

import tensorplug as tp
from tensorplug import Array, DType
from tensorplug.lowering import (
    Value,
    as_indices,
    cast,
    check,
    elementwise,
    full,
    index,
    maximum,
    minimum,
    op,
    reshape,
    scatter,
    where,
)
from tensorplug.primitives import identity_of

from ..arguments import INT32, int_scalar, iota, measured, require_least_rank, require_rank

_REDUCTIONS = ("Sum", "Prod", "Max", "Min")
_INPUTS = ["data", "segment_ids: Tindices"]


def _reduce_rows(data: Value, ids: Value, count: int, how: str, start: Any) -> Value:
    blank = full((count, *data.shape[ids.ndim :]), start, data.dtype)
    return scatter(blank, ids, data, how)


def _sorted_count(ids: Array) -> list[int]:
    if ids.size and (ids[0] < 0 or (ids[1:] < ids[:-1]).any()):
        raise tp.Error("segment ids must be sorted and not negative.")
    return [int(ids[-1]) + 1 if ids.size else 0]


@op([f"Segment{kind}" for kind in (*_REDUCTIONS, "Mean")], inputs=_INPUTS, outputs=["output"])
def segment(data: Value, ids: Value, *, node: tp.Node) -> Value:
    require_least_rank(data, 1, "data")
    if ids.shape != data.shape[:1]:
        raise tp.Error(f"segment_ids {ids.shape} must have one id for each row of {data.shape}.")
    (count,) = measured(_sorted_count, 1, ids)
    kind, ids = node.op.removeprefix("Segment").lower(), as_indices(ids)
    how = "sum" if kind == "mean" else kind
    reduced = _reduce_rows(data, ids, count, how, identity_of(how, data.dtype))
    if kind in ("sum", "prod"):
        return reduced
    sizes = _reduce_rows(full(ids.shape, 1, INT32), ids, count, "sum", 0)
    sizes = reshape(sizes, (count, *[1] * (data.ndim - 1)))
    if kind == "mean":
        return reduced / cast(maximum(sizes, 1), data.dtype)
    return where(sizes > 0, reduced, 0)


def _finite_identity(how: str, dtype: np.dtype[Any]) -> Any:
    """An empty segment's maximum is the lowest finite number, not minus infinity."""
    start = identity_of(how, dtype)
    if not isinstance(start, float):
        return start
    return np.nextafter(np.array(start, dtype), np.zeros((), dtype))


@op(
    [f"UnsortedSegment{kind}" for kind in _REDUCTIONS],
    inputs=[*_INPUTS, "num_segments: Tnumsegments"],
    outputs=["output"],
)
def unsorted_segment(data: Value, ids: Value, num_segments: Value, *, node: tp.Node) -> Value:
    count = int_scalar(num_segments, "num_segments", least=0)
    if data.shape[: ids.ndim] != ids.shape:
        raise tp.Error(f"data {data.shape} must start with the shape of segment_ids, {ids.shape}.")
    ids, how = as_indices(ids), node.op.removeprefix("UnsortedSegment").lower()
    if data.size:  # rows with a negative id are left out
        check(ids < count, f"segment id {{}} is not in [0, {count}).", ids)
    return _reduce_rows(data, ids, count, how, _finite_identity(how, data.dtype))


def _count(values: Value, size: Value, weights: Value, rows: int, binary: bool = False) -> Value:
    """Count into `size` bins for each of `rows` equal parts of `values`."""
    require_rank(size, 0, "size")
    bins = int_scalar(size, "size", least=0)
    if weights.size and weights.shape != values.shape:
        raise tp.Error(f"weights {weights.shape} must be empty or like the values {values.shape}.")
    values = as_indices(values)
    check(values >= 0, "cannot count the negative value {}.", values)
    if binary or not weights.size:
        weights = full(values.shape, 1, weights.dtype)
    if rows > 1:
        values = where(values < bins, values + iota(rows, trailing=1) * bins, -1)
    return _reduce_rows(weights, values, rows * bins, "max" if binary else "sum", 0)


@op("Bincount", inputs=["arr: int32", "size: int32", "weights"], outputs=["bins"])
def bincount(values: Value, size: Value, weights: Value) -> Value:
    return _count(values, size, weights, rows=1)


@op("DenseBincount", inputs=["input: Tidx", "size: Tidx", "weights"], outputs=["output"])
def dense_bincount(
    values: Value, size: Value, weights: Value, *, binary_output: bool = False
) -> Value:
    if values.ndim > 2:
        raise tp.Error(f"input must have rank 2 at most, and has the shape {values.shape}.")
    rows = values.shape[0] if values.ndim == 2 else 1
    counts = _count(values, size, weights, rows, binary_output)
    return reshape(counts, (*values.shape[:-1], size.item()))


@op("HistogramFixedWidth", inputs=["values", "value_range", "nbins: int32"], outputs=["out: dtype"])
def histogram_fixed_width(
    values: Value, value_range: Value, nbins: Value, *, dtype: DType = INT32
) -> Value:
    if value_range.shape != (2,):
        raise tp.Error(f"value_range must be two numbers, and has the shape {value_range.shape}.")
    count = int_scalar(nbins, "nbins", least=1)
    low, high = index(value_range, 0), index(value_range, 1)
    check(low < high, "value_range must rise, and starts at {}.", low)
    if values.dtype.kind not in "iu":
        check(~elementwise("isnan", values), "cannot put NaN in a histogram.")
    # TensorFlow divides in float64, which decides the bin of a value on an edge.
    values, low, high = (cast(x, "float64") for x in (values, low, high))
    places = minimum(maximum(values - low, 0) / ((high - low) / count), count - 1)
    return _reduce_rows(full(values.shape, 1, dtype), cast(places, INT32), count, "sum", 0)
