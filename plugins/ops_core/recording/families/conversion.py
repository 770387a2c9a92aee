import numpy as np
from _numbers import SPECIAL, complexes, floats, integers, positive
from opcase import OpCase

EXACT = {"rtol": 0, "atol": 0}


def cases(rng):
    for target in "bool int8 int32 int64 float16 bfloat16 float64 complex64".split():
        yield OpCase("Cast", f"float32 to {target}", [floats(rng, 8) * 7.3], {"DstT": target})
    for target in "bool uint8 int16 int64 float32".split():
        yield OpCase(
            "Cast", f"int32 to {target}", [np.int32([0, -1, 300, 70001])], {"DstT": target}
        )
    yield OpCase("Cast", "special to bool", [SPECIAL], {"DstT": "bool"})
    yield OpCase("Cast", "float32 to uint8", [positive(rng, 6) * 99], {"DstT": "uint8"})
    yield OpCase("Cast", "bool to float32", [np.array([True, False])], {"DstT": "float32"})
    yield OpCase("Cast", "complex to float32", [complexes(rng, 3)], {"DstT": "float32"})
    yield OpCase("Cast", "int64 to int32", [np.int64([2**32 + 5, -3])], {"DstT": "int32"})
    yield OpCase("Cast", "string", [np.array([b"1"], object)], {"DstT": "float32"}, fails=True)
    for target in ("float16", "bfloat16"):
        x, attrs = np.append(rng.normal(size=9), np.nan), {"DstT": target, "Truncate": True}
        yield OpCase("Cast", f"truncated to {target}", [np.float32(x)], attrs, **EXACT)

    yield OpCase("Bitcast", "same width", [floats(rng, 4)], {"type": "int32"})
    yield OpCase("Bitcast", "narrower", [integers(rng, 2)], {"type": "uint8"})
    yield OpCase("Bitcast", "wider", [integers(rng, 3, 2, dtype=np.int16)], {"type": "int32"})
    yield OpCase("Bitcast", "no room", [integers(rng, 3)], {"type": "int64"}, fails=True)

    yield OpCase("Complex", "broadcast", [floats(rng, 2, 1), floats(rng, 3)])
    yield OpCase("Complex", "float64", [np.float64([1]), np.float64(2)], {"Tout": "complex128"})
    for op in ("Real", "Imag", "Angle", "ComplexAbs", "Conj"):
        yield OpCase(op, "complex64", [np.append(complexes(rng, 6), np.complex64([0, -1]))])
    wide = complexes(rng, 3, dtype=np.complex128)
    yield OpCase("ComplexAbs", "complex128", [wide], {"Tout": "float64"})
