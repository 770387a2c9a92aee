"""Unpacking Snappy, in which some builds of TensorFlow keep the blocks of a checkpoint's index.

After the unpacked size come literals, and copies of what was already unpacked. The two low bits
of each one's first byte say which it is.
"""

from __future__ import annotations

import io

from tensorplug import Error

from .wire import read_exactly, read_varint

_LONG_LITERAL = 60  # from here on, the tag says how many bytes hold the length


def decompress(data: bytes) -> bytes:
    stream, unpacked = io.BytesIO(data), bytearray()

    def number(size: int) -> int:
        return int.from_bytes(read_exactly(stream, size), "little")

    expected = read_varint(stream)
    while stream.tell() < len(data):
        high, kind = divmod(number(1), 4)
        if kind == 0:
            length = number(high - _LONG_LITERAL + 1) if high >= _LONG_LITERAL else high
            unpacked += read_exactly(stream, min(length + 1, len(data)))
            continue
        if kind == 1:
            length, distance = 4 + high % 8, high // 8 << 8 | number(1)
        else:
            length, distance = 1 + high, number(2 if kind == 2 else 4)
        if not 0 < distance <= len(unpacked):
            raise Error("a compressed block refers to bytes before its start")
        start = len(unpacked) - distance
        run = unpacked[start : start + length]  # a copy may overlap itself, and so repeat
        unpacked += (run * (length // len(run) + 1))[:length]
    if len(unpacked) != expected:
        raise Error("a compressed block has the wrong size")
    return bytes(unpacked)
