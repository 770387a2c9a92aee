"""A headless context through EGL: no window and no display server."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any

import tensorplug as tp

from ..gl import bind
from .base import VERSIONS, Context, Unavailable, attributes, describe_versions, load_library

_ADVICE = "Install your GPU's driver, or Mesa: apt install libegl1 libegl-mesa0 libgl1-mesa-dri"
_NONE, _EXTENSIONS, _DRAW, _READ = 0x3038, 0x3055, 0x3059, 0x305A
_PLATFORM_DEVICE, _PLATFORM_SURFACELESS = 0x313F, 0x31DD
_SURFACE_TYPE, _RENDERABLE_TYPE = 0x3033, 0x3040
_MAJOR, _MINOR, _CORE_PROFILE = 0x3098, 0x30FB, (0x30FD, 1)
_LOSE_CONTEXT_ON_RESET = (0x31BD, 0x31BF)  # without it, a reset GPU gives zeros and no error
_APIS = {"gl": (0x30A2, 0x08), "gles": (0x30A0, 0x40)}  # the API, and its bit in a config
_SIGNATURES = {
    "BindAPI": "uu",
    "ChooseConfig": "upppip",
    "CreateContext": "ppppp",
    "DestroyContext": "upp",
    "GetCurrentContext": "p",
    "GetCurrentDisplay": "p",
    "GetCurrentSurface": "pi",
    "GetDisplay": "pp",
    "GetError": "i",
    "GetPlatformDisplayEXT": "pupp",
    "Initialize": "uppp",
    "MakeCurrent": "upppp",
    "QueryAPI": "u",
    "QueryDevicesEXT": "uipp",
    "QueryDeviceStringEXT": "spi",
    "QueryString": "spi",
}


class Library:
    def __init__(self) -> None:
        self._library = load_library(("libEGL.so.1", "libEGL.dylib", "libEGL.dll"), _ADVICE)
        self._library.eglGetProcAddress.restype = ctypes.c_void_p

    def find(self, name: str) -> int | None:
        address: int | None = self._library.eglGetProcAddress(name.encode())
        return address

    def __getattr__(self, name: str) -> Any:
        address = self.find(f"egl{name}")
        if not address:
            raise Unavailable(f"EGL has no egl{name}. {_ADVICE}")
        setattr(self, name, bind(address, _SIGNATURES[name]))
        return getattr(self, name)


class EglContext(Context):
    kind = "egl"

    def __init__(self, api: str, device: int | None) -> None:
        self._egl = egl = Library()
        self._previous: Sequence[int | None] = ()
        bound = egl.QueryAPI()
        try:
            for display in self._displays(device):
                if display and egl.Initialize(display, None, None):
                    self._display = display
                    self._handle = self._create(api)
                    if self._handle:
                        return
        finally:
            egl.BindAPI(bound)
        raise Unavailable(f"no device offers {describe_versions(api)}. {_ADVICE}")

    def _displays(self, chosen: int | None) -> list[int | None]:
        """List the displays worth trying, hardware first."""
        egl = self._egl
        extensions = egl.QueryString(None, _EXTENSIONS) or b""
        found, count = (ctypes.c_void_p * 64)(), ctypes.c_int()
        if b"EGL_EXT_platform_device" in extensions:
            egl.QueryDevicesEXT(len(found), found, ctypes.byref(count))
        devices = found[: count.value]
        if chosen is not None:
            if chosen >= len(devices):
                raise Unavailable(f"there is no device {chosen}: EGL has {len(devices)}, from 0.")
            return [egl.GetPlatformDisplayEXT(_PLATFORM_DEVICE, devices[chosen], None)]
        devices.sort(key=lambda d: b"software" in (egl.QueryDeviceStringEXT(d, _EXTENSIONS) or b""))
        displays = [egl.GetPlatformDisplayEXT(_PLATFORM_DEVICE, each, None) for each in devices]
        if b"EGL_MESA_platform_surfaceless" in extensions:
            displays.append(egl.GetPlatformDisplayEXT(_PLATFORM_SURFACELESS, None, None))
        return displays or [egl.GetDisplay(None)]

    def _create(self, api: str) -> int | None:
        egl, (name, bit) = self._egl, _APIS[api]
        config, count = ctypes.c_void_p(), ctypes.c_int()
        wanted = attributes(_SURFACE_TYPE, 0, _RENDERABLE_TYPE, bit, _NONE)
        egl.ChooseConfig(self._display, wanted, ctypes.byref(config), 1, ctypes.byref(count))
        if not count.value or not egl.BindAPI(name):
            return None
        for major, minor in VERSIONS[api]:
            for reset in (_LOSE_CONTEXT_ON_RESET, ()):
                profile = _CORE_PROFILE if api == "gl" else ()
                wanted = attributes(_MAJOR, major, _MINOR, minor, *profile, *reset, _NONE)
                handle: int | None = egl.CreateContext(self._display, config, None, wanted)
                if handle:
                    return handle
        return None

    def find(self, name: str) -> int | None:
        return self._egl.find(name)

    def enter(self) -> None:
        egl = self._egl
        self._previous = (self._display, None, None, None)
        if current := egl.GetCurrentContext():
            surfaces = egl.GetCurrentSurface(_DRAW), egl.GetCurrentSurface(_READ)
            self._previous = (egl.GetCurrentDisplay(), *surfaces, current)
        if not egl.MakeCurrent(self._display, None, None, self._handle):
            raise tp.Error(
                f"The EGL context cannot be made current (error {egl.GetError():#x}). If this "
                "thread has an OpenGL context of its own, share it with context='current'."
            )

    def leave(self) -> None:
        self._egl.MakeCurrent(*self._previous)

    def destroy(self) -> None:
        self._egl.DestroyContext(self._display, self._handle)
