"""Sparse and ragged tensors, and crossed columns."""

import numpy as np
from opcase import OpCase

INDICES = np.array([[0, 1], [0, 3], [2, 0], [4, 2]])
VALUES = np.array([1, -2, 3, 4], np.float32)
WORDS = ["a", "b", "c", "d"]
SHAPE = np.array([6, 4])
SHUFFLED = INDICES[[2, 1, 3, 0]]
MATRIX = [INDICES, VALUES, SHAPE]


def longs(*numbers):
    return np.array(numbers, np.int64)


def layout():
    yield OpCase("SparseToDense", "matrix", [INDICES, SHAPE, VALUES, 9.0])
    yield OpCase("SparseToDense", "strings", [INDICES, SHAPE, WORDS, "-"])
    yield OpCase("SparseToDense", "one index", [2, [4], True, False])
    yield OpCase("SparseToDense", "one value", [[0, 3], [4], 5, 0])
    unordered = [SHUFFLED, SHAPE, VALUES, 0.0]
    yield OpCase("SparseToDense", "unchecked", unordered, {"validate_indices": False})
    yield OpCase("SparseToDense", "out of order", unordered, fails=True)
    yield OpCase("SparseToDense", "outside", [[-1], [4], 5, 0], fails=True)
    for shape in ([-1], [2, -1, 3], [6, 4]):
        yield OpCase("SparseReshape", f"to {shape}", [INDICES, SHAPE, longs(*shape)])
    yield OpCase("SparseReshape", "empty", [INDICES[:0], longs(0, 4), longs(-1, 2)])
    yield OpCase("SparseReshape", "other size", [INDICES, SHAPE, longs(5, -1)], fails=True)
    yield OpCase("SparseFillEmptyRows", "gaps", [*MATRIX, 7.0])
    yield OpCase("SparseFillEmptyRows", "out of order", [SHUFFLED, WORDS, SHAPE, "-"])
    yield OpCase("SparseFillEmptyRows", "full", [INDICES[:2], WORDS[:2], longs(1, 4), "-"])
    yield OpCase("SparseFillEmptyRows", "no values", [INDICES[:0], VALUES[:0], SHAPE, 1.0])
    yield OpCase("SparseFillEmptyRows", "outside", [INDICES, VALUES, longs(3, 4), 1.0], fails=True)
    yield OpCase("SparseReorder", "plain", [SHUFFLED, WORDS, SHAPE])
    for axis in (0, -1):
        both = [INDICES, INDICES[1:], VALUES, VALUES[1:], SHAPE, SHAPE]
        yield OpCase("SparseConcat", f"axis {axis}", both, {"concat_dim": axis})
    yield OpCase("SparseSlice", "past the edge", [*MATRIX, longs(0, 2), longs(5, 9)])


def arithmetic(rng):
    for axes in ([0], [-1], [0, 1]):
        yield OpCase("SparseReduceSum", f"axes {axes}", [*MATRIX, axes], {"keep_dims": axes == [0]})
    yield OpCase("SparseTensorDenseAdd", "plain", [*MATRIX, np.ones((6, 4), np.float32)])
    data = rng.standard_normal((4, 3, 2), np.float32)
    yield OpCase("SparseTensorDenseMatMul", "plain", [SHUFFLED, VALUES, SHAPE, data[..., 0]])
    b = rng.standard_normal((2, 12), np.float32).view(np.complex64)
    adjoints = {"adjoint_a": True, "adjoint_b": True}
    yield OpCase("SparseTensorDenseMatMul", "adjoint", [INDICES, b[0, :4], SHAPE, b], adjoints)
    yield OpCase("SparseTensorDenseMatMul", "other size", [*MATRIX, data[0]], fails=True)
    none = np.zeros(0, np.int32)
    for op in ("SparseSegmentSum", "SparseSegmentMean", "SparseSegmentSqrtN"):
        yield OpCase(op, "gaps", [data, [3, 0, 0, 2], [1, 1, 1, 4]])
        yield OpCase(op, "one segment", [data[:, 0, 0], longs(1, 2), longs(0, 0)])
        yield OpCase(op, "half", [data.astype(np.float16), [1, 2], [0, 0]], rtol=2e-3, atol=2e-3)
        yield OpCase(op, "nothing", [data, none, none])
        yield OpCase(op, "unsorted", [data, [0, 1], [1, 0]], fails=True)
        yield OpCase(op, "outside", [data, [4], [0]], fails=True)
        yield OpCase(f"{op}WithNumSegments", "spare", [data, [0, 1, 2], [0, 0, 2], 5])
        yield OpCase(f"{op}WithNumSegments", "too few", [data, [0], [2], 2], fails=True)
    first = [np.int64([[0, 1], [1, 0], [1, 2]]), np.float32([0.1, 2, 3]), np.int64([2, 3])]
    second = [np.int64([[0, 0], [1, 0], [1, 2]]), np.float32([5, -1.9, 1]), np.int64([2, 3])]
    yield OpCase("SparseAdd", "threshold", [*first, *second, 0.5])
    yield OpCase("SparseAdd", "unlike", [*first, *second[:2], np.int64([2, 4]), 0.0], fails=True)
    yield OpCase("SparseDenseCwiseMul", "scalar", [*first, 2.0])
    yield OpCase("SparseDenseCwiseMul", "column", [*first, [[2.0], [3.0]]])
    yield OpCase("SparseDenseCwiseMul", "unlike", [*first, [2.0, 3.0]], fails=True)


