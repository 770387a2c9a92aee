"""TensorFlow 1's block cells."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from opcase import Const, OpCase


def cases(rng: np.random.Generator) -> Iterator[OpCase]:
    def normal(*shape: int) -> np.ndarray:
        return rng.standard_normal(shape, np.float32)

    x, cs, h = normal(10, 2, 5), normal(2, 3) * 4, normal(2, 3)
    weights = [normal(8, 12), normal(3), normal(3), normal(3), normal(12)]
    state = [cs, h, *map(Const, weights)]
    settings = {
        "defaults": {},
        "peepholes": {"use_peephole": True, "cell_clip": 0.5},
        "unclipped": {"cell_clip": -1.0},
    }
    for name, attrs in settings.items():
        yield OpCase("LSTMBlockCell", name, [x[0], *state], attrs)
        for op in ("BlockLSTM", "BlockLSTMV2"):
            yield OpCase(op, name, [np.int64(10), x, *state], attrs)
    yield OpCase("LSTMBlockCell", "fed_weights", [x[0], cs, h, *weights], {"forget_bias": 0.0})
    yield OpCase("BlockLSTM", "one_step", [np.int64(1), x[:1], cs, h, *weights])
    yield OpCase("BlockLSTM", "wrong_width", [np.int64(10), x[..., :4], *state], fails=True)
    gru = [Const(normal(*shape)) for shape in ((8, 6), (8, 3), (6,), (3,))]
    yield OpCase("GRUBlockCell", "plain", [x[0], h, *gru])
    yield OpCase("GRUBlockCell", "wrong_batch", [x[0], h[:1], *gru], fails=True)
