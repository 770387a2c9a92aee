"""Images encode to the very bytes that TensorFlow writes, and JPEGs crop to its pixels."""

import itertools

import numpy as np
import pytest
from support.building import Builder

import tensorplug as tp

NOISE = np.random.default_rng(0).integers(0, 1 << 16, (70, 90, 4), np.uint16)
HILLS = np.uint8(NOISE % 3 + np.add.outer(np.arange(70) ** 2 // 40, np.arange(90))[..., None])


def run(op, *inputs, **attrs):
    b = Builder()
    getattr(b, op)(*inputs, name="result", **attrs)
    with tp.Session(b.graph) as session:
        return session.run("result")


@pytest.mark.oracle
@pytest.mark.parametrize("size", [(1, 1), (1, 9), (9, 1), (8, 10), (31, 33), (70, 90)])
def test_pngs_have_tensorflows_bytes(size):
    import tensorflow as tf

    for source, channels, level in itertools.product((NOISE, HILLS), (1, 2, 3, 4), (-1, 1)):
        image = source[: size[0], : size[1], :channels]
        wanted = tf.io.encode_png(image, level).numpy()
        assert run("EncodePng", image, compression=level).item() == wanted


@pytest.mark.oracle
@pytest.mark.parametrize(
    "attrs",
    [
        {},
        {"quality": 0},
        {"quality": 60, "chroma_downsampling": False, "optimize_size": True},
        {"progressive": True, "density_unit": "cm", "x_density": 7, "xmp_metadata": "<x/>"},
    ],
)
def test_jpegs_have_tensorflows_bytes(attrs):
    import tensorflow as tf

    for image in (HILLS[..., :1], HILLS[..., :3], np.uint8(NOISE[:21, :19, :3])):
        assert run("EncodeJpeg", image, **attrs).item() == tf.io.encode_jpeg(image, **attrs).numpy()
        wanted = tf.raw_ops.EncodeJpegVariableQuality(images=image, quality=40).numpy()
        assert run("EncodeJpegVariableQuality", image, 40).item() == wanted


@pytest.mark.oracle
@pytest.mark.parametrize("attrs", [{}, {"ratio": 2}, {"channels": 1}, {"fancy_upscaling": False}])
def test_jpegs_crop_to_tensorflows_pixels(attrs):
    import tensorflow as tf

    file = tf.io.encode_jpeg(np.uint8(NOISE[..., :3])).numpy()
    for left, width in itertools.product((0, 3, 16, 17), (1, 2, 3, 4, 16, 28)):
        window = np.int32([left, left, 9, width])
        wanted = tf.io.decode_and_crop_jpeg(file, window, **attrs)
        found = run("DecodeAndCropJpeg", np.array(file, object), window, **attrs)
        np.testing.assert_array_equal(found, wanted, str(window), strict=True)


def test_a_crop_outside_the_image_is_refused():
    file = run("EncodeJpeg", HILLS[..., :3])
    with pytest.raises(tp.Error, match=r"not inside the image \(70, 90\)"):
        run("DecodeAndCropJpeg", file, np.int32([0, 80, 5, 11]))


@pytest.mark.parametrize(("op", "channels"), [("EncodeJpeg", 4), ("EncodePng", 5)])
def test_too_many_channels_are_refused(op, channels):
    with pytest.raises(tp.Error, match=rf"\(2, 2, {channels}\)"):
        run(op, np.zeros((2, 2, channels), np.uint8))
