"""The GL state that the backend changes or depends on, for a context that it only borrows."""

from __future__ import annotations

import ctypes
from typing import Any

from .. import gl
from ..capabilities import MOST_OPERANDS, Capabilities

_BLEND, _SCISSOR_TEST = 0x0BE2, 0x0C11
# Culling, dithering, discard. A framebuffer of ours has no depth, stencil or samples to test.
_SWITCHES = (0x0B44, gl.DITHER, 0x8C89)
# Logic ops, polygon smoothing, clip distances.
_DESKTOP_SWITCHES = (0x0BF2, 0x0B41, *range(0x3000, 0x3008))
# Row length, skipped rows, skipped pixels and alignment, for unpacking and for packing.
_PIXEL_STORE = {
    base + i: plain for base in (0x0CF2, 0x0D02) for i, plain in enumerate((0, 0, 0, 4))
}
_SWAP_BYTES = {0x0CF0: 0, 0x0D00: 0}
_BUFFERS = {
    gl.PIXEL_PACK_BUFFER: 0x88ED,
    gl.PIXEL_UNPACK_BUFFER: 0x88EF,
    gl.COPY_WRITE_BUFFER: 0x8F37,
}
_FRAMEBUFFERS = {gl.DRAW_FRAMEBUFFER: 0x8CA6, gl.READ_FRAMEBUFFER: 0x8CAA}
_TEXTURES = {gl.TEXTURE_2D: 0x8069, gl.TEXTURE_2D_ARRAY: 0x8C1D, gl.TEXTURE_BUFFER: 0x8C2C}
_PROGRAM, _VERTEX_ARRAY, _ACTIVE_TEXTURE, _SAMPLER = 0x8B8D, 0x85B5, 0x84E0, 0x8919
_VIEWPORT, _COLOR_MASK, _POLYGON_MODE = 0x0BA2, 0x0C23, 0x0B40
_FRONT_AND_BACK, _FILL = 0x0408, 0x1B02
_STORAGE_BINDING, _STORAGE_START, _STORAGE_SIZE = 0x90D3, 0x90D4, 0x90D5


class HostState:
    def __init__(self, functions: gl.Functions) -> None:
        self._gl, self._has = functions, Capabilities.query(functions)
        self._undo: list[tuple[Any, ...]] = []
        """Calls, each a function and its arguments, to be made last first."""

    def set_aside(self) -> None:
        """Note the host's state, and replace what would spoil a kernel."""
        functions, note = self._gl, self._undo.append
        for _ in range(8):  # the host's unread errors would be taken for ours
            if functions.GetError() in (gl.NO_ERROR, gl.CONTEXT_LOST):
                break
        note((functions.UseProgram, functions.integer(_PROGRAM)))
        note((functions.BindVertexArray, functions.integer(_VERTEX_ARRAY)))
        note((functions.Viewport, *functions.integers(_VIEWPORT, 4)))
        for target, query in _FRAMEBUFFERS.items():
            note((functions.BindFramebuffer, target, functions.integer(query)))
        for target, query in _BUFFERS.items():
            note((functions.BindBuffer, target, functions.integer(query)))
            functions.BindBuffer(target, 0)
        for name, plain in (_PIXEL_STORE | ({} if self._has.es else _SWAP_BYTES)).items():
            note((functions.PixelStorei, name, functions.integer(name)))
            functions.PixelStorei(name, plain)
        self._set_aside_drawing()
        self._set_aside_textures()
        if self._has.compute:
            self._note_storage()

    def restore(self) -> None:
        while self._undo:
            function, *arguments = self._undo.pop()
            function(*arguments)

    def _set_aside_drawing(self) -> None:
        functions, note, has = self._gl, self._undo.append, self._has
        for switch in (_SCISSOR_TEST, *_SWITCHES, *(() if has.es else _DESKTOP_SWITCHES)):
            if functions.IsEnabled(switch):
                note((functions.Enable, switch))
                functions.Disable(switch)
        if has.es and has.version < (3, 2):
            note((functions.ColorMask, *functions.integers(_COLOR_MASK, 4)))
            functions.ColorMask(1, 1, 1, 1)
            note((functions.Enable if functions.IsEnabled(_BLEND) else functions.Disable, _BLEND))
            functions.Disable(_BLEND)
        else:  # each draw buffer has its own; only the first is ever of a type that blends
            for index in range(has.draw_buffers):
                note((functions.ColorMaski, index, *self._indexed(_COLOR_MASK, index)))
                functions.ColorMaski(index, 1, 1, 1, 1)
            if functions.IsEnabled(_BLEND):
                note((functions.Enablei, _BLEND, 0))
                functions.Disablei(_BLEND, 0)
        if not has.es and (mode := functions.integer(_POLYGON_MODE)) != _FILL:
            note((functions.PolygonMode, _FRONT_AND_BACK, mode))
            functions.PolygonMode(_FRONT_AND_BACK, _FILL)

    def _set_aside_textures(self) -> None:
        functions, note = self._gl, self._undo.append
        note((functions.ActiveTexture, functions.integer(_ACTIVE_TEXTURE)))
        for unit in range(MOST_OPERANDS):
            functions.ActiveTexture(gl.TEXTURE0 + unit)
            for target, query in _TEXTURES.items():
                if target != gl.TEXTURE_BUFFER or self._has.buffer_texels:
                    note((functions.BindTexture, target, functions.integer(query)))
            note((functions.BindSampler, unit, functions.integer(_SAMPLER)))
            note((functions.ActiveTexture, gl.TEXTURE0 + unit))
            functions.BindSampler(unit, 0)
        functions.ActiveTexture(gl.TEXTURE0)

    def _indexed(self, name: int, index: int) -> list[int]:
        found = (ctypes.c_int64 * 4)()
        self._gl.GetInteger64i_v(name, index, found)
        return found[:]

    def _note_storage(self) -> None:
        functions, target = self._gl, gl.SHADER_STORAGE_BUFFER
        self._undo.append((functions.BindBuffer, target, functions.integer(_STORAGE_BINDING)))
        queries = (_STORAGE_BINDING, _STORAGE_START, _STORAGE_SIZE)
        found = [self._indexed(query, 0)[0] for query in queries]
        whole = (functions.BindBufferBase, target, 0, found[0])
        self._undo.append((functions.BindBufferRange, target, 0, *found) if found[2] else whole)
