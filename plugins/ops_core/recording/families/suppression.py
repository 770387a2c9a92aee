"""Non-max suppression."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from opcase import OpCase


def _boxes(rng: np.random.Generator, *shape: int) -> np.ndarray:
    """Return boxes that often overlap, some with their corners swapped."""
    corners = rng.random((*shape, 2), np.float32)
    sides = rng.uniform(0.1, 0.5, (*shape, 2)) * rng.choice([1, 1, -1], (*shape, 1))
    return np.concatenate([corners, corners + sides.astype(np.float32)], -1)


def cases(rng: np.random.Generator) -> Iterator[OpCase]:
    boxes, scores = _boxes(rng, 300), rng.random(300, np.float32)
    few, padded = [boxes[:30], scores[:30]], {"pad_to_max_output_size": True}
    yield OpCase("NonMaxSuppression", "attribute", [*few, 20], {"iou_threshold": 0.2})
    for iou in (0.0, 0.3, 1.0):
        yield OpCase("NonMaxSuppressionV2", f"iou_{iou}", [boxes, scores, 200, iou])
    op = "NonMaxSuppressionV3"
    yield OpCase(op, "ties", [boxes, scores.round(1), 300, 0.4, 0.3])
    yield OpCase(op, "none_wanted", [*few, 0, 0.5, 0.0])
    yield OpCase(op, "no_boxes", [boxes[:0], scores[:0], 5, 0.5, 0.0])
    exact = [[0.0, 0, 1, 2], [0, 0, 1, 1], [0, 0, 0, 1], [0, 0, 0, 1], [5, 5, 6, 6]]
    yield OpCase(op, "on_the_thresholds", [exact, [0.9, 0.8, 0.7, 0.6, 0.5], 9, 0.5, 0.5])
    yield OpCase(op, "odd_scores", [exact, [np.nan, 1, np.inf, -np.inf, 0], 9, 0.5, -np.inf])
    yield OpCase(op, "bad_threshold", [*few, 5, 1.5, 0.0], fails=True)
    yield OpCase(op, "bad_scores", [boxes[:3], scores[:4], 5, 0.5, 0.0], fails=True)
    yield OpCase("NonMaxSuppressionV4", "plain", [*few, 25, 0.2, 0.3])
    yield OpCase("NonMaxSuppressionV4", "padded", [*few, 25, 0.2, 0.3], padded)
    for sigma in (0.0, 0.1, 0.5):
        yield OpCase("NonMaxSuppressionV5", f"sigma_{sigma}", [*few, 25, 0.2, 0.1, sigma], padded)
    signed = [boxes[:30], scores[:30] - 0.5, 30, 0.5, -1.0, 0.3]
    yield OpCase("NonMaxSuppressionV5", "negative_scores", signed)
    overlaps = rng.random((12, 12), np.float32)
    yield OpCase("NonMaxSuppressionWithOverlaps", "lopsided", [overlaps, scores[:12], 9, 0.7, 0.1])

    op, by_class = "CombinedNonMaxSuppression", rng.random((2, 20, 3), np.float32)
    shared, own = _boxes(rng, 2, 20, 1), _boxes(rng, 2, 20, 3)
    yield OpCase(op, "shared_boxes", [shared, by_class, 4, 7, 0.3, 0.2])
    yield OpCase(op, "own_boxes", [own, by_class, 9, 30, 0.1, 0.6], {"clip_boxes": False})
    yield OpCase(op, "padded_per_class", [own, by_class, 2, 30, 0.3, 0.0], {"pad_per_class": True})
    yield OpCase(op, "nothing_passes", [shared, by_class, 4, 3, 0.3, 2.0])
    yield OpCase(op, "two_boxes_for_three", [own[:, :, :2], by_class, 4, 7, 0.3, 0.2], fails=True)
