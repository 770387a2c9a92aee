"""TensorFlow 1's arrays of tensors: resources that are written once and changed in place.

The `flow` scalars carry nothing. Their edges put reads after writes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

import tensorplug as tp
from tensorplug import DType, Shape, as_dtype
from tensorplug.lowering import Handle, runtime_op

from ..elements import (
    admitted,
    blank,
    checked_length,
    concatenated,
    integer,
    integers,
    merged,
    split,
    stacked,
    unstacked,
)

F = TypeVar("F", bound=Callable[..., Any])
_FLOW_IN, _FLOW_OUT = "flow_in: float32", "flow_out: float32"
_CLEARED = object()


class TensorArray(tp.Opaque):
    def __init__(
        self, size: int, dtype: DType, shape: Shape | None, grows: bool, clears: bool, alike: bool
    ) -> None:
        self.items: list[Handle] = [None] * checked_length(size)
        self.element_dtype, self.element_shape = as_dtype(dtype), shape
        self.grows, self.clears, self.alike = grows, clears, alike
        self.is_closed = False

    def _check_index(self, index: int) -> None:
        if not 0 <= index < len(self.items):
            raise tp.Error(f"index {index} is not in an array of {len(self.items)} elements.")

    def write(self, run: tp.Run, index: int, element: Handle) -> None:
        if self.grows and index >= len(self.items):
            self.items += [None] * (checked_length(index + 1) - len(self.items))
        self._check_index(index)
        if self.items[index] is not None:
            raise tp.Error(f"element {index} has been written or read, and cannot be written now.")
        self.items[index] = admitted(run, element, self.element_dtype, self.element_shape)
        if self.alike:
            self.element_shape = merged(self.element_shape, element.shape)

    def read(self, index: int) -> Handle:
        self._check_index(index)
        element = self.items[index]
        if element is _CLEARED:
            raise tp.Error(f"element {index} was cleared when first read (see clear_after_read).")
        if element is None:
            element = blank(self.element_shape, self.element_dtype)
        self.items[index] = _CLEARED if self.clears else element
        return element


def _array(run: tp.Run, handle: Handle, dtype: DType | None = None) -> TensorArray:
    held = run.to_host(handle)
    if not isinstance(held, TensorArray):
        raise tp.Error("its first input must be a tensor array.")
    if held.is_closed:
        raise tp.Error("the array has been closed.")
    if dtype is not None and as_dtype(dtype) != held.element_dtype:
        raise tp.Error(f"the array holds {held.element_dtype}, and not {dtype}.")
    return held


def _method(name: str, inputs: Sequence[str], outputs: Sequence[str]) -> Callable[[F], F]:
    """Define both versions of an op. They differ only in the type of the handle."""
    old = runtime_op(f"TensorArray{name}V2", inputs=["handle: string", *inputs], outputs=outputs)
    new = runtime_op(f"TensorArray{name}V3", inputs=["handle: resource", *inputs], outputs=outputs)
    return lambda function: new(old(function))


@runtime_op("TensorArrayV2", inputs=["size: int32"], outputs=["handle: string"])
def create_v2(
    run: tp.Run,
    size: Handle,
    *,
    dtype: DType,
    element_shape: Shape | None = None,
    dynamic_size: bool = False,
    clear_after_read: bool = True,
) -> TensorArray:
    count = integer(run, size, "size")
    return TensorArray(count, dtype, element_shape, dynamic_size, clear_after_read, False)


@runtime_op("TensorArrayV3", inputs=["size: int32"], outputs=["handle: resource", "flow: float32"])
def create(
    run: tp.Run,
    size: Handle,
    *,
    dtype: DType,
    element_shape: Shape | None = None,
    dynamic_size: bool = False,
    clear_after_read: bool = True,
    identical_element_shapes: bool = False,
) -> tuple[TensorArray, tp.Array]:
    flags = (dynamic_size, clear_after_read, identical_element_shapes)
    array = TensorArray(integer(run, size, "size"), dtype, element_shape, *flags)
    return array, np.zeros((), np.float32)


@_method("Write", ["index: int32", "value", _FLOW_IN], [_FLOW_OUT])
def write(run: tp.Run, handle: Handle, index: Handle, value: Handle, flow: Handle) -> Handle:
    _array(run, handle).write(run, integer(run, index, "index"), value)
    return flow


@_method("Read", ["index: int32", _FLOW_IN], ["value: dtype"])
def read(run: tp.Run, handle: Handle, index: Handle, flow: Handle, *, dtype: DType) -> Handle:
    return _array(run, handle, dtype).read(integer(run, index, "index"))


@_method("Size", [_FLOW_IN], ["size: int32"])
def size(run: tp.Run, handle: Handle, flow: Handle) -> tp.Array:
    return np.array(len(_array(run, handle).items), np.int32)


@_method("Close", [], [])
def close(run: tp.Run, handle: Handle) -> None:
    array = _array(run, handle)
    array.items, array.is_closed = [], True


@_method("Gather", ["indices: int32", _FLOW_IN], ["value: dtype"])
def gather(
    run: tp.Run,
    handle: Handle,
    indices: Handle,
    flow: Handle,
    *,
    dtype: DType,
    element_shape: Shape | None = None,
) -> Handle:
    array = _array(run, handle, dtype)
    array.element_shape = merged(array.element_shape, element_shape)
    picked = [array.read(index) for index in integers(run, indices, "indices")]
    return stacked(run, picked, array.element_dtype, element_shape)


@_method("Scatter", ["indices: int32", "value", _FLOW_IN], [_FLOW_OUT])
def scatter(run: tp.Run, handle: Handle, indices: Handle, value: Handle, flow: Handle) -> Handle:
    array, positions = _array(run, handle), integers(run, indices, "indices")
    if value.shape[:1] != (len(positions),):
        raise tp.Error(f"has {len(positions)} indices for a value of the shape {value.shape}.")
    for index, row in zip(positions, unstacked(run, value), strict=True):
        array.write(run, index, row)
    return flow


@_method("Concat", [_FLOW_IN], ["value: dtype", "lengths: int64"])
def concat(
    run: tp.Run,
    handle: Handle,
    flow: Handle,
    *,
    dtype: DType,
    element_shape_except0: Shape | None = None,
) -> tuple[Handle, tp.Array]:
    array = _array(run, handle, dtype)
    parts = [array.read(index) for index in range(len(array.items))]
    return concatenated(run, parts, array.element_dtype, element_shape_except0)


@_method("Split", ["value", "lengths: int64", _FLOW_IN], [_FLOW_OUT])
def split_into(run: tp.Run, handle: Handle, value: Handle, lengths: Handle, flow: Handle) -> Handle:
    array, parts = _array(run, handle), split(run, value, integers(run, lengths, "lengths"))
    if len(parts) < len(array.items) or (len(parts) > len(array.items) and not array.grows):
        raise tp.Error(f"has {len(parts)} lengths for an array of {len(array.items)} elements.")
    for index, part in enumerate(parts):
        array.write(run, index, part)
    return flow
