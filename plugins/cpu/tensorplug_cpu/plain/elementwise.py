"""`map` and epilogues, a block at a time so that every pass works within the cache."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

import tensorplug as tp
from tensorplug.primitives import Expr, compile_expr

from ..buffers import FLOAT, allocator, dense
from ..weights import laid_out
from .formula import compile_formula

_SMALL = 4096  # elements below which the calls cost more than the passes
_ROW = 8192  # numpy copies shorter rows of a broadcast through a buffer
_ROWS_IN_BLOCK = 4


def _repeated(pattern: tp.Array, length: int) -> tp.Array:
    row = np.empty(length, pattern.dtype)
    row.reshape(-1, pattern.size)[...] = pattern.reshape(-1)
    return row


def _repeats(spec: tp.TensorSpec, shape: tuple[int, ...]) -> bool:
    """Say whether the operand, broadcast and flattened, is itself over and over."""
    own = spec.shape[next((i for i, size in enumerate(spec.shape) if size != 1), spec.ndim) :]
    return own == shape[len(shape) - len(own) :]


def _in_blocks(
    formula: Callable[..., None], shape: tuple[int, ...], specs: Sequence[tp.TensorSpec]
) -> Callable[..., None]:
    """Return the formula as a function that takes rows of the flattened arrays, a few at a time."""
    size = math.prod(shape)
    if size <= _ROW * _ROWS_IN_BLOCK or not all(_repeats(spec, shape) for spec in specs):
        return formula
    period = max([spec.size for spec in specs if spec.size < size], default=1)
    row = -(-_ROW // period) * period
    block = row * max(1, _ROW * _ROWS_IN_BLOCK // row)
    whole = size - size % row
    spans = [(start, min(start + block, whole)) for start in range(0, whole, block)]
    varying = [index for index, spec in enumerate(specs) if spec.size == size]
    patterns = [index for index, spec in enumerate(specs) if 1 < spec.size < size]
    known = {i: laid_out(c, _repeated, row) for i in patterns if (c := specs[i].constant)}

    def run(out: tp.Array, *operands: tp.Array) -> None:
        flat = [dense(x).reshape(-1) for x in operands]
        for index in patterns:
            flat[index] = known[index] if index in known else _repeated(flat[index], row)
        result, parts = out.reshape(-1), flat.copy()
        for start, stop in spans:
            for index in varying:
                parts[index] = flat[index][start:stop].reshape(-1, row)
            formula(result[start:stop].reshape(-1, row), *parts)
        if whole < size:
            formula(
                result[whole:], *[x[whole:] if len(x) == size else x[: size - whole] for x in flat]
            )

    return run


def build_epilogue(
    expr: Expr | None, shape: tuple[int, ...], extras: Sequence[tp.TensorSpec]
) -> Callable[..., tp.Array]:
    """Return `finish(product, *extras)`, which may overwrite the dense float32 product."""
    if expr is None:
        return lambda product: product
    formula = compile_formula(expr, True) if math.prod(shape) >= _SMALL else None
    if formula is None:
        return compile_expr(expr)
    apply = _in_blocks(formula, shape, extras)

    def finish(product: tp.Array, *extras: tp.Array) -> tp.Array:
        apply(product, *extras)
        return product

    return finish


def build_map(params: Mapping[str, Any], specs: Sequence[tp.TensorSpec]) -> Callable[..., tp.Array]:
    expr, result = params["expr"], params["outputs"][0]
    formula = (
        compile_formula(expr, False) if result.size >= _SMALL and result.dtype == FLOAT else None
    )
    if formula is None:
        return compile_expr(expr)
    apply, new = _in_blocks(formula, result.shape, specs), allocator(result.shape)

    def run(*operands: tp.Array) -> tp.Array:
        out = new()
        apply(out, *operands)
        return out

    return run
