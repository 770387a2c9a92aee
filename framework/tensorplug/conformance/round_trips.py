"""The storage level, first half: what is written is what is read, whatever it is."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ..backend.base import Backend
from ..backend.storage import DataId
from ..dtypes import Array, as_dtype
from .agreement import Mismatch, expect_identical, show
from .checks import Check, Status, seeded
from .samples import EVERY_TYPE, LAYOUTS, Sizes, awkward, extremes, ordinary
from .shrinking import Arrays, shrinking

Layout = Callable[[Array], Array]

_SHAPES: dict[str, list[Sizes]] = {
    "scalar": [()],
    "empty": [(0,), (0, 3), (3, 0), (2, 0, 5), (0, 0), (1, 2, 3, 0)],
    "one_element": [(1,), (1, 1), (1, 1, 1, 1)],
    "every_length": [(length,) for length in range(2, 20)],
    "odd": [(3, 5), (1, 7), (7, 1), (5, 5), (3, 1, 5), (3, 5, 7), (1, 3, 5, 3), (2, 3, 3, 1)],
    "even": [(2, 2), (4, 4), (2, 6), (16, 16), (2, 2, 2), (2, 4, 4, 8)],
    "high_rank": [(2, 1, 3, 2, 3), (1, 2, 3, 1, 2, 3), (2, 1, 2, 3, 1, 2, 2), (2,) * 8 + (3,)],
    "around_256": [(255,), (256,), (257,), (257, 3), (2, 259), (301, 1, 2)],
    "round": [(32,), (64,), (10, 10), (128,), (512,), (1000,), (32, 32), (2048,), (8, 8, 8, 8)],
    "thousands": [(1025,), (4096,), (4099,), (65, 67), (2, 8195), (16387, 1)],
}
_LARGE: dict[str, list[Sizes]] = {
    "float32": [(65537,), (257, 259), (1, 224, 224, 3), (1031, 1033), (2**22 + 3,)],
    "int32": [(65537,), (2**20 + 1,)],
    "uint8": [(65539,), (2**20 + 3,)],
}


def read_later(backend: Backend, *keys: DataId) -> list[Array]:
    """Await `read` of all the keys at once."""

    async def read_all() -> list[Array]:
        pending = [backend.read(key) for key in keys]
        if not all(map(inspect.isawaitable, pending)):
            raise Mismatch("read() must return an awaitable: make it `async def`.")
        return await asyncio.gather(*pending)

    return asyncio.run(read_all())


def unlike(array: Array) -> Array:
    """Return an array of the same shape and type that differs in every element."""
    one, other = (b"x", b"y") if array.dtype.kind == "O" else (1, 0)
    with np.errstate(all="ignore"):
        choices = [np.full(array.shape, value, array.dtype) for value in (other, one)]
        return np.where(array == choices[1], *choices)


def _round_trip(backend: Backend, layout: Layout, arrays: Arrays) -> None:
    """Put one array through all that can go wrong between a write and a read."""
    (values,) = arrays
    key, given, other = DataId(), layout(values), unlike(values)
    is_writeable = given.flags.writeable
    backend.write(key, given)
    expect_identical("after write(), the caller's array", given, values)
    if given.flags.writeable != is_writeable:
        raise Mismatch("write() changed whether the caller's array is writeable.")
    expect_identical("what read_sync() gave", backend.read_sync(key), values)

    # A new key, since a backend may let go of the caller's array at the first read.
    key = DataId()
    backend.write(key, given)
    owner = given if is_writeable or given.base is None else given.base
    owner.flags.writeable = True
    owner[...] = unlike(owner)
    first = backend.read_sync(key)
    expect_identical("after the caller changed its own array, the stored one", first, values)
    (awaited,) = read_later(backend, key)
    expect_identical("what read() gave", awaited, values)
    for name, result in (("read_sync", first), ("read", awaited)):
        if not result.flags.writeable:
            raise Mismatch(f"{name}() gave a read-only array. The caller must own it.")
        result[...] = other
        what = f"after the caller changed what {name}() gave, the stored array"
        kept = backend.readSync(key)
        expect_identical(what, kept, values)
    expect_identical("what a second read() gave", read_later(backend, key)[0], values)

    backend.write(key, other)
    expect_identical("after overwriting, what read_sync() gave", backend.read_sync(key), other)
    expect_identical("after overwriting, what read() gave", read_later(backend, key)[0], other)
    backend.write(key, values.copy())
    expect_identical(
        "before any read_sync(), what read() gave", read_later(backend, key)[0], values
    )
    backend.dispose(key)
    expect_identical("after overwriting and disposing, an earlier result", kept, values)


def _through_buffer(backend: Backend, layout: Layout, arrays: Arrays) -> None:
    """Go as a feed and a fetch do: key, buffer, key."""
    (values,) = arrays
    if not (backend.host_memory or (values.size and backend.supports(values.dtype))):
        return _round_trip(backend, layout, arrays)  # it is stored, but never becomes a buffer
    with backend.running():
        key = DataId()
        backend.write(key, layout(values))
        buffer = backend.unwrap(key)
        del key
        backend.write(neighbour := DataId(), unlike(values))
        backend.unwrap(neighbour)
        for what in ("read_sync(wrap(unwrap(key)))", "the second read of a buffer"):
            result = backend.read_sync(backend.wrap(buffer))
            expect_identical(what, result, values)
            result[...] = unlike(values)


def _check(
    name: str,
    make: Callable[[np.random.Generator], list[Array]],
    layout: Layout = np.ndarray.copy,
    trip: Callable[[Backend, Layout, Arrays], None] = _round_trip,
) -> Check:
    def run(backend: Backend) -> Status:
        for array in make(seeded(name)):
            axes = ["abcdefghi"[: array.ndim]]
            shrinking(partial(trip, backend, layout), [array], axes, lambda a: f"  {show(a[0])}")
        return Status.OWN

    return Check(f"storage/{name}", run)


def _shaped(dtype: str, shapes: list[Sizes], rng: np.random.Generator) -> list[Array]:
    return [awkward(rng, dtype, shape, subnormal=True) for shape in shapes]


def _values(dtype: str, rng: np.random.Generator) -> list[Array]:
    """The extremes together, alone, and in the patterns that a backend might compress."""
    special = extremes(dtype, subnormal=True)
    plain = ordinary(rng, dtype, (40,))
    arrays = [special, plain, *[special[i : i + 1].reshape(()) for i in range(len(special))]]
    arrays += [np.repeat(special[i : i + 1], 6).reshape(2, 3) for i in range(min(len(special), 6))]
    arrays += [np.concatenate([np.repeat(special[:1], 40), special[i : i + 1]]) for i in (1, -1)]
    arrays += [np.concatenate([special[:1], plain, np.repeat(special[:1], 5)])]
    held_as = as_dtype(dtype)
    if held_as.kind == "O":
        lengths = (255, 256, 257, 70_000)
        return [*arrays, np.array([bytes(range(256)), *map(rng.bytes, lengths)], object)]
    noise = np.frombuffer(rng.bytes(512 * held_as.itemsize), held_as)
    counting = np.arange(300).astype(held_as)
    return [*arrays, counting, *([] if held_as.kind == "b" else [noise])]


def _broadcast(dtype: str, rng: np.random.Generator) -> list[Array]:
    return [np.repeat(awkward(rng, dtype, (1, 5, 3)), 4, 0)]


def round_trip_checks() -> Iterator[Check]:
    lengths: list[Sizes] = [(length,) for length in range(20, 300)]
    yield _check("shapes/float32/every_length_to_300", partial(_shaped, "float32", lengths))
    for dtype in EVERY_TYPE:
        for name, shapes in _SHAPES.items():
            yield _check(f"shapes/{dtype}/{name}", partial(_shaped, dtype, shapes))
        large = _LARGE.get(dtype, [(65537,)])
        yield _check(f"shapes/{dtype}/large", partial(_shaped, dtype, large))
        yield _check(f"values/{dtype}", partial(_values, dtype))
        make = partial(_shaped, dtype, [(7,), (4, 4), (3, 5), (2, 3, 4), (33, 37)])
        for name, layout in LAYOUTS.items():
            yield _check(f"layouts/{dtype}/{name}", make, layout)
        yield _check(
            f"layouts/{dtype}/broadcast",
            partial(_broadcast, dtype),
            lambda array: np.broadcast_to(array[:1].copy(), array.shape),
        )
        make = partial(_shaped, dtype, [(), (0, 2), (1,), (3, 5), (2, 3, 4, 5), (1031,)])
        yield _check(f"buffers/{dtype}", make, trip=_through_buffer)
