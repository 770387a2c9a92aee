"""Geometries that TensorFlow's CPU kernels refuse, held to the definition of a convolution."""

import numpy as np
import pytest
from support.building import Builder, randn

import tensorplug as tp


def convolution(x, w, strides, dilations, pads):
    """Sum the taps one at a time. Channels are last."""
    x = np.pad(x, [(0, 0), *pads, (0, 0)])
    window, groups = w.shape[:-2], x.shape[-1] // w.shape[-2]
    spare = np.subtract(x.shape[1:-1], np.multiply(np.subtract(window, 1), dilations))
    total = 0
    for tap in np.ndindex(window):
        first = np.multiply(tap, dilations)
        seen = x[(slice(None), *map(slice, first, first + spare, strides))]
        pairs = zip(np.split(seen, groups, -1), np.split(w[tap], groups, -1), strict=True)
        total += np.concatenate([part @ weights for part, weights in pairs], -1)
    return total


def run(op, *inputs, **attrs):
    b = Builder()
    node = getattr(b, op)(*[b.feed(f"x{i}", x.dtype) for i, x in enumerate(inputs)], **attrs)
    return tp.Session(b.graph).run(node.name, {f"x{i}": x for i, x in enumerate(inputs)})


def channels_first(x):
    return np.moveaxis(x, -1, 1)


@pytest.mark.parametrize("seed", range(40))
def test_the_transposed_convolution_is_the_adjoint_of_the_convolution(seed):
    rng, rank = np.random.default_rng(seed), 2 + (seed % 4 == 0)
    window, strides, dilations = rng.integers(1, 4, (3, rank)).tolist()
    pads, groups = rng.integers(0, 5, (rank, 2)) * (rank == 2), rng.integers(1, 3)
    x, w = randn(2, *rng.integers(7, 10, rank), 2 * groups), randn(*window, 2, 3 * groups)
    attrs = {"strides": [1, 1, *strides], "dilations": [1, 1, *dilations]}
    if rank == 2:
        explicit = [0, 0, 0, 0, *pads.ravel().tolist()]
        attrs |= {"data_format": "NCHW", "padding": "EXPLICIT", "explicit_paddings": explicit}
    else:
        attrs |= {"data_format": "NCDHW", "padding": "VALID"}
    expected, x = channels_first(convolution(x, w, strides, dilations, pads)), channels_first(x)
    np.testing.assert_allclose(run(f"Conv{rank}D", x, w, **attrs), expected, atol=1e-4)

    op, y = "Conv2DBackpropInput" if rank == 2 else "Conv3DBackpropInputV2", randn(*expected.shape)
    back = run(op, np.int32(x.shape), w, y, **attrs)
    assert back.shape == x.shape
    assert np.sum(back * x, dtype=float) == pytest.approx(
        np.sum(y * expected, dtype=float), abs=1e-3
    )


def test_an_infinite_weight_reaches_only_its_own_places_in_a_transposed_convolution():
    w, y = np.float32([1, np.inf, 2]).reshape(1, 3, 1, 1), np.ones((1, 1, 2, 1), np.float32)
    attrs = {"strides": [1, 1, 2, 1], "padding": "VALID"}
    result = run("Conv2DBackpropInput", np.int32([1, 1, 5, 1]), w, y, **attrs)
    assert result.ravel()[:4].tolist() == [1, np.inf, 3, np.inf]


def test_conv_takes_one_spatial_axis_and_groups():
    x, w = randn(2, 9, 4), randn(3, 2, 6)
    y = run("Conv", x, w, strides=[1, 2, 1], padding="SAME", groups=2)
    np.testing.assert_allclose(y, convolution(x, w, [2], [1], [(1, 1)]), atol=1e-5)


@pytest.mark.parametrize("op", ["MaxPool", "AvgPool"])
def test_pooling_takes_channels_first(op):
    x = randn(2, 4, 6, 3)
    window = [1, 1, 2, 3]
    y = run(
        op, channels_first(x), ksize=window, strides=window, padding="VALID", data_format="NCHW"
    )
    combine = np.max if op == "MaxPool" else np.mean
    expected = combine(x.reshape(2, 2, 2, 2, 3, 3), (2, 4))
    np.testing.assert_allclose(y, channels_first(expected), atol=1e-6)
