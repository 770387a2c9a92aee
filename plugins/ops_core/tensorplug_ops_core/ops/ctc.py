"""Reading label sequences from the scores of a network trained with CTC, as sparse tensors."""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Sequence

import numpy as np

import tensorplug as tp
from tensorplug import Array, DType
from tensorplug.lowering import host_op

from ..arguments import require_rank
from ..partitions import check_range, sparse_rows
from .filtering import DATA_DEPENDENT_SHAPE

_INPUTS = ["inputs", "sequence_length: int32"]
_PARTS = ["decoded_indices", "decoded_values", "decoded_shape"]
_FLOAT32 = DType("float32")
_NEVER = -math.inf


def _sequences(scores: Array, lengths: Array) -> list[Array]:
    require_rank(scores, 3, "inputs")
    times, batch, classes = scores.shape
    if not times or not classes or lengths.shape != (batch,):
        raise tp.Error(f"cannot decode the scores {scores.shape} with lengths {lengths.shape}.")
    check_range(lengths, times + 1, "sequence_length")
    return [scores[:length, row] for row, length in enumerate(lengths.tolist())]


def _sparse(rows: Sequence[Sequence[int]]) -> tuple[Array, Array, Array]:
    indices, shape = sparse_rows([len(row) for row in rows])
    return indices, np.fromiter(itertools.chain(*rows), np.int64), shape


def _merged(labels: list[int], merge: bool) -> list[int]:
    return [label for label, _ in itertools.groupby(labels)] if merge else labels


@host_op(
    "CTCGreedyDecoder",
    role=DATA_DEPENDENT_SHAPE,
    inputs=_INPUTS,
    outputs=[*[f"{part}: int64" for part in _PARTS], "log_probability"],
)
def ctc_greedy_decoder(
    scores: Array,
    lengths: Array,
    *,
    merge_repeated: bool = False,
    blank_index: int = -1,
    T: DType = _FLOAT32,
) -> list[Array]:
    sequences, classes = _sequences(scores, lengths), scores.shape[2]
    if not -classes <= blank_index < classes:
        raise tp.Error(f"its blank_index {blank_index} is not one of the {classes} classes.")
    paths = [_merged(steps.argmax(1).tolist(), merge_repeated) for steps in sequences]
    rows = [[label for label in path if label != blank_index % classes] for path in paths]
    costs = np.array([-steps.max(1).sum() for steps in sequences], scores.dtype)
    return [*_sparse(rows), costs[:, None]]


def _log_add(a: float, b: float) -> float:
    return max(a, b) if _NEVER in (a, b) else max(a, b) + math.log1p(math.exp(-abs(a - b)))


class _Prefix:
    """A node of the tree of label sequences, with the log probability of having read it.

    That is kept in all, and apart for the alignments that end in a blank and in the label.
    A prefix whose total is -inf is not in the beam.
    """

    def __init__(self, parent: _Prefix | None, label: int) -> None:
        self.parent, self.label = parent, label
        self.children: dict[int, _Prefix] = {}
        self.total = self.in_blank = self.in_label = self.old_total = self.old_in_blank = _NEVER

    def before(self, label: int) -> float:
        """Return the chance of being ready for `label`. A repeat needs a blank in between."""
        return self.old_in_blank if label == self.label else self.old_total

    def stay(self, scores: Array) -> None:
        if self.parent is not None:
            if self.parent.total > _NEVER:
                self.in_label = _log_add(self.in_label, self.parent.before(self.label))
            self.in_label += scores.item(self.label)
        self.in_blank = self.old_total + scores.item(-1)
        self.total = _log_add(self.in_blank, self.in_label)

    def labels(self) -> list[int]:
        found, prefix = [], self
        while prefix.parent is not None:
            found.append(prefix.label)
            prefix = prefix.parent
        return found[::-1]


def _advance(beam: list[_Prefix], scores: Array, width: int) -> list[_Prefix]:
    """Read one step. Prefixes enter and leave in TensorFlow's order, which decides who stays."""
    for prefix in beam:
        prefix.old_total, prefix.old_in_blank = prefix.total, prefix.in_blank
    for prefix in beam:
        prefix.stay(scores)
    arrival = itertools.count(0, -1)
    heap = [(prefix.total, next(arrival), prefix) for prefix in beam]
    heapq.heapify(heap)

    def least() -> float:
        return heap[0][0] if len(heap) == width else _NEVER

    for prefix in beam:
        if not prefix.old_total > least():
            continue
        likely = np.flatnonzero(scores[:-1] > least() - prefix.old_total).tolist()
        for label in sorted({*likely, *prefix.children}):
            child = prefix.children.get(label)
            if child is not None and child.total > _NEVER:
                continue
            total = prefix.before(label) + scores.item(label)
            if total > least():
                child = prefix.children[label] = child or _Prefix(prefix, label)
                child.total, child.in_label, child.in_blank = total, total, _NEVER
                if len(heap) == width:
                    heapq.heappop(heap)[2].total = _NEVER
                heapq.heappush(heap, (total, next(arrival), child))
            elif child is not None:
                child.old_total = child.old_in_blank = _NEVER
    return [prefix for *_, prefix in sorted(heap, reverse=True)]


def _search(logits: Array, width: int) -> list[_Prefix]:
    root = _Prefix(None, -1)
    root.total = root.in_blank = 0.0
    beam, wide = [root], logits.astype(np.float64)
    for scores in wide - np.logaddexp.reduce(wide, axis=1, keepdims=True):
        beam = _advance(beam, scores, width)
    return beam


@host_op(
    "CTCBeamSearchDecoder",
    role=DATA_DEPENDENT_SHAPE,
    inputs=_INPUTS,
    outputs=[*[f"{part}: top_paths * int64" for part in _PARTS], "log_probability"],
)
def ctc_beam_search_decoder(
    logits: Array,
    lengths: Array,
    *,
    beam_width: int,
    top_paths: int,
    merge_repeated: bool = True,
    T: DType = _FLOAT32,
) -> list[Array]:
    if not 1 <= top_paths <= beam_width:
        raise tp.Error(f"its top_paths, {top_paths}, must be from 1 to beam_width, {beam_width}.")
    sequences = _sequences(logits, lengths)
    tp.Limits.current().check_tensor((len(logits), beam_width, 64), np.dtype(object))  # the tree
    beams = [_search(steps, beam_width)[:top_paths] for steps in sequences]
    if any(len(beam) < top_paths for beam in beams):
        raise tp.Error(f"a sequence is too short to be read in {top_paths} ways.")
    paths = [
        _sparse([_merged(beam[rank].labels(), merge_repeated) for beam in beams])
        for rank in range(top_paths)
    ]
    totals = np.array([[prefix.total for prefix in beam] for beam in beams], logits.dtype)
    return [*itertools.chain(*zip(*paths, strict=True)), totals.reshape(-1, top_paths)]
