"""Reading tensors from a checkpoint: an index, and shards of data that it points into."""

from __future__ import annotations

import io
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import numpy as np

import tensorplug as tp

from .messages import parse
from .opening import damaged, open_part
from .sstable import checksum, read_table
from .tensors import VALUE_FIELDS, check_shape, from_bytes, frozen, read_lengths, split_strings
from .type_numbers import type_of

Box: TypeAlias = Sequence[tuple[int, int]]
"""A part of a tensor: where it starts and stops along each axis."""


def read_index(path: Path) -> dict[bytes, bytes]:
    with open_part(path) as file:
        try:
            return read_table(file.read())
        except tp.Error as error:
            raise damaged(path, error) from None


class Checkpoint:
    """An open checkpoint. `locate` gives the path of its file with a given suffix."""

    def __init__(
        self, index: Path, entries: Mapping[bytes, bytes], locate: Callable[[str], Path]
    ) -> None:
        self._index, self._entries, self._locate = index, entries, locate
        self._shards: dict[int, tuple[Path, BinaryIO]] = {}
        header = self._entry(b"", "the header", "BundleHeader")
        if header.endianness:
            raise tp.Error(f"{index} is big-endian. Save it again on a little-endian machine.")
        self._num_shards = header.num_shards

    def close(self) -> None:
        for _, file in self._shards.values():
            file.close()

    def read(self, key: bytes, dtype: tp.DType, part: str = "") -> tp.Array:
        """Return a tensor, or the part of it that "10 20 0,5:-" spells: its shape, then ranges."""
        name = key.decode(errors="replace")
        entry = self._entry(key, name)
        shape = [dim.size for dim in entry.shape.dim]
        if type_of(entry.dtype) != dtype:
            raise tp.Error(f"'{name}' is {type_of(entry.dtype)} in {self._index}, not {dtype}.")
        if dtype not in VALUE_FIELDS:
            raise tp.Error(f"'{name}' in {self._index} is a {dtype}, which cannot be restored.")
        wanted = _parse_part(part, shape) if part else [(0, size) for size in shape]
        if not entry.slices:
            whole = self._load(entry, name, dtype, shape)
            return frozen(whole[_within(wanted)].copy()) if part else whole
        return self._join(key, name, entry, dtype, wanted)

    def _entry(self, key: bytes, name: str, kind: str = "BundleEntry") -> Any:
        if key not in self._entries:
            raise tp.Error(f"{self._index} has no entry for '{name}'. Is it another model's?")
        try:
            return parse(kind, self._entries[key])
        except tp.Error as error:
            raise damaged(self._index, error) from None

    def _join(self, key: bytes, name: str, entry: Any, dtype: tp.DType, wanted: Box) -> tp.Array:
        """Put together the wanted part of a tensor that was saved in slices."""
        shape = [dim.size for dim in entry.shape.dim]
        pieces = []
        for piece in entry.slices:
            extents = [(e.start, e.length if e.HasField("length") else -1) for e in piece.extent]
            if len(extents) != len(shape):
                raise damaged(self._index, f"a slice of '{name}' has the wrong rank")
            box = [
                (0, size) if length < 0 else (start, start + length)
                for (start, length), size in zip(extents, shape, strict=True)
            ]
            common = _overlap(box, wanted)
            if all(_sizes(common)):
                pieces.append((self._entry(_slice_key(key, extents), name), box, common))

        count = check_shape(_sizes(wanted), tp.as_dtype(dtype))
        unsound = damaged(self._index, f"the slices of '{name}' do not fit together")
        if sum(math.prod(_sizes(common)) for _, _, common in pieces) != count:
            raise unsound
        if len(pieces) == 1 and pieces[0][1] == wanted:
            return self._load(pieces[0][0], name, dtype, _sizes(wanted))
        joined = np.empty(_sizes(wanted), tp.as_dtype(dtype))
        filled = np.zeros(joined.shape, bool)
        for stored, box, common in pieces:
            values = self._load(stored, name, dtype, _sizes(box))
            joined[_within(common, wanted)] = values[_within(common, box)]
            filled[_within(common, wanted)] = True
        if not filled.all():
            raise unsound
        return frozen(joined)

    def _load(self, entry: Any, name: str, dtype: tp.DType, shape: Sequence[int]) -> tp.Array:
        held_as = tp.as_dtype(dtype)
        count = check_shape(shape, held_as)
        if entry.shard_id not in self._shards:
            path = self._locate(f".data-{entry.shard_id:05}-of-{self._num_shards:05}")
            self._shards[entry.shard_id] = path, open_part(path)
        path, file = self._shards[entry.shard_id]
        if not 0 <= entry.offset <= entry.offset + entry.size <= file.seek(0, io.SEEK_END):
            raise damaged(path, f"it ends before '{name}' does")
        file.seek(entry.offset)
        content = file.read(entry.size)
        try:
            if held_as.hasobject:
                return frozen(_strings(content, count, entry.crc32c).reshape(shape))
            _verify(entry.crc32c, content)
            return from_bytes(content, held_as, shape)
        except tp.Error as error:
            raise damaged(path, f"in '{name}', {str(error).rstrip('.')}") from None


