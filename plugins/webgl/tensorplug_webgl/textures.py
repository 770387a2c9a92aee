"""Textures: their formats and sizes, and filling them."""

from __future__ import annotations

import ctypes
from typing import NamedTuple

import numpy as np

import tensorplug as tp

from . import gl
from .device import Device
from .layouts import WORD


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
    layers: int = 0
    """Those of an array texture, which holds one for each draw buffer."""

    @property
    def nbytes(self) -> int:
        return (self.width or 1) * self.height * (self.layers or 1) * self.format.words * 4


class Texture:
    """Texels in rows, which fragment shaders draw into; or in a buffer, for compute shaders."""

    __slots__ = ("buffer", "device", "extent", "framebuffer", "name", "target", "word_view")

    def __init__(self, device: Device, extent: Extent) -> None:
        self.device, self.extent = device, extent
        self.name = self.word_view = self.buffer = self.framebuffer = 0
        functions, (form, width, height, layers) = device.gl, extent
        rows = gl.TEXTURE_2D_ARRAY if layers else gl.TEXTURE_2D
        self.target = target = rows if width else gl.TEXTURE_BUFFER
        if width:
            self.name = self.word_view = functions.generate("Textures")
            functions.BindTexture(target, self.name)
            functions.TexParameteri(target, gl.TEXTURE_MIN_FILTER, gl.NEAREST)
            functions.TexParameteri(target, gl.TEXTURE_MAG_FILTER, gl.NEAREST)
            define = functions.TexImage3D if layers else functions.TexImage2D
            size = (width, height, layers) if layers else (width, height)
            define(target, 0, form.internal, *size, 0, form.channels, form.component, None)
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
        if is_new and self.extent.layers:
            places = [gl.COLOR_ATTACHMENT0 + layer for layer in range(self.extent.layers)]
            for layer, place in enumerate(places):
                functions.FramebufferTextureLayer(gl.FRAMEBUFFER, place, self.name, 0, layer)
            functions.DrawBuffers(len(places), (ctypes.c_uint * len(places))(*places))
        elif is_new:
            place = gl.COLOR_ATTACHMENT0
            functions.FramebufferTexture2D(gl.FRAMEBUFFER, place, self.target, self.name, 0)

    def fill(self, words: tp.Array) -> None:
        functions, (form, width, *_) = self.device.gl, self.extent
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
        functions, (form, width, *_) = self.device.gl, self.extent
        functions.BindTexture(self.target, self.name)
        rows, rest = divmod(texels, width)
        for top, across, down in ((0, width, rows), (rows, rest, 1)):
            if across and down:
                start = address + top * width * form.words * 4
                functions.TexSubImage2D(self.target, 0, 0, top, across, down, *form[1:3], start)
