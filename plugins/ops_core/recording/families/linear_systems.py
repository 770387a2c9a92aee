"""Inverses, determinants and solutions."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from opcase import OpCase


def cases(rng: np.random.Generator) -> Iterator[OpCase]:
    noise = rng.standard_normal((2, 4, 4), np.float32)
    rhs = rng.standard_normal((2, 4, 3), np.float32)
    heavy = noise + 5 * np.eye(4, dtype=np.float32)
    shuffled, singular = heavy[:, [2, 0, 3, 1]], np.float32([[1, 2], [2, 4]])
    matrices = {
        "batch": shuffled,
        "zero_corner": np.float32([[0, 2], [3, 0]]),
        "complex": np.complex64(shuffled + 1j * noise[::-1]),
        "empty": np.zeros((2, 0, 0), np.float32),
    }
    for op in ("MatrixInverse", "MatrixDeterminant", "LogMatrixDeterminant"):
        for name, matrix in matrices.items():
            yield OpCase(op, name, [matrix])
        yield OpCase(op, "singular", [singular], fails=op == "MatrixInverse")
        yield OpCase(op, "not_square", [rhs], fails=True)
    yield OpCase("MatrixInverse", "adjoint", [matrices["complex"]], {"adjoint": True})
    yield OpCase("MatrixSolve", "singular", [singular, singular], fails=True)
    for adjoint in (False, True):
        yield OpCase("MatrixSolve", f"adjoint_{adjoint}", [shuffled, rhs], {"adjoint": adjoint})
        for lower in (False, True):
            attrs = {"lower": lower, "adjoint": adjoint}
            name = f"lower_{lower}_adjoint_{adjoint}"
            yield OpCase("MatrixTriangularSolve", name, [heavy[0], rhs], attrs)
    yield OpCase("MatrixTriangularSolve", "singular", [singular * 0, singular])
    yield OpCase("Cholesky", "batch", [heavy @ heavy.swapaxes(1, 2)])
    yield OpCase("Cholesky", "lower_half_only", [heavy])
    yield OpCase("Cholesky", "not_positive", [np.float32([[[1, 2], [2, 1]], [[2, 1], [1, 2]]])])
