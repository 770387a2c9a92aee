import numpy as np
import pytest
from support.gl_kernels import assert_agrees, on_device, sample

LONG = 200_000


def near_one(shape, dtype):
    """Values whose long products stay in range."""
    x = sample(shape, dtype)
    return x / 50 + 1 if x.dtype.kind in "fc" else x | x.dtype.type(1)


COMBINATIONS = [
    *[(op, "float32") for op in ("sum", "prod", "max", "min")],
    *[("sum", "int8"), ("max", "int32"), ("min", "bool"), ("prod", "uint32")],
    *[("sum", "complex64"), ("prod", "complex64")],
]


@pytest.mark.parametrize(("op", "dtype"), COMBINATIONS)
def test_reduce(backend, op, dtype):
    for axis in range(3):
        assert_agrees(backend, "reduce", near_one((3, 300, 4), dtype), op=op, axis=axis)


@pytest.mark.parametrize(("op", "dtype"), [c for c in COMBINATIONS if c[0] in ("sum", "prod")])
def test_scan(backend, op, dtype):
    for axis in range(3):
        assert_agrees(backend, "scan", near_one((3, 300, 4), dtype), op=op, axis=axis)


@pytest.mark.parametrize(("op", "dtype"), [*COMBINATIONS, ("set", "int32")])
@pytest.mark.parametrize(("rows", "count", "inner"), [(5, 9, 4), (700, 600, 3)])
def test_scatter_combines_repeats_and_drops_strays(backend, op, dtype, rows, count, inner):
    indices = sample((count,), "int32") % (rows + 4) - 2
    indices[::3] = 1
    x, updates = near_one((rows, inner), dtype), near_one((count, inner), dtype)
    assert_agrees(backend, "scatter", x, indices, updates, op=op)


@pytest.mark.parametrize("op", ["max", "min"])
def test_extremes_pass_nan_on_and_their_positions_ignore_it(backend, op):
    x = np.array([[1, np.nan, 3, -2], [0.0, -0.0, 0, 0], [np.nan] * 4, [-0.0, 0, -0.0, 0]], "f")
    assert_agrees(backend, "reduce", x, op=op, axis=1)
    assert_agrees(backend, "arg_reduce", x, op=op, axis=1)


@pytest.mark.parametrize("dtype", ["float32", "int8", "uint32", "bool"])
def test_arg_reduce_finds_the_first_extreme(backend, dtype):
    for op, axis in [("max", 0), ("min", 1), ("max", 1), ("min", 2)]:
        assert_agrees(backend, "arg_reduce", sample((3, 600, 1), dtype), op=op, axis=axis)


@pytest.mark.parametrize(("length", "k"), [(1, 1), (2, 1), (9, 9), (37, 5), (300, 300), (256, 100)])
def test_top_k_is_stable_and_puts_nan_first(backend, length, k):
    x = sample((3, length)).round(1)
    x[1, ::5], x[2, ::3] = np.nan, -np.inf
    assert_agrees(backend, "top_k", x, k=k)
    assert_agrees(backend, "top_k", sample((2, length), "int8"), k=k)


@pytest.mark.parametrize("op", ["max", "sum"])
@pytest.mark.parametrize(
    ("channels", "window", "strides", "pads"),
    [
        (4, (2, 2), (2, 2), ((0, 1), (0, 1))),
        (3, (3, 2), (1, 2), ((1, 1), (0, 0))),
        (8, (7, 9), (2, 1), ((3, 2), (1, 4))),
    ],
)
def test_pool(backend, op, channels, window, strides, pads):
    x = sample((2, 9, 11, channels))
    assert_agrees(backend, "pool", x, op=op, window=window, strides=strides, pads=pads)


@pytest.mark.parametrize("length", [1, 2, 7, 64, 120, 2 * 101, 1031])
@pytest.mark.parametrize("inverse", [False, True])
def test_fft_takes_any_length(roomy, length, inverse):
    x = sample((3, length), "complex64")
    assert_agrees(
        roomy, "fft", x, inverse=inverse, atol=2e-6 * length ** (-0.5 if inverse else 0.5)
    )


def test_no_loop_is_cut_short_along_a_long_axis(roomy):
    x, rows = sample((LONG,), "int32"), sample((LONG,), "int32", seed=1) % 3
    assert_agrees(roomy, "reduce", x, op="sum", axis=0)
    assert_agrees(roomy, "scan", x, op="sum", axis=0)
    assert_agrees(roomy, "arg_reduce", np.sort(x), op="max", axis=0)
    assert_agrees(roomy, "top_k", x, k=3)
    assert_agrees(roomy, "scatter", x[:3, None], rows, x[:, None], op="sum")
    for constant in [(), (1,)]:
        flags = {"transpose_a": False, "transpose_b": False, "constant": constant}
        assert_agrees(roomy, "matmul", x[None], rows[:, None], **flags)


def test_a_long_float_sum_does_not_drift(roomy):
    x = np.full(LONG, 0.1, np.float32)
    total = roomy.read_sync(on_device(roomy, "reduce", x, op="sum", axis=0))
    assert total == pytest.approx(LONG / 10, rel=1e-5)