def _verify(expected: int, *parts: bytes) -> None:
    if checksum(*parts) != expected:
        raise tp.Error("the checksum is wrong")


def _strings(content: bytes, count: int, expected: int) -> tp.Array:
    """The lengths as varints, four bytes of their own checksum, and the text."""
    lengths, end = read_lengths(content, count)
    strings = split_strings(content, end + 4, lengths)
    _verify(expected, np.array(lengths, np.uint64).astype("<u4").tobytes(), content[end:])
    return strings


def _parse_part(spelling: str, shape: Sequence[int]) -> Box:
    *sizes, ranges = spelling.split() or [""]
    try:
        box = []
        for extent, size in zip(ranges.split(":"), shape, strict=True):
            start, length = (0, size) if extent == "-" else map(int, extent.split(","))
            box.append((start, start + length))
        inside = all(0 <= a <= b <= size for (a, b), size in zip(box, shape, strict=True))
        if inside and [int(size) for size in sizes] == list(shape):
            return box
    except ValueError:
        pass
    raise tp.Error(f"'{spelling}' is not a part of the saved tensor, of shape {tuple(shape)}.")


def _sizes(box: Box) -> list[int]:
    return [max(stop - start, 0) for start, stop in box]


def _overlap(first: Box, second: Box) -> Box:
    return [(max(a, c), min(b, d)) for (a, b), (c, d) in zip(first, second, strict=True)]


def _within(inner: Box, outer: Box | None = None) -> tuple[Any, ...]:
    """Index `inner` in an array that holds `outer`, or the whole tensor."""
    origin = [0] * len(inner) if outer is None else [start for start, _ in outer]
    return (*(slice(a - o, b - o) for (a, b), o in zip(inner, origin, strict=True)), ...)


def _slice_key(key: bytes, extents: Sequence[tuple[int, int]]) -> bytes:
    """Spell a slice's key in TensorFlow's order-preserving code: 0, name, rank and extents."""
    escapes = {0: b"\x00\xff", 0xFF: b"\xff\x00"}
    name = b"".join(escapes.get(byte, bytes([byte])) for byte in key)
    rank = len(extents).to_bytes((len(extents).bit_length() + 7) // 8, "big")
    numbers = b"".join(_signed_code(number) for extent in extents for number in extent)
    return b"\x00" + name + b"\x00\x01" + bytes([len(rank)]) + rank + numbers


def _signed_code(number: int) -> bytes:
    """Two's complement in n bytes, with the first n bits flipped."""
    length = max(number, ~number).bit_length() // 7 + 1
    flipped = ((1 << length) - 1) << 7 * length
    return (number % (1 << 8 * length) ^ flipped).to_bytes(length, "big")
