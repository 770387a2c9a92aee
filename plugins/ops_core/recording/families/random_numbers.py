"""Stateless random ops, which give TensorFlow's very numbers."""

import numpy as np
from opcase import OpCase

SEED = np.array([-3, 1 << 40])
KEYED = [np.array([2**64 - 5], np.uint64), np.array([2**64 - 2, 7], np.uint64), 1]


def cases(rng):
    for op in ("StatelessRandomUniform", "StatelessRandomNormal", "StatelessTruncatedNormal"):
        for dtype in ("float16", "bfloat16", "float32", "float64"):
            yield OpCase(op, dtype, [[3, 11], SEED], {"dtype": dtype})
        yield OpCase(op, "scalar", [np.zeros(0, np.int32), [-1, 2]])
        yield OpCase(op, "empty", [[0, 2], SEED])
        yield OpCase(f"{op}V2", "counter carries", [[301], *KEYED])
    yield OpCase("StatelessRandomUniform", "long seed", [[2], [1, 2, 3]], fails=True)
    for dtype in (np.int32, np.int64):
        name, bounds = dtype.__name__, [dtype(-5), dtype(np.iinfo(dtype).max)]
        yield OpCase("StatelessRandomUniformInt", name, [[7], SEED, *bounds])
        yield OpCase("StatelessRandomUniformIntV2", name, [[7], *KEYED, *bounds])
        yield OpCase("StatelessRandomUniformFullInt", name, [[7], SEED], {"dtype": name})
    yield OpCase("StatelessRandomUniformInt", "no range", [[7], SEED, 2, 2], fails=True)
    yield OpCase("StatelessRandomUniformFullIntV2", "default", [[3], *KEYED])
    logits = rng.standard_normal((3, 5), np.float32)
    logits[0, 1] = -np.inf
    yield OpCase("StatelessMultinomial", "plain", [logits, 9, SEED])
    yield OpCase("StatelessShuffle", "rows", [np.arange(18).reshape(9, 2), *KEYED])
    yield OpCase("StatelessRandomGetKeyCounter", "plain", [SEED])
    yield OpCase("StatelessRandomGetKeyCounterAlg", "plain", [[1, 2]])
    yield OpCase("StatelessRandomGetAlg", "plain", [])
