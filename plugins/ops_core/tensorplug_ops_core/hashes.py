"""The 64-bit hashes that TensorFlow's string ops are defined by."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from tensorplug import Array

# The arithmetic is masked, so one formula serves a Python int and an array of uint64 alike.
Word: TypeAlias = Any
Fetch: TypeAlias = Callable[[Word], Word]

MASK = (1 << 64) - 1
_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F
_MURMUR = 0xC6A4A7935BD1E995
_WORTH_VECTORS = 24
"""The number of strings from which numpy's cost for a call is less than Python's for a string."""


def _rotate(x: Word, bits: int) -> Word:
    x = x & MASK
    return (x >> bits | x << 64 - bits) & MASK


def _mix(x: Word) -> Word:
    x = x & MASK
    return x ^ x >> 47


def _combine(u: Word, v: Word, mul: Word) -> Word:
    return _mix((v ^ _mix((u ^ v) * mul)) * mul) * mul & MASK


def _up_to_3(at: Fetch, n: Word) -> Word:
    y = (at(0) & 0xFF) + ((at(n >> 1) & 0xFF) << 8)
    z = n + ((at(n - 1) & 0xFF) << 2)
    return _mix(y * _K2 ^ z * _K0) * _K2 & MASK


def _up_to_7(at: Fetch, n: Word) -> Word:
    return _combine(n + ((at(0) & 0xFFFFFFFF) << 3), at(n - 4) & 0xFFFFFFFF, _K2 + 2 * n)


def _up_to_16(at: Fetch, n: Word) -> Word:
    mul, a, b = _K2 + 2 * n, at(0) + _K2, at(n - 8)
    return _combine(_rotate(b, 37) * mul + a, (_rotate(a, 25) + b) * mul, mul)


def _stir(a: Word, b: Word, c: Word, d: Word, extra: Word, mul: Word) -> tuple[Word, Word]:
    y = _rotate(a + b, 43) + _rotate(c, 30) + d
    return y, _combine(y, a + _rotate(b + extra, 18) + c, mul)


def _up_to_32(at: Fetch, n: Word) -> Word:
    mul = _K2 + 2 * n
    return _stir(at(0) * _K1, at(8), at(n - 8) * mul, at(n - 16) * _K2, _K2, mul)[1]


def _up_to_64(at: Fetch, n: Word) -> Word:
    mul, a = _K2 + 2 * n, at(0) * _K2
    y, z = _stir(a, at(8), at(n - 8) * mul, at(n - 16) * _K2, _K2, mul)
    return _stir(at(16) * mul, at(24), (y + at(n - 32)) * mul, (z + at(n - 24)) * mul, a, mul)[1]


_FORMULAS = (lambda at, n: _K2, _up_to_3, _up_to_7, _up_to_16, _up_to_32, _up_to_64)
_FORMULA_OF_LENGTH = bytes([0] + [1] * 3 + [2] * 4 + [3] * 9 + [4] * 16 + [5] * 32 + [6])


def _weak_pair(words: Sequence[int], a: int, b: int) -> tuple[int, int]:
    a += words[0]
    total = a + words[1] + words[2]
    return total + words[3] & MASK, _rotate(b + a + words[3], 21) + _rotate(total, 44) + a & MASK


def _over_64(text: bytes) -> int:
    y = 81 * _K1 + 113
    z = _mix(y * _K2 + 113) * _K2
    x = 81 * _K2 + int.from_bytes(text[:8], "little")
    v = w = (0, 0)
    mul, weight = _K1, 1
    whole = (len(text) - 1) // 64 * 64
    for start in range(0, whole + 1, 64):
        if start == whole:  # the last block is the last 64 bytes, and overlaps the one before
            start, mul, weight = len(text) - 64, _K1 + ((z & 0xFF) << 1), 9
            shifted = w[0] + (len(text) - 1 & 63)
            v = (v[0] + shifted, v[1])
            w = (shifted + v[0], w[1])
        block = struct.unpack_from("<8Q", text, start)
        x = _rotate(x + y + v[0] + block[1], 37) * mul ^ w[1] * weight
        y = _rotate(y + v[1] + block[6], 42) * mul + v[0] * weight + block[5]
        z = _rotate(z + w[0], 33) * mul
        v = _weak_pair(block[:4], v[1] * mul, x + w[0])
        w = _weak_pair(block[4:], z + w[1], y + block[2])
        x, z = z, x
    first = _combine(v[0], w[0], mul) + _mix(y) * _K0 + z
    return int(_combine(first, _combine(v[1], w[1], mul) + x, mul))


def fingerprint(text: bytes) -> int:
    """Return FarmHash's Fingerprint64."""
    if len(text) > 64:
        return _over_64(text)
    number = int.from_bytes(text, "little")
    formula = _FORMULAS[_FORMULA_OF_LENGTH[len(text)]]
    return int(formula(lambda offset: number >> 8 * offset & MASK, len(text)))


