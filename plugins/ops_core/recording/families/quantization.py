import numpy as np
from opcase import Const, OpCase

MODES = ("MIN_COMBINED", "MIN_FIRST", "SCALED")


def cases(rng):
    x = np.float32(rng.normal(size=(6, 3)) * 2)
    lows, highs = np.float32([-1.1, 0.3, -3.2]), np.float32([2.3, 1.9, -0.4])
    fake = "FakeQuantWithMinMax"
    yield OpCase(fake + "Args", "defaults", [x * 3])
    yield OpCase(fake + "Args", "narrow", [x], {"min": -1.1, "max": 2.3, "narrow_range": True})
    yield OpCase(fake + "Args", "backwards", [x], {"min": 1.0, "max": -1.0}, fails=True)
    yield OpCase(fake + "Args", "one bit", [x], {"num_bits": 1}, fails=True)
    yield OpCase(fake + "Vars", "above zero", [x, Const(0.3), Const(1.9)], {"num_bits": 4})
    yield OpCase(fake + "Vars", "fed range", [x, -1.1, 2.3])
    yield OpCase(fake + "Vars", "no range", [x, 0.0, 0.0])
    yield OpCase(fake + "VarsPerChannel", "columns", [x, Const(lows), Const(highs)])
    yield OpCase(fake + "VarsPerChannel", "too few", [x, lows[:2], highs[:2]], fails=True)

    for mode in MODES:
        for name, dtype in (("quint8", np.uint8), ("qint8", np.int8), ("qint16", np.int16)):
            levels = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (4, 3), dtype)
            attrs = {"T": name, "mode": mode}
            yield OpCase("Dequantize", f"{mode} {name}", [levels, -1.1, 2.3], attrs)
            if dtype != np.int16:
                yield OpCase("QuantizeV2", f"{mode} {name}", [x, Const(-1.1), Const(2.3)], attrs)
    sliced = {"T": "qint8", "mode": "SCALED", "axis": 1, "narrow_range": True}
    yield OpCase("Dequantize", "columns", [Const(np.int8(x * 20)), lows, highs], sliced)
    yield OpCase("QuantizeV2", "columns", [x, Const(lows), Const(highs)], sliced)
    yield OpCase("QuantizeV2", "backwards", [x, 1.0, -1.0], {"T": "quint8"}, fails=True)

    both, given = "QuantizeAndDequantize", {"range_given": True}
    halves = np.float32([-1.5, -0.5, 0.5, 2.5, 200])
    yield OpCase(both + "V2", "own range by column", [x, lows, highs], {"axis": 1})
    yield OpCase(both + "V2", "unsigned", [x, 0.0, 2.3], {**given, "signed_input": False})
    yield OpCase(both + "V2", "all zero", [x * 0, 0.0, 0.0])
    for mode in ("HALF_UP", "HALF_TO_EVEN"):
        inputs = [halves, Const(-128.0), Const(127.0)]
        yield OpCase(both + "V2", mode, inputs, {**given, "round_mode": mode})
    yield OpCase(both + "V3", "five bits", [x, -2.3, 1.1, 5], {"narrow_range": True})
    yield OpCase(both + "V3", "columns", [x, lows, highs, 8], {"axis": 1})
    yield OpCase(both + "V4", "own range", [x, 0.0, 0.0], {"num_bits": 4})
    yield OpCase(both + "V4", "backwards", [x, 1.0, -1.0], given, fails=True)

    unsigned = {"T": "quint8", "mode": "SCALED", "narrow_range": True}
    yield OpCase("QuantizeV2", "unsigned narrow", [x, -1.1, 2.3], unsigned)
    yield OpCase("QuantizeV2", "unsigned narrow below zero", [x, -3.2, -0.4], unsigned)
