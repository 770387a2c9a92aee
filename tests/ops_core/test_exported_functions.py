"""Functions exported as users export them, whose ops do not fit a recording of one call."""

import numpy as np
import pytest
from support.building import Builder, randn

import tensorplug as tp

pytestmark = pytest.mark.oracle
TEXTS = np.array([b"a bb ccc", b"", b"dd e"], object)


@pytest.fixture
def tf():
    import tensorflow

    return tensorflow


@pytest.fixture
def assert_as_tensorflow(tf, tmp_path):
    def compare(function, *inputs, state=None, jit_compile=None):
        """Export a function of one tensor, and run it on each of the inputs in turn."""

        def flat(x):
            results = tf.nest.flatten(function(x), expand_composites=True)
            return {f"y{number}": result for number, result in enumerate(results)}

        module, spec = tf.Module(), tf.TensorSpec.from_tensor(tf.constant(inputs[0]), "x")
        module.state, module.call = state, tf.function(flat, [spec], jit_compile=jit_compile)
        tf.saved_model.save(module, tmp_path, module.call)
        with tp.load(tmp_path) as model:
            for x in inputs:
                found = model.run({"x": x})
                for key, wanted in module.call(x).items():
                    wanted = np.asarray(wanted.numpy(), wanted.dtype.as_numpy_dtype)
                    if wanted.dtype.kind == "f":
                        np.testing.assert_allclose(found[key], wanted, 1e-4, 1e-5, strict=True)
                    else:
                        np.testing.assert_array_equal(found[key], wanted, key, strict=True)

    return compare


def test_map_fn_takes_and_gives_ragged_rows(tf, assert_as_tensorflow):
    def mapped(texts):
        words = tf.strings.split(texts)
        letters = tf.strings.unicode_decode(words, "UTF-8")
        row = tf.RaggedTensorSpec([None], tf.int32, 0)
        return [
            tf.map_fn(tf.strings.length, words, fn_output_signature=row),
            tf.map_fn(tf.reduce_sum, letters, fn_output_signature=tf.int32),
            tf.map_fn(lambda x: x + 1, letters),
        ]

    assert_as_tensorflow(mapped, TEXTS, TEXTS[::-1])


def test_ragged_sparse_and_dense_columns_cross_in_their_order(tf, assert_as_tensorflow):
    def crossed(texts):
        words = tf.strings.split(texts)
        columns = [tf.constant([[1, 2]] * 3, tf.int64), words, words.to_sparse()]
        return tf.ragged.cross(columns), tf.ragged.cross_hashed(columns, 1000)

    assert_as_tensorflow(crossed, TEXTS)


def test_a_generator_goes_on_from_its_saved_state(tf, assert_as_tensorflow):
    generator = tf.random.Generator.from_state([-300, 5, 7], "philox")  # the counter soon carries

    def noisy(x):
        return x + generator.normal(x.shape), generator.uniform([5])

    assert_as_tensorflow(noisy, randn(2, 3), randn(2, 3), state=generator)


def test_compiled_slices_are_moved_until_they_fit(tf, assert_as_tensorflow):
    from tensorflow.compiler.tf2xla.python import xla

    def cached(at):
        cache = tf.constant(randn(3, 6, 2))
        piece = xla.dynamic_slice(cache, at, [2, 3, 2])
        return [
            xla.dynamic_update_slice(cache, piece[:, 1:] * 2, at),
            tf.math.approx_max_k(piece, 1),
            tf.math.approx_min_k(piece, 2, reduction_dimension=1),
        ]

    starts = np.int32([[0, 1, 0], [1, 2, 0], [9, 9, 9], [-1, -1, -1]])
    assert_as_tensorflow(cached, *starts, jit_compile=True)


def test_serialized_tensors_are_parsed(tf, assert_as_tensorflow, tmp_path):
    def serialized(x):
        return np.array(tf.io.serialize_tensor(x).numpy(), object)

    assert_as_tensorflow(lambda x: tf.io.parse_tensor(x, tf.float32), serialized(randn(2, 3)))
    with tp.load(tmp_path) as model, pytest.raises(tp.Error, match="int32, and not float32"):
        model(serialized([1, 2]))


def test_sequence_examples_are_parsed_alone_and_in_batches(tf, assert_as_tensorflow):
    def example(*steps):
        def feature(values):
            return {"int64_list": {"value": values}}

        lists = {key: [feature(x) for x in steps] for key in ("any", "ragged")}
        lists["pairs"] = [feature([len(x), 7]) for x in steps]
        return tf.train.SequenceExample(
            context={"feature": {"id": feature([len(steps)]), "ids": feature([5, 6])}},
            feature_lists={"feature_list": {k: {"feature": v} for k, v in lists.items()}},
        ).SerializeToString()

    def parsed(texts):
        context = {
            "id": tf.io.FixedLenFeature([], tf.int64),
            "ids": tf.io.RaggedFeature(tf.int64),
        }
        lists = {
            "any": tf.io.VarLenFeature(tf.int64),
            "ragged": tf.io.RaggedFeature(tf.int64),
            "pairs": tf.io.FixedLenSequenceFeature([2], tf.int64),
            "absent": tf.io.FixedLenSequenceFeature([], tf.string, allow_missing=True),
        }
        alone = tf.io.parse_single_sequence_example(texts[0], context, lists)
        return alone, tf.io.parse_sequence_example(texts, context, lists)

    assert_as_tensorflow(
        parsed, np.array([example([1], [], [2, 3]), example(), example([4])], object)
    )


def test_a_block_lstm_gives_zeros_after_its_last_step(tf):
    inputs = [np.int64(2), randn(4, 2, 5), randn(2, 3), randn(2, 3, seed=1), randn(8, 12)]
    inputs += [randn(3)] * 3 + [randn(12)]
    names = ["seq_len_max", "x", "cs_prev", "h_prev", "w", "wci", "wcf", "wco", "b"]
    wanted = tf.raw_ops.BlockLSTM(**dict(zip(names, inputs, strict=True)))
    b = Builder()
    b.BlockLSTM(*inputs, name="lstm")
    with tp.Session(b.graph) as session:
        found = session.run(["lstm:1", "lstm:6"])
    np.testing.assert_allclose(found, [wanted.cs, wanted.h], 1e-4, 1e-5)
