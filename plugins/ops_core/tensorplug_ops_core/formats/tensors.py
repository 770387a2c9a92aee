"""Making read-only arrays from the ways in which files store tensors."""

from __future__ import annotations

import io
import itertools
import math
from collections.abc import Sequence
from typing import Any, NoReturn

import attrs
import numpy as np

import tensorplug as tp
from tensorplug import Array, DType, Error

from .wire import read_varint

# The field of a TensorProto that lists the values of each type, and the type of that field.
VALUE_FIELDS: dict[str, tuple[str, str]] = {
    **dict.fromkeys(
        "int8 int16 int32 uint8 uint16 qint8 qint16 qint32 quint8 quint16".split(),
        ("int_val", "int32"),
    ),
    **{name: (f"{name}_val", name) for name in ("bool", "int64", "uint32", "uint64")},
    "float16": ("half_val", "int32"),
    "bfloat16": ("half_val", "int32"),
    "float32": ("float_val", "float32"),
    "float64": ("double_val", "float64"),
    "complex64": ("scomplex_val", "float32"),
    "complex128": ("dcomplex_val", "float64"),
    "string": ("string_val", "object"),
}
_MAX_RANK = 64  # numpy's
_SMALL = 4096


@attrs.frozen(repr=False)
class UnsupportedTensor:
    """A constant that no array can hold. It is written back as it came, and fails if used."""

    dtype: DType
    serialized: bytes

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise Error(f"constants of type {self.dtype} are not supported.")

    def __repr__(self) -> str:
        return f"<{self.dtype} tensor>"


def check_shape(shape: Sequence[int], dtype: np.dtype[Any]) -> int:
    """Return the number of elements of a stored tensor, if it may be allocated."""
    if len(shape) > _MAX_RANK:
        raise Error(f"a tensor has {len(shape)} axes; the most is {_MAX_RANK}.")
    if any(size < 0 for size in shape):
        raise Error(f"a stored tensor has the shape {tuple(shape)}, which is not fully known.")
    tp.Limits.current().check_tensor(shape, dtype)
    if math.prod(filter(None, shape)) * dtype.itemsize >= 1 << 63:
        raise Error(f"the shape {tuple(shape)} is too large, though it is empty.")
    return math.prod(shape)


def frozen(array: Array) -> Array:
    array.flags.writeable = False
    return array


def from_bytes(content: bytes, dtype: np.dtype[Any], shape: Sequence[int]) -> Array:
    """View little-endian bytes as an array, without copying them."""
    count = check_shape(shape, dtype)
    if dtype.hasobject:
        lengths, end = read_lengths(content, count)
        return frozen(split_strings(content, end, lengths).reshape(shape))
    if len(content) != count * dtype.itemsize:
        raise Error(
            f"a {dtype} tensor of shape {tuple(shape)} needs {count * dtype.itemsize:,} bytes, "
            f"but has {len(content):,}."
        )
    if dtype.kind == "b":  # any byte but 0 and 1 would confuse numpy
        return frozen((np.frombuffer(content, np.uint8) != 0).reshape(shape))
    return np.ndarray(shape, dtype, content)


def read_lengths(content: bytes, count: int) -> tuple[list[int], int]:
    """Return the lengths that a tensor of strings starts with, and where they end."""
    stream = io.BytesIO(content)
    return [read_varint(stream) for _ in range(count)], stream.tell()


def split_strings(content: bytes, start: int, lengths: Sequence[int]) -> Array:
    if start + sum(lengths) != len(content):
        raise Error("the lengths of a tensor's strings do not add up.")
    cuts = itertools.pairwise(itertools.accumulate(lengths, initial=start))
    return np.array([content[a:b] for a, b in cuts], object)


class ListedTensors:
    """Makes the tensors of one file that list their values, and bounds what they expand to."""

    def __init__(self) -> None:
        self._expanded = 0

    def make(self, items: Sequence[Any], dtype: DType, shape: Sequence[int]) -> Array:
        """A short list repeats its last value, and an empty one means zeros."""
        held_as = tp.as_dtype(dtype)
        count = check_shape(shape, held_as)
        values = _typed_values(items, dtype)[:count]
        if len(values) == count:
            return frozen(values.reshape(shape))
        if not len(values):
            values = np.full(1, b"" if held_as.hasobject else 0, held_as)
        if len(values) == 1 and count > _SMALL:
            return np.broadcast_to(values.reshape(()), shape)
        self._expanded += count * held_as.itemsize
        what = "the size in bytes of the constants filled in from short lists"
        tp.Limits.current().check("max_tensor_bytes", self._expanded, what)
        try:
            filled = np.empty(count, held_as)
        except MemoryError as error:
            raise Error(f"out of memory. {error}") from None
        filled[: len(values)] = values
        filled[len(values) :] = values[-1:]
        return frozen(filled.reshape(shape))


def _typed_values(items: Sequence[Any], dtype: DType) -> Array:
    field, listed_as = VALUE_FIELDS[dtype]
    values = np.fromiter(items, listed_as, len(items))
    held_as = tp.as_dtype(dtype)
    if field == "half_val":
        return values.astype(np.uint16).view(held_as)
    if held_as.kind == "c":
        if len(values) % 2:
            raise Error("a complex tensor lists an odd number of parts.")
        return values.view(held_as)
    return values.astype(held_as, copy=False)
