import numpy as np
from _numbers import HALF, floats, integers, positive
from opcase import Const, OpCase


def window(stride, padding, dilation=None):
    attrs = {"strides": [1, *stride, 1], "padding": padding}
    if not isinstance(padding, str):
        attrs |= {"padding": "EXPLICIT", "explicit_paddings": [0, 0, *padding, 0, 0]}
    return attrs | ({"dilations": [1, *dilation, 1]} if dilation else {})


# A name, the filter's height and width, the attributes, and the result's size for a 6 x 7 image.
GEOMETRIES = [
    ("same", (3, 3), window((1, 1), "SAME"), (6, 7)),
    ("same strided", (3, 3), window((2, 2), "SAME"), (3, 4)),
    ("even strided", (4, 2), window((2, 2), "SAME"), (3, 4)),
    ("valid uneven", (2, 3), window((3, 2), "VALID"), (2, 3)),
    ("stride above filter", (1, 2), window((3, 3), "SAME"), (2, 3)),
    ("explicit", (3, 3), window((2, 2), (2, 0, 1, 2)), (3, 4)),
]
PLAIN = window((1, 1), "VALID")


def forward(rng):
    x = floats(rng, 2, 6, 7, 4)
    for name, size, attrs, _ in GEOMETRIES:
        yield OpCase("Conv2D", name, [x, Const(floats(rng, *size, 4, 3))], attrs)
        if attrs["strides"][1] == attrs["strides"][2]:
            yield OpCase("DepthwiseConv2dNative", name, [x, Const(floats(rng, *size, 4, 1))], attrs)
    w = floats(rng, 2, 3, 4, 2)
    yield OpCase("Conv2D", "dilated", [x, w], window((1, 1), "SAME", (3, 2)))
    yield OpCase("Conv2D", "pointwise", [x, Const(floats(rng, 1, 1, 4, 5))], PLAIN)
    yield OpCase("Conv2D", "groups", [x, Const(floats(rng, 2, 2, 2, 6))], PLAIN)
    yield OpCase("Conv2D", "no images", [x[:0], w], PLAIN)
    yield OpCase("Conv2D", "int32", [integers(rng, 1, 3, 3, 2), integers(rng, 2, 2, 2, 2)], PLAIN)
    yield OpCase("Conv2D", "float16", [np.float16(x[:1] / 4), np.float16(w / 4)], PLAIN, **HALF)
    yield OpCase("Conv2D", "channels differ", [x, floats(rng, 2, 2, 3, 2)], PLAIN, fails=True)
    yield OpCase("Conv2D", "filter too large", [x, floats(rng, 9, 1, 4, 1)], PLAIN, fails=True)
    yield OpCase("Conv2D", "batch stride", [x, w], {**PLAIN, "strides": [2, 1, 1, 1]}, fails=True)
    yield OpCase("DepthwiseConv2dNative", "multiplier", [x, w], PLAIN)
    yield OpCase("DepthwiseConv2dNative", "channels differ", [x, w[:, :, :2]], PLAIN, fails=True)

    volume, cube = floats(rng, 2, 5, 4, 4, 2), floats(rng, 3, 2, 3, 2, 2)
    yield OpCase("Conv3D", "same", [volume, Const(cube)], window((2, 1, 2), "SAME"))
    yield OpCase("Conv3D", "valid", [volume, cube], window((1, 2, 1), "VALID"))
    yield OpCase("Conv", "two axes", [x, w], window((2, 1), "SAME"))
    yield OpCase("Conv", "three axes", [volume, cube], window((1, 1, 1), "VALID"))
    yield OpCase("Conv", "batch of batches", [volume, cube[0]], {**PLAIN, "batch_dims": 2})


def transposed(rng):
    op, sizes = "Conv2DBackpropInput", Const([2, 6, 7, 2])
    for name, size, attrs, result in GEOMETRIES:
        inputs = [sizes, Const(floats(rng, *size, 2, 3)), floats(rng, 2, *result, 3)]
        yield OpCase(op, name, inputs, attrs)
    w, y, strided = floats(rng, 3, 3, 2, 4), floats(rng, 2, 3, 4, 4), window((2, 2), "SAME")
    yield OpCase(op, "only height and width", [[6, 7], w, y], strided)
    yield OpCase(op, "sizes differ", [[2, 9, 7, 2], w, y], strided, fails=True)
    yield OpCase(
        "DepthwiseConv2dNativeBackpropInput", "multiplier", [sizes, w[..., :2], y], strided
    )
    inputs = [Const([1, 5, 4, 4, 2]), floats(rng, 3, 2, 3, 2, 3), floats(rng, 1, 3, 2, 4, 3)]
    yield OpCase("Conv3DBackpropInputV2", "same", inputs, window((2, 2, 1), "SAME"))


def fused(rng):
    x, w, bias = floats(rng, 1, 4, 4, 2), Const(floats(rng, 2, 2, 2, 3)), Const(floats(rng, 3))
    a, b = floats(rng, 4, 5), Const(floats(rng, 5, 3))
    for steps in ([], ["Relu"], ["Relu6"], ["Elu"], ["LeakyRelu"]):
        attrs = {"fused_ops": ["BiasAdd", *steps], "num_args": 1, "leakyrelu_alpha": 0.3}
        name = " ".join(attrs["fused_ops"])
        yield OpCase("_FusedMatMul", name, [a, b, bias], attrs)
        yield OpCase("_FusedConv2D", name, [x, w, bias], {**PLAIN, **attrs, "num_host_args": 0})
    statistics = [Const(v) for v in (*floats(rng, 3, 3), positive(rng, 3))]
    attrs = {"fused_ops": ["FusedBatchNorm", "Relu"], "num_args": 4, "num_host_args": 0}
    yield OpCase("_FusedConv2D", "batch norm", [x, w, *statistics], {**PLAIN, **attrs})
    yield OpCase("_FusedMatMul", "unknown", [a, b, bias], {"fused_ops": ["Cos"]}, fails=True)
    pads = Const([[0, 0], [1, 2], [2, 0], [0, 0]])
    for mode in ("REFLECT", "SYMMETRIC"):
        yield OpCase("FusedPadConv2D", mode, [x, pads, w], {**PLAIN, "mode": mode})


def cases(rng):
    yield from forward(rng)
    yield from transposed(rng)
    yield from fused(rng)
    picture, taps = (rng.standard_normal(s, np.float32) for s in ((1, 4, 5, 2), (3, 3, 2, 3)))
    inputs = [picture, Const([7, 6]), Const([[0, 0], [1, 2], [2, 1], [0, 0]]), Const(taps)]
    for mode, corners in (("REFLECT", False), ("SYMMETRIC", True)):
        attrs = {"mode": mode, "resize_align_corners": corners, "padding": "SAME"}
        yield OpCase("FusedResizeAndPadConv2D", mode, inputs, {**attrs, "strides": [1, 2, 1, 1]})
