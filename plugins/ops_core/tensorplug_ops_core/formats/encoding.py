"""From attribute values to messages."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

import tensorplug as tp

from .tensors import VALUE_FIELDS, UnsupportedTensor
from .type_numbers import number_of

# The first match says which field of an AttrValue holds a value.
_KINDS: list[tuple[Any, str]] = [
    (tp.DType | np.dtype | type, "type"),
    (tp.Shape | None, "shape"),
    (str | bytes, "s"),
    (bool | np.bool_, "b"),
    (int | np.integer, "i"),
    (float | np.floating, "f"),
    (np.ndarray | UnsupportedTensor, "tensor"),
    (tp.FunctionRef, "func"),
    (tp.AttrRef, "placeholder"),
]
# What an op's annotation makes of a value that Python spells ambiguously.
_COERCIONS: dict[str, Any] = {
    "Array": lambda value: value if isinstance(value, UnsupportedTensor) else np.asarray(value),
    "bool": bool,
    "int": int,
    "Sequence[int]": lambda values: [int(value) for value in values],
}


def kind_of(value: Any) -> str:
    for types, kind in _KINDS:
        if isinstance(value, types):
            return kind
    raise tp.Error(f"a file cannot hold a {type(value).__name__}.")


def is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) and not isinstance(value, tp.Shape)


def encode_attributes(entries: Any, given: Mapping[str, Any], kinds: Mapping[str, str]) -> None:
    for key, value in sorted(given.items()):
        try:
            if kinds.get(key) in _COERCIONS and not isinstance(value, tp.AttrRef):
                value = _COERCIONS[kinds[key]](value)
            encode_value(entries.add(key=key).value, value, given.get("dtype"))
        except (tp.Error, TypeError, ValueError, OverflowError) as error:
            raise tp.Error(f"cannot write the attribute '{key}': {error}") from None


def encode_value(message: Any, value: Any, dtype: Any = None) -> None:
    """`dtype` names a tensor's type where its array cannot, as for the quantised types."""
    if not is_list(value):
        kind = kind_of(value)
        if kind in _FILLERS:
            getattr(message, kind).SetInParent()
            _FILLERS[kind](getattr(message, kind), value, dtype)
        else:
            setattr(message, kind, _scalar(kind, value))
        return
    message.list.SetInParent()
    kinds = [kind_of(item) for item in value]
    if set(kinds) == {"i", "f"}:
        kinds = ["f"] * len(kinds)
    if len(set(kinds)) > 1 or "placeholder" in kinds:
        raise tp.Error("a list must hold values of one kind.")
    for kind, item in zip(kinds, value, strict=True):
        if kind in _FILLERS:
            _FILLERS[kind](getattr(message.list, kind).add(), item, None)
        else:
            getattr(message.list, kind).append(_scalar(kind, item))


def _scalar(kind: str, value: Any) -> Any:
    match kind:
        case "type":
            return number_of(tp.DType.of(value))
        case "s":
            return _as_bytes(value)
        case "placeholder":
            return value.name
    return {"b": bool, "i": int, "f": float}[kind](value)


def _as_bytes(value: Any) -> bytes:
    if not isinstance(value, str | bytes):
        raise tp.Error(f"{value!r} is not a string.")
    return value.encode("utf-8", "surrogateescape") if isinstance(value, str) else bytes(value)


def _fill_shape(message: Any, shape: Any, _: Any = None) -> None:
    message.unknown_rank = shape is None
    for size in shape or ():
        message.dim.add(size=-1 if size is None else size)


def _fill_function(message: Any, function: tp.FunctionRef, _: Any) -> None:
    message.name = function.name
    encode_attributes(message.attr, function.attrs, {})


def _fill_tensor(message: Any, array: tp.Array | UnsupportedTensor, declared: Any) -> None:
    if isinstance(array, UnsupportedTensor):
        message.MergeFromString(array.serialized)
        return
    dtype = tp.DType.of(array.dtype)
    message.dtype = number_of(declared if declared == f"q{dtype}" else dtype)
    _fill_shape(message.tensor_shape, array.shape)
    field = VALUE_FIELDS[dtype][0]
    flat = array.reshape(-1) if any(array.strides) else array[(slice(1),) * array.ndim + (...,)]
    flat = flat.ravel()  # one value stands for a whole tensor that repeats it
    if dtype == "string":
        message.string_val.extend(map(_as_bytes, flat.tolist()))
    elif flat.size != 1:
        message.tensor_content = flat.astype(tp.as_dtype(dtype), copy=False).tobytes()
    else:
        flat = flat.astype(tp.as_dtype(dtype))
        as_listed = np.dtype(np.uint16) if field == "half_val" else flat.real.dtype
        getattr(message, field).extend(flat.view(as_listed).tolist())


_FILLERS: dict[str, Any] = {"shape": _fill_shape, "func": _fill_function, "tensor": _fill_tensor}
