"""`gather`, `scatter` and `resize`."""

from __future__ import annotations

import math
from typing import Any

import tensorplug as tp

from ..launch import Pass, Target
from ..records import Record
from ..shaders import folding, movement
from ..shaders.expression import Unsupported
from ..tuning import MOST_STEPS
from .ordering import build_top_k
from .planes import FLOAT, Run, planewise
from .reduction import SCAN_CHUNK, around, fold

_FEW_UPDATES = 64
_SMALL_SCATTER = 1 << 20  # comparisons; less work than the passes of a sort


@planewise
def build_gather(
    target: Target,
    result: tp.TensorSpec,
    x: tp.TensorSpec,
    indices: tp.TensorSpec,
    *,
    axis: int,
    batch_dims: int,
) -> Run:
    (outer, length, inner), batch = around(x.shape, axis), math.prod(x.shape[:batch_dims])
    width = target.width(inner)
    uniforms = {
        "OUTER": outer // batch,
        "LENGTH": length,
        "INNER": inner // width,
        "PICKS": indices.size // batch,
    }
    return Pass(target, movement.GATHER, result, width, {"x": width, "indices": 1}, uniforms)


def build_resize(
    target: Target,
    result: tp.TensorSpec,
    x: tp.TensorSpec,
    indices: tp.TensorSpec,
    weights: tp.TensorSpec,
    *,
    axis: int,
) -> Run:
    (_, length, inner), (picks, taps) = around(x.shape, axis), indices.shape
    if x.dtype != FLOAT or taps > MOST_STEPS:
        raise Unsupported("only float32 is resized, and in one pass.")
    width = target.width(inner)
    uniforms = {"LENGTH": length, "INNER": inner // width, "PICKS": picks, "TAPS": taps}
    operands = {"x": width, "indices": 1, "weights": 1}
    return Pass(target, movement.RESIZE, result, width, operands, uniforms)


@planewise
def build_scatter(
    target: Target,
    result: tp.TensorSpec,
    x: tp.TensorSpec,
    indices: tp.TensorSpec,
    updates: tp.TensorSpec,
    *,
    op: str,
) -> Run:
    """A shader cannot write to a row of its choice, so each row finds its own updates."""
    (count, inner), names = updates.shape, ["x", "indices", "updates"]
    if count <= _FEW_UPDATES or (count <= MOST_STEPS and count * x.size <= _SMALL_SCATTER):
        return fold(target, folding.SCATTER_FEW, op, result, names, inner, LENGTH=count)
    sort = build_top_k(target, indices, indices, k=count)
    take_indices, take_updates = [
        build_gather(target, spec, spec, indices, axis=0, batch_dims=0)
        for spec in (indices, updates)
    ]
    scans, span = [], 1
    while op != "set" and span < count:
        sizes = {"SPAN": span, "CHUNK": min(SCAN_CHUNK, -(-count // span))}
        scans.append(fold(target, folding.SCAN_SEGMENTS, op, updates, names[1:], inner, **sizes))
        span *= SCAN_CHUNK
    finish = fold(target, folding.SCATTER_SORTED, op, result, names, inner, LENGTH=count)

    def run(old: Any, rows: Record, changes: Any) -> Any:
        order = sort(rows)
        rows, changes = take_indices(rows, order), take_updates(changes, order)
        for scan in scans:
            changes = scan(rows, changes)
        return finish(old, rows, changes)

    return run
