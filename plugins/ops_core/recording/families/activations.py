import numpy as np
from _numbers import HALF, SPECIAL, floats, integers, positive
from opcase import Const, OpCase


def cases(rng):
    for op in ("Relu", "Relu6", "LeakyRelu", "Elu", "Selu", "Softplus", "Softsign"):
        yield OpCase(op, "ordinary and special", [np.append(floats(rng, 12) * 4, SPECIAL)])
    for alpha in (0.0, -0.5, 3.0):
        yield OpCase("LeakyRelu", f"alpha {alpha}", [floats(rng, 8)], {"alpha": alpha})
    yield OpCase("Relu6", "int32", [integers(rng, 8)])
    yield OpCase("Softplus", "far from zero", [np.float32([-60, -20, 20, 100])], atol=0)

    for op in ("Softmax", "LogSoftmax"):
        yield OpCase(op, "rank 3", [floats(rng, 2, 3, 5)])
        yield OpCase(op, "large logits", [floats(rng, 2, 4) + 1000])
        yield OpCase(op, "masked", [np.float32([[1, -np.inf, 2], [-1e9, 0, -1e9]])])
        yield OpCase(op, "no rows", [floats(rng, 0, 4)])
        yield OpCase(op, "scalar", [floats(rng)], fails=True)
    yield OpCase("Softmax", "float16", [floats(rng, 2, 7, dtype=np.float16)], **HALF)
    logits, sparse = floats(rng, 3, 4), "SparseSoftmaxCrossEntropyWithLogits"
    yield OpCase("SoftmaxCrossEntropyWithLogits", "dense", [logits, positive(rng, 3, 4) / 4])
    yield OpCase("SoftmaxCrossEntropyWithLogits", "one row", [logits, positive(rng, 1, 4) / 4])
    yield OpCase(sparse, "labels", [logits, np.int32([3, 0, 1])])
    yield OpCase(sparse, "no such class", [logits, np.int64([3, 4, 1])], fails=True)

    image = floats(rng, 2, 3, 3, 3)
    yield OpCase("BiasAdd", "channels last", [image, Const(floats(rng, 3))])
    yield OpCase("BiasAdd", "channels first", [image, floats(rng, 3)], {"data_format": "NCHW"})
    yield OpCase("BiasAdd", "does not broadcast", [image, floats(rng, 1)], fails=True)
    yield OpCase("BiasAdd", "vector", [floats(rng, 3), floats(rng, 3)], fails=True)
    yield OpCase("BiasAddV1", "matrix", [integers(rng, 2, 3), integers(rng, 3)])
