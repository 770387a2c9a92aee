"""Ops that find where values stand in an order."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

import tensorplug as tp
from tensorplug import DType
from tensorplug.lowering import (
    Value,
    as_indices,
    cast,
    check,
    constant,
    equal,
    full,
    gather,
    op,
    reduce,
    reshape,
    scatter,
    slice_axis,
    top_k,
    where,
)

from ..arguments import INT32, checked_indices, int_scalar, iota, require_least_rank, require_rank

_LONGEST_SCANNED = 8  # a longer sorted row is searched by halving


def _pick(x: Value, positions: Value) -> Value:
    """Index each row along the last axis with positions of its own."""
    return gather(x, positions, x.ndim - 1, batch_dims=x.ndim - 1)


@op("TopK", inputs=["input"], outputs=["values", "indices: int32"])
def top_k_v1(x: Value, *, k: int, sorted: bool = True) -> tuple[Value, Value]:
    positions = top_k(x, k)
    return _pick(x, positions), positions


@op("TopKV2", inputs=["input", "k: Tk"], outputs=["values", "indices: index_type"])
def top_k_v2(
    x: Value, k: Value, *, sorted: bool = True, index_type: DType = INT32
) -> tuple[Value, Value]:
    require_rank(k, 0, "k")
    values, positions = top_k_v1(x, k=int_scalar(k, "k"))
    return values, cast(positions, index_type)


@op("NthElement", inputs=["input", "n: int32"], outputs=["values"])
def nth_element(x: Value, n: Value, *, reverse: bool = False) -> Value:
    require_least_rank(x, 1, "input")
    place, length = int_scalar(n, "n", least=0), x.shape[-1]
    if place >= length:
        raise tp.Error(f"there is no element {place} along the last axis of {x.shape}.")
    return _pick(x, slice_axis(top_k(x, place + 1 if reverse else length - place), -1, -1))


@op("InTopKV2", inputs=["predictions: float32", "targets", "k"], outputs=["precision: bool"])
def in_top_k_v2(predictions: Value, targets: Value, k: Value) -> Value:
    require_rank(predictions, 2, "predictions")
    require_rank(k, 0, "k")
    batch, classes = predictions.shape
    if targets.shape != (batch,):
        raise tp.Error(f"targets {targets.shape} must have one for each row of {(batch, classes)}.")
    targets = as_indices(targets)
    own = _pick(predictions, reshape(targets, (batch, 1)))
    better = reduce(cast(predictions > own, INT32), "sum", [1])
    finite = reduce(abs(predictions) < np.inf, "min", [1])
    return finite & (targets >= 0) & (targets < classes) & (better < as_indices(k))


@op("InTopK", inputs=["predictions: float32", "targets"], outputs=["precision: bool"])
def in_top_k(predictions: Value, targets: Value, *, k: int) -> Value:
    return in_top_k_v2(predictions, targets, constant(k, "int64"))


def _search(rows: Value, values: Value, after_equals: bool) -> Value:
    """Count the elements of each sorted row that go before each value in that row of `values`."""

    def goes_before(element: Value, value: Value) -> Value:
        return ~(value < element) if after_equals else element < value

    batch, length = rows.shape
    if length <= _LONGEST_SCANNED:
        before = goes_before(
            reshape(rows, (batch, length, 1)), reshape(values, (batch, 1, values.shape[1]))
        )
        return reduce(cast(before, INT32), "sum", [1])
    count = full(values.shape, 0, INT32)
    for bit in reversed(range(length.bit_length())):
        probe = count + ((1 << bit) - 1)
        passes = (probe < length) & goes_before(_pick(rows, probe), values)
        count = where(passes, probe + 1, count)
    return count


@op(["LowerBound", "UpperBound"], inputs=["sorted_inputs", "values"], outputs=["output: out_type"])
def bound(rows: Value, values: Value, *, out_type: DType = INT32, node: tp.Node) -> Value:
    if rows.ndim != 2 or values.ndim != 2 or rows.shape[0] != values.shape[0]:
        raise tp.Error(f"{rows.shape} and {values.shape} must be matrices with as many rows.")
    return cast(_search(rows, values, after_equals=node.op == "UpperBound"), out_type)


@op("Bucketize", inputs=["input"], outputs=["output: int32"])
def bucketize(x: Value, *, boundaries: Sequence[float]) -> Value:
    edges = np.array([boundaries], np.float32)
    if (edges[:, 1:] < edges[:, :-1]).any():
        raise tp.Error(f"boundaries must be sorted, and are {list(boundaries)}.")
    values = reshape(x if x.dtype == np.float64 else cast(x, "float32"), (1, x.size))
    return reshape(_search(constant(edges, values.dtype), values, after_equals=True), x.shape)


@op("InvertPermutation", inputs=["x"], outputs=["y"])
def invert_permutation(x: Value) -> Value:
    require_rank(x, 1, "x")
    places, order = checked_indices(x, x.size, "element"), iota(x.size)
    inverse = scatter(order, places, order)
    check(equal(gather(inverse, places), order), "{} is in the permutation twice.", places)
    return cast(inverse, x.dtype)
