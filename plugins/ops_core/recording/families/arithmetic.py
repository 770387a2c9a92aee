import ml_dtypes
import numpy as np
from _numbers import HALF, SPECIAL, complexes, floats, integers, positive
from opcase import Const, OpCase

UNARY = """Abs Neg Sign Floor Ceil Rint Round Square Reciprocal Inv Sqrt Rsqrt Exp Expm1 Log Log1p
    Sigmoid Erf Erfc Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh""".split()
BINARY = """Add AddV2 Sub Mul Div RealDiv FloorDiv TruncateDiv Mod TruncateMod FloorMod Maximum
    Minimum SquaredDifference Atan2""".split()
DIVISIONS = "Div FloorDiv TruncateDiv Mod TruncateMod FloorMod".split()


def cases(rng):
    for op in UNARY:
        yield OpCase(op, "ordinary and special", [np.append(floats(rng, 12), SPECIAL)])
    for op in ("Abs", "Neg", "Sign", "Square", "Round"):
        yield OpCase(op, "int32", [np.int32([-7, 0, 3, 2**31 - 1])])
    for op in ("Sign", "Square", "Reciprocal", "Exp", "Sqrt", "Log", "Tanh"):
        yield OpCase(op, "complex", [complexes(rng, 5) + 1 / 32])
    yield OpCase("Sign", "complex zero", [np.complex64([0, 2j])])
    yield OpCase("Exp", "float16", [floats(rng, 6, dtype=np.float16)], **HALF)
    yield OpCase("Erf", "float64", [floats(rng, 6, dtype=np.float64)], rtol=1e-12, atol=0)
    yield OpCase("Tanh", "empty", [floats(rng, 0, 3)])
    yield OpCase("Sqrt", "integers", [integers(rng, 3)], fails=True)

    for op in ("Lgamma", "Digamma"):
        yield OpCase(op, "off the poles", [np.float32([-2.3, -0.5, 1e-3, 0.7, 1, 2, 2.9, 8, 1e6])])
        yield OpCase(op, "poles", [np.float32([0, -3, np.inf, np.nan])])
    yield OpCase("Erfinv", "range", [np.float32([-1, -0.999999, -0.4, 0, 1e-6, 0.2, 0.7, 1])])
    yield OpCase("Ndtri", "range", [np.float32([0, 1e-20, 0.01, 0.3, 0.5, 0.51, 0.9999, 1])])

    for op in BINARY:
        yield OpCase(op, "broadcast", [floats(rng, 2, 1, 3), floats(rng, 4, 1) + 1 / 32])
    for op in ("AddV2", "Mul", "RealDiv", "Maximum", "Minimum"):
        yield OpCase(op, "special", [SPECIAL[:, None], SPECIAL])
    for op in ("DivNoNan", "MulNoNan", "Xdivy", "Xlogy", "Xlog1py"):
        yield OpCase(op, "zeros", [np.float32([[0], [2], [-1]]), np.float32([0, 0.5, 3])])
    yield OpCase("MulNoNan", "times zero", [SPECIAL, np.float32(0)])
    yield OpCase("Xlogy", "zero times", [np.float32(0), SPECIAL])
    for op in DIVISIONS:
        yield OpCase(op, "int32", [integers(rng, 12) * 5, integers(rng, 12)])
        yield OpCase(op, "by zero", [integers(rng, 3), np.int32([1, 0, 2])], fails=True)
    yield OpCase("FloorDiv", "int64", [np.int64([2**53 + 1, -(2**60) - 1]), np.int64(7)])
    yield OpCase("Div", "nothing by zero", [integers(rng, 0), np.int32(0)])
    yield OpCase("AddV2", "uint8 wraps", [np.uint8([200, 3]), np.uint8(100)])
    yield OpCase("Mul", "int32 wraps", [np.int32([2**30 + 1, -(2**24) - 1]), np.int32(5)])
    yield OpCase("Mul", "bfloat16", [floats(rng, 5, dtype=ml_dtypes.bfloat16)] * 2)
    yield OpCase("Add", "strings", [np.array([b"a", b""], object), np.array(b"z", object)])
    yield OpCase("Sub", "shapes differ", [floats(rng, 2), floats(rng, 3)], fails=True)
    yield OpCase("SquaredDifference", "complex", [complexes(rng, 4), complexes(rng, 4)])

    yield OpCase("Pow", "floats", [positive(rng, 3, 1), floats(rng, 4)])
    yield OpCase("Pow", "negative base", [np.float32([[-2], [0]]), np.float32([3, 2, 0, 0.5, -1])])
    for exponent in (2.0, 3.0):
        yield OpCase("Pow", f"constant {exponent}", [SPECIAL, Const(exponent)])
    yield OpCase("Pow", "constant adds an axis", [floats(rng, 3), Const([[2.0]])])
    yield OpCase("Pow", "int32", [integers(rng, 5), np.int32([0, 1, 2, 3, 7])])
    yield OpCase("Pow", "negative integer", [integers(rng, 2), np.int32([1, -1])], fails=True)

    yield OpCase("AddN", "three", [floats(rng, 2, 3) for _ in range(3)])
    yield OpCase("AddN", "one", [integers(rng, 3)])
    yield OpCase("AddN", "does not broadcast", [floats(rng, 3), floats(rng, 1)], fails=True)
    yield OpCase("AccumulateNV2", "two", [floats(rng, 3), floats(rng, 3)], {"shape": [3]})
    yield OpCase("ClipByValue", "scalars", [floats(rng, 9), -1.0, 0.5])
    yield OpCase("ClipByValue", "arrays", [floats(rng, 9), -positive(rng, 9), positive(rng, 9)])
    yield OpCase("ClipByValue", "rows", [floats(rng, 2, 3), floats(rng, 3), 9.0], fails=True)
    sizes = np.float64([0, -0.3, 2, 7.9, 8, 17.9, 18.1, -300, np.inf, np.nan])
    yield OpCase("BesselI0e", "float32", [np.float32(sizes)], rtol=3e-6, atol=0)
    yield OpCase("BesselI0e", "float64", [sizes], rtol=1e-13, atol=0)
