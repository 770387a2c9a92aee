import numpy as np
from _numbers import HALF, complexes, floats, integers
from opcase import Const, OpCase


def cases(rng):
    x = floats(rng, 2, 3, 4)
    for op in ("Sum", "Prod", "Max", "Min", "Mean", "EuclideanNorm"):
        yield OpCase(op, "last axis", [x, Const(-1)])
        yield OpCase(op, "outer axes kept", [x, [2, 0]], {"keep_dims": True})
        yield OpCase(op, "of nothing", [floats(rng, 2, 0), Const([1])])
        yield OpCase(op, "int32", [integers(rng, 3, 4), Const(np.int64([0]))])
        yield OpCase(op, "no axes", [floats(rng, 5), Const(np.int32([]))])
    for op in ("Sum", "Prod", "Mean", "EuclideanNorm"):
        yield OpCase(op, "complex", [complexes(rng, 2, 3), Const(1)])
    for op in ("Max", "Min"):
        yield OpCase(op, "NaN", [np.float32([[1, np.nan, 3], [1, 2, 3]]), Const(1)])
    yield OpCase("Sum", "everything", [x, Const([0, 1, 2])])
    yield OpCase("Sum", "axis twice", [x, [1, -2]], fails=True)
    yield OpCase("Sum", "no such axis", [x, [3]], fails=True)
    yield OpCase("Mean", "uint8 does not wrap", [np.uint8([200, 250, 255]), Const(0)])
    yield OpCase("Mean", "int32 does not wrap", [np.int32([2**31 - 1, 2**31 - 5]), Const(0)])
    yield OpCase("Mean", "float16", [np.float16(x), Const(1)], **HALF)
    yield OpCase("L2Loss", "rank 3", [x])
    for op in ("All", "Any"):
        yield OpCase(op, "rows", [np.array([[0, 0], [0, 1], [1, 1]], bool), Const(1)])
        yield OpCase(op, "of nothing", [np.zeros((2, 0), bool), Const(1)])

    for op in ("ArgMax", "ArgMin"):
        yield OpCase(op, "middle axis", [x, Const(1)])
        yield OpCase(op, "ties", [np.int32([[1, 5, 5, 1]]), -1], {"output_type": "int32"})
        yield OpCase(op, "bool", [np.array([[0, 1, 1], [1, 0, 0]], bool), Const(1)])
        yield OpCase(op, "empty axis", [floats(rng, 2, 0), 1], fails=True)
    for op in ("Cumsum", "Cumprod"):
        for exclusive, reverse in np.ndindex(2, 2):
            attrs = {"exclusive": bool(exclusive), "reverse": bool(reverse)}
            yield OpCase(op, f"exclusive {exclusive} reverse {reverse}", [x, Const(1)], attrs)
        yield OpCase(op, "one element", [integers(rng, 3, 1), -1], {"exclusive": True})
        yield OpCase(op, "empty", [floats(rng, 0, 2), 0], {"exclusive": True})
    yield OpCase("Cumsum", "no such axis", [x, 3], fails=True)
    far_apart = np.float32([[-np.inf, -np.inf, -900, 2, 1, 500, 499], [0, 1, 2, -3, 4, -np.inf, 1]])
    for name in ("exclusive", "reverse"):
        yield OpCase("CumulativeLogsumexp", name, [far_apart, Const(1)], {name: True})
    yield OpCase("CumulativeLogsumexp", "columns", [far_apart, Const(0)])
