"""Complex kernels made of real ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, TypeAlias

import numpy as np

import tensorplug as tp

from ..launch import Target
from ..records import ComplexRecord, Record
from ..shaders.expression import Unsupported

Run: TypeAlias = Callable[..., Any]
"""A kernel: a function from records to a record."""

FLOAT, INDEX = np.dtype(np.float32), np.dtype(np.int32)


def plane(spec: tp.TensorSpec) -> tp.TensorSpec:
    return tp.TensorSpec(spec.shape, FLOAT) if spec.dtype.kind == "c" else spec


def planes(records: Sequence[Record | ComplexRecord]) -> list[Record]:
    return [part for x in records for part in (x if isinstance(x, ComplexRecord) else (x,))]


def both_planes(real: Run, imag: Run) -> Run:
    """Join two passes that each read every plane and make one."""

    def run(*operands: Any) -> ComplexRecord:
        parts = planes(operands)
        return ComplexRecord(real(*parts), imag(*parts))

    return run


def planewise(build: Callable[..., Run]) -> Callable[..., Run]:
    """Let a builder take complex tensors, whose planes mix only in an `op` of "prod"."""

    @wraps(build)
    def build_any(target: Target, *specs: tp.TensorSpec, **params: Any) -> Run:
        if specs[0].dtype.kind != "c" or params.get("op") == "prod":
            return build(target, *specs, **params)
        if params.get("op") in ("max", "min"):
            raise Unsupported("complex numbers have no order.")
        each = build(target, *map(plane, specs), **params)

        def part(index: int, operands: Sequence[Any]) -> Record:
            made: Record = each(*[x[index] if type(x) is ComplexRecord else x for x in operands])
            return made

        return lambda *operands: ComplexRecord(part(0, operands), part(1, operands))

    return build_any
