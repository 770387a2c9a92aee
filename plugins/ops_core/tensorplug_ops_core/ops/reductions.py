"""Sums, extremes and running totals along axes."""

from __future__ import annotations

import math

import tensorplug as tp
from tensorplug import DType
from tensorplug.lowering import (
    Value,
    arg_reduce,
    cast,
    elementwise,
    equal,
    maximum,
    normalize_axis,
    op,
    pad,
    reduce,
    scan,
    slice_axis,
    where,
)

from ..numeric import FLOAT, INTEGER, NUMBER, REAL, conjugate, kind_of, require, widen
from .arithmetic import Lowering

_INPUTS = ["input", "reduction_indices: Tidx"]
_INT64 = DType("int64")


def _axes(x: Value, indices: Value) -> list[int]:
    axes = [normalize_axis(axis, x.ndim) for axis in indices.ints()]
    if len(set(axes)) != len(axes):
        raise tp.Error(f"the axes {indices.ints()} name an axis twice.")
    return axes


def _reduction(how: str, kinds: str) -> Lowering:
    def lower(x: Value, indices: Value, *, keep_dims: bool = False) -> Value:
        wide = widen(require(x, kinds)) if how in ("sum", "prod") else require(x, kinds)
        return cast(reduce(wide, how, _axes(x, indices), keep_dims), x.dtype)

    return lower


op("Sum", inputs=_INPUTS, outputs=["output"])(_reduction("sum", NUMBER))
op("Prod", inputs=_INPUTS, outputs=["output"])(_reduction("prod", NUMBER))
op("Max", inputs=_INPUTS, outputs=["output"])(_reduction("max", REAL))
op("Min", inputs=_INPUTS, outputs=["output"])(_reduction("min", REAL))
op("All", inputs=["input: bool", _INPUTS[1]], outputs=["output: bool"])(_reduction("min", "b"))
op("Any", inputs=["input: bool", _INPUTS[1]], outputs=["output: bool"])(_reduction("max", "b"))


@op("Mean", inputs=_INPUTS, outputs=["output"])
def mean(x: Value, indices: Value, *, keep_dims: bool = False) -> Value:
    axes = _axes(require(x, NUMBER), indices)
    count = math.prod(x.shape[axis] for axis in axes)
    wide = widen(x)
    if kind_of(x) in INTEGER:  # TensorFlow adds integers up in 64 bits
        wide = cast(x, "int64" if kind_of(x) == "i" else "uint64")
    if kind_of(x) != FLOAT:  # only for floats is the mean of nothing NaN
        count = max(count, 1)
    return cast(reduce(wide, "sum", axes, keep_dims) / count, x.dtype)


@op("EuclideanNorm", inputs=_INPUTS, outputs=["output"])
def euclidean_norm(x: Value, indices: Value, *, keep_dims: bool = False) -> Value:
    wide = widen(require(x, NUMBER))
    total = reduce(wide * conjugate(wide), "sum", _axes(x, indices), keep_dims)
    if kind_of(x) in INTEGER:
        total = cast(total, "float64")
    return cast(elementwise("sqrt", total), x.dtype)


@op("L2Loss", inputs=["t"], outputs=["output"])
def l2_loss(t: Value) -> Value:
    wide = widen(require(t, FLOAT))
    return cast(reduce(wide * wide, "sum") * 0.5, t.dtype)


def _one_axis(x: Value, axis: Value) -> int:
    return normalize_axis(require(axis, INTEGER).item(), x.ndim)


def _position_of(extreme: str) -> Lowering:
    def lower(x: Value, dimension: Value, *, output_type: DType = _INT64) -> Value:
        ordered = cast(x, "int32") if kind_of(x) == "b" else require(x, REAL)
        return cast(arg_reduce(ordered, extreme, _one_axis(x, dimension)), output_type)

    return lower


def _delayed(x: Value, axis: int, steps: int, fill: float) -> Value:
    before = [(steps * (a == axis), 0) for a in range(x.ndim)]
    return pad(slice_axis(x, axis, slice(-steps)), before, fill)


def _running_logsumexp(x: Value, axis: int) -> Value:
    """Double the reach in each round. One shift for the whole axis would lose the early sums."""
    total = widen(require(x, FLOAT))
    for power in range((x.shape[axis] - 1).bit_length()):
        earlier = _delayed(total, axis, 1 << power, -math.inf)
        gap = where(equal(total, earlier), 0, abs(total - earlier))  # infinities do not subtract
        total = maximum(total, earlier) + elementwise("log1p", elementwise("exp", -gap))
    return cast(total, x.dtype)


def _running(how: str) -> Lowering:
    def lower(x: Value, axis: Value, *, exclusive: bool = False, reverse: bool = False) -> Value:
        along = _one_axis(require(x, NUMBER), axis)
        if x.size == 0:
            return x
        direction = slice(None, None, -1 if reverse else 1)
        x = slice_axis(x, along, direction)
        if exclusive:
            x = _delayed(x, along, 1, {"sum": 0, "prod": 1}.get(how, -math.inf))
        totals = _running_logsumexp(x, along) if how == "logsumexp" else scan(x, how, along)
        return slice_axis(totals, along, direction)

    return lower


for _name, _how in (("ArgMax", "max"), ("ArgMin", "min")):
    op(_name, inputs=["input", "dimension: Tidx"], outputs=["output: output_type"])(
        _position_of(_how)
    )
for _name, _how in (("Cumsum", "sum"), ("Cumprod", "prod"), ("CumulativeLogsumexp", "logsumexp")):
    op(_name, inputs=["x", "axis: Tidx"], outputs=["out"])(_running(_how))
