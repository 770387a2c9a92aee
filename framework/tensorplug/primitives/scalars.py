"""The scalar functions that a `map` expression is made of, with their numpy references.

Operands have one dtype, but for `where`'s condition. Beyond IEEE arithmetic:

- Integers wrap. `div` and `mod` truncate, `floordiv` and `floormod` floor. An integer division
  by zero gives any value and must not crash; lowerings `check` for it.
- `max` and `min` pass NaN on. `rint` rounds halves to even. `sign` keeps NaN.
- `not`, `and`, `or` and `xor` are logical on bool and bitwise on integers.
- Shift counts are within the type's width, and integer exponents are not negative.
- `cast` truncates floats to integers, tests against zero for bool, and drops an imaginary part.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..dtypes import Array, NumpyType


def _div(a: Array, b: Array) -> Any:
    return (a - np.fmod(a, b)) // b if a.dtype.kind in "iu" else a / b


def _floordiv(a: Array, b: Array) -> Any:
    # TensorFlow floors the rounded quotient; numpy's // works from the exact remainder.
    return a // b if a.dtype.kind in "iu" else np.floor(a / b)


def _pow(a: Array, b: Array) -> Any:
    return np.power(a, np.maximum(b, 0) if a.dtype.kind == "i" else b)


def _rsqrt(x: Array) -> Any:
    return np.reciprocal(np.sqrt(x))


def _sigmoid(x: Array) -> Any:
    one = x.dtype.type(1)
    return one / (one + np.exp(-x))


def _complex(real: Array, imag: Array) -> Array:
    result = np.empty(np.broadcast(real, imag).shape, np.result_type(real, np.complex64))
    result.real, result.imag = real, imag
    return result


# With t = 2 / (2 + |x|), log(erfc(|x|) / t) + x² is smooth in t. This fit of it, highest power
# first, gives erfc to 2e-8 relative.
_ERFC_FIT = (
    -0.13671212874,
    0.73509294458,
    -1.5188314781,
    1.3369086599,
    -0.17542718888,
    -0.3577098919,
    0.076335783192,
    -0.16805681367,
    0.10099155911,
    0.3727729159,
    1.0001520683,
    -1.2655164353,
)


def _erfc_of_magnitude(x: Array) -> Any:
    z = np.abs(x, dtype=np.float64)
    t = 2 / (2 + z)
    return t * np.exp(np.polyval(_ERFC_FIT, t) - z * z)


def _erfc(x: Array) -> Any:
    if x.dtype == np.float64:
        return np.vectorize(math.erfc, otypes=[np.float64])(x)
    tail = _erfc_of_magnitude(x.astype(np.float32))
    return np.where(x < 0, 2 - tail, tail).astype(x.dtype)


def _erf(x: Array) -> Any:
    if x.dtype == np.float64:
        return np.vectorize(math.erf, otypes=[np.float64])(x)
    y = x.astype(np.float32)
    square = y * y  # near zero 1 - erfc cancels, so the series is used there
    series = y * (2 / math.sqrt(math.pi)) * (1 - square * (1 / 3 - square * (0.1 - square / 42)))
    far = np.copysign(1 - _erfc_of_magnitude(y), y)
    return np.where(square < 0.04, series, far).astype(x.dtype)


def cast(x: Array, dtype: NumpyType) -> Array:
    if x.dtype.kind == "c" and dtype.kind not in "cb":
        x = x.real
    return x.astype(dtype)


SCALAR_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "neg": np.negative,
    "abs": np.absolute,
    "sign": np.sign,
    "floor": np.floor,
    "ceil": np.ceil,
    "rint": np.rint,
    "sqrt": np.sqrt,
    "rsqrt": _rsqrt,
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "tanh": np.tanh,
    "asinh": np.arcsinh,
    "acosh": np.arccosh,
    "atanh": np.arctanh,
    "erf": _erf,
    "erfc": _erfc,
    "sigmoid": _sigmoid,
    "isnan": np.isnan,
    "isinf": np.isinf,
    "not": np.invert,
    "real": np.real,
    "imag": np.imag,
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": _div,
    "mod": np.fmod,
    "floordiv": _floordiv,
    "floormod": np.mod,
    "pow": _pow,
    "max": np.maximum,
    "min": np.minimum,
    "atan2": np.arctan2,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "shl": np.left_shift,
    "shr": np.right_shift,
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "complex": _complex,
    "where": np.where,
}
"""Every function but `cast`, whose result type is the term's own."""

_BOOL = np.dtype(bool)
_PREDICATES = frozenset({"isnan", "isinf", "eq", "ne", "lt", "le"})


def result_dtype(function: str, dtype: NumpyType) -> NumpyType:
    """Return the type of a function's result, from that of its last operand."""
    if function in _PREDICATES:
        return _BOOL
    if function == "complex":
        return np.result_type(dtype, np.complex64)
    if dtype.kind == "c" and function in ("abs", "real", "imag"):
        return np.dtype(f"f{dtype.itemsize // 2}")
    return dtype
