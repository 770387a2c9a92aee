"""Turning a `map` expression, or an epilogue, into torch calls."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from tensorplug.primitives import Expr

from .backend import DTYPES, TorchBackend


def _dividing(function: Callable[..., Tensor], on_floats: Any = None) -> Callable[..., Tensor]:
    def divide(a: Tensor, b: Tensor) -> Tensor:
        if a.is_floating_point() or a.is_complex():
            return (on_floats or function)(a, b)
        # Any answer will do for a zero, but torch raises; and the least integer over -1 traps.
        traps = (b == 0) | ((b == -1) & (a == torch.iinfo(a.dtype).min) & a.is_signed())
        return function(a, torch.where(traps, 1, b))

    return divide


def _cast(x: Tensor, dtype: torch.dtype) -> Tensor:
    if dtype is torch.bool:
        return x != 0
    return (x.real if x.is_complex() and not dtype.is_complex else x).to(dtype)


_SAME_NAME = (
    "neg abs floor ceil sqrt rsqrt exp expm1 log log1p sin cos tan asin acos atan sinh cosh tanh "
    "asinh acosh atanh erf erfc sigmoid isnan isinf real imag add sub mul pow atan2 eq ne lt le "
    "complex where"
)
_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    **{name: getattr(torch, name) for name in _SAME_NAME.split()},
    **{name: getattr(torch, f"bitwise_{name}") for name in ("not", "and", "or", "xor")},
    "shl": torch.bitwise_left_shift,
    "shr": torch.bitwise_right_shift,
    "sign": lambda x: torch.where(x.isnan(), x, x.sgn()),
    "rint": torch.round,
    "max": torch.maximum,
    "min": torch.minimum,
    "div": _dividing(partial(torch.div, rounding_mode="trunc"), torch.div),
    "floordiv": _dividing(torch.floor_divide, lambda a, b: (a / b).floor()),
    "mod": _dividing(torch.fmod),
    "floormod": _dividing(torch.remainder),
}


def compile_expression(backend: TorchBackend, expr: Expr | None) -> Callable[..., Tensor]:
    """Return a function of the operands. No expression means the first operand as it is."""
    if expr is None:
        return lambda x: x
    known = [backend.tensor(t.literal) if t.function == "literal" else None for t in expr]
    functions = [
        partial(_cast, dtype=DTYPES[t.dtype])
        if t.function == "cast"
        else _FUNCTIONS.get(t.function)
        for t in expr
    ]

    def run(*operands: Tensor) -> Tensor:
        values: list[Any] = known.copy()
        for index, (term, function) in enumerate(zip(expr, functions, strict=True)):
            if function is not None:
                values[index] = function(*[values[arg] for arg in term.args])
            elif term.function == "operand":
                values[index] = operands[term.args[0]]
        return values[-1]

    return run
