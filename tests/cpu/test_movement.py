"""Padding, joining, reshaping, resizing and reducing agree with the references."""

import numpy as np
import pytest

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
        graph = tp.Graph()
        graph.add_node("x", "Placeholder", attrs={"dtype": "float32"})
        for name, value in (("order", order), ("flat", [-1])):
            graph.add_node(name, "Const", attrs={"value": np.int32(value), "dtype": "int32"})
        graph.add_node("turned", "Transpose", inputs=["x", "order"])
        graph.add_node("y", "Reshape", inputs=["turned", "flat"])
        found = tp.Session(graph, backend).run("y", {"x": x})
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


@pytest.mark.parametrize("shape", [(1, 3_000_000, 1), (1, 1_000_000, 3)])
def test_a_long_sum_does_not_drift(agrees, shape):
    agrees("reduce", np.full(shape, 0.1, np.float32), op="sum", axis=1, rtol=2e-6)


@pytest.mark.parametrize("shape", [(5,), (3, 1001), (70, 90, 2), (200, 17)])
def test_softmax(backend, rng, shape):
    x = normal(rng, *shape) * 30
    x.flat[0] = -np.inf
    if x.ndim > 1:
        x.flat[-1] = np.nan
    graph = tp.Graph()
    graph.add_node("x", "Placeholder", attrs={"dtype": "float32"})
    graph.add_node("y", "Softmax", inputs=["x"])
    weights = np.exp(x.astype(float) - x.max(-1, keepdims=True))
    found = tp.Session(graph, backend).run("y", {"x": x})
    np.testing.assert_allclose(found, weights / weights.sum(-1, keepdims=True), 2e-5, 1e-30)
