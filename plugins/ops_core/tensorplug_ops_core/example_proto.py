"""Examples, in a descriptor pool of their own so that TensorFlow's can be loaded too."""

from __future__ import annotations

from functools import cache
from typing import Any, TypeAlias

import tensorplug as tp

from .bytestrings import quoted

Feature: TypeAlias = tuple[str, Any]
"""The name of a type, and values of it."""


@cache
def _classes() -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    field = descriptor_pb2.FieldDescriptorProto
    one, many = field.LABEL_OPTIONAL, field.LABEL_REPEATED
    file = descriptor_pb2.FileDescriptorProto(name="example.proto", syntax="proto3")
    feature = file.message_type.add(name="Feature")
    feature.oneof_decl.add(name="kind")
    kinds = {"string": field.TYPE_BYTES, "float32": field.TYPE_FLOAT, "int64": field.TYPE_INT64}
    for number, (name, kind) in enumerate(kinds.items(), 1):
        values = file.message_type.add(name=f"List{number}")
        values.field.add(name="value", number=1, label=many, type=kind)
        feature.field.add(name=name, number=number, type_name=values.name, oneof_index=0, label=one)

    def wrapper(name: str, inner: str, number: int = 1, label: int = many) -> None:
        message = file.message_type.add(name=name)
        message.field.add(name="held", number=number, label=label, type_name=inner)

    wrapper("FeatureList", "Feature")
    for name, value, number in (("Example", "Feature", 1), ("SequenceExample", "FeatureList", 2)):
        # On the wire a map is a list of entries. As one, its keys need not be UTF-8.
        entry = file.message_type.add(name=f"{value}Entry")
        entry.field.add(name="key", number=1, label=one, type=field.TYPE_BYTES)
        entry.field.add(name="value", number=2, label=one, type_name=value)
        wrapper(f"{value}Map", entry.name)
        wrapper(name, f"{value}Map", number, one)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    messages = pool.FindFileByName(file.name).message_types_by_name
    return {name: message_factory.GetMessageClass(found) for name, found in messages.items()}


def _entries(name: str, serialized: bytes) -> dict[bytes, Any]:
    from google.protobuf.message import DecodeError

    try:
        example = _classes()[name].FromString(serialized)
    except DecodeError:
        raise tp.Error(f"{quoted(serialized)} is not a serialized tf.train.{name}.") from None
    return {entry.key: entry.value for entry in example.held.held}


def _typed(feature: Any) -> Feature | None:
    kind = feature.WhichOneof("kind")
    return (kind, getattr(feature, kind).value) if kind else None


def read_example(serialized: bytes) -> dict[bytes, Feature]:
    """Return each feature that has a type."""
    entries = _entries("Example", serialized)
    return {key: typed for key, feature in entries.items() if (typed := _typed(feature))}


def read_feature_lists(serialized: bytes) -> dict[bytes, list[Feature | None]]:
    entries = _entries("SequenceExample", serialized)
    return {key: list(map(_typed, steps.held)) for key, steps in entries.items()}
