import numpy as np
from _numbers import HALF, complexes, floats, integers
from opcase import Const, OpCase

EQUATIONS = {
    "ij,jk->ik": [(2, 3), (3, 4)],
    "ji,kj->ki": [(3, 2), (4, 3)],
    "bqhd,bkhd->bhqk": [(2, 3, 2, 4), (2, 5, 2, 4)],
    "abcd,cde->abe": [(2, 3, 2, 4), (2, 4, 5)],
    "...ij,...jk->...ik": [(2, 1, 2, 3), (4, 3, 2)],
    "i...,i->...": [(3, 1, 2), (3,)],
    "i,j->ij": [(3,), (4,)],
    "ij,ij->": [(2, 3), (2, 3)],
    "ijk,jl->l": [(2, 3, 2), (3, 4)],
    ",i->i": [(), (3,)],
    "iji,j->i": [(3, 2, 3), (2,)],
    "ij,jk->ki": [(2, 0), (0, 3)],
    "iii->i": [(3, 3, 3)],
    "ii->": [(3, 3)],
    "ijk->ki": [(2, 3, 4)],
    "ij->iji": [(2, 3)],
}


def cases(rng):
    for flip_a, flip_b in np.ndindex(2, 2):
        a, b = floats(rng, *(3, 5)[:: 1 - 2 * flip_a]), floats(rng, *(5, 2)[:: 1 - 2 * flip_b])
        attrs = {"transpose_a": bool(flip_a), "transpose_b": bool(flip_b)}
        yield OpCase("MatMul", f"transposed {flip_a} {flip_b}", [a, Const(b)], attrs)
    yield OpCase("MatMul", "int32", [integers(rng, 2, 3) * 3001, integers(rng, 3, 2) * 999])
    yield OpCase("MatMul", "float16", [floats(rng, 4, 4, dtype=np.float16)] * 2, **HALF)
    yield OpCase("MatMul", "no depth", [floats(rng, 2, 0), floats(rng, 0, 3)])
    yield OpCase("MatMul", "inner sizes differ", [floats(rng, 2, 3)] * 2, fails=True)
    yield OpCase("MatMul", "batches", [floats(rng, 2, 2, 2)] * 2, fails=True)
    yield OpCase("SparseMatMul", "hinted", [floats(rng, 3, 3)] * 2, {"a_is_sparse": True})

    unlike = [floats(rng, 2, 1, 2, 3), floats(rng, 3, 3, 4)]
    adjoint = {"adj_x": True, "adj_y": True}
    yield OpCase("BatchMatMul", "same batch", [floats(rng, 2, 2, 3), floats(rng, 2, 3, 4)])
    yield OpCase("BatchMatMul", "does not broadcast", unlike, fails=True)
    yield OpCase("BatchMatMulV2", "broadcast", unlike)
    yield OpCase("BatchMatMulV2", "one right side", [floats(rng, 2, 2, 3), floats(rng, 3, 4)])
    yield OpCase(
        "BatchMatMulV2", "adjoint", [complexes(rng, 2, 3, 2), complexes(rng, 4, 3)], adjoint
    )
    narrow = [integers(rng, 2, 3, 3, dtype=np.int8) * 11] * 2
    yield OpCase("BatchMatMulV3", "int8 to int32", narrow, {"Tout": "int32"})
    yield OpCase("Cross", "rows", [floats(rng, 2, 3), floats(rng, 2, 3)])

    for number, (equation, shapes) in enumerate(EQUATIONS.items()):
        operands = [floats(rng, *shape) for shape in shapes]
        yield OpCase("Einsum", f"equation {number}", operands, {"equation": equation})
    for name, equation in {
        "sizes differ": "ij,jk->ik",
        "unknown label": "ij,ij->k",
        "no arrow": "ij,ij",
        "wrong rank": "i,ij->j",
        "unnamed axes dropped": "...j,...j->j",
    }.items():
        yield OpCase("Einsum", name, [floats(rng, 2, 3)] * 2, {"equation": equation}, fails=True)
