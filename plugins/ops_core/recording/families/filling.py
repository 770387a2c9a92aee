"""Making tensors from shapes and a few numbers."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from _movement import fed_and_constant, in_every_type, no_ints
from opcase import Const, OpCase


def cases(rng: np.random.Generator) -> Iterator[OpCase]:
    for name, x in in_every_type(2, 2):
        yield OpCase("Fill", name, [Const([2, 3]), x[1, 0, ...]])
        yield OpCase("ZerosLike", name, [x])
        if name != "string":
            yield OpCase("OnesLike", name, [x])
    yield OpCase("ZerosLike", "not_finite", [[np.nan, np.inf]])
    yield OpCase("Fill", "scalar", [no_ints(), 2.5])
    yield OpCase("Fill", "empty", [[2, 0], 2.5])
    yield OpCase("Fill", "negative", [[2, -1], 2.5], fails=True)
    yield OpCase("Fill", "vector_value", [[2], [1.0, 2.0]], fails=True)
    yield OpCase("Empty", "zeroed", [[2, 3]], {"dtype": "int32", "init": True})

    ranges = [(0, 5, 1), (3, 40, 7), (5, -6, -2), (4, 4, 1), (0.0, 1.0, 0.1), (1.0, -2.1, -0.3)]
    for bounds in ranges:
        yield from fed_and_constant("Range", "_".join(map(str, bounds)), [], bounds)
    yield OpCase("Range", "int64", list(np.array([2**40, 2**40 + 9, 4])))
    yield OpCase("Range", "float64", list(np.array([0, 0.9, 0.3])))
    yield OpCase("Range", "wider_than_int32", [-(2**31), 2**31 - 1, 2**30])
    yield OpCase("Range", "no_step", [0, 5, 0], fails=True)
    yield OpCase("Range", "wrong_way", [0, 5, -1], fails=True)
    for count in (1, 2, 7):
        yield OpCase("LinSpace", f"of_{count}", [-1.5, 2.2, Const(count)])
    yield OpCase("LinSpace", "none", [0.0, 1.0, 0], fails=True)

    labels = np.array([[0, 2, -1], [3, 1, 2**32 + 1]])
    for axis in (-1, 0, 1, 2):
        yield OpCase("OneHot", f"axis_{axis}", [labels, Const(3), 5.0, -1.0], {"axis": axis})
    yield OpCase("OneHot", "scalar_string", [1, 3, b"on", b"off"])
    yield OpCase("OneHot", "uint8", [np.array([0, 255], np.uint8), 258, True, False])
    yield OpCase("OneHot", "no_depth", [[1, 2], 0, 1, 0])
    yield OpCase("OneHot", "negative_depth", [[1, 2], -1, 1, 0], fails=True)
    yield OpCase("OneHot", "bad_axis", [[1, 2], 3, 1, 0], {"axis": 2}, fails=True)
