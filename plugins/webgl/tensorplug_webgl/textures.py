"""Textures, and the bounded pool that they are borrowed from."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

import numpy as np

import tensorplug as tp

from . import gl
from .device import Device
from .layouts import WORD, ceil_div

_WIDEST = 512
_BUFFER_UNIT = 64  # words


class Format(NamedTuple):
    internal: int
    channels: int
    component: int
    words: int
    """In one texel."""


PACKED = Format(gl.RGBA32UI, gl.RGBA_INTEGER, gl.UNSIGNED_INT, 4)
UNPACKED = Format(gl.R32UI, gl.RED_INTEGER, gl.UNSIGNED_INT, 1)
BYTES = Format(gl.RGBA8, gl.RGBA, gl.UNSIGNED_BYTE, 1)


class Extent(NamedTuple):
    """A size of texture. With no `width` it is a buffer texture of `height` texels."""

    format: Format
    width: int
    height: int

    @property
    def nbytes(self) -> int:
        return (self.width or 1) * self.height * self.format.words * 4


class TooLarge(tp.Error):
    """A tensor does not fit in one texture."""


def _size_class(count: int, unit: int = 1) -> int:
    """Round up to one of four sizes an octave, so that textures serve many shapes.

    Each is an odd number of units. llvmpipe compiles a shader again for each operand whose size
    is a power of two, or a buffer's whose second byte is zero.
    """
    units = ceil_div(count, unit)
    step = 1 << max(units.bit_length() - 3, 1)
    return (ceil_div(units, step) * step + 1) * unit


class Texture:
    """Texels in rows, which fragment shaders draw into; or in a buffer, for compute shaders."""

    __slots__ = ("buffer", "device", "extent", "framebuffer", "name", "target", "word_view")

    def __init__(self, device: Device, extent: Extent) -> None:
        self.device, self.extent = device, extent
        self.name = self.word_view = self.buffer = self.framebuffer = 0
        functions, (form, width, height) = device.gl, extent
        self.target = target = gl.TEXTURE_2D if width else gl.TEXTURE_BUFFER
        if width:
            self.name = self.word_view = functions.generate("Textures")
            functions.BindTexture(target, self.name)
            functions.TexParameteri(target, gl.TEXTURE_MIN_FILTER, gl.NEAREST)
            functions.TexParameteri(target, gl.TEXTURE_MAG_FILTER, gl.NEAREST)
            functions.TexImage2D(target, 0, form.internal, width, height, 0, *form[1:3], None)
        else:
            self.buffer = functions.generate("Buffers")
            functions.BindBuffer(gl.COPY_WRITE_BUFFER, self.buffer)
            functions.BufferData(gl.COPY_WRITE_BUFFER, extent.nbytes, None, gl.DYNAMIC_COPY)
            self.name = self._view(form)
            self.word_view = self._view(UNPACKED) if form.words > 1 else self.name

    def _view(self, form: Format) -> int:
        name = self.device.gl.generate("Textures")
        self.device.gl.BindTexture(self.target, name)
        self.device.gl.TexBuffer(self.target, form.internal, self.buffer)
        return name

    def __del__(self) -> None:
        owned = [("Textures", name) for name in {self.name, self.word_view}]
        owned += [("Buffers", self.buffer), ("Framebuffers", self.framebuffer)]
        self.device.garbage.extend([entry for entry in owned if entry[1]])

    def attach(self) -> None:
        """Make this the texture that is drawn into and read from."""
        functions, is_new = self.device.gl, not self.framebuffer
        self.framebuffer = self.framebuffer or functions.generate("Framebuffers")
        functions.BindFramebuffer(gl.FRAMEBUFFER, self.framebuffer)
        if is_new:
            functions.FramebufferTexture2D(
                gl.FRAMEBUFFER, gl.COLOR_ATTACHMENT0, self.target, self.name, 0
            )

    def fill(self, words: tp.Array) -> None:
        functions, (form, width, _) = self.device.gl, self.extent
        if not width:
            functions.BindBuffer(gl.COPY_WRITE_BUFFER, self.buffer)
            functions.BufferSubData(gl.COPY_WRITE_BUFFER, 0, words.nbytes, words.ctypes.data)
            return
        if spare := -words.size % form.words:
            words = np.concatenate([words, np.zeros(spare, WORD)])
        self._fill_rows(words.ctypes.data, words.size // form.words)

    def copy_from(self, source: Texture, texels: int) -> None:
        """Lay out a buffer texture's first texels in rows, on the device."""
        self.device.gl.BindBuffer(gl.PIXEL_UNPACK_BUFFER, source.buffer)
        try:
            self._fill_rows(0, texels)
        finally:
            self.device.gl.BindBuffer(gl.PIXEL_UNPACK_BUFFER, 0)

    def _fill_rows(self, address: int, texels: int) -> None:
        functions, (form, width, _) = self.device.gl, self.extent
        functions.BindTexture(self.target, self.name)
        rows, rest = divmod(texels, width)
        for top, across, down in ((0, width, rows), (rows, rest, 1)):
            if across and down:
                start = address + top * width * form.words * 4
                functions.TexSubImage2D(self.target, 0, 0, top, across, down, *form[1:3], start)


