"""Tensors that a session keeps between runs, on the device, under a name that the caller holds."""

from __future__ import annotations

import os

import numpy as np

import tensorplug as tp
from tensorplug import DType, NodeClass, as_dtype
from tensorplug.lowering import Handle, runtime_op


def _kept(run: tp.Run) -> dict[bytes, Handle]:
    return run.resource("session tensors", dict)


def _name(run: tp.Run, handle: Handle) -> bytes:
    name: bytes = np.asarray(run.to_host(handle)).item() if not handle.shape else b""
    if name not in _kept(run):
        raise tp.Error(f"this session keeps no tensor {name!r}: it was deleted, or never made.")
    return name


@runtime_op(
    "GetSessionHandle",
    inputs=["value"],
    outputs=["handle: string"],
    node_class=NodeClass.GET_SESSION_HANDLE,
)
@runtime_op(
    "GetSessionHandleV2",
    inputs=["value"],
    outputs=["handle: resource"],
    node_class=NodeClass.GET_SESSION_HANDLE,
)
def keep(run: tp.Run, value: Handle, *, node: tp.Node) -> bytes:
    # Not a count, or a handle from another session would find some other tensor.
    name = f"{node.name};{os.urandom(8).hex()}".encode(errors="surrogateescape")
    _kept(run)[name] = run.carry(value, None)
    return name


@runtime_op(
    "GetSessionTensor",
    inputs=["handle: string"],
    outputs=["value: dtype"],
    node_class=NodeClass.GET_SESSION_TENSOR,
)
def fetch(run: tp.Run, handle: Handle, *, dtype: DType) -> Handle:
    value = _kept(run)[_name(run, handle)]
    if value.dtype != as_dtype(dtype):
        raise tp.Error(f"the kept tensor is {value.dtype}, and not {dtype}.")
    return value


@runtime_op(
    "DeleteSessionTensor", inputs=["handle: string"], node_class=NodeClass.DELETE_SESSION_TENSOR
)
def delete(run: tp.Run, handle: Handle) -> None:
    del _kept(run)[_name(run, handle)]
