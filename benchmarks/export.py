"""python export.py FOLDER: save the CPU workloads as SavedModels, with random weights."""

from __future__ import annotations

import sys
from pathlib import Path

import keras
import numpy as np
from keras import layers


def classifier(family: str) -> keras.Model:
    model = getattr(keras.applications, family)(weights=None, classifier_activation=None)
    for (
        layer
    ) in model.layers:  # without fitted statistics, activations vanish and all answers agree
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0.0
    model(np.random.default_rng(0).random((4, 224, 224, 3), np.float32), training=True)
    return model


def upscaler() -> keras.Model:
    convolutions = [
        layers.Conv2D(n, k, padding="same", activation="tanh") for n, k in ((32, 5), (16, 3))
    ]
    last = layers.Conv2DTranspose(1, 4, strides=2, padding="same")
    return keras.Sequential([keras.Input((None, None, 1)), *convolutions, last])


def recurrent() -> keras.Model:
    return keras.Sequential([keras.Input((100, 40)), layers.LSTM(128), layers.Dense(12)])


def transformer() -> keras.Model:
    x = tokens = keras.Input((128, 256))
    for _ in range(4):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(4, 64)(x, x))
        x = layers.LayerNormalization()(x + layers.Dense(256)(layers.Dense(1024, "gelu")(x)))
    return keras.Model(tokens, x)


def perceptron() -> keras.Model:
    hidden = [layers.Dense(64, "relu") for _ in range(3)]
    return keras.Sequential([keras.Input((32,)), *hidden, layers.Dense(4, "softmax")])


BUILDERS = {
    "mobilenet_v2": lambda: classifier("MobileNetV2"),
    "resnet50": lambda: classifier("ResNet50"),
    "upscaler": upscaler,
    "lstm": recurrent,
    "transformer": transformer,
    "perceptron": perceptron,
}

if __name__ == "__main__":
    for name, build in BUILDERS.items():
        keras.utils.set_random_seed(0)
        build().export(str(Path(sys.argv[1], name)), verbose=False)
