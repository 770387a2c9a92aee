"""Counting the ids in each row of a batch, as multi-hot text layers do."""

from __future__ import annotations

import numpy as np

import tensorplug as tp
from tensorplug import Array
from tensorplug.lowering import host_op

from ..arguments import require_least_rank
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


def _count_sparsely(
    rows: Array,
    batch: list[int],
    ids: Array,
    weights: Array,
    binary: bool,
    least: int,
    most: int,
) -> tuple[Array, Array, Array]:
    """`batch` holds the number of rows, or nothing if the ids are a plain vector."""
    if len(batch) > 1 or (weights.size and weights.shape != ids.shape):
        raise tp.Error(f"needs ids of rank 1 or 2, and no weights or {ids.shape} of them.")
    if (ids < 0).any():
        raise tp.Error(f"its ids must not be negative, and one is {ids.min()}.")
    kept = (ids.ravel() < most) | (most <= 0)
    pairs = np.column_stack([rows, ids.ravel()]).astype(np.int64)[kept]
    indices, slots = np.unique(pairs, axis=0, return_inverse=True)
    counts = np.full(len(indices), int(binary), weights.dtype)
    if not binary:
        np.add.at(counts, slots.ravel(), weights.ravel()[kept] if weights.size else 1)
    size = most if most >= 0 else max(indices[:, 1].max(initial=0) + 1, least)
    return indices[:, 1 - len(batch) :], counts, np.array([*batch, size], np.int64)


_WEIGHTS = "weights: output_type"
_COUNTS = ["output_indices: int64", "output_values: output_type", "output_dense_shape: int64"]


@host_op("DenseCountSparseOutput", role=SPARSE, inputs=["values", _WEIGHTS], outputs=_COUNTS)
def count_dense(
    ids: Array, weights: Array, *, binary_output: bool, minlength: int = -1, maxlength: int = -1
) -> tuple[Array, Array, Array]:
    require_least_rank(ids, 1, "values")
    rows, batch = np.arange(ids.size) // max(ids.shape[-1], 1), list(ids.shape[:-1])
    return _count_sparsely(rows, batch, ids, weights, binary_output, minlength, maxlength)


@host_op(
    "SparseCountSparseOutput",
    role=SPARSE,
    inputs=["indices: int64", "values", "dense_shape: int64", _WEIGHTS],
    outputs=_COUNTS,
)
def count_sparse(
    *inputs: Array, binary_output: bool, minlength: int = -1, maxlength: int = -1
) -> tuple[Array, Array, Array]:
    indices, ids, shape, weights = inputs
    batch = check_sparse(indices, ids, shape)[:-1][:1]
    rows = indices[:, 0] if batch else np.zeros(len(ids), np.int64)
    check_range(rows, batch[0] if batch else 1, "row")
    return _count_sparsely(rows, batch, ids, weights, binary_output, minlength, maxlength)


@host_op(
    "RaggedCountSparseOutput",
    role=SPARSE,
    inputs=["splits: int64", "values", _WEIGHTS],
    outputs=_COUNTS,
)
def count_ragged(
    *inputs: Array, binary_output: bool, minlength: int = -1, maxlength: int = -1
) -> tuple[Array, Array, Array]:
    splits, ids, weights = inputs
    check_splits(splits, ids.size)
    (rows, _), batch = rows_and_offsets(np.diff(splits)), [len(splits) - 1]
    return _count_sparsely(rows, batch, ids, weights, binary_output, minlength, maxlength)
