"""Weights in the layouts that kernels want, shared by plans and dropped with the last of them.

`Constant.derived` would keep numpy's layout for good, beside the one that jit replaces it with.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import partial
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np

import tensorplug as tp

_layouts: WeakKeyDictionary[tp.Constant, WeakValueDictionary[Hashable, tp.Array]]
_layouts = WeakKeyDictionary()


def laid_out(constant: tp.Constant, lay_out: Callable[..., tp.Array], *how: Hashable) -> tp.Array:
    """Return `lay_out(array, *how)`. Keep the very array that this returns, not a view of it."""
    known = _layouts.get(constant)
    if known is None:
        known = _layouts[constant] = WeakValueDictionary()
    found = known.get((lay_out, how))
    if found is None:
        found = known[lay_out, how] = lay_out(constant.compute(), *how)
    return found


def with_weights(
    run: Callable[..., tp.Array],
    spec: tp.TensorSpec,
    lay_out: Callable[..., tp.Array],
    *how: Hashable,
) -> tp.Kernel:
    """Return a kernel that calls `run(weights, x, None, *extras)`.

    The weights are the second operand, laid out once if it is constant. They come first so that
    `partial` can supply them.
    """
    if spec.constant is None:
        return tp.Kernel(lambda x, w, *extras: run(lay_out(w, *how), x, None, *extras))
    return tp.Kernel(partial(run, laid_out(spec.constant, lay_out, *how)), ignores=(1,))


def aligned_zeros(shape: tuple[int, ...]) -> tp.Array:
    """Return float32 zeros that start on a cache line."""
    memory = np.zeros(int(np.prod(shape)) + 16, np.float32)
    return np.ndarray(shape, np.float32, memory, -memory.ctypes.data % 64)