def fingerprints(texts: Sequence[bytes]) -> Array:
    """Return `fingerprint` of each, working on all the strings of one formula together."""
    if len(texts) < _WORTH_VECTORS:
        return np.fromiter(map(fingerprint, texts), np.uint64, len(texts))
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    starts = (lengths.cumsum() - lengths).view(np.uint64)
    joined = b"".join(texts) + bytes(8)
    word_at_byte: Array = np.ndarray((len(joined) - 7,), "<u8", joined, strides=(1,))
    kinds = np.frombuffer(_FORMULA_OF_LENGTH, np.uint8).take(lengths, mode="clip")
    hashes = np.empty(len(texts), np.uint64)
    for kind, count in enumerate(np.bincount(kinds).tolist()):
        if not count:
            continue
        chosen = (kinds == kind).nonzero()[0]
        if count < _WORTH_VECTORS or kind == len(_FORMULAS):
            hashes[chosen] = [fingerprint(texts[i]) for i in chosen.tolist()]
        else:
            at = _fetcher(word_at_byte, starts[chosen])
            hashes[chosen] = _FORMULAS[kind](at, lengths[chosen].view(np.uint64))
    return hashes


def _fetcher(word_at_byte: Array, starts: Array) -> Fetch:
    return lambda offset: word_at_byte[(starts + offset).view(np.int64)]


def chain_fingerprints(first: Word, second: Word) -> Word:
    """Return TensorFlow's FingerprintCat64."""
    mixed = (first ^ _MURMUR ^ _mix(second * _MURMUR) * _MURMUR) * _MURMUR
    return _mix(_mix(mixed) * _MURMUR)


def murmur(text: bytes) -> int:
    """Return TensorFlow's Hash64, which is MurmurHash64A with a fixed seed."""
    state = 0xDECAFCAFFE ^ len(text) * _MURMUR
    whole = len(text) // 8
    for word in struct.unpack_from(f"<{whole}Q", text):
        state = (state ^ _mix(word * _MURMUR) * _MURMUR) * _MURMUR & MASK
    if len(text) % 8:
        state = (state ^ int.from_bytes(text[8 * whole :], "little")) * _MURMUR
    return int(_mix(_mix(state) * _MURMUR))


def _sip_rounds(count: int, a: int, b: int, c: int, d: int) -> tuple[int, int, int, int]:
    for _ in range(count):
        a, c = a + b & MASK, c + d & MASK
        a, b, d = _rotate(a, 32), _rotate(b, 51) ^ a, _rotate(d, 48) ^ c
        a, c = a + d & MASK, c + b & MASK
        b, c, d = _rotate(b, 47) ^ c, _rotate(c, 32), _rotate(d, 43) ^ a
    return a, b, c, d


def siphash(key: Sequence[int], text: bytes) -> int:
    """Return SipHash-2-4 under a key of two words."""
    initial = struct.unpack(">4Q", b"somepseudorandomlygeneratedbytes")
    a, b, c, d = (word ^ key[i % 2] & MASK for i, word in enumerate(initial))
    padded = text + bytes(7 - len(text) % 8) + bytes([len(text) & 0xFF])
    for (word,) in struct.iter_unpack("<Q", padded):
        a, b, c, d = _sip_rounds(2, a, b, c, d ^ word)
        a ^= word
    a, b, c, d = _sip_rounds(4, a, b, c ^ 0xFF, d)
    return a ^ b ^ c ^ d
