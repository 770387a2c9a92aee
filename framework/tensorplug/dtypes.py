"""TensorFlow's element types, and the numpy dtypes that hold them."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from .errors import Error

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
NumpyType: TypeAlias = np.dtype[Any]

_PLAIN = (
    "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 "
    "float16 float32 float64 complex64 complex128"
).split()
_HELD_AS: dict[str, NumpyType] = {
    **{name: np.dtype(name) for name in _PLAIN},
    **{f"q{name}": np.dtype(name) for name in ("int8", "int16", "int32", "uint8", "uint16")},
    **dict.fromkeys(("string", "resource", "variant"), np.dtype(object)),
}
_ALIASES = {"half": "float16", "float": "float32", "double": "float64"}
_NAMES = {np.dtype(name): name for name in _PLAIN}
TYPE_NAMES = frozenset({*_HELD_AS, "bfloat16"})


class DType(str):
    """A type attribute: TensorFlow's name for it, such as "float32", "qint8" or "string".

    A reference type ends in "_ref".
    """

    __slots__ = ()

    @classmethod
    def of(cls, value: Any) -> DType:
        """Name the type that a name, a numpy dtype or a scalar type stands for."""
        if isinstance(value, DType):
            return value
        if isinstance(value, str):
            name = _ALIASES.get(value, value)
            if name.removesuffix("_ref") not in TYPE_NAMES:
                raise Error(f"no dtype '{value}'. Known: {', '.join(sorted(TYPE_NAMES))}.")
            return cls(name)
        try:
            dtype = np.dtype(value)
        except TypeError:
            raise Error(f"{value!r} is not a dtype. Give a name such as 'float32'.") from None
        return cls("string") if dtype.kind in "OSUT" else cls.of(_NAMES.get(dtype) or dtype.name)


def as_dtype(value: Any) -> NumpyType:
    """Return the numpy dtype that holds a type. Strings are object arrays of `bytes`."""
    if isinstance(value, np.dtype):
        return value
    name = DType.of(value).removesuffix("_ref")
    if name in _HELD_AS:
        return _HELD_AS[name]
    if name != "bfloat16":
        raise Error(f"tensors of type {name} are not supported.")
    try:
        import ml_dtypes
    except ImportError:
        raise Error("bfloat16 needs ml_dtypes. Install it with: pip install ml_dtypes") from None
    held_as: NumpyType = np.dtype(ml_dtypes.bfloat16)
    return held_as


def is_float(dtype: NumpyType) -> bool:
    """Say whether `dtype` is a real floating type, bfloat16 included."""
    return dtype.kind == "f" or (dtype.kind == "V" and dtype.name == "bfloat16")


def is_narrow_float(dtype: NumpyType) -> bool:
    """Say whether `dtype` is float16 or bfloat16, whose sums are kept in float32."""
    return dtype.itemsize == 2 and is_float(dtype)
