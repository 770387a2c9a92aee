"""Deciding whether a result is the expected one, and saying where it is not."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from ..dtypes import Array, is_float, is_narrow_float


class Mismatch(AssertionError):
    """A backend did something other than what a case expects."""


def show(array: Any, most: int = 48) -> str:
    """Print an array on one line, whole if it is small."""
    if not isinstance(array, np.ndarray):
        return repr(array)
    values = np.array2string(
        array, sys.maxsize, separator=", ", threshold=most, edgeitems=2, floatmode="unique"
    )
    return f"{array.dtype}{list(array.shape)} {' '.join(values.split())[:600]}"


def expect_close(
    what: str, got: Any, want: Array, rtol: float = 0.0, atol: float | Array = 0.0
) -> None:
    """Floats agree to `atol + rtol * |want|`, with NaN and infinity in the same places.

    Any other type agrees exactly.
    """
    _expect_same_kind(what, got, want)
    if want.dtype.kind != "c" and not is_float(want.dtype):
        _expect_none(what, got != want, got, want)
        return
    if rtol and is_narrow_float(want.dtype):  # two roundings of an 11-bit or an 8-bit mantissa
        rtol = max(rtol, 2.0**-9 if want.dtype.kind == "f" else 2.0**-6)
    wide = np.complex128 if want.dtype.kind == "c" else np.float64
    with np.errstate(all="ignore"):
        a, b = got.astype(wide), want.astype(wide)
        near = np.isfinite(b) & (np.abs(a - b) <= atol + rtol * np.abs(b))
    _expect_none(what, ~(near | (a == b) | (np.isnan(a) & np.isnan(b))), got, want)


def expect_identical(what: str, got: Any, want: Array) -> None:
    """Every element is the same, and -0.0 is not 0.0. One NaN is as good as another."""
    _expect_same_kind(what, got, want)
    if want.dtype.kind == "c":
        wrong = _differ(got.real, want.real) | _differ(got.imag, want.imag)
    else:
        wrong = _differ(got, want) if is_float(want.dtype) else got != want
    _expect_none(what, wrong, got, want)


def _differ(a: Array, b: Array) -> Any:
    with np.errstate(all="ignore"):
        return ~(((a == b) & (np.signbit(a) == np.signbit(b))) | (np.isnan(a) & np.isnan(b)))


def _expect_same_kind(what: str, got: Any, want: Array) -> None:
    if not isinstance(got, np.ndarray):
        raise Mismatch(f"{what} is a {type(got).__name__}, not a numpy array: {got!r:.200}")
    if got.dtype != want.dtype or got.shape != want.shape:
        raise Mismatch(f"{what} is {got.dtype} {got.shape}, not {want.dtype} {want.shape}.")
    if want.dtype.kind == "O":
        for item in got.flat:
            if type(item) is not bytes:
                raise Mismatch(f"{what} holds {item!r:.200}, which is not bytes.")


def _expect_none(what: str, wrong: Any, got: Array, want: Array) -> None:
    if not np.any(wrong):
        return
    at = tuple(int(i) for i in np.unravel_index(np.argmax(wrong), want.shape))
    raise Mismatch(
        f"{what} is wrong in {np.count_nonzero(wrong)} of {want.size} places, first at "
        f"{list(at)}: {got[at]!s:.200}, not {want[at]!s:.200}.\n"
        f"  got       {show(got)}\n  expected  {show(want)}"
    )
