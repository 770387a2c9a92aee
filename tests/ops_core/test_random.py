"""Stateful random ops: right in distribution, repeatable when seeded, and new on each run."""

import numpy as np
import pytest
from support.building import Builder

import tensorplug as tp

SHAPE = np.array([5, 3], np.int32)
CALLS = {
    "RandomUniform": ({"shape": SHAPE}, {"dtype": "float32"}),
    "RandomStandardNormal": ({"shape": SHAPE}, {"dtype": "float64"}),
    "TruncatedNormal": ({"shape": SHAPE}, {"dtype": "float32"}),
    "RandomUniformInt": ({"shape": SHAPE, "minval": -4, "maxval": 900}, {}),
    "Multinomial": ({"logits": np.eye(2, 9, dtype=np.float32), "num_samples": 7}, {}),
    "RandomShuffle": ({"value": np.arange(20)}, {}),
}


def two_runs(op, *inputs, **attrs):
    b = Builder()
    getattr(b, op)(*inputs, name="drawn", **attrs)
    with tp.Session(b.graph) as session:
        return np.stack([session.run("drawn"), session.run("drawn")])


@pytest.mark.parametrize("op", CALLS)
@pytest.mark.parametrize("seed", [0, 5])
def test_each_run_draws_anew_and_only_a_seed_makes_sessions_agree(op, seed):
    inputs, attrs = CALLS[op]
    one, other = (two_runs(op, *inputs.values(), **attrs, seed=seed) for _ in range(2))
    assert not np.array_equal(one[0], one[1])
    assert np.array_equal(one, other) == bool(seed)


@pytest.mark.oracle
@pytest.mark.parametrize("op", CALLS)
def test_a_seeded_op_gives_tensorflows_numbers_run_after_run(op):
    import tensorflow as tf

    inputs, attrs = CALLS[op]
    attrs = {**attrs, "seed": 87654321, "seed2": -2}
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        drawn = getattr(tf.raw_ops, op)(**inputs, **attrs)
        expected = [session.run(drawn), session.run(drawn)]
    np.testing.assert_allclose(two_runs(op, *inputs.values(), **attrs), expected, atol=1e-5)


@pytest.mark.parametrize(
    "op, mean, deviation, bound",
    [
        ("RandomUniform", 0.5, 12**-0.5, 1),
        ("RandomStandardNormal", 0, 1, 6),
        ("TruncatedNormal", 0, 0.87963, 2),
    ],
)
def test_unseeded_numbers_have_the_right_moments(op, mean, deviation, bound):
    drawn = two_runs(op, np.array([50_000]), dtype="float32")
    # Over nine standard errors, so chance alone never fails this.
    assert drawn.mean() == pytest.approx(mean, abs=0.03 * deviation)
    assert drawn.std() == pytest.approx(deviation, rel=0.03)
    assert abs(drawn).max() < bound


def test_a_shape_over_the_limit_is_refused():
    with pytest.raises(tp.Error, match="max_tensor_bytes"):
        two_runs("RandomUniform", np.array([1 << 20, 1 << 20]), dtype="float32")
