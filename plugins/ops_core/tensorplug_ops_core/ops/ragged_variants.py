"""Ragged tensors as the elements of a variant tensor, which is how map_fn carries their rows."""

from __future__ import annotations

import math
from itertools import pairwise

import attrs
import numpy as np

import tensorplug as tp
from tensorplug import Array, DType
from tensorplug.lowering import host_op

from ..partitions import SPARSE, check_splits, splits_of

_INT64 = DType("int64")


@attrs.frozen(eq=False)
class _Ragged:
    splits: list[Array]
    values: Array

    def __len__(self) -> int:
        return len(self.splits[0]) - 1 if self.splits else len(self.values)

    def row(self, start: int, stop: int) -> _Ragged:
        inner = []
        for level in self.splits[1:]:
            inner.append(level[start : stop + 1] - level[start])
            start, stop = level[start], level[stop]
        return _Ragged(inner, self.values[start:stop])


@host_op(
    "RaggedTensorToVariant",
    role=SPARSE,
    inputs=["rt_nested_splits: RAGGED_RANK * Tsplits", "rt_dense_values: Tvalues"],
    outputs=["encoded_ragged: variant"],
)
def ragged_tensor_to_variant(
    splits: list[Array], values: Array, *, batched_input: bool, Tsplits: DType = _INT64
) -> Array:
    if not values.ndim and (splits or batched_input):
        raise tp.Error("its values must not be a scalar.")
    for level, inner in pairwise([*splits, values]):
        check_splits(level, len(values) if inner is values else inner.size - 1)
    whole = _Ragged([level.copy() for level in splits], values.copy())
    if not batched_input:
        rows = [whole]
    elif splits:
        rows = [whole.row(*span) for span in pairwise(splits[0].tolist())]
    else:
        rows = [_Ragged([], whole.values[row, ...]) for row in range(len(values))]
    return np.fromiter(rows, object, len(rows)).reshape(-1 if batched_input else ())


def _joined(items: list[_Ragged], rank: int, dtype: DType) -> tuple[list[Array], Array]:
    """Return the row lengths on each level, and the values, of the items stacked."""
    if not items:
        return [np.zeros(0, np.int64)] * (rank + 1), np.zeros(0, tp.as_dtype(dtype))
    if len({item.values.shape[1:] for item in items}) > 1 or not all(x.values.ndim for x in items):
        raise tp.Error("its ragged tensors' values must have an axis, and agree in their others.")
    levels = [np.concatenate([np.diff(item.splits[n]) for item in items]) for n in range(rank)]
    lengths = np.array([len(item) for item in items])
    return [lengths, *levels], np.concatenate([item.values for item in items])


@host_op(
    "RaggedTensorFromVariant",
    role=SPARSE,
    inputs=["encoded_ragged: variant"],
    outputs=["output_nested_splits: output_ragged_rank * Tsplits", "output_dense_values: Tvalues"],
)
def ragged_tensor_from_variant(
    encoded: Array,
    *,
    input_ragged_rank: int,
    output_ragged_rank: int,
    Tvalues: DType,
    Tsplits: DType = _INT64,
) -> tuple[list[Array], Array]:
    items = encoded.ravel().tolist() if isinstance(encoded, np.ndarray) else [encoded]
    if not all(isinstance(item, _Ragged) for item in items):
        raise tp.Error("its input must hold ragged tensors.")
    shape, held = encoded.shape, tp.as_dtype(Tsplits)
    rank = max(output_ragged_rank - len(shape), 0) if input_ragged_rank < 0 else input_ragged_rank
    if any(len(item.splits) != rank or item.values.dtype != tp.as_dtype(Tvalues) for item in items):
        raise tp.Error(f"its input must hold {Tvalues} tensors of ragged rank {rank}.")
    if output_ragged_rank == rank == 0 and len(shape) == 1:
        if len({item.values.shape for item in items}) > 1:
            raise tp.Error("its tensors must have one shape to be stacked.")
        return [], np.stack([x.values for x in items]) if items else _joined([], 0, Tvalues)[1]
    if output_ragged_rank != rank + len(shape):
        raise tp.Error(f"{shape} of ragged rank {rank} cannot give the rank {output_ragged_rank}.")
    if not shape:
        return [level.astype(held) for level in items[0].splits], items[0].values.copy()
    levels, values = _joined(items, rank, Tvalues)
    outer = [np.full(math.prod(shape[:axis]), shape[axis]) for axis in range(1, len(shape))]
    return [splits_of(lengths, held) for lengths in (*outer, *levels)], values
