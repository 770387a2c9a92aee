"""The primitives: the few operations that ops are written in and that backends speed up.

A kernel never sees an empty operand or an empty result, and axes are never negative.
"""

from . import indexing, linear, movement, reduction  # noqa: F401  (each defines its primitives)
from .base import PRIMITIVES, Primitive
from .elementwise import Expr, Term, compile_expr
from .movement import compile_view
from .reduction import identity_of
from .scalars import SCALAR_FUNCTIONS

__all__ = [
    "PRIMITIVES",
    "SCALAR_FUNCTIONS",
    "Expr",
    "Primitive",
    "Term",
    "compile_expr",
    "compile_view",
    "identity_of",
]
