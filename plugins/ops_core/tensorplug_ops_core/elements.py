"""Cutting a tensor into elements and joining them again, for lists and arrays of tensors.

These work on handles while a plan runs. Host arrays stay on the host, and the rest on the device.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

import tensorplug as tp
from tensorplug import Shape
from tensorplug.lowering import Handle, Value, concat, gather, reshape

_MOST_JOINED = 8  # a device binds few operands at once, and each count is a plan


def integer(run: tp.Run, handle: Handle, name: str) -> int:
    value = run.to_host(handle)
    if value.shape not in ((), (1,)) or value.dtype.kind not in "iu":
        raise tp.Error(f"{name} must be one integer, not {value.dtype} {value.shape}.")
    number: int = value.item()
    return number


def integers(run: tp.Run, handle: Handle, name: str) -> list[int]:
    value = run.to_host(handle)
    if len(value.shape) != 1 or value.dtype.kind not in "iu":
        raise tp.Error(f"{name} must be a vector of integers, not {value.dtype} {value.shape}.")
    numbers: list[int] = value.tolist()
    return numbers


def checked_length(count: int) -> int:
    if count < 0:
        raise tp.Error(f"cannot hold {count} elements.")
    tp.Limits.current().check_tensor((count,), np.dtype(object))
    return count


def merged(known: Shape | None, other: Sequence[int | None] | None) -> Shape | None:
    """Return all that two partly known shapes say of the same elements."""
    if other is None or known == other:
        return known
    if known is None:
        return Shape(other)
    pairs = list(zip(known, other, strict=False))
    if len(known) != len(other) or any(None not in (a, b) and a != b for a, b in pairs):
        raise tp.Error(f"its elements have the shape {tuple(known)}, and not {tuple(other)}.")
    return Shape(b if a is None else a for a, b in pairs)


def is_complete(shape: Shape | None) -> bool:
    return shape is not None and None not in shape


def admitted(run: tp.Run, element: Handle, dtype: np.dtype[Any], shape: Shape | None) -> Handle:
    """Check an element on its way in. A constant stops being one, or each would get a plan."""
    if element.dtype != dtype:
        raise tp.Error(f"its elements are {dtype}, and not {element.dtype}.")
    if shape is not None and shape != element.shape and not shape.admits(element.shape):
        merged(shape, element.shape)
    return run.carry(element, None)


def blank(shape: Sequence[int | None] | None, dtype: np.dtype[Any]) -> tp.Array:
    """Return what an element that was never set reads as."""
    sizes = [size for size in shape or () if size is not None]
    if shape is None or len(sizes) < len(shape):
        known = "unknown" if shape is None else f"only known as {tuple(shape)}"
        raise tp.Error(f"needs the shape of an element that was never set, and that is {known}.")
    tp.Limits.current().check_tensor(sizes, dtype)
    return np.full(sizes, b"", dtype) if dtype.kind == "O" else np.zeros(sizes, dtype)


def _pick(tensor: Value, rows: Value) -> Value:
    return gather(tensor, rows)


def _stack(*elements: Value) -> Value:
    return concat([reshape(element, (1, *element.shape)) for element in elements], 0)


def _concat(*parts: Value) -> Value:
    return concat(parts, 0)


def _rows(tensor: Handle) -> int:
    if not tensor.shape:
        raise tp.Error("cannot cut a scalar into elements.")
    return checked_length(tensor.shape[0])


def unstacked(run: tp.Run, tensor: Handle) -> list[Handle]:
    rows, tensor = range(_rows(tensor)), run.carry(tensor, None)
    if isinstance(tensor, np.ndarray):
        return [tensor[row, ...] for row in rows]
    return [run.compute(_pick, tensor, np.array(row, np.int32)) for row in rows]


def split(run: tp.Run, tensor: Handle, lengths: Sequence[int]) -> list[Handle]:
    if sum(lengths) != _rows(tensor) or min(lengths, default=0) < 0:
        raise tp.Error(f"the lengths {list(lengths)} do not divide the shape {tensor.shape}.")
    tensor = run.carry(tensor, None)
    spans = [(end - length, end) for length, end in zip(lengths, accumulate(lengths), strict=True)]
    if isinstance(tensor, np.ndarray):
        return [tensor[start:end] for start, end in spans]
    return [run.compute(_pick, tensor, np.arange(*span, dtype=np.int32)) for span in spans]


def _joined(run: tp.Run, parts: Sequence[Handle], shape: tuple[int, ...], join: Any) -> Handle:
    if isinstance(parts[0], tp.Opaque | tp.Constant):
        raise tp.Error("its elements are not tensors, and cannot be joined into one.")
    tp.Limits.current().check_tensor(shape, parts[0].dtype)
    if all(isinstance(part, np.ndarray) for part in parts):
        rows = [part[None] for part in parts] if join is _stack else parts
        return rows[0] if len(rows) == 1 else np.concatenate(rows)
    while len(parts) > 1 or join is _stack:
        starts = range(0, len(parts), _MOST_JOINED)
        parts = [run.compute(join, *parts[start : start + _MOST_JOINED]) for start in starts]
        join = _concat
    return parts[0]


def stacked(
    run: tp.Run, elements: Sequence[Handle], dtype: np.dtype[Any], shape: Shape | None
) -> Handle:
    """Join elements of one shape along a new first axis. None stands for zeros."""
    for found in {element.shape for element in elements if element is not None}:
        shape = merged(shape, found)
    if not elements:
        return blank(None if shape is None else (0, *shape), dtype)
    if any(element is None for element in elements):
        zeros = blank(shape, dtype)
        elements = [zeros if element is None else element for element in elements]
    return _joined(run, elements, (len(elements), *elements[0].shape), _stack)


def concatenated(
    run: tp.Run, elements: Sequence[Handle], dtype: np.dtype[Any], row: Shape | None
) -> tuple[Handle, tp.Array]:
    """Join elements along their first axis, and say how long each was."""
    for found in {element.shape for element in elements}:
        if not found:
            raise tp.Error("cannot concatenate scalars. Stack them instead.")
        row = merged(row, found[1:])
    lengths = np.array([element.shape[0] for element in elements], np.int64)
    if not elements:
        return blank(None if row is None else (0, *row), dtype), lengths
    return _joined(run, elements, (int(lengths.sum()), *elements[0].shape[1:]), _concat), lengths
