"""Einstein summation of one or two operands, as transposes, sums and one matrix product."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

import attrs
import numpy as np

import tensorplug as tp
from tensorplug.lowering import (
    Value,
    constant,
    equal,
    matmul,
    op,
    reduce,
    reshape,
    slice_axis,
    transpose,
    where,
)

from ..numeric import NUMBER, require

Label = str | int
"""A letter, or for an axis that "..." stands for, its distance from the last of them."""


@attrs.frozen
class _Term:
    value: Value
    labels: Sequence[Label]

    @property
    def sizes(self) -> dict[Label, int]:
        return dict(zip(self.labels, self.value.shape, strict=True))

    def arranged(self, *groups: Sequence[Label]) -> Value:
        """Return the value with one axis for each group of labels."""
        order = [self.labels.index(label) for group in groups for label in group]
        sizes = self.sizes
        shape = [math.prod(sizes[label] for label in group) for group in groups]
        return reshape(transpose(self.value, order), shape)


def _labels(subscript: str, unnamed: int) -> list[Label]:
    before, dots, after = subscript.partition("...")
    return [*before, *(range(unnamed, 0, -1) if dots else ()), *after]


def _read(equation: str, operands: list[Value]) -> tuple[list[_Term], list[Label]]:
    subscript = r"[^.,>-]*(?:\.\.\.[^.,>-]*)?"
    found = re.fullmatch(f"({subscript})(?:,({subscript}))?->({subscript})", equation)
    if not found or len(operands) != (1 if found[2] is None else 2):
        raise tp.Error(f"'{equation}' is not an equation for {len(operands)} operands, with '->'.")
    terms, sizes, most = [], dict[Label, int](), 0
    for text, x in zip(found.groups(), operands, strict=False):
        unnamed = require(x, NUMBER).ndim - len(text.replace("...", ""))
        labels, most = _labels(text, unnamed), max(most, unnamed)
        if len(labels) != x.ndim:
            raise tp.Error(f"'{text}' in '{equation}' does not fit the shape {x.shape}.")
        # An unnamed axis of size 1 broadcasts, which is the same as not having it.
        axes = [(a, n) for a, n in zip(labels, x.shape, strict=True) if n != 1 or type(a) is str]
        if any(sizes.setdefault(label, size) != size for label, size in axes):
            shapes = " and ".join(str(operand.shape) for operand in operands)
            raise tp.Error(f"the shapes {shapes} give an axis of '{equation}' two sizes.")
        terms.append(_Term(reshape(x, [n for _, n in axes]), [a for a, _ in axes]))
    if most and "..." not in found[3]:
        raise tp.Error(f"the result of '{equation}' has no '...' for the operands' other axes.")
    wanted = _labels(found[3], most)
    if any(type(label) is str and label not in sizes for label in wanted):
        raise tp.Error(f"the result of '{equation}' has a label that no operand has.")
    return terms, wanted


def _take_diagonals(term: _Term) -> _Term:
    for label in dict.fromkeys(term.labels):
        if (count := term.labels.count(label)) > 1:
            order = sorted(
                range(len(term.labels)), key=[a == label for a in term.labels].__getitem__
            )
            moved, size = transpose(term.value, order), term.sizes[label]
            flat = reshape(moved, (*moved.shape[:-count], size**count))
            step = sum(size**power for power in range(count))
            others = [a for a in term.labels if a != label]
            term = _Term(slice_axis(flat, -1, slice(None, None, step)), [*others, label])
    return term


def _sum_all_but(term: _Term, needed: Sequence[Label]) -> _Term:
    axes = [axis for axis, label in enumerate(term.labels) if label not in needed]
    return _Term(reduce(term.value, "sum", axes), [a for a in term.labels if a in needed])


def _contract(left: _Term, right: _Term, wanted: Sequence[Label]) -> _Term:
    batch = [a for a in left.labels if a in right.labels and a in wanted]
    inner = [a for a in left.labels if a in right.labels and a not in wanted]
    rows = [a for a in left.labels if a not in right.labels]
    columns = [a for a in right.labels if a not in left.labels]
    outer = [batch] if batch else []
    # An operand that already lies the other way round is read that way, and not moved.
    flip_a = bool(rows and inner) and left.labels[-1] in rows
    flip_b = bool(columns and inner) and right.labels[-1] in inner
    a = left.arranged(*outer, *((inner, rows) if flip_a else (rows, inner)))
    b = right.arranged(*outer, *((columns, inner) if flip_b else (inner, columns)))
    product = matmul(a, b, flip_a, flip_b) if inner else a * b
    labels, sizes = [*batch, *rows, *columns], left.sizes | right.sizes
    return _Term(reshape(product, [sizes[label] for label in labels]), labels)


def _spread(term: _Term, wanted: Sequence[Label]) -> Value:
    """Order the axes as wanted. A label that comes again puts the values on a diagonal."""
    groups = [
        [a] if a in term.labels and wanted.index(a) == i else [] for i, a in enumerate(wanted)
    ]
    result = term.arranged(*groups)

    def positions(axis: int) -> Value:
        counted = np.arange(term.sizes[wanted[axis]])
        return constant(counted.reshape(-1, *[1] * (len(wanted) - axis - 1)), "int32")

    for axis, label in enumerate(wanted):
        if (first := wanted.index(label)) != axis:
            result = where(equal(positions(first), positions(axis)), result, 0)
    return result


@op("Einsum", inputs=["inputs: N * T"], outputs=["output"])
def einsum(operands: list[Value], *, equation: str) -> Value:
    terms, wanted = _read(equation, operands)
    if len(terms) == 1:
        return _spread(_sum_all_but(_take_diagonals(terms[0]), wanted), wanted)
    left, right = map(_take_diagonals, terms)
    left = _sum_all_but(left, [*wanted, *right.labels])
    right = _sum_all_but(right, [*wanted, *left.labels])
    return _spread(_contract(left, right, wanted), wanted)
