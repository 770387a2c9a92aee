"""What `conv` and `matmul` share: tiles, separate epilogues, long sums and complex operands."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

import tensorplug as tp
from tensorplug.primitives import Expr

from ..launch import Pass, Target, Tiles
from ..layouts import ceil_div
from ..records import ComplexRecord
from ..shaders.frame import Operand
from ..shaders.products import Finish, from_layers
from ..tuning import MOST_STEPS
from .elementwise import build_binary, build_map
from .epilogues import Epilogue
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


class Tiling(NamedTuple):
    """A result is lines of `line` pixels, cut into tiles of `rows` pixels by `columns` `W`s."""

    width: int
    line: int
    rows: int
    columns: int


def tiled(
    target: Target,
    body: Callable[[Finish], str],
    result: tp.TensorSpec,
    tiling: Tiling,
    epilogue: Epilogue,
    operands: Mapping[str, int | Operand],
    uniforms: Mapping[str, int],
) -> Run:
    """Make a product and its epilogue: one pass, or two for tiles in the fragment tier."""
    width, line, rows, columns = tiling
    finish, extras = epilogue.finish(result, width), epilogue.operands(width)
    across = result.shape[-1] // width
    strips, tiles = ceil_div(line, rows), ceil_div(across, columns)
    count = result.size // result.shape[-1] // line * strips * tiles
    sizes = {"COLUMNS": across, "TILES": tiles, "STRIPS": strips}
    if target.space.linear or rows * columns == 1:
        given = {**uniforms, **sizes, **epilogue.uniforms}
        return Pass(
            target, body(finish), result, width, {**operands, **extras}, given, Tiles(count)
        )
    spill = body(Finish(result.dtype, width, to_layers=True))
    layers = Tiles(count, rows * columns)
    first = Pass(target, spill, result, width, operands, {**uniforms, **sizes}, layers)
    sizes |= {"LINE": line, "TILE_ROWS": rows, "TILE_COLUMNS": columns, **epilogue.uniforms}
    spilled = Operand("tiles", width, width, linear=False, layered=True)
    return then(
        first, Pass(target, from_layers(finish), result, width, {"tiles": spilled, **extras}, sizes)
    )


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
