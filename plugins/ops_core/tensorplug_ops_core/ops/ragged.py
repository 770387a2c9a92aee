"""Ragged tensors: flat values, and a partition into rows for each ragged axis."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

import tensorplug as tp
from tensorplug import Array, DType
from tensorplug.lowering import host_op

from ..partitions import SPARSE, check_range, check_splits, filled, rows_and_offsets, splits_of

_INT64 = DType("int64")


def _nested_lengths(splits: list[Array], values: Array) -> list[Array]:
    if values.ndim == 0 or not splits:
        raise tp.Error("a ragged tensor needs row splits, and values that are not a scalar.")
    totals = [*[inner.size - 1 for inner in splits[1:]], len(values)]
    for level, total in zip(splits, totals, strict=True):
        check_splits(level, total)
    return [np.diff(level) for level in splits]


def _coordinates(levels: Sequence[tuple[Array, Array]]) -> list[Array]:
    """Return each value's index on every ragged axis, from each level's row ids and offsets."""
    coordinates = list(levels[0])
    for rows, offsets in levels[1:]:
        check_range(rows, len(coordinates[0]), "row")
        coordinates = [*[outer[rows] for outer in coordinates], offsets]
    return coordinates


def _level(kind: str, partition: Array) -> tuple[Array, Array]:
    if kind == "ROW_SPLITS":
        total = int(partition.flat[-1]) if partition.size else 0
        check_splits(partition, total)
        tp.Limits.current().check_tensor((total,), np.dtype(np.int64))
        return rows_and_offsets(np.diff(partition))
    if kind != "VALUE_ROWIDS":
        raise tp.Error(f"cannot read a row partition of the type {kind}.")
    if partition.ndim != 1 or (np.diff(partition, prepend=0) < 0).any():
        raise tp.Error("its row ids must be a sorted vector, and not negative.")
    return partition, np.arange(len(partition)) - partition.searchsorted(partition)


@host_op(
    "RaggedTensorToTensor",
    role=SPARSE,
    inputs=[
        "shape: Tshape",
        "values",
        "default_value",
        "row_partition_tensors: num_row_partition_tensors * Tindex",
    ],
    outputs=["result"],
)
def ragged_tensor_to_tensor(
    shape: Array,
    values: Array,
    default: Array,
    partitions: list[Array],
    *,
    row_partition_types: Sequence[str],
) -> Array:
    kinds = list(row_partition_types)
    if len(kinds) != len(partitions) or kinds[:1] not in (["FIRST_DIM_SIZE"], ["ROW_SPLITS"]):
        raise tp.Error(f"its {len(partitions)} row partitions cannot be of the types {kinds}.")
    skip = int(kinds[0] == "FIRST_DIM_SIZE")
    levels = list(map(_level, kinds[skip:], partitions[skip:]))
    if not levels or values.shape[:1] != levels[-1][0].shape:
        raise tp.Error(f"its row partitions do not fit the values {values.shape}.")
    rows = partitions[0].item() if skip else len(partitions[0]) - 1
    bounds = [rows, *[int(offsets.max(initial=-1)) + 1 for _, offsets in levels], *values.shape[1:]]
    wanted = shape.tolist() if shape.ndim else [-1] * len(bounds)
    if shape.ndim > 1 or len(wanted) != len(bounds):
        raise tp.Error(f"the shape {wanted} does not fit a ragged tensor of rank {len(bounds)}.")
    sizes = [bound if size < 0 else size for size, bound in zip(wanted, bounds, strict=True)]
    ragged, inner = sizes[: len(levels) + 1], tuple(sizes[len(levels) + 1 :])
    if inner != values.shape[1:]:
        raise tp.Error(f"the shape {wanted} does not end as the values {values.shape} do.")
    pairs = zip(default.shape[::-1], inner[::-1], strict=False)
    if default.ndim > len(inner) or any(given not in (1, size) for given, size in pairs):
        raise tp.Error(f"cannot broadcast the default value {default.shape} to {inner}.")
    dense = filled(sizes, default, values.dtype)
    coordinates = _coordinates(levels)
    inside = np.all([x < size for x, size in zip(coordinates, ragged, strict=True)], axis=0)
    dense[tuple(x[inside] for x in coordinates)] = values[inside]
    return dense


@host_op(
    "RaggedTensorToSparse",
    role=SPARSE,
    inputs=["rt_nested_splits: RAGGED_RANK * Tsplits", "rt_dense_values"],
    outputs=["sparse_indices: int64", "sparse_values", "sparse_dense_shape: int64"],
)
def ragged_tensor_to_sparse(splits: list[Array], values: Array) -> tuple[Array, Array, Array]:
    lengths = _nested_lengths(splits, values)
    outer = _coordinates([rows_and_offsets(level) for level in lengths])
    row, *inner = np.indices(values.shape).reshape(values.ndim, values.size)
    indices = np.stack([*[x[row] for x in outer], *inner], axis=1)
    shape = [len(lengths[0]), *[level.max(initial=0) for level in lengths], *values.shape[1:]]
    return indices.astype(np.int64, copy=False), values.ravel(), np.array(shape, np.int64)


@host_op(
    "RaggedRange",
    role=SPARSE,
    inputs=["starts", "limits", "deltas"],
    outputs=["rt_nested_splits: Tsplits", "rt_dense_values"],
)
def ragged_range(*bounds: Array, Tsplits: DType = _INT64) -> tuple[Array, Array]:
    if any(x.ndim > 1 for x in bounds) or len({x.shape for x in bounds if x.ndim}) > 1:
        raise tp.Error("its starts, limits and deltas must be scalars or vectors of one length.")
    starts, limits, deltas = np.broadcast_arrays(*map(np.atleast_1d, bounds))
    if not deltas.all():
        raise tp.Error("its deltas must not be 0.")
    if starts.dtype.kind == "f":
        counts = np.ceil((limits - starts) / deltas).clip(0)
        if not np.isfinite(counts).all():
            raise tp.Error("its ranges must be finite.")
    else:  # Python's integers, since the difference may overflow
        counts = (-((starts.astype(object) - limits) // deltas)).clip(0)
    tp.Limits.current().check_tensor((int(counts.sum()),), np.dtype(np.int64))
    rows, offsets = rows_and_offsets(counts)
    values = starts[rows] + offsets.astype(starts.dtype) * deltas[rows]
    return splits_of(counts.astype(np.int64), tp.as_dtype(Tsplits)), values


@host_op(
    "RaggedGather",
    role=SPARSE,
    inputs=[
        "params_nested_splits: PARAMS_RAGGED_RANK * Tsplits",
        "params_dense_values: Tvalues",
        "indices: Tindices",
    ],
    outputs=["output_nested_splits: OUTPUT_RAGGED_RANK * Tsplits", "output_dense_values: Tvalues"],
)
def ragged_gather(splits: list[Array], values: Array, indices: Array) -> tuple[list[Array], Array]:
    nested = _nested_lengths(splits, values)
    check_range(indices, len(nested[0]), "index")
    shape, dtype = indices.shape, splits[0].dtype
    made = [
        np.arange(np.prod(shape[:axis]) + 1, dtype=dtype) * shape[axis]
        for axis in range(1, len(shape))
    ]
    chosen = indices.ravel()
    for level, lengths in zip(splits, nested, strict=True):
        counts = lengths[chosen]
        tp.Limits.current().check_tensor((int(counts.sum()), *values.shape[1:]), np.dtype(np.int64))
        made.append(splits_of(counts, dtype))
        rows, offsets = rows_and_offsets(counts)
        chosen = level[chosen][rows] + offsets
    return made if shape else made[1:], values[chosen]
