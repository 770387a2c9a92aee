"""A context from OSMesa, Mesa's software renderer as a plain library."""

from __future__ import annotations

import ctypes

import tensorplug as tp

from .. import gl
from .base import VERSIONS, Context, Unavailable, attributes, describe_versions, load_library

_NAMES = ("libOSMesa.so.8", "libOSMesa.so.6", "libOSMesa.dylib", "osmesa.dll")
_CORE_PROFILE, _MAJOR, _MINOR = (0x33, 0x34), 0x36, 0x37


class OsMesaContext(Context):
    kind = "osmesa"

    def __init__(self, api: str) -> None:
        if api != "gl":
            raise Unavailable("OSMesa has no OpenGL ES.")
        self._library = library = load_library(_NAMES, "Install it with: apt install libosmesa6")
        library.OSMesaGetProcAddress.restype = ctypes.c_void_p
        library.OSMesaCreateContextAttribs.restype = ctypes.c_void_p
        self._pixel = ctypes.create_string_buffer(4)  # OSMesa insists on a picture to draw in
        for major, minor in VERSIONS[api]:
            wanted = attributes(*_CORE_PROFILE, _MAJOR, major, _MINOR, minor, 0)
            self._handle = ctypes.c_void_p(library.OSMesaCreateContextAttribs(wanted, None))
            if self._handle:
                return
        raise Unavailable(f"this OSMesa has no {describe_versions(api)}.")

    def find(self, name: str) -> int | None:
        address: int | None = self._library.OSMesaGetProcAddress(name.encode())
        return address

    def enter(self) -> None:
        if not self._library.OSMesaMakeCurrent(self._handle, self._pixel, gl.UNSIGNED_BYTE, 1, 1):
            raise tp.Error("The OSMesa context cannot be made current.")

    def leave(self) -> None:
        self._library.OSMesaMakeCurrent(None, None, gl.UNSIGNED_BYTE, 0, 0)

    def destroy(self) -> None:
        self._library.OSMesaDestroyContext(self._handle)
