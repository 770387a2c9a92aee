"""Ops that put a tensor's elements in another order, or repeat them."""

from __future__ import annotations

from collections.abc import Collection

import tensorplug as tp
from tensorplug.lowering import (
    Value,
    broadcast_to,
    cast,
    elementwise,
    gather,
    index,
    normalize_axis,
    op,
    reshape,
    transpose,
    view,
    where,
)

from ..arguments import checked_indices, int_vector, iota, require_least_rank


@op("Transpose", inputs=["x", "perm: Tperm"], outputs=["y"])
def transpose_op(x: Value, perm: Value) -> Value:
    order = int_vector(perm, "perm", x.ndim)
    return transpose(x, [normalize_axis(axis, x.ndim) for axis in order])


@op("ConjugateTranspose", inputs=["x", "perm: Tperm"], outputs=["y"])
def conjugate_transpose(x: Value, perm: Value) -> Value:
    if x.dtype.kind == "c":
        x = elementwise("complex", elementwise("real", x), -elementwise("imag", x))
    return transpose_op(x, perm)


def _flip(x: Value, axes: Collection[int]) -> Value:
    return index(x, *[slice(None, None, -1 if axis in axes else 1) for axis in range(x.ndim)])


@op("Reverse", inputs=["tensor", "dims: bool"], outputs=["output"])
def reverse(x: Value, dims: Value) -> Value:
    return _flip(x, [axis for axis, flag in enumerate(int_vector(dims, "dims", x.ndim)) if flag])


@op("ReverseV2", inputs=["tensor", "axis: Tidx"], outputs=["output"])
def reverse_v2(x: Value, axis: Value) -> Value:
    if x.ndim == 0:
        return x
    axes = [normalize_axis(a, x.ndim) for a in int_vector(axis, "axis")]
    if len(set(axes)) < len(axes):
        raise tp.Error(f"an axis is named twice in {axis.ints()}.")
    return _flip(x, axes)


@op("ReverseSequence", inputs=["input", "seq_lengths: Tlen"], outputs=["output"])
def reverse_sequence(x: Value, seq_lengths: Value, *, seq_dim: int, batch_dim: int = 0) -> Value:
    if seq_dim == batch_dim or not (0 <= seq_dim < x.ndim and 0 <= batch_dim < x.ndim):
        raise tp.Error(
            f"seq_dim {seq_dim} and batch_dim {batch_dim} must be two axes of {x.shape}."
        )
    batch, longest = x.shape[batch_dim], x.shape[seq_dim]
    if seq_lengths.shape != (batch,):
        raise tp.Error(f"seq_lengths must have the shape {(batch,)}, not {seq_lengths.shape}.")
    lengths = reshape(checked_indices(seq_lengths, longest + 1, "sequence length"), (batch, 1))
    steps = iota(longest)
    sources = where(steps < lengths, lengths - 1 - steps, steps)
    order = [batch_dim, *[axis for axis in range(x.ndim) if axis != batch_dim]]
    flipped = gather(transpose(x, order), sources, order.index(seq_dim), batch_dims=1)
    return transpose(flipped, [order.index(axis) for axis in range(x.ndim)])


@op("Roll", inputs=["input", "shift: Tshift", "axis: Taxis"], outputs=["output"])
def roll(x: Value, shift: Value, axis: Value) -> Value:
    require_least_rank(x, 1, "input")
    if shift.shape != axis.shape:
        raise tp.Error(f"shift {shift.shape} and axis {axis.shape} must have the same shape.")
    shifts = reshape(shift, (shift.size,))
    for at, along in enumerate(int_vector(axis, "axis")):
        size = x.shape[normalize_axis(along, x.ndim)]
        if size > 1:
            distance = cast(index(shifts, at) % size, "int32")
            x = gather(x, (iota(size) + (size - distance)) % size, along)
    return x


@op("Tile", inputs=["input", "multiples: Tmultiples"], outputs=["output"])
def tile(x: Value, multiples: Value) -> Value:
    counts = int_vector(multiples, "multiples", x.ndim, least=0)
    walks: list[tuple[int, int | None]] = []
    for axis, (count, size) in enumerate(zip(counts, x.shape, strict=True)):
        walks += [walk for walk in ((count, None), (size, axis)) if walk[0] != 1]
    repeated = view(x, [size for size, _ in walks], [axis for _, axis in walks])
    return reshape(repeated, [count * size for count, size in zip(counts, x.shape, strict=True)])


@op("BroadcastTo", inputs=["input", "shape: Tidx"], outputs=["output"])
def broadcast_to_op(x: Value, shape: Value) -> Value:
    return broadcast_to(x, int_vector(shape, "shape", least=0))
