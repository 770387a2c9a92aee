import numpy as np
import pytest
from support.gl_kernels import assert_agrees, calling, sample

from tensorplug_webgl.kernels import elementwise, movement

EXACT = {"rtol": 0, "atol": 0}


@pytest.fixture(params=["general", "special"])
def either_shader(request, monkeypatch):
    """Let small tensors reach the shaders that only large ones would."""
    for module in (elementwise, movement) if request.param == "special" else ():
        monkeypatch.setattr(module, "SMALL", 0)


@pytest.mark.parametrize(
    "shapes",
    [
        [(), ()],
        [(7,), (1,)],
        [(3, 8), (8,)],
        [(3, 8), (3, 1)],
        [(3, 5), (5,)],
        [(2, 1, 4), (3, 1)],
        [(2, 1, 3, 1, 2), (1, 3, 1, 2, 1)],
    ],
)
def test_map_broadcasts(backend, either_shader, shapes):
    a, b = sample(shapes[0]), sample(shapes[1], seed=1)
    assert_agrees(backend, "map", a, b, expr=calling("sub", ["f", "f"], "f"), **EXACT)


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@pytest.mark.parametrize(
    ("shape", "axes", "starts", "steps"),
    [
        ((2, 5, 8), (0, 1, 2), (1, 0, 0), (1, 1, 1)),
        ((3, 5, 4), (0, 1, 2), (0, 0, 4), (1, 1, 1)),
        ((3, 5, 4), (0, 1, 2), (0, 0, 3), (1, 1, 1)),
        ((8, 3, 5), (2, 0, 1), (0, 0, 0), (1, 1, 1)),
        ((2, 3, 8), (0, 1, 2), (2, 4, 7), (-2, -2, -1)),
        ((6, 5, 4), (None, 1, None), (1, 0, 2), (1, 1, 1)),
        ((7,), (2,), (0, 0, 0), (1,)),
        ((7,), (2,), (0, 0, 1), (1,)),
        ((), (), (2, 3, 4), ()),
    ],
)
def test_views_slice_transpose_reverse_and_broadcast(
    backend, either_shader, dtype, shape, axes, starts, steps
):
    x = sample((3, 5, 8), dtype)
    assert_agrees(backend, "view", x, shape=shape, axes=axes, starts=starts, steps=steps, **EXACT)


@pytest.mark.parametrize("sizes", [[4, 8], [1, 2, 3], [3] * 9, [4] * 70])
@pytest.mark.parametrize("axis", [0, 1])
def test_concat_joins_any_number_of_parts(backend, either_shader, sizes, axis):
    shapes = [(size, 3) if axis == 0 else (3, size) for size in sizes]
    parts = [sample(shape, "int32", seed) for seed, shape in enumerate(shapes)]
    assert_agrees(backend, "concat", *parts, axis=axis)


@pytest.mark.parametrize("dtype", ["int8", "complex64"])
@pytest.mark.parametrize(
    "pads", [((0, 0), (1, 2), (0, 0)), ((1, 0), (0, 0), (4, 8)), ((1, 1), (2, 0), (0, 3))]
)
def test_pad(backend, dtype, pads):
    assert_agrees(backend, "pad", sample((2, 3, 4), dtype), sample((), dtype), pads=pads, **EXACT)


@pytest.mark.parametrize("old", ["int8", "uint16", "int32", "complex64"])
@pytest.mark.parametrize("new", ["uint8", "int8", "int16", "uint32", "complex64"])
def test_bitcast_keeps_the_bytes(backend, old, new):
    x = sample((3, 8), "complex64").view(old)
    ratio = np.dtype(new).itemsize // x.itemsize
    x = x.reshape(3, -1, ratio) if ratio > 1 else x
    assert_agrees(backend, "bitcast", x, dtype=np.dtype(new), **EXACT)


@pytest.mark.parametrize(("axis", "batch_dims"), [(0, 0), (1, 0), (2, 0), (1, 1), (2, 1)])
def test_gather_clamps_its_indices(backend, axis, batch_dims):
    indices = sample((3, 7), "int32") % 9 - 2
    x = sample((3, 5, 4))
    assert_agrees(backend, "gather", x, indices, axis=axis, batch_dims=batch_dims, **EXACT)


@pytest.mark.parametrize("axis", [1, 2])
def test_resize(backend, axis):
    indices = sample((9, 3), "int32") % 7 - 1
    assert_agrees(backend, "resize", sample((2, 5, 4)), indices, sample((9, 3)), axis=axis)


def test_positions_beyond_the_precision_of_a_float_are_exact(make_backend):
    x, rows = sample((3, 1), "int32"), 5_600_000
    params = {"shape": (rows, 3), "axes": (None, 0), "starts": (0, 0), "steps": (1, 1)}
    assert_agrees(make_backend(max_texture_size=8192), "view", x, **params)
