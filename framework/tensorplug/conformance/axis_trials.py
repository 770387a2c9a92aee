"""The primitives level for work along one axis: reductions, scans, selection and transforms."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..dtypes import Array
from .checks import Check
from .product_trials import SUMS
from .samples import COMPLEX, INTEGERS, NUMBERS, REALS, Sizes, extremes, ordinary, wide
from .trials import Trial, close, trial_check

Rng = np.random.Generator

_ALONG: dict[str, tuple[Sizes, int]] = {
    "one": ((3, 1, 2), 1),
    "vector": ((7,), 0),
    "first": ((5, 3, 4), 0),
    "middle": ((3, 6, 5), 1),
    "last": ((2, 3, 9), 2),
    "even": ((4, 16), 1),
    "rank_5": ((2, 3, 2, 3, 2), 3),
    "above_256": ((3, 259), 1),
    "many_rows": ((263, 5), 1),
    "columns": ((1031, 7), 0),
    "thousands": ((2, 4099), 1),
    "very_long": ((70_001,), 0),  # beyond what some drivers let one loop do
}
_TYPICAL = ((3, 37, 5), 1)


def _terms(rng: Rng, op: str, dtype: str, shape: Sizes, axis: int) -> Array:
    """Values whose sum or product hardly depends on the order in which they are taken."""
    values, length = wide(rng, dtype, shape), shape[axis]
    if dtype in INTEGERS and op == "prod":
        return values | 1  # or all the low bits would soon be zeros
    if dtype in (*INTEGERS, "bool"):
        is_rare = rng.random(shape) < 1 / length
        return values if dtype != "bool" else is_rare ^ (op == "min")
    if op == "prod":
        is_large = rng.random(shape) < 20 / length
        sizes = np.where(is_large, 1 + np.abs(values) / 8, 1) ** rng.choice([1, -1], shape)
        return np.asarray(np.sign(values) * sizes, values.dtype)
    if op == "sum":
        return np.rint(values * 64) / 64 if length > 300 else values
    return np.asarray(values + (-6 if op == "max" else 6), values.dtype)  # zero is no identity


def _combine(rng: Rng, op: str, dtype: str, shape: Sizes, axis: int, **options: Any) -> Trial:
    compare = {"sum": SUMS, "prod": close(1e-4)}.get(op, close(0))
    operand = _terms(rng, op, dtype, shape, axis)
    return Trial([operand], "abcde"[: len(shape)], {"op": op, "axis": axis}, compare, **options)


def _at_the_ends(rng: Rng, op: str, length: int) -> Trial:
    """Each row has its winner in another place, the first and the last among them."""
    values = ordinary(rng, "float32", (4, length))
    values[range(4), [0, length - 1, length // 2, length - 2]] = 9 if op == "max" else -9
    return Trial([values], "ab", {"op": op, "axis": 1}, close(0))


def _special_rows() -> Array:
    inf, nan = np.inf, np.nan
    rows = [[nan, 1, 2], [1, nan, 2], [2, 1, nan], [nan] * 3, [-inf] * 3, [inf] * 3, [1, inf, -inf]]
    return np.array([*rows, [0.0, -0.0, 0.0], [-0.0, 0.0, -1], [nan, -inf, inf]], np.float32)


def _special(rng: Rng, op: str) -> Trial:
    return Trial([_special_rows()], "ab", {"op": op, "axis": 1}, close(0))


def _ranked(rng: Rng, dtype: str, shape: Sizes, pattern: str) -> Array:
    if pattern == "special":
        return _special_rows()
    if dtype in INTEGERS:  # neighbours that a float cannot tell apart, and the type's two ends
        return rng.choice(extremes(dtype), shape)
    values = ordinary(rng, dtype, shape)
    return np.rint(values) if pattern == "ties" else values


def _arg(rng: Rng, op: str, dtype: str, shape: Sizes, axis: int, pattern: str = "") -> Trial:
    operand = _ranked(rng, dtype, shape, pattern)
    return Trial([operand], "abcde"[: operand.ndim], {"op": op, "axis": axis})


def _top_k(rng: Rng, dtype: str, shape: Sizes, k: int, pattern: str = "") -> Trial:
    operand = _ranked(rng, dtype, shape, pattern)
    return Trial([operand], "abc"[: operand.ndim], lambda x: {"k": min(k, x[-1])})


def _fft(rng: Rng, dtype: str, shape: Sizes, inverse: bool) -> Trial:
    operand = ordinary(rng, dtype, shape) * (shape[-1] if inverse else 1)
    return Trial([operand], "abc"[: len(shape)], {"inverse": inverse}, close(1e-4, of_largest=2e-5))


def axis_checks() -> Iterator[Check]:
    for primitive, ops in (("reduce", "sum prod max min"), ("scan", "sum prod")):
        for op in ops.split():
            for name, along in _ALONG.items():
                yield trial_check(primitive, f"{op}/{name}", _combine, op, "float32", *along)
            for dtype in NUMBERS[1:] if op in ("sum", "prod") else (*REALS[1:], "bool"):
                yield trial_check(primitive, f"{op}/{dtype}", _combine, op, dtype, *_TYPICAL)
            long = _ALONG["thousands"]
            yield trial_check(primitive, f"{op}/int32_thousands", _combine, op, "int32", *long)
            yield trial_check(primitive, f"{op}/special", _special, op)
        args = ("sum", "float32", *_ALONG["columns"])
        yield trial_check(primitive, "endurance", _combine, *args, endurance=True)
    for op in ("max", "min"):
        for length in (9, 257, 4099, 70_001):
            for primitive in ("reduce", "arg_reduce"):
                yield trial_check(primitive, f"{op}/ends_of_{length}", _at_the_ends, op, length)
        for name, along in _ALONG.items():
            yield trial_check("arg_reduce", f"{op}/{name}", _arg, op, "float32", *along)
        for dtype in REALS[1:]:
            yield trial_check("arg_reduce", f"{op}/{dtype}", _arg, op, dtype, *_TYPICAL)
        for pattern in ("ties", "special"):
            args2 = (op, "float32", (9, 1031), 1, pattern)
            yield trial_check("arg_reduce", f"{op}/{pattern}", _arg, *args2)
    tops = [((1,), 1), ((7,), 3), ((3, 8), 8), ((2, 3, 9), 1), ((2, 259), 259), ((263, 5), 2)]
    for shape, k in [*tops, ((1, 1001), 5), ((2, 4099), 300)]:
        name = f"{k}_of_{'x'.join(map(str, shape))}"
        yield trial_check("top_k", name, _top_k, "float32", shape, k)
    for dtype in REALS[1:]:
        yield trial_check("top_k", dtype, _top_k, dtype, (3, 21), 21)
    for pattern in ("ties", "special"):
        yield trial_check("top_k", pattern, _top_k, "float32", (3, 301), 40, pattern)
    for way, inverse in (("forward", False), ("inverse", True)):
        for shape in [(1,), (2,), (3, 7), (2, 3, 8), (2, 12), (3, 257), (2, 400), (1, 4096)]:
            name = f"{way}/{'x'.join(map(str, shape))}"
            yield trial_check("fft", name, _fft, COMPLEX[0], shape, inverse)
        yield trial_check("fft", f"{way}/{COMPLEX[1]}", _fft, COMPLEX[1], (2, 12), inverse)
