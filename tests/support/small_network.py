"""A network with enough work in it for several threads, and its answer by the references."""

import numpy as np
from support.building import Builder, StorageOnly, randn

import tensorplug as tp


def graph():
    b = Builder()
    same = {"strides": [1, 1, 1, 1], "padding": "SAME"}
    x = b.Relu(b.BiasAdd(b.Conv2D(b.feed("x"), randn(3, 3, 3, 16), **same), randn(16)))
    x = b.DepthwiseConv2dNative(x, randn(3, 3, 16, 1) / 9, **same)
    b.Tanh(b.MaxPool(x, ksize=[1, 2, 2, 1], strides=[1, 2, 2, 1], padding="VALID"), name="y")
    return b.graph


def session(**options):
    return tp.Session(graph(), tp.get_backend("cpu", **options))


def example(seed=0, size=64):
    """Return the feeds and the expected result."""
    feeds = {"x": randn(1, size, size, 3, seed=seed)}
    return feeds, tp.Session(graph(), StorageOnly(), fallback="ignore").run("y", feeds)


def check(session, feeds, expected):
    np.testing.assert_allclose(session.run("y", feeds), expected, atol=1e-5)
