"""A builder for each primitive. It takes the backend, the operands' specs and the parameters.

It runs once for each plan, and returns the function that runs each time.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tensorplug import TensorSpec
from tensorplug.primitives import Expr, identity_of

from .backend import DTYPES, TorchBackend
from .expressions import compile_expression

BUILDERS: dict[str, Callable[..., Any]] = {}


def builder(function: Callable[..., Any]) -> Callable[..., Any]:
    BUILDERS[function.__name__.removeprefix("build_")] = function
    return function


def _padded(x: Tensor, pads: Any, value: Any = 0) -> Tensor:
    """`pads` is for the last axes, in order. torch wants them backwards."""
    flat = [width for pair in reversed(pads) for width in pair]
    return functional.pad(x, flat, value=value) if any(flat) else x


@builder
def build_map(backend: TorchBackend, *specs: TensorSpec, expr: Expr) -> Any:
    return compile_expression(backend, expr)


@builder
def build_reshape(backend: TorchBackend, spec: TensorSpec, *, shape: Any) -> Any:
    return lambda x: x.reshape(shape)


@builder
def build_view(
    backend: TorchBackend, spec: TensorSpec, *, shape: Any, axes: Any, starts: Any, steps: Any
) -> Any:
    # torch has no negative strides: go forwards from the other end, and flip.
    flips = [d for d, step in enumerate(steps) if step < 0 and axes[d] is not None]
    first = list(starts)
    for d in flips:
        first[axes[d]] += (shape[d] - 1) * steps[d]

    def run(x: Tensor) -> Tensor:
        strides = [
            0 if a is None else x.stride(a) * abs(s) for a, s in zip(axes, steps, strict=True)
        ]
        offset = x.storage_offset() + sum(i * x.stride(a) for a, i in enumerate(first))
        seen = x.as_strided(shape, strides, offset)
        return seen.flip(flips) if flips else seen

    return run


@builder
def build_concat(backend: TorchBackend, *specs: TensorSpec, axis: int) -> Any:
    return lambda *parts: torch.cat(parts, axis)


@builder
def build_pad(backend: TorchBackend, spec: TensorSpec, fill: TensorSpec, *, pads: Any) -> Any:
    sides = list(zip(spec.shape, pads, strict=True))
    shape = [before + size + after for size, (before, after) in sides]
    inside = tuple(slice(before, before + size) for size, (before, _) in sides)

    def run(x: Tensor, value: Tensor) -> Tensor:
        result = value.expand(shape).clone()
        result[inside] = x
        return result

    return run


@builder
def build_bitcast(backend: TorchBackend, spec: TensorSpec, *, dtype: np.dtype[Any]) -> Any:
    old, new = spec.dtype.itemsize, dtype.itemsize
    shape = spec.shape[:-1] if old < new else (*spec.shape, old // new) if old > new else spec.shape
    packed = torch.contiguous_format
    return lambda x: x.reshape(-1).clone(memory_format=packed).view(DTYPES[dtype]).reshape(shape)


@builder
def build_reduce(backend: TorchBackend, spec: TensorSpec, *, op: str, axis: int) -> Any:
    function = {"sum": torch.sum, "prod": torch.prod, "max": torch.amax, "min": torch.amin}[op]
    return lambda x: function(x, axis).to(x.dtype)


@builder
def build_arg_reduce(backend: TorchBackend, spec: TensorSpec, *, op: str, axis: int) -> Any:
    function, worst = torch.argmax if op == "max" else torch.argmin, identity_of(op, spec.dtype)
    if spec.dtype.kind == "f":
        return lambda x: function(torch.where(x.isnan(), worst, x), axis).int()
    return lambda x: function(x.long(), axis).int()


@builder
def build_scan(backend: TorchBackend, spec: TensorSpec, *, op: str, axis: int) -> Any:
    function = torch.cumsum if op == "sum" else torch.cumprod
    return lambda x: function(x, axis).to(x.dtype)


@builder
def build_top_k(backend: TorchBackend, spec: TensorSpec, *, k: int) -> Any:
    # torch.topk puts equal values in any order.
    return lambda x: x.argsort(dim=-1, descending=True, stable=True)[..., :k].int()


@builder
def build_fft(backend: TorchBackend, spec: TensorSpec, *, inverse: bool) -> Any:
    return torch.fft.ifft if inverse else torch.fft.fft


@builder
def build_gather(
    backend: TorchBackend, spec: TensorSpec, picks: TensorSpec, *, axis: int, batch_dims: int
) -> Any:
    batch, size = int(np.prod(spec.shape[:batch_dims])), spec.shape[axis]
    between = int(np.prod(spec.shape[batch_dims:axis]))
    shape = spec.shape[:axis] + picks.shape[batch_dims:] + spec.shape[axis + 1 :]

    def run(x: Tensor, indices: Tensor) -> Tensor:
        positions = indices.long().clamp(0, size - 1).reshape(batch, 1, -1, 1)
        return x.reshape(batch, between, size, -1).take_along_dim(positions, 2).reshape(shape)

    return run


@builder
def build_scatter(backend: TorchBackend, spec: TensorSpec, *others: TensorSpec, op: str) -> Any:
    if op != "set" and spec.dtype.kind in "bc":
        return NotImplemented
    rows = spec.shape[0]

    def run(x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
        # Updates for rows that do not exist go to a spare row at the end.
        targets = torch.where((indices < 0) | (indices >= rows), rows, indices).long()
        if op == "set":
            order = torch.arange(len(targets), device=x.device)
            last = order.new_full((rows + 1,), -1).scatter_reduce(0, targets, order, "amax")[:rows]
            return torch.where(last[:, None] < 0, x, updates[last])
        how, places = (
            {"max": "amax", "min": "amin"}.get(op, op),
            targets[:, None].expand_as(updates),
        )
        return torch.cat([x, x[:1]]).scatter_reduce(0, places, updates, how)[:rows]

    return run


@builder
def build_resize(backend: TorchBackend, spec: TensorSpec, *tables: TensorSpec, axis: int) -> Any:
    spread = (*tables[0].shape, *[1] * (spec.ndim - axis - 1))

    def run(x: Tensor, indices: Tensor, weights: Tensor) -> Tensor:
        taps = x.index_select(axis, indices.clamp(0, spec.shape[axis] - 1).reshape(-1))
        return (
            (taps.unflatten(axis, spread[:2]) * weights.reshape(spread)).sum(axis + 1).to(x.dtype)
        )

    return run


@builder
def build_matmul(
    backend: TorchBackend,
    *specs: TensorSpec,
    transpose_a: bool,
    transpose_b: bool,
    epilogue: Expr | None = None,
) -> Any:
    finish = compile_expression(backend, epilogue)
    return lambda a, b, *extras: finish(
        (a.mT if transpose_a else a) @ (b.mT if transpose_b else b), *extras
    )


@builder
def build_conv(
    backend: TorchBackend,
    *specs: TensorSpec,
    strides: Any,
    dilations: Any,
    pads: Any,
    groups: int,
    epilogue: Expr | None = None,
) -> Any:
    if specs[0].dtype.kind != "f":
        return NotImplemented
    finish = compile_expression(backend, epilogue)

    def run(x: Tensor, w: Tensor, *extras: Tensor) -> Tensor:
        image, filters = _padded(x.permute(0, 3, 1, 2), pads), w.permute(3, 2, 0, 1).contiguous()
        result = functional.conv2d(image, filters, None, strides, 0, dilations, groups)
        return finish(result.permute(0, 2, 3, 1), *extras)

    return run


@builder
def build_pool(
    backend: TorchBackend, spec: TensorSpec, *, op: str, window: Any, strides: Any, pads: Any
) -> Any:
    if spec.dtype.kind != "f":
        return NotImplemented

    def run(x: Tensor) -> Tensor:
        image = _padded(x.permute(0, 3, 1, 2), pads, identity_of(op, spec.dtype))
        if op == "max":
            return functional.max_pool2d(image, window, strides).permute(0, 2, 3, 1)
        return functional.avg_pool2d(image, window, strides, divisor_override=1).permute(0, 2, 3, 1)

    return run
