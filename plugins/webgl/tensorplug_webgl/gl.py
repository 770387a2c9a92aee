"""The part of OpenGL that the backend calls, bound to one context.

PyOpenGL ties the whole process to one window system when it is imported, and its error checking
is a global switch that belongs to the host program. So each context's own loader supplies the
entry points, and EGL, glfw and OSMesa can be tried in turn.
"""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable
from typing import Any

import tensorplug as tp

NO_ERROR, OUT_OF_MEMORY, CONTEXT_LOST = 0, 0x0505, 0x0507
RENDERER, VERSION = 0x1F01, 0x1F02
MAX_TEXTURE_SIZE, MAX_VIEWPORT_DIMS, MAX_DRAW_BUFFERS = 0x0D33, 0x0D3A, 0x8824
MAX_TEXTURE_BUFFER_SIZE, MAX_SHADER_STORAGE_BLOCK_SIZE = 0x8C2B, 0x90DE

TEXTURE0, TEXTURE_2D, TEXTURE_2D_ARRAY, TEXTURE_BUFFER = 0x84C0, 0x0DE1, 0x8C1A, 0x8C2A
TEXTURE_MAG_FILTER, TEXTURE_MIN_FILTER, NEAREST = 0x2800, 0x2801, 0x2600
RGBA8, RGBA32UI, R32UI = 0x8058, 0x8D70, 0x8236
RGBA, RGBA_INTEGER, RED_INTEGER = 0x1908, 0x8D99, 0x8D94
UNSIGNED_BYTE, UNSIGNED_INT = 0x1401, 0x1405

FRAMEBUFFER, READ_FRAMEBUFFER, DRAW_FRAMEBUFFER = 0x8D40, 0x8CA8, 0x8CA9
COLOR_ATTACHMENT0, DITHER, TRIANGLES = 0x8CE0, 0x0BD0, 4

COPY_WRITE_BUFFER, SHADER_STORAGE_BUFFER = 0x8F37, 0x90D2
PIXEL_PACK_BUFFER, PIXEL_UNPACK_BUFFER = 0x88EB, 0x88EC
STREAM_READ, DYNAMIC_COPY, MAP_READ_BIT = 0x88E1, 0x88EA, 1

FRAGMENT_SHADER, VERTEX_SHADER, COMPUTE_SHADER, LINK_STATUS = 0x8B30, 0x8B31, 0x91B9, 0x8B82
SYNC_GPU_COMMANDS_COMPLETE, TIMEOUT_EXPIRED = 0x9117, 0x911B
# Texture fetches, pixel transfers, buffer updates and later stores.
BARRIER_AFTER_STORES = 0x0008 | 0x0080 | 0x0200 | 0x2000

_TYPES: dict[str, Any] = {
    "v": None,
    "b": ctypes.c_ubyte,
    "i": ctypes.c_int,
    "u": ctypes.c_uint,
    "z": ctypes.c_ssize_t,
    "q": ctypes.c_uint64,
    "p": ctypes.c_void_p,
    "s": ctypes.c_char_p,
}
# The result's type, then the arguments'.
_SIGNATURES = dict(
    entry.split(":")
    for entry in """
    ActiveTexture:vu AttachShader:vuu BindBuffer:vuu BindBufferBase:vuuu BindBufferRange:vuuuzz
    BindFramebuffer:vuu BindSampler:vuu BindTexture:vuu BindVertexArray:vu BufferData:vuzpu
    BufferSubData:vuzzp ClientWaitSync:upuq ColorMask:vbbbb ColorMaski:vubbbb CompileShader:vu
    CreateProgram:u CreateShader:uu DeleteBuffers:vip DeleteFramebuffers:vip DeleteProgram:vu
    DeleteShader:vu DeleteSync:vp DeleteTextures:vip DeleteVertexArrays:vip Disable:vu Disablei:vuu
    DispatchCompute:vuuu DrawArrays:vuii DrawBuffers:vip Enable:vu Enablei:vuu FenceSync:puu
    Finish:v Flush:v FramebufferTexture2D:vuuuui FramebufferTextureLayer:vuuuii GenBuffers:vip
    GenFramebuffers:vip GenTextures:vip GenVertexArrays:vip GetError:u GetGraphicsResetStatus:u
    GetInteger64i_v:vuup GetInteger64v:vup GetIntegerv:vup GetProgramInfoLog:vuipp GetProgramiv:vuup
    GetShaderInfoLog:vuipp GetString:su GetUniformLocation:ius IsEnabled:bu LinkProgram:vu
    MapBufferRange:puzzu MemoryBarrier:vu PixelStorei:vui PolygonMode:vuu ReadPixels:viiiiuup
    ShaderSource:vuipp TexBuffer:vuuu TexImage2D:vuiiiiiuup TexImage3D:vuiiiiiiuup
    TexParameteri:vuui TexSubImage2D:vuiiiiiuup Uniform1i:vii Uniform4iv:viip UnmapBuffer:bu
    UseProgram:vu Viewport:viiii
    """.split()
)

if sys.platform == "win32":
    _prototype = ctypes.WINFUNCTYPE
else:
    _prototype = ctypes.CFUNCTYPE


def bind(address: int, signature: str) -> Any:
    """Return the C function at `address`."""
    return _prototype(*[_TYPES[letter] for letter in signature])(address)


class Functions:
    """`functions.Viewport(...)` calls glViewport. Each entry point is found when first used."""

    def __init__(self, find: Callable[[str], int | None]) -> None:
        self._find = find

    def __getattr__(self, name: str) -> Any:
        if name not in _SIGNATURES:
            raise AttributeError(name)
        address = self._find(f"gl{name}")
        if not address:
            raise tp.Error(f"The OpenGL driver has no gl{name}.")
        function = bind(address, _SIGNATURES[name])
        setattr(self, name, function)
        return function

    def integers(self, name: int, count: int) -> list[int]:
        found = (ctypes.c_int64 * 4)()
        self.GetInteger64v(name, found)
        return found[:count]

    def integer(self, name: int) -> int:
        return self.integers(name, 1)[0]

    def generate(self, kind: str) -> int:
        """Return a new name for one of the "Buffers", "Textures", "Framebuffers"..."""
        name = ctypes.c_uint()
        getattr(self, f"Gen{kind}")(1, ctypes.byref(name))
        return name.value

    def delete(self, kind: str, name: int) -> None:
        if kind in ("Program", "Sync"):
            getattr(self, f"Delete{kind}")(name)
        else:
            getattr(self, f"Delete{kind}")(1, ctypes.byref(ctypes.c_uint(name)))
