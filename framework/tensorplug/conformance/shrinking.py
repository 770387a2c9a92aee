"""Cutting a failing input down to the smallest that still fails."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from ..dtypes import Array
from ..plugins import loading
from .agreement import Mismatch

T = TypeVar("T")
Arrays = tuple[Array, ...]
_SECONDS = 4.0  # a kernel may take a while to compile for each size


class Unfit(Exception):
    """These arrays are not a valid input, so they say nothing about the backend."""


class Budget:
    """How many more failures to shrink. A backend that fails everything must not take hours."""

    failures = 30


def explain(error: Exception) -> str:
    return str(error) if isinstance(error, Mismatch) else loading.describe(error)


def shrinking(
    attempt: Callable[[Arrays], T],
    arrays: Sequence[Array],
    axes: Sequence[str],
    describe: Callable[[Arrays], str],
) -> T:
    """Return `attempt(arrays)`. If it fails, raise a `Mismatch` about the smallest input that does.

    `axes` has a letter for each axis of each array. Axes with one letter are cut together, and
    "." is never cut.
    """
    smallest = tuple(arrays)
    try:
        return attempt(smallest)
    except Unfit:
        raise
    except Exception as error:
        problem = explain(error)
    Budget.failures -= 1
    deadline = time.monotonic() + (_SECONDS if Budget.failures >= 0 else -1)
    candidates = _cuts(smallest, axes)
    while (candidate := next(candidates, None)) is not None:
        if time.monotonic() > deadline:
            raise Mismatch(f"{problem}\nFailing input:\n{describe(smallest)}")
        try:
            attempt(candidate)
        except Unfit:
            continue
        except Exception as error:
            smallest, problem = candidate, explain(error)
            candidates = _cuts(smallest, axes)
    raise Mismatch(f"{problem}\nSmallest failing input:\n{describe(smallest)}")


def _cuts(arrays: Arrays, axes: Sequence[str]) -> Iterator[Arrays]:
    """Yield the arrays with one axis cut short, the deepest cuts first."""
    sizes: dict[str, int] = {}
    for array, letters in zip(arrays, axes, strict=True):
        sizes.update(zip(letters, array.shape, strict=True))
    sizes.pop(".", None)
    for depth in range(-3, max(sizes.values(), default=0).bit_length()):
        for letter, size in sizes.items():
            length = depth + 4 if depth < 0 else size - (size >> depth + 1 or 1)
            if 0 < length < size and size >> max(depth, 0) > 0:
                for kept in (slice(length), slice(-length, None)):
                    yield tuple(
                        array[
                            (*[kept if a == letter else slice(None) for a in letters], ...)
                        ].copy()
                        for array, letters in zip(arrays, axes, strict=True)
                    )
