"""The `Example` message, in a descriptor pool of its own so that TensorFlow's can be loaded too."""

from __future__ import annotations

from functools import cache
from typing import Any

import tensorplug as tp

from .bytestrings import quoted


@cache
def _example_class() -> Any:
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
    # On the wire a map is a list of entries. As one, its keys need not be UTF-8.
    entry = file.message_type.add(name="Entry")
    entry.field.add(name="key", number=1, label=one, type=field.TYPE_BYTES)
    entry.field.add(name="value", number=2, label=one, type_name="Feature")
    features = file.message_type.add(name="Features")
    features.field.add(name="feature", number=1, label=many, type_name="Entry")
    example = file.message_type.add(name="Example")
    example.field.add(name="features", number=1, label=one, type_name="Features")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))


def read_example(serialized: bytes) -> dict[bytes, tuple[str, Any]]:
    """Return the type's name and the values of each feature that has a type."""
    from google.protobuf.message import DecodeError

    try:
        example = _example_class().FromString(serialized)
    except DecodeError:
        raise tp.Error(f"{quoted(serialized)} is not a serialized tf.train.Example.") from None
    latest = {entry.key: entry.value for entry in example.features.feature}
    return {
        key: (kind, getattr(feature, kind).value)
        for key, feature in latest.items()
        if (kind := feature.WhichOneof("kind"))
    }
