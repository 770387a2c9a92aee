"""From one element type to another: casts, and the parts of complex numbers."""

from __future__ import annotations

import tensorplug as tp
from tensorplug import DType
from tensorplug.lowering import Value, bitcast, cast, elementwise, op, where

from ..numeric import COMPLEX, FLOAT, conjugate, kind_of, require

_FRACTION_BITS = {"bfloat16": 7, "float16": 10, "float32": 23, "float64": 52}
_COMPLEX64, _FLOAT32 = DType("complex64"), DType("float32")


@op("Cast", inputs=["x: SrcT"], outputs=["y: DstT"])
def cast_to(x: Value, *, DstT: DType, Truncate: bool = False) -> Value:
    if Truncate and kind_of(x) == FLOAT and DstT in _FRACTION_BITS:
        dropped = _FRACTION_BITS[tp.DType.of(x.dtype)] - _FRACTION_BITS[DstT]
        if dropped > 0:
            bits = bitcast(x, f"int{8 * x.dtype.itemsize}") & -(1 << dropped)
            x = where(elementwise("isnan", x), x, bitcast(bits, x.dtype))
    return cast(x, DstT)


@op("Bitcast", inputs=["input"], outputs=["output: type"])
def bitcast_to(x: Value, *, type: DType) -> Value:
    return bitcast(x, type)


@op("Complex", inputs=["real", "imag"], outputs=["out: Tout"])
def make_complex(real: Value, imag: Value, *, Tout: DType = _COMPLEX64) -> Value:
    return elementwise("complex", require(real, FLOAT), imag)


@op("Real", inputs=["input"], outputs=["output: Tout"])
def real_part(z: Value, *, Tout: DType = _FLOAT32) -> Value:
    return elementwise("real", require(z, COMPLEX))


@op("Imag", inputs=["input"], outputs=["output: Tout"])
def imaginary_part(z: Value, *, Tout: DType = _FLOAT32) -> Value:
    return elementwise("imag", require(z, COMPLEX))


@op("Angle", inputs=["input"], outputs=["output: Tout"])
def angle(z: Value, *, Tout: DType = _FLOAT32) -> Value:
    return elementwise("atan2", imaginary_part(z), real_part(z))


@op("ComplexAbs", inputs=["x"], outputs=["y: Tout"])
def complex_abs(z: Value, *, Tout: DType = _FLOAT32) -> Value:
    return abs(require(z, COMPLEX))


@op("Conj", inputs=["input"], outputs=["output"])
def conj(z: Value) -> Value:
    return conjugate(require(z, COMPLEX))
