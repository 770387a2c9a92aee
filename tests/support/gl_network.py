"""A small convolutional network on the webgl backend, for tests of the process around it."""

import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import numpy as np
from support.building import Builder, StorageOnly, randn

import tensorplug as tp


def graph(seed=0):
    b = Builder()
    same = {"strides": [1, 1, 1, 1], "padding": "SAME"}
    x = b.Relu(b.BiasAdd(b.Conv2D(b.feed("x"), randn(3, 3, 3, 8, seed=seed), **same), randn(8)))
    b.MaxPool(x, ksize=[1, 2, 2, 1], strides=[1, 2, 2, 1], padding="VALID", name="y")
    return b.graph


def session(backend="webgl", seed=0):
    return tp.Session(graph(seed), backend, fallback="error")


def example(seed=0, weights=0, size=(12, 10)):
    """Return the feeds, and the answer by the numpy references."""
    feeds = {"x": randn(1, *size, 3, seed=seed)}
    return feeds, tp.Session(graph(weights), StorageOnly(), fallback="ignore").run("y", feeds)


def check(opened, feeds=None, expected=None):
    if feeds is None:
        feeds, expected = example()
    np.testing.assert_allclose(opened.run("y", feeds), expected, atol=1e-5)


def in_a_new_process(code, env=None, first="", under=()):
    """Run `code`, with this module's names, and return what it prints. It must exit cleanly."""
    head = f"import sys; sys.path.insert(0, {str(Path(__file__).parents[1])!r})\n"
    program = f"{head}{first}\nfrom support.gl_network import *\n{dedent(code)}"
    done = subprocess.run(
        [*under, sys.executable, "-c", program],
        env=env,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr and "Exception ignored" not in done.stderr, done.stderr
    return done.stdout
