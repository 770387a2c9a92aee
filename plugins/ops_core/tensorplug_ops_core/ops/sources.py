"""Where tensors come from, and the ops that hand them on unchanged."""

from __future__ import annotations

import numpy as np

import tensorplug as tp
from tensorplug import Array, DType, NodeClass, Shape
from tensorplug.lowering import Value, constant, op

_SCALAR_SHAPES_SINCE = 22  # before this producer version, an empty shape meant an unknown one


def _declared_shape(node: tp.Node) -> Shape | None:
    shape: Shape | None = node.attr("shape")
    is_legacy = node.op == "Placeholder" and node.graph.versions.producer < _SCALAR_SHAPES_SINCE
    return None if is_legacy and not shape else shape


@op(["Const", "HostConst"], outputs=["output: dtype"], node_class=NodeClass.CONSTANT)
def const(*, value: Array, node: tp.Node) -> Value:
    dtype = node.attrs.get("dtype")
    if DType.of(dtype or np.asarray(value).dtype) != "string":
        return constant(value, dtype)
    strings = np.asarray(value, object)
    if any(isinstance(item, str) for item in strings.flat):
        encoded = [item.encode() if isinstance(item, str) else item for item in strings.flat]
        strings = np.array(encoded, object).reshape(strings.shape)
    return constant(strings)


@op(["Placeholder", "PlaceholderV2"], outputs=["output: dtype"], feed_shape=_declared_shape)
def placeholder(*, dtype: DType, shape: Shape | None = None) -> Value:
    sized = "" if shape is None else f" of shape {shape}"
    raise tp.Error(f"the outputs need this input, and it was not fed. Feed it {dtype}{sized}.")


@op(
    "PlaceholderWithDefault",
    inputs=["input: dtype"],
    outputs=["output: dtype"],
    feed_shape=_declared_shape,
)
def placeholder_with_default(x: Value, *, shape: Shape | None = None) -> Value:
    return x


@op("Identity", inputs=["input"], outputs=["output"], node_class=NodeClass.IDENTITY)
@op(
    "RefIdentity",
    inputs=["input: ref(T)"],
    outputs=["output: ref(T)"],
    node_class=NodeClass.IDENTITY,
)
@op(["Snapshot", "StopGradient", "PreventGradient"], inputs=["input"], outputs=["output"])
def identity(x: Value) -> Value:
    return x


@op("IdentityN", inputs=["input: list(T)"], outputs=["output: list(T)"])
def identity_n(values: list[Value]) -> list[Value]:
    return values
