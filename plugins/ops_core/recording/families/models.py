"""Small networks of the kinds that are deployed, with random weights."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf
from graphcase import GraphCase, Run

Rng = np.random.Generator


def _weights(rng: Rng, *shape: int) -> Any:
    """Few distinct values, so that the file compresses, and none that float16 holds."""
    scale = 0.3 / math.sqrt(math.prod(shape[:-1]) or 1)
    return tf.constant((rng.integers(-7, 8, shape) * scale).astype(np.float32))


def _input(*shape: int | None) -> Any:
    return tf.compat.v1.placeholder(tf.float32, shape, "x")


def _runs(rng: Rng, outputs: list[Any], x: Any, *shapes: tuple[int, ...]) -> list[Run]:
    values = [(rng.integers(-15, 16, shape) / 9).astype(np.float32) for shape in shapes]
    return [Run(outputs, {x: value}) for value in values]


def _dense(rng: Rng, x: Any, units: int) -> Any:
    return tf.nn.bias_add(x @ _weights(rng, x.shape[-1], units), _weights(rng, units))


def _conv(rng: Rng, x: Any, size: int, filters: int, stride: int = 1) -> Any:
    return tf.nn.conv2d(x, _weights(rng, size, size, x.shape[-1], filters), stride, "SAME")


def _batch_norm(rng: Rng, x: Any) -> Any:
    scale, offset, mean, spread = (_weights(rng, x.shape[-1]) for _ in range(4))
    statistics = (scale / 4 + 1, offset / 4, mean / 4, spread**2 + 0.5)
    return tf.compat.v1.nn.fused_batch_norm(x, *statistics, is_training=False)[0]


def perceptron(rng: Rng) -> list[Run]:
    x = _input(None, 300)
    logits = _dense(rng, tf.nn.relu(_dense(rng, x, 33)), 10)
    outputs = [tf.nn.softmax(logits), tf.argmax(logits, 1), *tf.math.top_k(logits, 3)]
    return [Run(outputs, {x: rng.normal(size=(n, 300)).astype(np.float32)}) for n in (1, 5)]


def convolutional_classifier(rng: Rng) -> list[Run]:
    x = _input(None, 19, 17, 3)
    h = tf.nn.max_pool2d(tf.nn.relu(_conv(rng, x, 5, 6) + _weights(rng, 6)), 2, 2, "SAME")
    h = tf.nn.avg_pool2d(tf.nn.elu(_conv(rng, h, 3, 8)), 3, 2, "SAME")
    logits = _dense(rng, tf.reshape(h, [-1, 200]), 5)
    return _runs(rng, [tf.nn.log_softmax(logits)], x, (2, 19, 17, 3), (1, 19, 17, 3))


def inverted_residuals(rng: Rng) -> list[Run]:
    x = _input(1, None, None, 3)
    padded = tf.pad(x, [[0, 0], [0, 1], [0, 1], [0, 0]])
    h = tf.nn.relu6(_batch_norm(rng, tf.nn.conv2d(padded, _weights(rng, 3, 3, 3, 8), 2, "VALID")))
    for _ in range(2):
        inner = tf.nn.relu6(_batch_norm(rng, _conv(rng, h, 1, 24)))
        inner = tf.nn.depthwise_conv2d(inner, _weights(rng, 3, 3, 24, 1) * 4, [1] * 4, "SAME")
        inner = tf.nn.relu6(_batch_norm(rng, inner))
        gate = tf.sigmoid(_conv(rng, tf.reduce_mean(inner, [1, 2], keepdims=True), 1, 24))
        h += _batch_norm(rng, _conv(rng, inner * gate, 1, 8))
    return _runs(rng, [tf.reduce_mean(h, [1, 2])], x, (1, 32, 32, 3), (1, 21, 27, 3))


def encoder_and_decoder(rng: Rng) -> list[Run]:
    x = _input(1, 12, 10, 2)
    skip = tf.nn.leaky_relu(_conv(rng, x, 3, 4))
    low = tf.tanh(_conv(rng, skip, 3, 8, stride=2))
    ups = [
        tf.image.resize(low, (12, 10)),
        tf.nn.depth_to_space(low, 2),
        tf.nn.conv2d_transpose(low, _weights(rng, 3, 3, 3, 8), (1, 12, 10, 3), 2),
    ]
    return _runs(rng, [_conv(rng, tf.concat([skip, *ups], 3), 1, 1)], x, *[(1, 12, 10, 2)] * 2)


def recurrent(rng: Rng) -> list[Run]:
    x = _input(None, 2, 6)
    weights, bias = _weights(rng, 15, 36), _weights(rng, 36)

    def cell(state: Any, step: Any) -> Any:
        i, f, g, o = tf.split(tf.concat([step, state[0]], 1) @ weights + bias, 4, 1)
        memory = tf.sigmoid(f) * state[1] + tf.sigmoid(i) * tf.tanh(g)
        return tf.sigmoid(o) * tf.tanh(memory), memory

    states = tf.scan(cell, x, (tf.zeros((2, 9)), tf.zeros((2, 9))))
    return _runs(rng, [states[0], states[1][-1]], x, (11, 2, 6), (3, 2, 6))


def attention(rng: Rng) -> list[Run]:
    tokens = tf.compat.v1.placeholder(tf.int32, (2, 37), "tokens")
    h = tf.gather(_weights(rng, 50, 12) * 7, tokens)
    q, k, v = (
        tf.transpose(tf.reshape(_dense(rng, h, 12), (2, 37, 3, 4)), (0, 2, 1, 3)) for _ in "qkv"
    )
    scores = tf.where(tokens[:, None, None] > 4, tf.matmul(q, k, transpose_b=True) / 2, -1e9)
    h += tf.reshape(tf.transpose(tf.nn.softmax(scores) @ v, (0, 2, 1, 3)), (2, 37, 12))
    mean, variance = tf.nn.moments(h, [2], keepdims=True)
    y = tf.nn.gelu(_dense(rng, (h - mean) * tf.math.rsqrt(variance + 1e-5), 4))
    return [Run([y], {tokens: rng.integers(0, 50, (2, 37), np.int32)})]


def spectrogram(rng: Rng) -> list[Run]:
    x = _input(None)
    power = tf.abs(tf.signal.stft(x, 48, 24, 64)) ** 2
    bands = tf.math.log(power @ tf.abs(_weights(rng, 33, 7)) + 1)
    return _runs(rng, [bands, tf.cumsum(bands)], x, (400,), (131,))


def detection_head(rng: Rng) -> list[Run]:
    x = _input(1, 7, 7, 4)
    found = tf.reshape(_conv(rng, x, 3, 5), (-1, 5))
    centres, sizes = tf.sigmoid(found[:, :2]), tf.exp(found[:, 2:4] / 4) / 8
    boxes, scores = tf.concat([centres - sizes, centres + sizes], 1), tf.sigmoid(found[:, 4])
    kept = tf.image.non_max_suppression(boxes, scores, 6, 0.3)
    outputs = [tf.gather(boxes, kept) * 96, tf.boolean_mask(scores, scores > 0.6)]
    # Unrounded inputs, as two boxes with equal scores could be kept in either order.
    return [Run(outputs, {x: rng.normal(size=(1, 7, 7, 4)).astype(np.float32)}) for _ in range(2)]


def cases(rng: Rng) -> Iterator[GraphCase]:
    for build in (
        perceptron,
        convolutional_classifier,
        inverted_residuals,
        encoder_and_decoder,
        recurrent,
        attention,
        spectrogram,
        detection_head,
    ):
        yield GraphCase(build.__name__, partial(build, rng.spawn(1)[0]))
