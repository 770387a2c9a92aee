"""Encoding images, to the bytes that TensorFlow's libjpeg and libpng write."""

from __future__ import annotations

import io
import struct
import zlib

import numpy as np

import tensorplug as tp
from tensorplug import Array, DType
from tensorplug.lowering import host_op

from ..arguments import require_least_rank, require_rank
from ..bytestrings import as_bytes, string_vector
from ..pictures import pillow

_ROLE = "decoding"
_CONTENTS = ["contents: string"]
_UINT8 = DType("uint8")
_PNG_COLOURS = {1: 0, 2: 4, 3: 2, 4: 6}
_PNG_CHUNK = 8192
_JFIF_DENSITY = slice(13, 18)


@host_op("EncodeJpeg", role=_ROLE, inputs=["image: uint8"], outputs=_CONTENTS)
def encode_jpeg(
    image: Array,
    *,
    format: str = "",
    quality: int = 95,
    progressive: bool = False,
    optimize_size: bool = False,
    chroma_downsampling: bool = True,
    density_unit: str = "in",
    x_density: int = 300,
    y_density: int = 300,
    xmp_metadata: str = "",
) -> bytes:
    require_rank(image, 3, "image")
    channels = image.shape[2]
    if (format, channels) not in (("", 1), ("", 3), ("grayscale", 1), ("rgb", 3)) or not image.size:
        raise tp.Error(f"cannot encode the image {image.shape} as a JPEG of format '{format}'.")
    if not 0 <= quality <= 100:
        raise tp.Error(f"its quality must be from 0 to 100, not {quality}.")
    if density_unit not in ("in", "cm"):
        raise tp.Error(f"its density_unit must be 'in' or 'cm', not '{density_unit}'.")
    options = {"quality": max(quality, 1), "progressive": progressive, "optimize": optimize_size}
    options["subsampling"] = 2 if chroma_downsampling and channels == 3 else 0
    xmp = b"http://ns.adobe.com/xap/1.0/\0" + as_bytes(xmp_metadata)
    picture = pillow("Image").fromarray(image[..., 0] if channels == 1 else image)
    try:
        extra = struct.pack(">HH", 0xFFE1, len(xmp) + 2) + xmp if xmp_metadata else b""
        density = struct.pack(">BHH", 1 if density_unit == "in" else 2, x_density, y_density)
        picture.save(file := io.BytesIO(), "JPEG", extra=extra, **options)
    except (OSError, ValueError, struct.error) as error:
        raise tp.Error(f"cannot encode the image {image.shape} as a JPEG: {error}.") from error
    file.getbuffer()[_JFIF_DENSITY] = density  # Pillow knows only inches
    return file.getvalue()


@host_op(
    "EncodeJpegVariableQuality",
    role=_ROLE,
    inputs=["images: uint8", "quality: int32"],
    outputs=_CONTENTS,
)
def encode_jpeg_variable_quality(image: Array, quality: Array) -> bytes:
    require_rank(quality, 0, "quality")
    return encode_jpeg(image, quality=quality.item(), x_density=300, y_density=300)


def _filtered(pixels: Array) -> bytes:
    """Give each row the PNG filter that leaves the smallest differences, as libpng does.

    `pixels` is (height, width, bytes). Pillow chooses otherwise, and writes no 16-bit colour.
    """
    height, width, _ = pixels.shape
    around = np.pad(pixels.astype(np.int16), [(1, 0), (1, 0), (0, 0)])
    left, up, corner = around[1:, :-1], around[:-1, 1:], around[:-1, :-1]
    off_left, off_up, off_corner = (abs(left + up - corner - x) for x in (left, up, corner))
    paeth = np.where(off_up <= off_corner, up, corner)
    paeth = np.where(off_left <= np.minimum(off_up, off_corner), left, paeth)
    guesses = [np.int16(0), left, up, (left + up) >> 1, paeth]
    usable = [True, width > 1, height > 1, *[min(height, width) > 1] * 2]
    kinds = np.flatnonzero(usable).astype(np.uint8)
    rests = np.stack([(pixels - guesses[kind]).astype(np.int8) for kind in kinds])
    best = abs(rests).view(np.uint8).sum(axis=(2, 3)).argmin(0)
    rows = rests[best, np.arange(height)].view(np.uint8).reshape(height, -1)
    return np.column_stack([kinds[best], rows]).tobytes()


def _compressed(data: bytes, level: int) -> bytes:
    """Deflate as libpng does: it narrows the window to the data, and declares it narrower yet."""
    bits = min((len(data) + 261).bit_length(), 15)
    packer = zlib.compressobj(level, zlib.DEFLATED, bits, 9, zlib.Z_FILTERED)
    stream = packer.compress(data) + packer.flush()
    declared = min(max((len(data) - 1).bit_length(), 8), bits)
    header = (declared - 8) << 12 | zlib.DEFLATED << 8 | stream[1] & 0xE0
    return (header + 31 - header % 31).to_bytes(2) + stream[2:]


def _png(image: Array, level: int) -> bytes:
    height, width, channels = image.shape
    pixels = np.ascontiguousarray(image, image.dtype.newbyteorder(">")).view(np.uint8)
    stream = _compressed(_filtered(pixels), level)
    chunks = [
        struct.pack(
            ">4sIIBB3x", b"IHDR", width, height, 8 * image.itemsize, _PNG_COLOURS[channels]
        ),
        *[b"IDAT" + stream[at : at + _PNG_CHUNK] for at in range(0, len(stream), _PNG_CHUNK)],
        b"IEND",
    ]
    framed = [(len(x) - 4).to_bytes(4) + x + zlib.crc32(x).to_bytes(4) for x in chunks]
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


@host_op("EncodePng", role=_ROLE, inputs=["image"], outputs=_CONTENTS)
def encode_png(images: Array, *, compression: int = -1, T: DType = _UINT8) -> Array:
    require_least_rank(images, 3, "image")
    batch, shape = images.shape[:-3], images.shape[-3:]
    if shape[2] not in _PNG_COLOURS or not images.size or images.dtype not in ("u1", "u2"):
        raise tp.Error(f"a PNG is uint8 or uint16 in 1 to 4 channels, not {images.dtype} {shape}.")
    if not -1 <= compression <= 9:
        raise tp.Error(f"its compression must be from -1 to 9, not {compression}.")
    return string_vector([_png(x, compression) for x in images.reshape(-1, *shape)]).reshape(batch)
