"""Diagonals and bands."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np
from _movement import counting, fed_and_constant
from opcase import Const, OpCase


def cases(rng: np.random.Generator) -> Iterator[OpCase]:
    x = counting(2, 3, 4)
    bands = {(2, 2): (2,), (-1, 2): (4, 3), (-2, -1): (2, 2)}
    versions = [
        ("V2", {}),
        ("V3", {}),
        ("V3", {"align": "LEFT_RIGHT"}),
        ("V3", {"align": "RIGHT_RIGHT"}),
    ]
    for (k, stored), (version, attrs) in itertools.product(bands.items(), versions):
        name, diagonal = f"{k[0]}_to_{k[1]}_{attrs.get('align', 'default')}", -counting(2, *stored)
        yield OpCase(f"MatrixDiagPart{version}", name, [x, Const(k), 0.5], attrs)
        yield OpCase(f"MatrixSetDiag{version}", name, [x, diagonal, Const(k)], attrs)
        yield OpCase(f"MatrixDiag{version}", name, [diagonal, Const(k), 3, 4, 0.5], attrs)
    for rows, columns in ((-1, -1), (5, -1), (-1, 6)):
        yield OpCase("MatrixDiagV3", f"{rows}_by_{columns}", [counting(3), 1, rows, columns, 0.0])
    yield OpCase("MatrixDiagV3", "too_small", [counting(3), 1, 2, 4, 0.0], fails=True)
    yield OpCase("MatrixDiagV3", "too_large", [counting(3), 0, 4, 4, 0.0], fails=True)
    yield OpCase("MatrixDiagPartV3", "outside", [x, 4, 0.0], fails=True)
    yield OpCase("MatrixDiagPartV3", "empty", [x[:, :0], 0, 0.0])
    yield OpCase("MatrixSetDiagV3", "misfit", [x, counting(2, 4), 0], fails=True)
    yield OpCase("MatrixDiag", "not_finite", [[[np.inf, np.nan], [1, 2]]])
    yield OpCase("MatrixDiagPart", "wide", [x])
    yield OpCase("MatrixSetDiag", "wide", [x, -counting(2, 3)])
    yield OpCase("Diag", "matrix", [counting(2, 3)])
    yield OpCase("DiagPart", "rank_4", [counting(2, 3, 2, 3)])
    yield OpCase("DiagPart", "oblong", [counting(2, 3)], fails=True)
    for band in ((0, 0), (-1, 0), (0, -1), (1, 2), (-1, -1), (3, 4)):
        yield from fed_and_constant("MatrixBandPart", f"{band[0]}_{band[1]}", [x], band)
    yield OpCase("MatrixBandPart", "bool", [x > 3, np.int64(-1), np.int64(0)])
    yield OpCase("MatrixBandPart", "too_wide", [x, 0, 5], fails=True)
