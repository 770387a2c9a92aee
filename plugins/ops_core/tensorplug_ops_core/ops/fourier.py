"""Discrete Fourier transforms over the last one, two or three axes."""

from __future__ import annotations

from collections.abc import Iterable

import tensorplug as tp
from tensorplug import DType
from tensorplug.lowering import (
    Value,
    cast,
    concat,
    elementwise,
    fft,
    full,
    index,
    op,
    slice_axis,
    transpose,
)

from ..numeric import COMPLEX, FLOAT, conjugate, require
from .arithmetic import Lowering

_COMPLEX64, _FLOAT32 = DType("complex64"), DType("float32")


def _transform(z: Value, axes: Iterable[int], *, inverse: bool) -> Value:
    for axis in axes:
        order = list(range(z.ndim))
        order[axis], order[-1] = order[-1], order[axis]
        z = transpose(fft(transpose(z, order), inverse), order)
    return z


def _with_axes(x: Value, rank: int) -> Value:
    if x.ndim < rank:
        raise tp.Error(f"its input must have rank {rank} or more, and has the shape {x.shape}.")
    return x


def _lengths(fft_length: Value, rank: int) -> tuple[int, ...]:
    lengths = fft_length.ints()
    if fft_length.shape != (rank,) or min(lengths) < 0:
        raise tp.Error(f"its fft_length must be a vector of {rank} sizes, not {lengths}.")
    return lengths


def _halved(lengths: tuple[int, ...]) -> tuple[int, ...]:
    """A real signal's spectrum is symmetric, so only half of its last axis is kept."""
    return (*lengths[:-1], lengths[-1] and lengths[-1] // 2 + 1)


def _crop(x: Value, sizes: tuple[int, ...]) -> Value:
    inner = _with_axes(x, len(sizes)).shape[-len(sizes) :]
    if any(0 < has < needs for has, needs in zip(inner, sizes, strict=True)):
        raise tp.Error(f"its fft_length needs last axes of at least {sizes}, not {inner}.")
    return index(x, *[slice(None)] * (x.ndim - len(sizes)), *map(slice, sizes))


def _complex_transform(rank: int, *, inverse: bool) -> Lowering:
    return lambda z: _transform(
        _with_axes(require(z, COMPLEX), rank), range(-rank, 0), inverse=inverse
    )


def _from_real(rank: int) -> Lowering:
    def lower(x: Value, fft_length: Value, *, Tcomplex: DType = _COMPLEX64) -> Value:
        lengths = _lengths(fft_length, rank)
        signal, kept = _crop(require(x, FLOAT), lengths), _halved(lengths)
        if signal.size == 0:
            return full(x.shape[:-rank] + kept, 0, Tcomplex)
        half = slice_axis(fft(cast(signal, Tcomplex)), -1, slice(kept[-1]))
        return _transform(half, range(-rank, -1), inverse=False)

    return lower


def _to_real(rank: int) -> Lowering:
    def lower(z: Value, fft_length: Value, *, Treal: DType = _FLOAT32) -> Value:
        lengths = _lengths(fft_length, rank)
        spectrum = _crop(require(z, COMPLEX), _halved(lengths))
        if spectrum.size == 0:
            return full(z.shape[:-rank] + lengths, 0, Treal)
        half = _transform(spectrum, range(-rank, -1), inverse=True)
        mirrored = conjugate(slice_axis(half, -1, slice((lengths[-1] - 1) // 2, 0, -1)))
        return elementwise("real", fft(concat([half, mirrored], -1), inverse=True))

    return lower


for _rank, _suffix in enumerate(("", "2D", "3D"), 1):
    for _prefix in ("", "I"):
        op(f"{_prefix}FFT{_suffix}", inputs=["input: Tcomplex"], outputs=["output: Tcomplex"])(
            _complex_transform(_rank, inverse=_prefix == "I")
        )
    _length = "fft_length: int32"
    op(f"RFFT{_suffix}", inputs=["input: Treal", _length], outputs=["output: Tcomplex"])(
        _from_real(_rank)
    )
    op(f"IRFFT{_suffix}", inputs=["input: Tcomplex", _length], outputs=["output: Treal"])(
        _to_real(_rank)
    )
