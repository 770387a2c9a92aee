"""Ops that keep some of a tensor's elements, so that the size of the result depends on them."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

import numpy as np

import tensorplug as tp
from tensorplug import Array, DType
from tensorplug.lowering import host_op, normalize_axis

from ..arguments import INT32, require_least_rank, require_rank

DATA_DEPENDENT_SHAPE = "its output's shape depends on the data"
_UNIQUE = ["y", "idx: out_idx"]
_COUNTED = [*_UNIQUE, "count: out_idx"]
_MOST_HASHED = 256  # for more numbers than this, sorting beats a dict


@host_op("Where", role=DATA_DEPENDENT_SHAPE, inputs=["input"], outputs=["index: int64"])
def where_true(x: Array) -> Array:
    require_least_rank(x, 1, "input")
    flat = np.flatnonzero(x)
    tp.Limits.current().check_tensor((flat.size, x.ndim), np.dtype(np.int64))
    found = np.empty((flat.size, x.ndim), np.int64)
    for axis in range(x.ndim - 1, 0, -1):
        flat, found[:, axis] = np.divmod(flat, x.shape[axis])
    found[:, 0] = flat
    return found


def _group_by_hash(keys: Iterable[Hashable]) -> tuple[Array, Array]:
    numbers: dict[Hashable, int] = {}
    groups = np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.intp)
    return np.unique(groups, return_index=True)[1], groups


def _group(x: Array, axis: int) -> tuple[Array, Array]:
    """Return where each distinct slice first comes, and each slice's number among those.

    NaN differs from everything, and -0 is 0.
    """
    x = x.astype(np.float32) if x.dtype.kind == "V" else x
    if x.ndim > 1:
        return _group_by_hash(tuple(part.ravel().tolist()) for part in np.moveaxis(x, axis, 0))
    if x.dtype.kind == "O" or x.size <= _MOST_HASHED:
        return _group_by_hash(x.tolist())
    _, firsts, groups = np.unique(x, return_index=True, return_inverse=True, equal_nan=False)
    order = np.argsort(firsts)
    return firsts[order], np.argsort(order)[groups]


def _unique(x: Array, axes: list[int], out_idx: DType) -> list[Array]:
    if len(axes) > 1:
        raise tp.Error(f"takes one axis at most, and was given {axes}.")
    if not axes:
        require_rank(x, 1, "x")
    axis = normalize_axis(axes[0], x.ndim) if axes else 0
    firsts, groups = _group(x, axis)
    dtype = tp.as_dtype(out_idx)
    return [x.take(firsts, axis), groups.astype(dtype), np.bincount(groups).astype(dtype)]


@host_op("Unique", role=DATA_DEPENDENT_SHAPE, inputs=["x"], outputs=_UNIQUE)
def unique(x: Array, *, out_idx: DType = INT32) -> list[Array]:
    return _unique(x, [], out_idx)[:2]


@host_op("UniqueWithCounts", role=DATA_DEPENDENT_SHAPE, inputs=["x"], outputs=_COUNTED)
def unique_with_counts(x: Array, *, out_idx: DType = INT32) -> list[Array]:
    return _unique(x, [], out_idx)


@host_op("UniqueV2", role=DATA_DEPENDENT_SHAPE, inputs=["x", "axis: Taxis"], outputs=_UNIQUE)
def unique_v2(x: Array, axis: Array, *, out_idx: DType = INT32) -> list[Array]:
    return _unique(x, axis.ravel().tolist(), out_idx)[:2]


@host_op(
    "UniqueWithCountsV2", role=DATA_DEPENDENT_SHAPE, inputs=["x", "axis: Taxis"], outputs=_COUNTED
)
def unique_with_counts_v2(x: Array, axis: Array, *, out_idx: DType = INT32) -> list[Array]:
    return _unique(x, axis.ravel().tolist(), out_idx)


@host_op("ListDiff", role=DATA_DEPENDENT_SHAPE, inputs=["x", "y"], outputs=["out", "idx: out_idx"])
def list_diff(x: Array, y: Array, *, out_idx: DType = INT32) -> tuple[Array, Array]:
    require_rank(x, 1, "x")
    require_rank(y, 1, "y")
    removed = set(y.tolist())
    kept = np.flatnonzero([item not in removed for item in x.tolist()])
    return x[kept], kept.astype(tp.as_dtype(out_idx))


@host_op(
    "DynamicPartition",
    role=DATA_DEPENDENT_SHAPE,
    inputs=["data", "partitions: int32"],
    outputs=["outputs: num_partitions * T"],
)
def dynamic_partition(data: Array, partitions: Array, *, num_partitions: int) -> list[Array]:
    if data.shape[: partitions.ndim] != partitions.shape:
        raise tp.Error(
            f"the shape {data.shape} must start with the partitions' {partitions.shape}."
        )
    strays = partitions[(partitions < 0) | (partitions >= num_partitions)]
    if strays.size:
        raise tp.Error(f"partition {strays[0]} is not in [0, {num_partitions}).")
    return [data[partitions == number] for number in range(num_partitions)]
