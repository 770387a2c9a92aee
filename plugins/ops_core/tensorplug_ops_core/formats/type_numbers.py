"""The numbers and names that files give TensorFlow's types."""

from __future__ import annotations

from tensorplug import DType, Error

# In the order of TensorFlow's DataType enum.
_NAMES = (
    "invalid float32 float64 int32 uint8 int16 int8 string complex64 int64 bool qint8 quint8 "
    "qint32 bfloat16 qint16 quint16 uint16 complex128 float16 resource variant uint32 uint64 "
    "float8_e5m2 float8_e4m3fn float8_e4m3fnuz float8_e4m3b11fnuz float8_e5m2fnuz int4 uint4 "
    "int2 uint2 float4_e2m1fn"
).split()
_REF_OFFSET = 100
_OLD_SPELLINGS = {"float16": "half", "float32": "float", "float64": "double"}
_UNKNOWN = "type number "

_TYPES = {number: DType(name) for number, name in enumerate(_NAMES)}
_TYPES |= {number + _REF_OFFSET: DType(f"{name}_ref") for number, name in _TYPES.items() if number}
_NUMBERS = {dtype: number for number, dtype in _TYPES.items()}


def _enum_name(dtype: str) -> str:
    base = dtype.removesuffix("_ref")
    return f"DT_{_OLD_SPELLINGS.get(base, base)}{dtype[len(base) :]}".upper()


ENUM_VALUES = {_enum_name(dtype): number for number, dtype in _TYPES.items()}


def type_of(number: int) -> DType:
    """Name a type. One from a newer TensorFlow is an error only if a run needs it."""
    return _TYPES.get(number) or DType(f"{_UNKNOWN}{number}")


def number_of(dtype: DType) -> int:
    if dtype in _NUMBERS:
        return _NUMBERS[dtype]
    if dtype.startswith(_UNKNOWN):
        return int(dtype.removeprefix(_UNKNOWN))
    raise Error(f"TensorFlow has no type '{dtype}'.")
