"""Ops that only functions compiled with `jit_compile=True` hold: decoders' caches and retrieval."""

from __future__ import annotations

from collections.abc import Sequence

import tensorplug as tp
from tensorplug.lowering import (
    Value,
    as_indices,
    constant,
    maximum,
    minimum,
    normalize_axis,
    op,
    transpose,
)

from ..arguments import int_vector
from ..numeric import FLOAT, require
from .ranking import top_k_v1
from .slicing import slice_op, strided_slice_update


def _clamped(starts: Value, x: Value, sizes: Sequence[int]) -> Value:
    """XLA moves a slice that would stick out until it fits."""
    room = [whole - size for whole, size in zip(x.shape, sizes, strict=False)]
    if not starts.shape == (len(sizes),) == (x.ndim,) or min(room, default=0) < 0:
        raise tp.Error(f"a slice {tuple(sizes)} with starts {starts.shape} cannot fit {x.shape}.")
    return minimum(maximum(as_indices(starts), 0), constant(room, "int32"))


@op(
    "XlaDynamicSlice",
    inputs=["input", "start_indices: Tindices", "size_indices: Tindices"],
    outputs=["output"],
)
def dynamic_slice(x: Value, starts: Value, sizes: Value) -> Value:
    lengths = int_vector(sizes, "size_indices", least=0)
    return slice_op(x, _clamped(starts, x, lengths), constant(lengths, "int32"))


@op("XlaDynamicUpdateSlice", inputs=["input", "update", "indices: Tindices"], outputs=["output"])
def dynamic_update_slice(x: Value, update: Value, starts: Value) -> Value:
    begin = _clamped(starts, x, update.shape)
    end, steps = begin + constant(update.shape, "int32"), constant([1] * x.ndim, "int32")
    return strided_slice_update(x, begin, end, steps, update)


@op("ApproxTopK", inputs=["input"], outputs=["values", "indices: int32"])
def approximate_top_k(
    x: Value,
    *,
    k: int,
    reduction_dimension: int = -1,
    is_max_k: bool = True,
    aggregate_to_topk: bool = True,
) -> list[Value]:
    """As in TensorFlow on a CPU, the answer is exact."""
    if not aggregate_to_topk:
        raise tp.Error("it is supported only with aggregate_to_topk=True.")
    axis, order = normalize_axis(reduction_dimension, require(x, FLOAT).ndim), list(range(x.ndim))
    order[axis], order[-1] = order[-1], order[axis]
    values, positions = top_k_v1(transpose(x if is_max_k else -x, order), k=k)
    return [transpose(values if is_max_k else -values, order), transpose(positions, order)]
