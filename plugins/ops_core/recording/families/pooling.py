import numpy as np
from _numbers import HALF, floats, integers
from opcase import Const, OpCase


def window(size, stride, padding):
    return {"ksize": [1, *size, 1], "strides": [1, *stride, 1], "padding": padding}


WINDOWS = {
    "same": window((3, 3), (1, 1), "SAME"),
    "even strided": window((2, 4), (2, 2), "SAME"),
    "valid uneven": window((2, 3), (3, 1), "VALID"),
    "whole image": window((5, 6), (1, 1), "VALID"),
    "above the image": window((7, 7), (6, 6), "SAME"),
}


def cases(rng):
    x = floats(rng, 2, 5, 6, 3) - 2
    for op in ("MaxPool", "AvgPool", "MaxPoolWithArgmax"):
        for name, attrs in WINDOWS.items():
            yield OpCase(op, name, [x], attrs)
        yield OpCase(op, "rank 3", [x[0]], WINDOWS["same"], fails=True)
    for op in ("MaxPool", "AvgPool"):
        yield OpCase(op, "no images", [x[:0]], WINDOWS["same"])
    explicit = {**window((3, 3), (2, 2), "EXPLICIT"), "explicit_paddings": [0, 0, 2, 0, 1, 2, 0, 0]}
    channels = {"ksize": [1, 1, 1, 3], "strides": [1, 1, 1, 3], "padding": "VALID"}
    yield OpCase("MaxPool", "explicit", [x], explicit)
    yield OpCase("MaxPool", "channels", [floats(rng, 1, 2, 2, 6)], channels)
    yield OpCase("MaxPool", "int32", [integers(rng, 1, 4, 4, 1) - 20], WINDOWS["same"])
    yield OpCase("MaxPoolV2", "fed", [x, [1, 2, 3, 1], [1, 2, 1, 1]], {"padding": "SAME"})
    yield OpCase("AvgPool", "float16", [np.float16(x[:1])], WINDOWS["even strided"], **HALF)
    batched = {**WINDOWS["same"], "include_batch_in_index": True}
    yield OpCase("MaxPoolWithArgmax", "ties, with the batch", [np.floor(x / 2)], batched)

    volume = floats(rng, 2, 5, 4, 3, 2)
    for op in ("MaxPool3D", "AvgPool3D"):
        yield OpCase(op, "same", [volume], window((3, 2, 3), (2, 1, 2), "SAME"))
        yield OpCase(op, "valid", [volume], window((2, 4, 3), (1, 1, 1), "VALID"))

    w = floats(rng, 2, 3, 3)
    for padding in ("SAME", "VALID"):
        for name, strides, rates in (("strided", (2, 1), (1, 1)), ("dilated", (1, 1), (3, 2))):
            attrs = {"strides": [1, *strides, 1], "rates": [1, *rates, 1], "padding": padding}
            yield OpCase("Dilation2D", f"{padding} {name}", [x, Const(w)], attrs)
    attrs = {"strides": [1] * 4, "rates": [1] * 4, "padding": "SAME"}
    yield OpCase("Dilation2D", "int32", [integers(rng, 1, 3, 3, 2), integers(rng, 2, 2, 2)], attrs)
    yield OpCase("Dilation2D", "channels differ", [x, w[..., :1]], attrs, fails=True)
