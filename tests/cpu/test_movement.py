"""Padding, joining, reshaping, resizing and reducing agree with the references."""

import numpy as np
import pytest
from support.building import Builder

import tensorplug as tp


def normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)


@pytest.mark.parametrize(
    ("shape", "pads"),
    [
        ((2, 50, 41, 12), ((0, 0), (1, 2), (3, 0), (0, 0))),
        ((1, 40, 40, 3), ((0, 0), (0, 0), (0, 0), (0, 21))),
        ((3, 30, 20, 5), ((1, 0), (1, 1), (0, 0), (2, 2))),
        ((3, 10, 20, 5), ((1, 1), (1, 1), (1, 1), (1, 1))),
        ((5000,), ((100, 3),)),
    ],
)
def test_pad(agrees, rng, shape, pads):
    agrees("pad", normal(rng, *shape), np.array(7, np.float32), pads=pads, rtol=0, atol=0)


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("sizes", [(1, 1, 1), (3, 40), (17, 2, 9)])
def test_concat(agrees, rng, axis, sizes):
    parts = [normal(rng, *np.insert([70, 90], axis, size)) for size in sizes]
    agrees("concat", *parts, axis=axis, rtol=0, atol=0)


def test_a_reshape_of_any_view_reads_it_in_row_major_order(backend, rng):
    x = normal(rng, 40, 3, 50, 3)
    for order in ([0, 2, 1, 3], [3, 2, 1, 0], [1, 3, 0, 2], [0, 1, 3, 2]):
        b = Builder()
        y = b.Reshape(b.Transpose(b.feed("x"), np.int32(order)), np.int32([-1]))
        found = tp.Session(b.graph, backend).run(y, {"x": x})
        np.testing.assert_array_equal(found, x.transpose(order).ravel())


@pytest.mark.parametrize("axis", [0, 1, 2, 3])
@pytest.mark.parametrize("taps", [1, 2, 4])
def test_resize_clamps_its_indices(agrees, rng, axis, taps):
    indices = rng.integers(-3, 35, (45, taps), np.int32)
    agrees("resize", normal(rng, 2, 30, 31, 3), indices, normal(rng, 45, taps), axis=axis)


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("count", [(), (30, 20)], ids=str)
def test_gather_clamps_its_indices(agrees, rng, axis, count):
    indices = np.asarray(rng.integers(-3, 35, count, np.int32))
    agrees("gather", normal(rng, 9, 30, 3), indices, axis=axis, batch_dims=0, rtol=0, atol=0)


@pytest.mark.parametrize("op", ["sum", "max", "min", "prod"])
@pytest.mark.parametrize(
    "shape", [(2, 49, 100), (3000, 3, 1), (5, 1, 7), (3, 2001, 1), (1, 1500, 3)]
)
def test_reduce_passes_nan_on(agrees, rng, op, shape):
    x = normal(rng, *shape)
    x.flat[[1, -1]] = np.nan, np.inf
    agrees("reduce", x, op=op, axis=1)


@pytest.mark.parametrize(("op", "dtype"), [("sum", "int32"), ("max", "int64"), ("min", "bool")])
def test_reduce_many_short_rows(agrees, rng, op, dtype):
    agrees("reduce", rng.integers(-2, 3, (20, 30, 3)).astype(dtype), op=op, axis=2, rtol=0, atol=0)


@pytest.mark.parametrize("shape", [(1, 3_000_000, 1), (1, 1_000_000, 3)])
def test_a_long_sum_does_not_drift(agrees, shape):
    agrees("reduce", np.full(shape, 0.1, np.float32), op="sum", axis=1, rtol=2e-6)


@pytest.mark.parametrize("length", [1, 8, 9])
def test_real_fourier_transforms_crop_their_input_and_undo_each_other(backend, rng, length):
    b, x, size = Builder(), normal(rng, 3, 12), np.int32([length])
    spectrum = b.RFFT(b.feed("x"), size)
    fetches = [spectrum, b.IRFFT(spectrum, size)]
    found, back = tp.Session(b.graph, backend).run(fetches, {"x": x})
    waves = np.exp(-2j * np.pi * np.outer(range(length), range(length // 2 + 1)) / length)
    np.testing.assert_allclose(found, np.complex64(x[:, :length] @ waves), atol=1e-5, strict=True)
    np.testing.assert_allclose(back, x[:, :length], atol=1e-5, strict=True)


@pytest.mark.parametrize("shape", [(5,), (3, 1001), (70, 90, 2), (200, 17)])
def test_softmax(backend, rng, shape):
    x = normal(rng, *shape) * 30
    x.flat[0] = -np.inf
    if x.ndim > 1:
        x.flat[-1] = np.nan
    b = Builder()
    b.Softmax(b.feed("x"), name="y")
    weights = np.exp(x.astype(float) - x.max(-1, keepdims=True))
    found = tp.Session(b.graph, backend).run("y", {"x": x})
    np.testing.assert_allclose(found, weights / weights.sum(-1, keepdims=True), 2e-5, 1e-30)
