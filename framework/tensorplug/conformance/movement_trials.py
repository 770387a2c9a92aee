"""The primitives level for moving and picking elements, which must arrive bit for bit."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..dtypes import Array, as_dtype
from .checks import Check
from .product_trials import SUMS
from .samples import EVERY_TYPE, NUMBERS, REALS, Sizes, awkward, ordinary, wide
from .trials import Trial, close, trial_check

Rng = np.random.Generator
_LETTERS = "abcdefg"
_ALL, _BACK = slice(None), slice(None, None, -1)

_RESHAPES: dict[str, tuple[Sizes, Sizes]] = {  # with -1 for what is left
    "flatten": ((3, 5, 7), (-1,)),
    "split": ((105,), (-1, 7)),
    "rows_change": ((6, 5), (-1, 3)),
    "channels_change": ((2, 3, 5, 4), (2, -1, 6)),
    "to_scalar": ((1, 1), ()),
    "from_scalar": ((), (1, 1, 1)),
    "ones": ((5, 3), (1, -1, 1, 3, 1)),
    "large": ((259, 263), (-1, 259)),
}
# The shape, a numpy index, and the order of the remaining axes. A negative number in the order
# is a new axis of that many repeats.
_VIEWS: dict[str, tuple[Sizes, Sequence[slice | int], Sequence[int]]] = {
    "everything": ((4, 5, 3), (slice(1, None), _BACK, slice(None, None, 2)), (2, -2, 0, 1)),
    "transpose": ((5, 7), (_ALL, _ALL), (1, 0)),
    "square_transpose": ((4, 4), (_ALL, _ALL), (1, 0)),
    "channels_first": ((2, 3, 5, 4), (_ALL,) * 4, (0, 3, 1, 2)),
    "rank_6": ((2, 3, 2, 2, 3, 2), (_ALL,) * 6, (0, 1, 3, 2, 5, 4)),
    "crop": ((7, 9), (slice(1, -1), slice(3, None)), (0, 1)),
    "channels": ((1, 3, 3, 11), (_ALL, _ALL, _ALL, slice(1, 6)), (0, 1, 2, 3)),
    "strided": ((11, 10), (slice(1, None, 3), slice(None, None, 2)), (0, 1)),
    "reversed": ((5, 6), (_BACK, slice(None, None, -2)), (0, 1)),
    "row": ((5, 7), (-2, _ALL), (0,)),
    "column": ((5, 7), (_ALL, -1), (0,)),
    "element": ((3, 4), (-1, -2), ()),
    "broadcast": ((3, 5), (_ALL, _ALL), (-2, 0, -3, 1, -2)),
    "fill": ((), (), (-3, -5)),
    "above_256": ((259, 263), (_ALL, slice(2, None)), (1, 0)),
    "long": ((70_001,), (_BACK,), (0,)),
}
_CONCATS: dict[str, tuple[Sizes, int, Sequence[int]]] = {  # the shape, the axis, its lengths
    "middle": ((3, 0, 5), 1, (2, 1, 4)),
    "vectors": ((0,), 0, (3, 4)),
    "first": ((0, 5), 0, (1, 3)),
    "channels": ((1, 3, 3, 0), 3, (3, 5, 1)),
    "even": ((2, 4, 0), 2, (4, 8)),
    "many_parts": ((2, 0), 1, (1, 2, 3) * 13),
    "above_256": ((3, 0), 1, (259, 4099)),
    "many_rows": ((263, 0), 1, (1, 2)),
}
_PADS: dict[str, tuple[Sizes, tuple[tuple[int, int], ...]]] = {
    "uneven": ((3, 4, 5), ((0, 1), (2, 0), (1, 3))),
    "before": ((5,), ((3, 0),)),
    "after": ((5,), ((0, 2),)),
    "image": ((2, 5, 7, 3), ((0, 0), (1, 1), (1, 1), (0, 0))),
    "channels": ((1, 4, 4, 4), ((0, 0), (0, 0), (0, 0), (0, 4))),
    "wider_than_the_tensor": ((1, 2), ((4, 3), (259, 5))),
    "rank_5": ((2, 1, 3, 2, 2), ((1, 0), (0, 1), (1, 1), (0, 0), (2, 1))),
    "above_256": ((259, 263), ((1, 2), (2, 1))),
}
_GATHERS: dict[str, tuple[Sizes, Sizes, int, int]] = {  # x, indices, axis, batch_dims
    "middle": ((3, 5, 4), (2, 3), 1, 0),
    "vector": ((7,), (9,), 0, 0),
    "rows": ((11, 8), (5,), 0, 0),
    "last": ((2, 3, 7), (4,), 2, 0),
    "scalar_index": ((4, 5), (), 1, 0),
    "scalar_result": ((6,), (), 0, 0),
    "batched": ((3, 7, 2), (3, 5), 1, 1),
    "batched_later_axis": ((2, 3, 5, 2), (2, 4), 2, 1),
    "two_batch_axes": ((2, 3, 7), (2, 3, 2, 2), 2, 2),
    "large_table": ((70_001, 3), (263,), 0, 0),
    "many_indices": ((5, 2), (4099,), 0, 0),
    "wide_rows": ((4, 1031), (3,), 0, 0),
}
_SCATTERS = {"few": (7, 3, 4), "repeats": (3, 2, 19), "one": (1, 1, 1), "large": (263, 5, 1031)}
_RESIZES: dict[str, tuple[Sizes, int, int, int]] = {  # x, axis, new length, taps
    "height": ((2, 5, 4, 3), 1, 9, 2),
    "width": ((1, 4, 7, 4), 2, 3, 2),
    "last": ((3, 9), 1, 5, 4),
    "one_tap": ((6,), 0, 11, 1),
    "many_taps": ((1, 67, 3, 2), 1, 3, 23),
    "above_256": ((1, 3, 263, 3), 2, 517, 2),
}


def _reshape(rng: Rng, old: Sizes, new: Sizes, dtype: str = "float32") -> Trial:
    def params(shape: Sizes) -> dict[str, Any]:
        rest = math.prod(shape) // abs(math.prod(new))
        return {"shape": tuple(rest if size < 0 else size for size in new)}

    return Trial([awkward(rng, dtype, old)], _LETTERS[: len(old)], params)


def _view(
    rng: Rng, shape: Sizes, key: Sequence[slice | int], order: Sequence[int], dtype: str = "float32"
) -> Trial:
    def params(sizes: Sizes) -> dict[str, Any]:
        taken = [
            range(size)[item] if isinstance(item, slice) else item % size
            for size, item in zip(sizes, key, strict=True)
        ]
        kept = [(len(run), a, run.step) for a, run in enumerate(taken) if isinstance(run, range)]
        walk = [(-place, None, 1) if place < 0 else kept[place] for place in order]
        result = {
            name: tuple(w[i] for w in walk) for i, name in enumerate(("shape", "axes", "steps"))
        }
        return result | {"starts": tuple(r.start if isinstance(r, range) else r for r in taken)}

    return Trial([awkward(rng, dtype, shape)], _LETTERS[: len(shape)], params)


def _concat(
    rng: Rng, shape: Sizes, axis: int, lengths: Sequence[int], dtype: str = "float32", **more: Any
) -> Trial:
    parts = [awkward(rng, dtype, (*shape[:axis], n, *shape[axis + 1 :])) for n in lengths]
    letters = _LETTERS[: len(shape)]
    axes = [letters.replace(letters[axis], own) for own in "xyz".ljust(len(parts), ".")]
    return Trial(parts, ",".join(axes[: len(parts)]), {"axis": axis}, **more)


def _pad(rng: Rng, shape: Sizes, pads: Any, dtype: str = "float32", **more: Any) -> Trial:
    fill = np.zeros((), dtype) if more.pop("zeros", False) else wide(rng, dtype, ())
    operands = [awkward(rng, dtype, shape), fill]
    return Trial(operands, f"{_LETTERS[: len(shape)]},", {"pads": pads}, **more)


def _bitcast(rng: Rng, source: str, target: str) -> Trial:
    old, new = as_dtype(source), as_dtype(target)
    last = (new.itemsize // old.itemsize,) if new.itemsize > old.itemsize else ()
    operand = wide(rng, source, (3, 5, *last))
    if new.kind in "fc" and old.kind in "iu":  # a device may flush subnormals and alter NaNs
        count = operand.nbytes // new.itemsize
        operand = ordinary(rng, target, (count,)).view(old).reshape(operand.shape)
    return Trial([operand], "ab" + "." * len(last), {"dtype": new})


def _positions(rng: Rng, shape: Sizes, size: int, wild: bool = False) -> Array:
    positions = np.asarray(rng.integers(0, size, shape), np.int32)
    ends = [size - 1, 0, *([-1, size, -(2**31), 2**31 - 1] if wild else [])][: positions.size]
    positions.flat[: len(ends)] = ends
    return positions


def _gather(
    rng: Rng, shape: Sizes, picks: Sizes, axis: int, batch: int, dtype: str = "float32", **more: Any
) -> Trial:
    indices = _positions(rng, picks, shape[axis], more.pop("wild", False))
    letters = _LETTERS[: len(shape)].replace(_LETTERS[axis], ".")
    axes = f"{letters},{letters[:batch]}{'xyz'[: len(picks) - batch]}"
    params = {"axis": axis, "batch_dims": batch}
    return Trial([awkward(rng, dtype, shape), indices], axes, params, **more)


def _scatter(rng: Rng, op: str, sizes: Sizes, dtype: str = "float32", **more: Any) -> Trial:
    rows, width, count = sizes
    indices = _positions(rng, (count,), rows, more.pop("wild", False))
    make = awkward if op == "set" else wide
    operands = [make(rng, dtype, (rows, width)), indices, make(rng, dtype, (count, width))]
    compare = {"sum": SUMS, "prod": close(1e-4)}.get(op, close(0))
    return Trial(operands, "rw,n,nw", {"op": op}, compare, **more)


def _resize(
    rng: Rng, shape: Sizes, axis: int, size: int, taps: int, dtype: str = "float32", **more: Any
) -> Trial:
    indices = _positions(rng, (size, taps), shape[axis], more.pop("wild", False))
    operands = [ordinary(rng, dtype, shape), indices, ordinary(rng, dtype, (size, taps))]
    return Trial(operands, f"{_LETTERS[: len(shape)]},nt,nt", {"axis": axis}, SUMS, **more)


def movement_checks() -> Iterator[Check]:
    tables: list[tuple[str, Any, Any]] = [
        ("reshape", _reshape, _RESHAPES),
        ("view", _view, _VIEWS),
        ("concat", _concat, _CONCATS),
        ("pad", _pad, _PADS),
        ("gather", _gather, _GATHERS),
        ("resize", _resize, _RESIZES),
    ]
    for primitive, make, table in tables:
        for name, args in table.items():
            yield trial_check(primitive, name, make, *args)
            if primitive not in ("reshape", "view"):
                yield trial_check(primitive, f"{name}_with_constant", make, *args, constants=[1])
        first = next(iter(table.values()))
        for dtype in ("float64", "float16") if primitive == "resize" else EVERY_TYPE[1:]:
            yield trial_check(primitive, dtype, make, *first, dtype)
        if primitive in ("gather", "resize"):
            yield trial_check(primitive, "out_of_range", make, *first, wild=True)
    yield trial_check("pad", "zeros", _pad, *_PADS["image"], zeros=True, constants=[1])
    yield trial_check("pad", "endurance", _pad, *_PADS["above_256"], endurance=True)
    yield trial_check("concat", "endurance", _concat, *_CONCATS["above_256"], endurance=True)
    yield trial_check("gather", "constant_table", _gather, *_GATHERS["rows"], constants=[0])
    for name in ("batched", "vector"):
        yield trial_check("gather", f"{name}_out_of_range", _gather, *_GATHERS[name], wild=True)
    for op in ("set", "sum", "prod", "max", "min"):
        for name, sizes in _SCATTERS.items():
            yield trial_check("scatter", f"{op}/{name}", _scatter, op, sizes)
        yield trial_check("scatter", f"{op}/out_of_range", _scatter, op, (4, 3, 9), wild=True)
        yield trial_check("scatter", f"{op}/constant_base", _scatter, op, (4, 3, 9), constants=[0])
        for dtype in {"set": EVERY_TYPE, "sum": NUMBERS}.get(op, REALS)[1:]:
            yield trial_check("scatter", f"{op}/{dtype}", _scatter, op, (5, 3, 7), dtype)
    for pair in (
        "float32 int32",
        "int32 uint32",
        "float32 uint8",
        "int32 int8",
        "int32 int16",
        "uint8 int8",
        "int64 int32",
        "float64 int64",
        "float16 uint16",
        "complex64 float32",
    ):
        for source, target in (pair.split(), pair.split()[::-1]):
            yield trial_check("bitcast", f"{source}/{target}", _bitcast, source, target)
