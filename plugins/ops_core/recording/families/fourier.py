import numpy as np
from _numbers import complexes, floats
from opcase import Const, OpCase

SUMS = {"atol": 1e-4}


def cases(rng):
    for suffix, lengths in (("", [8]), ("2D", [3, 6]), ("3D", [2, 3, 5])):
        for op in ("FFT", "IFFT"):
            yield OpCase(op + suffix, "batch", [complexes(rng, 2, *lengths)], **SUMS)
        half = complexes(rng, 2, *lengths[:-1], lengths[-1] // 2 + 1)
        yield OpCase("RFFT" + suffix, "batch", [floats(rng, 2, *lengths), Const(lengths)], **SUMS)
        yield OpCase("IRFFT" + suffix, "batch", [half, Const(lengths)], **SUMS)
    for length in (1, 2, 7):
        yield OpCase("RFFT", f"cropped to {length}", [floats(rng, 9), [length]], **SUMS)
        yield OpCase("IRFFT", f"cropped to {length}", [complexes(rng, 6), [length]], **SUMS)
    yield OpCase("FFT", "prime length", [complexes(rng, 13)], **SUMS)
    yield OpCase("FFT", "complex128", [complexes(rng, 6, dtype=np.complex128)], atol=1e-12)
    yield OpCase("RFFT", "no rows", [floats(rng, 0, 8), Const([8])])
    yield OpCase("RFFT", "too short", [floats(rng, 5), [8]], fails=True)
    yield OpCase("IRFFT", "too short", [complexes(rng, 4), [8]], fails=True)
    yield OpCase("FFT2D", "vector", [complexes(rng, 4)], fails=True)
