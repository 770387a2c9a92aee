"""Turning what a caller feeds into the array that a graph expects, losing nothing."""

from __future__ import annotations

from typing import Any

import numpy as np

from .dtypes import Array, NumpyType, as_dtype, is_float
from .errors import Error
from .formats import TensorInfo
from .graph.graph import Endpoint
from .tensors import OBJECT


def describe_feed(name: str, tensor: Endpoint) -> TensorInfo:
    node, port = tensor
    op_def = node.op_def
    shape = op_def.feed_shape(node) if op_def and op_def.feed_shape else None
    return TensorInfo(name, node.output_dtype(port), shape)


def convert_feed(value: Any, info: TensorInfo) -> Array:
    try:
        array = _convert(value, as_dtype(info.dtype) if info.dtype else None)
    except (Error, TypeError, ValueError, OverflowError) as error:
        raise Error(f"Cannot feed '{info.name}', which takes {info.dtype}: {error}") from None
    if info.shape is not None and not info.shape.admits(array.shape):
        hint = " Add a batch axis: x[None]." if info.shape.admits((1, *array.shape)) else ""
        raise Error(f"'{info.name}' takes the shape {info.shape}, and was fed {array.shape}.{hint}")
    return array


def _convert(value: Any, dtype: NumpyType | None) -> Array:
    if dtype is not None and dtype == OBJECT:
        return _strings(value)
    array = np.asarray(value)
    if array.dtype == dtype:
        return array
    if dtype is None and array.dtype.kind in "OSUT":
        return _strings(value)
    if array.dtype.kind == "O" and all(isinstance(item, int | float) for item in array.flat):
        array = np.array(array.tolist(), None if array.size else dtype)
    if array.dtype.kind not in "biuc" and not is_float(array.dtype):
        raise Error(f"it was given {type(value).__name__} data that is not numbers it can hold.")
    if dtype is None:
        return array.astype(array.dtype.newbyteorder("="), copy=False)
    with np.errstate(all="ignore"):
        converted = (array.real if dtype.kind != "c" else array).astype(dtype)
        if dtype.kind in "biu":
            kept = (converted == array) & (converted.astype(array.dtype) == array)
        else:  # rounding is what a float is for; overflow, or a dropped imaginary part, is loss
            kept = np.isfinite(converted) == np.isfinite(array)
            if array.dtype.kind == "c" and dtype.kind != "c":
                kept &= array.imag == 0
    if not kept.all():
        lost = array.flat[np.argmin(kept)]
        raise Error(f"the value {lost} would change. Round or clip it yourself if you mean that.")
    return converted


def _strings(value: Any) -> Array:
    array = np.array(bytes(value) if isinstance(value, bytearray | memoryview) else value, object)
    for position, item in enumerate(array.flat):
        if not isinstance(item, str | bytes):
            raise Error(f"it was given {item!r}, which is neither bytes nor str.")
        array.flat[position] = item.encode() if isinstance(item, str) else bytes(item)
    return array
