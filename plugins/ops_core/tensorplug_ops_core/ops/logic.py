"""Comparisons, logic, bitwise operations and selection."""

from __future__ import annotations

import tensorplug as tp
from tensorplug.lowering import (
    Value,
    cast,
    check,
    constant,
    elementwise,
    maximum,
    minimum,
    op,
    reshape,
    where,
)

from ..numeric import FLOAT, INTEGER, NUMBER, REAL, require
from .arithmetic import Lowering, binary, unary


def _ordering(function: str, *, swapped: bool) -> Lowering:
    if swapped:
        return lambda x, y: elementwise(function, require(y, REAL), x)
    return lambda x, y: elementwise(function, require(x, REAL), y)


def _equality(function: str) -> Lowering:
    def compare(x: Value, y: Value, *, incompatible_shape_error: bool = True) -> Value:
        sizes = zip(x.shape[::-1], y.shape[::-1], strict=False)
        if not incompatible_shape_error and any(n != m and 1 not in (n, m) for n, m in sizes):
            return constant(function == "ne")
        return elementwise(function, x, y)

    return compare


for _name, _lowering in {
    "Less": _ordering("lt", swapped=False),
    "LessEqual": _ordering("le", swapped=False),
    "Greater": _ordering("lt", swapped=True),
    "GreaterEqual": _ordering("le", swapped=True),
    "Equal": _equality("eq"),
    "NotEqual": _equality("ne"),
}.items():
    op(_name, inputs=["x", "y"], outputs=["z: bool"])(_lowering)


@op("ApproximateEqual", inputs=["x", "y"], outputs=["z: bool"])
def approximate_equal(x: Value, y: Value, *, tolerance: float = 1e-5) -> Value:
    if x.shape != y.shape:
        raise tp.Error(f"the shapes {x.shape} and {y.shape} must be the same.")
    return abs(require(x, NUMBER) - y) <= tolerance


@op("IsNan", inputs=["x"], outputs=["y: bool"])
def is_nan(x: Value) -> Value:
    return elementwise("isnan", require(x, FLOAT))


@op("IsInf", inputs=["x"], outputs=["y: bool"])
def is_inf(x: Value) -> Value:
    return elementwise("isinf", require(x, FLOAT))


@op("IsFinite", inputs=["x"], outputs=["y: bool"])
def is_finite(x: Value) -> Value:
    return ~(is_nan(x) | is_inf(x))


@op(["CheckNumerics", "CheckNumericsV2"], inputs=["tensor"], outputs=["output"], stateful=True)
def check_numerics(tensor: Value, *, message: str) -> Value:
    check(is_finite(tensor), message.replace("{}", "{ }") + ": the tensor holds {}.", tensor)
    return tensor


@op("LogicalNot", inputs=["x: bool"], outputs=["y: bool"])
def logical_not(x: Value) -> Value:
    return ~require(x, "b")


@op("LogicalAnd", inputs=["x: bool", "y: bool"], outputs=["z: bool"])
def logical_and(x: Value, y: Value) -> Value:
    return require(x, "b") & y


@op("LogicalOr", inputs=["x: bool", "y: bool"], outputs=["z: bool"])
def logical_or(x: Value, y: Value) -> Value:
    return require(x, "b") | y


@unary("Invert")
def invert(x: Value) -> Value:
    return ~require(x, INTEGER)


@binary("BitwiseAnd")
def bitwise_and(x: Value, y: Value) -> Value:
    return require(x, INTEGER) & y


@binary("BitwiseOr")
def bitwise_or(x: Value, y: Value) -> Value:
    return require(x, INTEGER) | y


@binary("BitwiseXor")
def bitwise_xor(x: Value, y: Value) -> Value:
    return require(x, INTEGER) ^ y


def _shift_count(y: Value) -> Value:
    return minimum(maximum(require(y, INTEGER), 0), 8 * y.dtype.itemsize - 1)


@binary("LeftShift")
def left_shift(x: Value, y: Value) -> Value:
    return elementwise("shl", x, _shift_count(y))


@binary("RightShift")
def right_shift(x: Value, y: Value) -> Value:
    return elementwise("shr", x, _shift_count(y))


@op("PopulationCount", inputs=["x"], outputs=["y: uint8"])
def population_count(x: Value) -> Value:
    width = 8 * require(x, INTEGER).dtype.itemsize
    run = 1
    while run < width:  # add neighbouring runs of bits, by the masks 0101..., 0011... and so on
        mask = (2**width - 1) // (2**run + 1)
        x = (x & mask) + (elementwise("shr", x, run) & mask)
        run *= 2
    return cast(x, "uint8")


@op("SelectV2", inputs=["condition: bool", "t", "e"], outputs=["output"])
def select_v2(condition: Value, t: Value, e: Value) -> Value:
    return where(condition, t, e)


@op("Select", inputs=["condition: bool", "t", "e"], outputs=["output"])
def select(condition: Value, t: Value, e: Value) -> Value:
    if t.shape != e.shape or condition.shape not in ((), t.shape[:1], t.shape):
        raise tp.Error(
            f"the branches {t.shape} and {e.shape} must have one shape, and the condition "
            f"{condition.shape} must have it too, or be a scalar, or have one element a row."
        )
    if condition.ndim == 1:
        condition = reshape(condition, condition.shape + (1,) * (t.ndim - 1))
    return where(condition, t, e)
