import numpy as np
import pytest
from support.gl_kernels import assert_agrees, calling, sample

from tensorplug.primitives import SCALAR_FUNCTIONS

FLOAT = np.dtype("float32")
SPECIAL = np.array([0, -0.0, 1, -1, 0.5, -2.5, 2, -3, 1e-20, 1e20, np.inf, -np.inf, np.nan], FLOAT)
ON_FLOAT_AND_COMPLEX = (
    "neg abs sign sqrt rsqrt exp expm1 log log1p sin cos tan asin acos atan sinh cosh tanh asinh "
    "acosh atanh sigmoid isnan isinf real imag"
).split()
COMPARISONS = ["eq", "ne", "lt", "le"]
ARITHMETIC = "add sub mul div mod floordiv floormod max min".split()


def check(backend, function, *operands, **tolerance):
    with np.errstate(all="ignore"):
        result = SCALAR_FUNCTIONS[function](*operands).dtype
    expr = calling(function, [x.dtype for x in operands], result)
    assert_agrees(backend, "map", *operands, expr=expr, **tolerance)


def floats(count, seed=0):
    """Values of every magnitude, and many near 1."""
    scales = 10.0 ** np.random.default_rng(seed).uniform(-1, 1, count) ** 3
    wide = sample((count,), seed=seed) * scales ** np.resize([1, 2, 15], count)
    return wide.astype(FLOAT)


def with_every_special_pair(a, b):
    left, right = np.meshgrid(SPECIAL, SPECIAL)
    return np.append(a, left), np.append(b, right)


@pytest.mark.parametrize(
    "function", [*ON_FLOAT_AND_COMPLEX, "floor", "ceil", "rint", "erf", "erfc"]
)
def test_float_functions_are_accurate_at_every_magnitude(backend, function):
    check(backend, function, np.append(floats(3000), SPECIAL), rtol=2e-6, atol=1e-37)


@pytest.mark.parametrize("function", [*ARITHMETIC, *COMPARISONS, "complex"])
def test_float_arithmetic_is_exact(backend, function):
    operands = with_every_special_pair(floats(3000), floats(3000, seed=1))
    check(backend, function, *operands, rtol=0, atol=1e-37)


@pytest.mark.parametrize("function", ["pow", "atan2"])
def test_functions_of_two_floats_follow_c(backend, function):
    exponents = np.append(sample((2000,)) * 3, np.arange(1000, dtype=FLOAT) % 90 - 45)
    operands = with_every_special_pair(floats(3000), exponents)
    check(backend, function, *operands, rtol=4e-6, atol=1e-37)


def test_whole_quotients_and_powers_are_whole(backend):
    n = np.arange(1, 200, dtype=FLOAT)
    check(backend, "floordiv", n * 3, n, rtol=0, atol=0)
    check(backend, "pow", n, n % 4, rtol=0, atol=0)


@pytest.mark.parametrize("function", ON_FLOAT_AND_COMPLEX)
def test_complex_functions_agree_with_numpy(backend, function):
    check(backend, function, sample((500,), "complex64") * 2)


@pytest.mark.parametrize("function", ["add", "sub", "mul", "div", "pow", "eq", "ne"])
def test_complex_arithmetic_agrees_with_numpy(backend, function):
    a, b = sample((500,), "complex64"), sample((500,), "complex64", seed=1)
    b[:9] = a[:9]
    check(backend, function, a, b)


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int8"])
def test_integers_wrap_and_never_pass_through_a_float(backend, dtype):
    a, b = sample((500,), dtype), sample((500,), dtype, seed=1)
    b = b >> (np.arange(500) % (8 * b.itemsize)).astype(dtype) | 1
    for function in [*ARITHMETIC, "and", "xor", "lt"]:
        check(backend, function, a, b)
    for function in ["shl", "shr", "pow"]:
        check(backend, function, a, b & 7)
    for function in ["neg", "abs", "sign", "not"]:
        check(backend, function, a)


def test_bool_logic(backend):
    a, b = np.array([0, 0, 1, 1], bool), np.array([0, 1, 0, 1], bool)
    for function in ["and", "or", "xor", *COMPARISONS]:
        check(backend, function, a, b)
    check(backend, "not", a)


@pytest.mark.parametrize("old", ["float32", "int32", "uint16", "bool", "complex64"])
def test_casts(backend, old):
    x = sample((99,), old)
    x = x * 20 + 100 if x.dtype.kind in "fc" else x
    x[0] = 0
    for new in ["float32", "uint32", "int16", "bool", "complex64"]:
        assert_agrees(backend, "map", x, expr=calling("cast", [old], new), rtol=0, atol=0)
