"""Arrays to try: ordinary numbers, and the ones that break things."""

from __future__ import annotations

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np

from ..dtypes import Array, as_dtype

Sizes = tuple[int, ...]

FLOATS = ("float32", "float64", "float16", *(["bfloat16"] if find_spec("ml_dtypes") else []))
INTEGERS = ("int32", "int64", "uint8", "int8", "int16", "uint16", "uint32", "uint64")
COMPLEX = ("complex64", "complex128")
REALS = (*FLOATS, *INTEGERS)
NUMBERS = (*REALS, *COMPLEX)
EVERY_TYPE = (*NUMBERS, "bool", "string")

_STRINGS = (b"", b"\0", b"end\0", b"\0start", b" a b ", b"\xff\xfe\x80", "é✓".encode(), b"A\n")


def ordinary(rng: np.random.Generator, name: str, shape: Sizes) -> Array:
    """Floats near 1 that use their whole mantissa, and integers of two digits."""
    dtype = as_dtype(name)
    if dtype.kind == "O":
        words = [b"w%d" % number for number in rng.integers(0, 999, shape).flat]
        return np.array(words, object).reshape(shape)
    if dtype.kind in "iub":
        low, high = {"b": (0, 2), "u": (0, 100), "i": (-99, 100)}[dtype.kind]
        return np.asarray(rng.integers(low, high, shape)).astype(dtype)
    real, imaginary = rng.normal(size=(2, *shape))
    return np.asarray(real + 1j * imaginary if dtype.kind == "c" else real).astype(dtype)


def wide(rng: np.random.Generator, name: str, shape: Sizes) -> Array:
    """Like `ordinary`, but integers use all of their bits."""
    dtype = as_dtype(name)
    if dtype.kind not in "iu":
        return ordinary(rng, name, shape)
    bounds = np.iinfo(dtype)
    return np.asarray(rng.integers(bounds.min, bounds.max, shape, dtype.type, endpoint=True), dtype)


def extremes(name: str, *, subnormal: bool = False) -> Array:
    """The values of a type that some other type, or some shortcut, cannot hold."""
    dtype = as_dtype(name)
    if dtype.kind in "Ob":
        return np.array(_STRINGS if dtype.kind == "O" else [False, True], dtype)
    if dtype.kind in "iu":
        low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
        steps = [sign * (2**bits + 1) for bits in (7, 11, 16, 24, 31, 32, 53) for sign in (1, -1)]
        values = [0, 1, -1, 2, low, low + 1, high, high - 1, *steps]
        return np.array([value for value in dict.fromkeys(values) if low <= value <= high], dtype)
    if dtype.kind == "c":
        parts = extremes("float32" if dtype.itemsize == 8 else "float64", subnormal=subnormal)
        pairs = np.empty((len(parts), 3), dtype)
        pairs.real, pairs.imag = parts[:, None], np.stack([np.roll(parts, n) for n in (0, 1, 5)], 1)
        return pairs.ravel()
    info = _float_info(dtype)
    large, tiny, step = float(info.max), float(info.tiny), float(info.eps)
    floats = [0.0, -0.0, np.nan, np.inf, -np.inf, large, -large, tiny, -tiny, 1 + step, 1 / 3, -1.0]
    return np.array([*floats, *([tiny * step, -tiny / 2] if subnormal else [])]).astype(dtype)


def _float_info(dtype: Any) -> Any:
    if dtype.kind == "f":
        return np.finfo(dtype)
    import ml_dtypes

    finfo: Any = ml_dtypes.finfo
    return finfo(dtype)


def awkward(rng: np.random.Generator, name: str, shape: Sizes, *, subnormal: bool = False) -> Array:
    """`wide` values with as many of the `extremes` among them as fit in half the places."""
    array, special = wide(rng, name, shape), rng.permutation(extremes(name, subnormal=subnormal))
    count = min(len(special), array.size // 2)
    array.flat[rng.choice(array.size, count, replace=False)] = special[:count]
    return array


def _every_other(array: Array) -> Array:
    return np.repeat(array, 2, -1)[..., ::2]


def _inside_a_larger_array(array: Array) -> Array:
    flat = array.ravel()
    return np.concatenate([flat[::-1], flat, flat[:1]])[flat.size : -1].reshape(array.shape)


def _read_only(array: Array) -> Array:
    frozen = array.copy()
    frozen.flags.writeable = False
    return frozen


def _unaligned(array: Array) -> Array:
    if array.dtype.kind == "O":
        return array.copy()
    return np.frombuffer(bytearray(1) + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


LAYOUTS: dict[str, Callable[[Array], Array]] = {
    "column_major": lambda array: np.array(array, order="F"),
    "axes_rolled": lambda array: np.moveaxis(np.moveaxis(array, 0, -1).copy(), -1, 0),
    "strided": _every_other,
    "reversed": lambda array: np.flip(np.flip(array).copy()),
    "offset": _inside_a_larger_array,
    "read_only": _read_only,
    "unaligned": _unaligned,
}
"""Each gives the same values, of rank 1 or more, laid out differently in new memory."""
