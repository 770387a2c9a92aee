"""Reading label sequences from CTC scores."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from opcase import OpCase


def cases(rng: np.random.Generator) -> Iterator[OpCase]:
    scores, lengths = rng.standard_normal((14, 4, 5), np.float32) * 2, [14, 9, 3, 12]
    greedy, beam = "CTCGreedyDecoder", "CTCBeamSearchDecoder"
    yield OpCase(greedy, "defaults", [scores, [14, 0, 1, 7]])
    yield OpCase(greedy, "merged", [scores, lengths], {"merge_repeated": True})
    yield OpCase(greedy, "blank_first", [scores, lengths], {"blank_index": 0})
    yield OpCase(greedy, "too_long", [scores, [15, 1, 1, 1]], fails=True)
    for width, paths in ((1, 1), (3, 3), (8, 2), (100, 2)):
        attrs = {"beam_width": width, "top_paths": paths, "merge_repeated": width == 8}
        yield OpCase(beam, f"width_{width}", [scores, lengths], attrs)
    yield OpCase(beam, "no_steps", [scores, [0] * 4], {"beam_width": 2, "top_paths": 1})
    yield OpCase(
        beam, "few_paths", [scores, [0] * 4], {"beam_width": 2, "top_paths": 2}, fails=True
    )
