import numpy as np
from _numbers import SPECIAL, complexes, floats, integers
from opcase import OpCase


def cases(rng):
    def flags(*shape):
        return np.asarray(rng.random(shape) < 0.5)

    words = np.array([b"a", b"", b"a\0"], object)
    for op in ("Less", "LessEqual", "Greater", "GreaterEqual", "Equal", "NotEqual"):
        yield OpCase(op, "special", [SPECIAL[:, None], SPECIAL])
        yield OpCase(op, "large int32", [np.int32([2**24, 2**24 + 1, 2**24 + 2]), 2**24 + 1])
    for op in ("Equal", "NotEqual"):
        unlike = [floats(rng, 2), floats(rng, 3)]
        yield OpCase(op, "strings", [words[:, None], words])
        yield OpCase(op, "shapes differ", unlike, fails=True)
        yield OpCase(op, "shapes may differ", unlike, {"incompatible_shape_error": False})
    yield OpCase("Equal", "complex", [np.complex64([1, 1j, 1 + 1j]), np.complex64(1 + 1j)])
    yield OpCase("Less", "complex", [complexes(rng, 2)] * 2, fails=True)
    near = [np.float32([0, 0.25, 0.5, 1]), np.zeros(4, np.float32)]
    yield OpCase("ApproximateEqual", "at the tolerance", near, {"tolerance": 0.5})
    for op in ("IsNan", "IsInf", "IsFinite"):
        yield OpCase(op, "special", [SPECIAL])
    for op in ("CheckNumerics", "CheckNumericsV2"):
        yield OpCase(op, "finite", [floats(rng, 4)], {"message": "loss"})
        yield OpCase(op, "infinite", [np.float32([1, np.inf])], {"message": "loss"}, fails=True)

    yield OpCase("LogicalNot", "vector", [flags(6)])
    for op in ("LogicalAnd", "LogicalOr"):
        yield OpCase(op, "table", [np.array([[False], [True]]), np.array([False, True])])
    for dtype in (np.int32, np.uint8, np.int64):
        bounds, name = np.iinfo(dtype), np.dtype(dtype).name
        x, y = rng.integers(bounds.min, bounds.max, (2, 6), dtype)
        yield OpCase("Invert", name, [x])
        yield OpCase("PopulationCount", name, [x])
        for op in ("BitwiseAnd", "BitwiseOr", "BitwiseXor"):
            yield OpCase(op, name, [x, y])
        for op in ("LeftShift", "RightShift"):
            yield OpCase(op, name, [x, np.array([0, 1, 7, 31, 100, -1]).astype(dtype)])

    t, e = floats(rng, 3, 3), floats(rng, 3, 3)
    for name, condition in (("same", flags(3, 3)), ("rows", np.array([True, False, True]))):
        yield OpCase("Select", name, [condition, t, e])
    yield OpCase("Select", "scalar", [np.array(False), t, e])
    yield OpCase("Select", "does not broadcast", [flags(3, 3), t, floats(rng, 3)], fails=True)
    yield OpCase("SelectV2", "columns", [np.array([True, False, True]), t, e])
    yield OpCase("SelectV2", "broadcast", [flags(2, 1, 1), integers(rng, 3, 1), integers(rng, 4)])
    yield OpCase("SelectV2", "unchosen NaN", [np.isfinite(SPECIAL), SPECIAL, np.float32(7)])
    yield OpCase("SelectV2", "strings", [flags(3), words, words[::-1]])
