"""String tensors, which are object arrays of `bytes`, and lowering work on each element."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import tensorplug as tp
from tensorplug import Array, TensorSpec
from tensorplug.lowering import Value, host_call

STRINGS = "strings"
STRING = np.dtype(object)


def as_bytes(attribute: str) -> bytes:
    return attribute.encode("utf-8", "surrogateescape")


def quoted(text: bytes) -> str:
    """Show a string in a message, however long it is."""
    return repr(text[:60].decode(errors="replace")) + ("..." if len(text) > 60 else "")


def string_vector(items: Sequence[bytes]) -> Array:
    return np.fromiter(items, STRING, len(items))


def string_list(x: Array, what: str = "its input") -> list[bytes]:
    require_strings(x, what)
    items: list[bytes] = x.ravel().tolist()
    return items


def one_string(x: Array, what: str) -> bytes:
    if x.size != 1 or x.ndim > 1:
        raise tp.Error(f"{what} must be one string, and has the shape {x.shape}.")
    return string_list(x, what)[0]


def require_strings(x: Value | Array, what: str = "its input") -> None:
    if x.dtype != STRING:
        raise tp.Error(f"{what} must be strings, not {x.dtype}.")


def check_length(length: int) -> None:
    """Refuse to build strings that take this many bytes in all, if that is over the limit."""
    tp.Limits.current().check("max_tensor_bytes", length, "the size in bytes of its strings")


def map_strings(function: Callable[[Any], Any], x: Value, dtype: Any = STRING) -> Value:
    """Lower `function` of each element of `x`."""
    held = tp.as_dtype(dtype)

    def each(array: Array) -> Array:
        results = map(function, array.ravel().tolist())
        return np.fromiter(results, held, array.size).reshape(array.shape)

    return host_call(each, x, role=STRINGS, outputs=[TensorSpec(x.shape, held)])[0]
