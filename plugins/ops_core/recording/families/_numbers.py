"""Small arrays for the cases of the arithmetic and neural-network families."""

import numpy as np

SPECIAL = np.float32([0, 1, -1, 0.5, -2.5, 1.5, 30, -30, np.inf, -np.inf, np.nan])
HALF = {"rtol": 4e-3, "atol": 4e-3}


def floats(rng, *shape, dtype=np.float32):
    """Multiples of 1/16, which compress well and which every float type holds exactly."""
    return np.asarray(rng.integers(-40, 41, shape) / 16, dtype)


def positive(rng, *shape, dtype=np.float32):
    return np.asarray(rng.integers(2, 41, shape) / 16, dtype)


def integers(rng, *shape, dtype=np.int32):
    """Never zero, so that they can divide."""
    signs = 1 if np.dtype(dtype).kind == "u" else rng.choice([-1, 1], shape)
    return np.asarray(rng.integers(1, 12, shape) * signs, dtype)


def complexes(rng, *shape, dtype=np.complex64):
    return np.asarray(floats(rng, *shape) + 1j * floats(rng, *shape), dtype)
