"""The primitives level for matrix products and sliding windows."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np

from .checks import Check
from .map_trials import Tree, expression
from .samples import NUMBERS, REALS, Sizes, ordinary, wide
from .trials import Trial, close, trial_check

Rng = np.random.Generator
Pair = tuple[int, int]
SUMS = close(2e-5, of_largest=1e-5)

_MATRICES: list[tuple[Sizes, int, int, int]] = [  # batch, rows, inner, columns
    ((), 1, 1, 1),
    ((), 3, 5, 7),
    ((), 4, 8, 16),
    ((), 1, 33, 10),
    ((), 9, 17, 1),
    ((), 7, 1, 5),
    ((), 6, 6, 6),
    ((), 259, 6, 5),
    ((), 5, 263, 3),
    ((), 2, 7, 261),
    ((), 67, 65, 131),
    ((), 128, 64, 128),
    ((), 1, 1280, 1001),
    ((), 3, 4099, 2),
    ((3,), 5, 4, 7),
    ((2, 3), 1, 5, 2),
    ((259,), 2, 3, 2),
]
# The tree, and the shape of each extra: "n" is a row of the product, "all" the whole of it.
_EPILOGUES: dict[str, tuple[Tree, tuple[str, ...]]] = {
    "bias": (("add", 0, 1), ("n",)),
    "relu": (("max", 0, 0.0), ()),
    "bias_relu6": (("min", ("max", ("add", 0, 1), 0.0), 6.0), ("n",)),
    "residual": (("add", ("add", 0, 1), 2), ("n", "all")),
    "product_second": (("sub", 1, ("mul", 0, 2)), ("all", "scalar")),
    "per_row": (("mul", 0, 1), ("rows",)),
    "swish": (("mul", ("add", 0, 1), ("sigmoid", ("add", 0, 1))), ("n",)),
    "prelu": (("where", ("lt", 0, 0.0), ("mul", 0, 1), 0), ("n",)),
    "masked": (("where", 1, 0, -1.0), ("mask",)),
}


def _matmul(
    rng: Rng,
    sizes: tuple[Sizes, int, int, int],
    dtype: str = "float32",
    flips: tuple[bool, bool] = (False, False),
    *,
    shared: bool = False,
    **options: Any,
) -> Trial:
    batch, *lengths = sizes
    named = dict(zip("mkn" + "ab"[: len(batch)], [*lengths, *batch], strict=True))
    left = "ab"[: len(batch)] + ("km" if flips[0] else "mk")
    right = ("" if shared else "ab"[: len(batch)]) + ("nk" if flips[1] else "kn")
    operands = [wide(rng, dtype, tuple(named[a] for a in axes)) for axes in (left, right)]
    params = {"transpose_a": flips[0], "transpose_b": flips[1]}
    return Trial(operands, f"{left},{right}", params, SUMS, **options)


def _not_finite(rng: Rng, make: Any, *args: Any) -> Trial:
    """A NaN spreads to just the results that it is part of."""
    trial: Trial = make(rng, *args)
    trial.operands[0].flat[[0, trial.operands[0].size // 2]] = np.nan
    return trial


@attrs.frozen
class _Window:
    image: Sizes
    window: Pair
    filters: int = 0
    strides: Pair = (1, 1)
    pads: tuple[Pair, Pair] = ((0, 0), (0, 0))
    dilations: Pair = (1, 1)
    groups: int = 1


_SAME = ((1, 1), (1, 1))
_AFTER = ((0, 1), (0, 1))
_UNEVEN = ((2, 0), (1, 3))
_CONVS = {
    "one_pixel": _Window((1, 1, 1, 1), (1, 1), 1),
    "pointwise": _Window((2, 5, 7, 3), (1, 1), 5),
    "pointwise_wide": _Window((1, 14, 14, 32), (1, 1), 48),
    "pointwise_strided": _Window((1, 7, 8, 4), (1, 1), 6, (2, 3)),
    "pointwise_padded": _Window((1, 3, 4, 4), (1, 1), 4, pads=_UNEVEN),
    "valid": _Window((2, 6, 7, 3), (3, 3), 5),
    "same": _Window((1, 8, 8, 4), (3, 3), 8, pads=_SAME),
    "same_wide": _Window((2, 19, 17, 24), (3, 3), 35, pads=_SAME),
    "stem": _Window((1, 32, 34, 3), (3, 3), 16, (2, 2), _AFTER),
    "uneven_padding": _Window((2, 5, 6, 2), (3, 4), 3, pads=_UNEVEN),
    "uneven_strides": _Window((1, 11, 13, 3), (2, 3), 2, (3, 2), ((0, 1), (1, 0))),
    "dilated": _Window((1, 11, 12, 3), (3, 2), 4, pads=_UNEVEN, dilations=(2, 3)),
    "dilated_and_strided": _Window((1, 13, 12, 2), (3, 3), 3, (2, 1), _SAME, (2, 2)),
    "window_beyond_image": _Window((1, 2, 3, 2), (5, 5), 3, pads=((2, 2), (2, 2))),
    "whole_image": _Window((3, 4, 5, 3), (4, 5), 7),
    "one_channel": _Window((1, 21, 23, 1), (5, 5), 9, pads=((2, 2), (2, 2))),
    "one_filter": _Window((1, 9, 10, 7), (3, 3), 1, pads=_SAME),
    "one_row": _Window((2, 1, 1031, 2), (1, 9), 3, (1, 4), ((0, 0), (4, 4))),
    "tall": _Window((1, 263, 3, 2), (3, 1), 2, pads=((1, 1), (0, 0))),
    "many_channels": _Window((1, 4, 3, 259), (3, 3), 3, pads=_SAME),
    "many_filters": _Window((1, 3, 4, 3), (2, 2), 261),
    "many_images": _Window((259, 3, 3, 1), (2, 2), 2),
    "large": _Window((1, 97, 101, 8), (3, 3), 12, pads=_SAME),
    "grouped": _Window((2, 5, 6, 6), (3, 3), 9, pads=_SAME, groups=3),
    "grouped_pointwise": _Window((1, 4, 5, 8), (1, 1), 8, groups=2),
    "depthwise": _Window((2, 7, 9, 5), (3, 3), 5, pads=_SAME, groups=5),
    "depthwise_wide": _Window((1, 28, 29, 32), (3, 3), 32, pads=_SAME, groups=32),
    "depthwise_strided": _Window((1, 12, 11, 8), (3, 3), 8, (2, 2), _AFTER, groups=8),
    "depthwise_dilated": _Window((1, 12, 13, 4), (5, 3), 4, (1, 2), _UNEVEN, (2, 3), 4),
    "depthwise_multiplied": _Window((1, 6, 5, 3), (2, 3), 6, pads=_SAME, groups=3),
    "depthwise_many": _Window((1, 4, 5, 259), (3, 3), 259, pads=_SAME, groups=259),
}
_POOLS = {
    "one_pixel": _Window((2, 3, 3, 2), (1, 1)),
    "halving": _Window((2, 8, 8, 4), (2, 2), strides=(2, 2)),
    "leftover": _Window((1, 7, 9, 3), (2, 2), strides=(2, 2)),
    "same": _Window((1, 5, 7, 3), (3, 3), pads=_SAME),
    "padded_after": _Window((2, 6, 8, 5), (3, 3), strides=(2, 2), pads=_AFTER),
    "uneven": _Window((1, 9, 8, 2), (3, 4), strides=(3, 1), pads=_UNEVEN),
    "gaps": _Window((1, 10, 11, 1), (2, 1), strides=(3, 4)),
    "whole_image": _Window((2, 17, 19, 7), (17, 19)),
    "above_256": _Window((1, 259, 261, 1), (3, 2), strides=(2, 2), pads=_AFTER),
    "many_channels": _Window((1, 4, 4, 259), (2, 2)),
}


def _conv(rng: Rng, given: _Window, dtype: str = "float32", **options: Any) -> Trial:
    depth = given.image[3] // given.groups
    operands = [wide(rng, dtype, s) for s in (given.image, (*given.window, depth, given.filters))]
    params = {key: getattr(given, key) for key in ("strides", "dilations", "pads", "groups")}
    axes = "bhwc,ijcn" if given.groups == 1 else "bhw.,ij.."
    return Trial(operands, axes, params, SUMS, **options)


def _pool(rng: Rng, op: str, given: _Window, dtype: str = "float32", **options: Any) -> Trial:
    image = wide(rng, dtype, given.image)
    if op == "max" and dtype == "float32":
        image -= 2  # so that padding taken for zero would win
    params = {"op": op, "window": given.window, "strides": given.strides, "pads": given.pads}
    return Trial([image], "bhwc", params, SUMS if op == "sum" else close(0), **options)


def _with_epilogue(rng: Rng, name: str, constant: bool, make: Any, sizes: Any) -> Trial:
    trial: Trial = make(rng, sizes)
    if isinstance(sizes, _Window):  # each of those used here keeps the image's size
        shape, letters = (*sizes.image[:3], sizes.filters), "bhw" + trial.axes[-1]
    else:
        shape, letters = (*sizes[0], sizes[1], sizes[3]), "ab"[: len(sizes[0])] + "mn"
    forms = {
        "n": (shape[-1:], letters[-1]),
        "rows": ((*shape[:-1], 1), letters[:-1] + "."),
        "scalar": ((), ""),
    }
    tree, kinds = _EPILOGUES[name]
    layouts = [forms.get(kind, (shape, letters)) for kind in kinds]
    extras = [
        ordinary(rng, "bool" if kind == "mask" else "float32", layout[0])
        for kind, layout in zip(kinds, layouts, strict=True)
    ]
    epilogue = expression(tree, [trial.operands[0].dtype, *[extra.dtype for extra in extras]])
    assert not callable(trial.params)
    return Trial(
        [*trial.operands, *extras],
        ",".join([trial.axes.replace("ij", ".."), *[layout[1] for layout in layouts]]),
        {**trial.params, "epilogue": epilogue},
        close(1e-4, of_largest=2e-5),
        constants=[1, *[i for i, kind in enumerate(kinds, 2) if kind != "all"]] if constant else (),
    )


def _matmul_checks() -> Iterator[Check]:
    for sizes in _MATRICES:
        name = "x".join(map(str, (*sizes[0], *sizes[1:])))
        yield trial_check("matmul", f"{name}/fed", _matmul, sizes)
        yield trial_check("matmul", f"{name}/weights", _matmul, sizes, shared=True, constants=[1])
    for sizes in (_MATRICES[1], _MATRICES[6], _MATRICES[10], _MATRICES[14]):
        name = "x".join(map(str, (*sizes[0], *sizes[1:])))
        yield trial_check("matmul", f"{name}/constant_left", _matmul, sizes, constants=[0])
        for label, flips in (("a", (True, False)), ("b", (False, True)), ("both", (True, True))):
            args = (_matmul, sizes, "float32", flips)
            yield trial_check("matmul", f"{name}/transpose_{label}", *args)
            label = f"{name}/transpose_{label}_weights"
            yield trial_check("matmul", label, *args, shared=True, constants=[1])
    for dtype in NUMBERS[1:]:
        yield trial_check("matmul", dtype, _matmul, _MATRICES[14], dtype, (False, True))
    yield trial_check("matmul", "nan", _not_finite, _matmul, _MATRICES[1])
    yield trial_check("matmul", "endurance", _matmul, _MATRICES[10], endurance=True)


def _window_checks() -> Iterator[Check]:
    for name, conv in _CONVS.items():
        yield trial_check("conv", f"{name}/fed", _conv, conv)
        yield trial_check("conv", f"{name}/weights", _conv, conv, constants=[1])
    for name in ("same_wide", "depthwise_wide"):
        yield trial_check("conv", f"{name}/nan", _not_finite, _conv, _CONVS[name])
        options = {"constants": [1], "endurance": True}
        yield trial_check("conv", f"{name}/endurance", _conv, _CONVS[name], **options)
    for dtype in ("float64", "float16", "int32"):
        for name in ("uneven_padding", "depthwise"):
            yield trial_check("conv", f"{name}/{dtype}", _conv, _CONVS[name], dtype)
    for op in ("max", "sum"):
        for name, pool in _POOLS.items():
            yield trial_check("pool", f"{op}/{name}", _pool, op, pool)
        for dtype in REALS[1:]:
            yield trial_check("pool", f"{op}/{dtype}", _pool, op, _POOLS["padded_after"], dtype)
        yield trial_check("pool", f"{op}/nan", _not_finite, _pool, op, _POOLS["same"])
    yield trial_check("pool", "endurance", _pool, "max", _POOLS["above_256"], endurance=True)


def product_checks() -> Iterator[Check]:
    yield from _matmul_checks()
    yield from _window_checks()
    products: list[tuple[str, str, Any, Any]] = [
        ("matmul", "batch", _matmul, _MATRICES[14]),
        ("matmul", "large", _matmul, _MATRICES[10]),
        ("conv", "same_wide", _conv, _CONVS["same_wide"]),
        ("conv", "pointwise", _conv, _CONVS["pointwise"]),
        ("conv", "depthwise", _conv, _CONVS["depthwise"]),
    ]
    for turn, (primitive, label, make, sizes) in enumerate(products):
        for number, name in enumerate(_EPILOGUES):
            args = (name, (turn + number) % 3 != 0, make, sizes)
            yield trial_check(primitive, f"epilogue/{name}/{label}", _with_epilogue, *args)
