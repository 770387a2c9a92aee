"""Counting the ids in each row of a sparse or ragged batch, as multi-hot text layers do."""

from __future__ import annotations

import numpy as np

import tensorplug as tp
from tensorplug import Array
from tensorplug.lowering import host_op

from ..partitions import SPARSE, check_range, check_splits, filled, rows_and_offsets
from .sparse import check_sparse

_COUNTED = ["size: Tidx", "weights"]


def _count(rows: Array, batch: int, ids: Array, size: Array, weights: Array, binary: bool) -> Array:
    if size.ndim or ids.ndim != 1 or (weights.size and weights.shape != ids.shape):
        raise tp.Error(f"ids {ids.shape}, weights {weights.shape} and size {size} do not fit.")
    if (ids < 0).any():
        raise tp.Error(f"its ids must not be negative, and one is {ids.min()}.")
    counts = filled((batch, int(size)), 0, weights.dtype)
    kept = ids < size
    if binary:
        counts[rows[kept], ids[kept]] = 1
    else:
        np.add.at(counts, (rows[kept], ids[kept]), weights[kept] if weights.size else 1)
    return counts


@host_op(
    "SparseBincount",
    role=SPARSE,
    inputs=["indices: int64", "values: Tidx", "dense_shape: int64", *_COUNTED],
    outputs=["output"],
)
def sparse_bincount(
    indices: Array,
    ids: Array,
    shape: Array,
    size: Array,
    weights: Array,
    *,
    binary_output: bool = False,
) -> Array:
    sizes = check_sparse(indices, ids, shape)
    if len(sizes) <= 1:
        return _count(np.zeros(len(ids), np.int64), 1, ids, size, weights, binary_output).ravel()
    check_range(indices[:, 0], sizes[0], "row")
    return _count(indices[:, 0], sizes[0], ids, size, weights, binary_output)


@host_op(
    "RaggedBincount",
    role=SPARSE,
    inputs=["splits: int64", "values: Tidx", *_COUNTED],
    outputs=["output"],
)
def ragged_bincount(
    splits: Array, ids: Array, size: Array, weights: Array, *, binary_output: bool = False
) -> Array:
    check_splits(splits, ids.size)
    rows, _ = rows_and_offsets(np.diff(splits))
    return _count(rows, len(splits) - 1, ids, size, weights, binary_output)