def crossing():
    dense = np.arange(-3, 9).reshape(6, 2)
    columns = [INDICES, WORDS, SHAPE, dense]
    attrs = {"N": 1, "sparse_types": ["string"], "dense_types": ["int64"]}
    yield OpCase("SparseCrossV2", "plain", [*columns, "+"], attrs)
    hashed = {"hashed_output": True, "out_type": "int64", "internal_type": "int64"}
    for buckets in (97, 0):
        keys = {"num_buckets": buckets, "hash_key": 956888297470}
        yield OpCase("SparseCross", f"{buckets} buckets", columns, attrs | hashed | keys)
    text = {"hashed_output": False, "out_type": "string", "internal_type": "string"}
    columns[-1] = dense.astype(str)
    yield OpCase("SparseCross", "text", columns, attrs | text | keys | {"dense_types": ["string"]})


def counting():
    ids, size = longs(1, 1, 0, 9), np.int64(3)
    for name, weights in {"counts": VALUES[:0], "weighted": VALUES, "binary": VALUES[:0]}.items():
        attrs = {"binary_output": name == "binary"}
        yield OpCase("SparseBincount", name, [INDICES, ids, SHAPE, size, weights], attrs)
        yield OpCase("RaggedBincount", name, [longs(0, 2, 2, 4), ids, size, weights], attrs)
    yield OpCase("SparseBincount", "vector", [INDICES[:, 1:], ids, SHAPE[1:], size, VALUES])
    yield OpCase("RaggedBincount", "negative", [longs(0, 4), -ids, size, VALUES], fails=True)
    tokens, shares = np.int64([[3, 1, 3], [0, 7, 1]]), np.float32([[1, 2, 4], [8, 16, 32]])
    for name, weights, attrs in (
        ("counts", np.int64([]), {"binary_output": False, "minlength": 10}),
        ("binary", np.int64([]), {"binary_output": True}),
        ("weighted", shares, {"binary_output": False, "maxlength": 5}),
    ):
        flat, places = weights.ravel(), np.argwhere(tokens >= 0)
        yield OpCase("DenseCountSparseOutput", name, [tokens, weights], attrs)
        yield OpCase("DenseCountSparseOutput", f"{name}_vector", [tokens.ravel(), flat], attrs)
        inputs = [places, tokens.ravel(), longs(3, 4), flat]
        yield OpCase("SparseCountSparseOutput", name, inputs, attrs)
        inputs = [longs(0, 4, 4, 6), tokens.ravel(), flat]
        yield OpCase("RaggedCountSparseOutput", name, inputs, attrs)
    yield OpCase("DenseCountSparseOutput", "negative", [-tokens, shares], attrs, fails=True)


def ragged():
    outer, inner, pairs = longs(0, 2, 2, 3), longs(0, 1, 4, 4), np.arange(8).reshape(4, 2)
    by_splits = {"row_partition_types": ["ROW_SPLITS"] * 2}
    for shape in (np.int64(-1), longs(2, -1, 2), longs(4, 3, 5)):
        yield OpCase(
            "RaggedTensorToTensor", f"{shape}", [shape, WORDS, "-", outer, inner], by_splits
        )
    by_ids = {"row_partition_types": ["FIRST_DIM_SIZE", "VALUE_ROWIDS"]}
    given = [np.int64(-1), pairs, longs(8, 9), np.int64(4), longs(0, 0, 0, 2)]
    yield OpCase("RaggedTensorToTensor", "row ids", given, by_ids)
    given = [np.int64(-1), VALUES[:0], 0.0, np.int64(2), longs()]
    yield OpCase("RaggedTensorToTensor", "no values", given, by_ids)
    yield OpCase("RaggedTensorToSparse", "nested", [outer, inner, pairs])
    yield OpCase("RaggedTensorToSparse", "bad splits", [outer, pairs], fails=True)
    yield OpCase("RaggedRange", "integers", [[0, 5, 3], [7, 0, 1], [3, -2, 1]])
    yield OpCase("RaggedRange", "floats", [0.5, [2.0, 0.0], 0.25], {"Tsplits": "int32"})
    yield OpCase("RaggedRange", "no step", [0, 1, 0], fails=True)
    for rank, indices in enumerate((0, [2, 0, 0], [[0, 1], [2, 0]]), 1):
        attrs = {"OUTPUT_RAGGED_RANK": rank}
        yield OpCase("RaggedGather", f"rank {rank}", [outer, inner, pairs, indices], attrs)
    yield OpCase(
        "RaggedGather", "outside", [inner, pairs, [3]], {"OUTPUT_RAGGED_RANK": 1}, fails=True
    )


def cases(rng):
    for group in (layout(), arithmetic(rng), crossing(), counting(), ragged()):
        yield from group
