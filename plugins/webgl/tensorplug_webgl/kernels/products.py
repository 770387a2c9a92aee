"""What `conv` and `matmul` share: separate epilogues, long sums and complex operands."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import tensorplug as tp
from tensorplug.primitives import Expr

from ..launch import Target
from ..records import ComplexRecord
from ..tuning import MOST_STEPS
from .elementwise import build_binary, build_map
from .planes import Run, plane


def then(product: Run, rest: Run) -> Run:
    """Give the product of the first two operands, and the other operands, to `rest`."""
    return lambda a, b, *extras: rest(product(a, b), *extras)


def with_epilogue(
    target: Target,
    product: Run,
    result: tp.TensorSpec,
    extras: Sequence[tp.TensorSpec],
    expr: Expr | None,
) -> Run:
    """Apply an epilogue in a pass of its own."""
    if expr is None:
        return product
    return then(product, build_map(target, result, result, *extras, expr=expr))


def in_passes(target: Target, result: tp.TensorSpec, steps: int, making: Callable[..., Run]) -> Run:
    """Add up passes that each take the steps from FIRST to END of a long sum."""
    firsts = range(0, steps, MOST_STEPS)
    passes = [making(FIRST=first, END=min(first + MOST_STEPS, steps)) for first in firsts]
    if len(passes) == 1:
        return passes[0]
    add = build_binary(target, "add", result)
    return lambda *operands: reduce(add, (each(*operands) for each in passes))


def complex_product(
    build: Callable[..., Run],
    target: Target,
    result: tp.TensorSpec,
    specs: Sequence[tp.TensorSpec],
    epilogue: Expr | None,
    **params: Any,
) -> Run:
    times = build(target, plane(result), plane(specs[0]), plane(specs[1]), **params)
    add, sub = [build_binary(target, function, plane(result)) for function in ("add", "sub")]

    def product(a: ComplexRecord, b: ComplexRecord) -> ComplexRecord:
        real = sub(times(a.real, b.real), times(a.imag, b.imag))
        return ComplexRecord(real, add(times(a.real, b.imag), times(a.imag, b.real)))

    return with_epilogue(target, product, result, specs[2:], epilogue)
