from _numbers import floats, positive
from opcase import Const, OpCase


def cases(rng):
    x = floats(rng, 2, 3, 2, 3)
    scale, offset, mean = floats(rng, 3, 3)
    statistics = [scale, offset, mean, positive(rng, 3)]
    constants = [Const(vector) for vector in statistics]
    nothing = floats(rng, 0)
    for op in ("FusedBatchNorm", "FusedBatchNormV2"):
        yield OpCase(op, "training", [x + 9, scale, offset, nothing, nothing])
        yield OpCase(op, "running average", [x, *statistics], {"exponential_avg_factor": 0.25})
        yield OpCase(op, "channels first", [x, *constants], {"data_format": "NCHW"})
    # In inference, and always in V3, some of TensorFlow's outputs are uninitialised memory.
    # Only the refusals can be recorded; test_normalization.py has the rest.
    for name, inputs in {
        "channels differ": [x[..., :2], *statistics],
        "no statistics": [x, scale, offset, nothing, nothing],
        "matrix": [x[0, 0], *statistics],
    }.items():
        yield OpCase("FusedBatchNormV3", name, inputs, {"is_training": False}, fails=True)

    deep = floats(rng, 1, 2, 2, 9)
    yield OpCase("LRN", "defaults", [x])
    yield OpCase("LRN", "AlexNet", [deep], {"depth_radius": 2, "alpha": 0.1, "beta": 0.75})
    yield OpCase("LRN", "no neighbours", [deep], {"depth_radius": 0, "bias": 2.0, "beta": 1.0})
    yield OpCase("LRN", "rank 3", [deep[0]], fails=True)
