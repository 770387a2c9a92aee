"""The sorted table that indexes a checkpoint, in LevelDB's layout.

    data block | ... | metaindex block | index block | footer

The footer locates the index block, whose values locate the data blocks. A block is entries, the
offsets of its restart points and their number; then a byte for compression, and a checksum.
"""

from __future__ import annotations

import io
from collections.abc import Iterator

import google_crc32c

from tensorplug import Error

from .snappy import decompress
from .wire import read_exactly, read_varint

_MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")
_FOOTER_SIZE = 48
_TRAILER_SIZE = 5
_SNAPPY = 1
_LONGEST_KEY = 1 << 14  # keys share prefixes, so a small table could otherwise spell out gigabytes


def checksum(*parts: bytes) -> int:
    """Return the CRC32C of the parts, rotated and offset as TensorFlow stores it."""
    crc = 0
    for part in parts:
        crc = google_crc32c.extend(crc, part)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def read_table(data: bytes) -> dict[bytes, bytes]:
    if len(data) < _FOOTER_SIZE or not data.endswith(_MAGIC):
        raise Error("it does not end as a checkpoint's index does")
    footer = io.BytesIO(data[-_FOOTER_SIZE:])
    _, _, index_start, index_size = (read_varint(footer) for _ in range(4))
    table: dict[bytes, bytes] = {}
    end = 0
    for _, location in _entries(data, index_start, index_size):
        stream = io.BytesIO(location)
        start, size = read_varint(stream), read_varint(stream)
        if start < end:
            raise Error("its blocks overlap")
        table.update(_entries(data, start, size))
        end = start + size
    return table


def _entries(data: bytes, start: int, size: int) -> Iterator[tuple[bytes, bytes]]:
    block, trailer = data[start : start + size], data[start + size : start + size + _TRAILER_SIZE]
    if trailer[1:] != checksum(block, trailer[:1]).to_bytes(4, "little"):
        raise Error(f"the checksum of its block at byte {start:,} is wrong")
    if trailer[0] > _SNAPPY:
        raise Error("it is compressed in an unknown way")
    if trailer[0] == _SNAPPY:
        block = decompress(block)
    end = len(block) - 4 * (int.from_bytes(block[-4:], "little") + 1)
    stream, key = io.BytesIO(block), b""
    while stream.tell() < end:
        shared, fresh, length = read_varint(stream), read_varint(stream), read_varint(stream)
        if shared > len(key) or shared + fresh > _LONGEST_KEY or length > len(block):
            raise Error(f"its block at byte {start:,} has an impossible entry")
        key = key[:shared] + read_exactly(stream, fresh)
        yield key, read_exactly(stream, length)