class Pool:
    """One backend's textures. `give_back` makes no GL call, so a finaliser may call it."""

    def __init__(self, device: Device, side: int | None, most_idle_bytes: int) -> None:
        self.device, self._most_idle = device, most_idle_bytes
        self.side = min(side or device.has.texture_side, device.has.texture_side)
        self._idle: defaultdict[Extent, list[Texture]] = defaultdict(list)
        self._bytes = 0

    def extent(self, words: int, form: Format, linear: bool) -> Extent:
        """Choose the texture for this many words. A row's length is a power of two."""
        texels, has = ceil_div(words, form.words), self.device.has
        widest = 1 << (self.side.bit_length() - 1)
        most = min(widest * self.side, (1 << 30) // form.words)  # positions are 32-bit integers
        if linear:
            most = min(most, has.buffer_texels // form.words)
            most = min(most, has.storage_bytes // (4 * form.words) or most)
        if texels > most:
            raise TooLarge(f"{words:,} values do not fit in one texture of {most * form.words:,}.")
        if linear:
            return Extent(form, 0, min(_size_class(texels, _BUFFER_UNIT // form.words), most))
        # Eight rows or more fill the rasteriser's blocks; beyond that, width feeds its threads.
        width = min(1 << max(texels.bit_length() - 4, 0), _WIDEST, widest)
        while width * self.side < texels:
            width *= 2
        return Extent(form, width, min(_size_class(ceil_div(texels, width)), self.side))

    def take(self, extent: Extent) -> Texture:
        """Call this during the device's turn."""
        idle = self._idle[extent]
        if idle:
            return idle.pop()
        self.device.check()
        for most_idle in (self._most_idle, 0):
            self.trim(most_idle)
            self.device.collect()
            texture = Texture(self.device, extent)
            error = self.device.gl.GetError()
            if error != gl.OUT_OF_MEMORY:
                self.device.check(error)
                self._bytes += extent.nbytes
                return texture
            del texture
            while self.device.gl.GetError() not in (gl.NO_ERROR, gl.CONTEXT_LOST):
                pass  # what followed the failed allocation failed too
        raise tp.Error(
            f"{self.device.has.renderer} is out of memory: {extent.nbytes:,} bytes were asked "
            f"for, with {self.used_bytes:,} in use. Feed a smaller batch, or close other models."
        )

    def give_back(self, texture: Texture) -> None:
        self._idle[texture.extent].append(texture)

    @property
    def idle_bytes(self) -> int:
        return sum([extent.nbytes * len(idle) for extent, idle in self._idle.copy().items()])

    @property
    def used_bytes(self) -> int:
        return self._bytes - self.idle_bytes

    @property
    def is_overfull(self) -> bool:
        return self._bytes > self._most_idle and self.idle_bytes > self._most_idle

    def trim(self, most_idle: int | None = None) -> None:
        """Drop idle textures, largest first. Call this during the device's turn."""
        excess = self.idle_bytes - (self._most_idle if most_idle is None else most_idle)
        for extent in sorted(self._idle.copy(), key=lambda e: -e.nbytes) if excess > 0 else ():
            idle = self._idle[extent]
            while idle and excess > 0:
                idle.pop(0)
                excess -= extent.nbytes
                self._bytes -= extent.nbytes
