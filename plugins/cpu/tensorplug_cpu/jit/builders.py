"""The way in: starting the engine, and building a kernel by name."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import tensorplug as tp

from . import channelwise, elementwise, movement, products, reduction
from .engine import Engine, Jit, NotCompiled

BUILDERS = {
    "map": elementwise.build_map,
    "conv": products.build_conv,
    "matmul": products.build_matmul,
    "pool": channelwise.build_pool,
    "pad": movement.build_pad,
    "concat": movement.build_concat,
    "reshape": movement.build_reshape,
    "resize": movement.build_resample,
    "gather": movement.build_resample,
    "reduce": reduction.build_reduce,
    "Softmax": reduction.build_softmax,
}


def start() -> Engine:
    engine = Engine()
    engine.dense = elementwise.densifier(Jit(engine, engine.compiler.target, 1, True))
    return engine


def build(
    engine: Engine,
    name: str,
    params: Mapping[str, Any],
    specs: Sequence[tp.TensorSpec],
    threads: int,
    *,
    may_compile: bool,
) -> Any:
    """Return a kernel, NotImplemented, or None for one whose code may not be compiled now."""
    try:
        return BUILDERS[name](
            params, specs, Jit(engine, engine.compiler.target, threads, may_compile)
        )
    except NotCompiled:
        return None
