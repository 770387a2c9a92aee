"""Fused layers as the TF.js converter and TensorFlow's optimiser write them."""

import math

import numpy as np
import pytest
from support.building import Builder, randn

import tensorplug as tp

X, BIAS, ALPHA = randn(1, 3, 3, 4), randn(4), randn(1, 1, 4)
POINTWISE = {"strides": [1, 1, 1, 1], "padding": "SAME"}


def run(op, x, *constants, **attrs):
    b = Builder()
    return tp.Session(b.graph).run(getattr(b, op)(b.feed("x"), *constants, **attrs).name, {"x": x})


def prelu(x):
    return np.where(x < 0, x * ALPHA, x)


def test_prelu_scales_what_is_negative():
    np.testing.assert_array_equal(run("Prelu", X, ALPHA), prelu(X))


@pytest.mark.parametrize(
    ("steps", "args", "finish"),
    [
        (["BiasAdd"], [BIAS], lambda y: y + BIAS),
        (["BiasAdd", "Prelu"], [BIAS, ALPHA], lambda y: prelu(y + BIAS)),
        (["NoOp", "Prelu"], [ALPHA], prelu),
        (["BiasAdd", "Add", "Relu"], [BIAS, X], lambda y: np.maximum(y + BIAS + X, 0)),
    ],
)
@pytest.mark.parametrize(
    "op", ["_FusedConv2D", "FusedDepthwiseConv2dNative", "_FusedDepthwiseConv2dNative"]
)
def test_steps_take_their_arguments_in_order(op, steps, args, finish):
    w = randn(1, 1, 4, 4 if op == "_FusedConv2D" else 1)
    product = X @ w[0, 0] if op == "_FusedConv2D" else X * w.ravel()
    y = run(op, X, w, *args, fused_ops=steps, num_args=len(args), **POINTWISE)
    np.testing.assert_allclose(y, finish(product), atol=1e-5)


@pytest.mark.parametrize(
    ("step", "function"),
    [
        ("Tanh", math.tanh),
        ("Sigmoid", lambda v: 1 / (1 + math.exp(-v))),
        ("Softplus", lambda v: math.log(1 + math.exp(v))),
        ("GeluExact", lambda v: v * (1 + math.erf(v / math.sqrt(2))) / 2),
        ("GeluApproximate", lambda v: v * (1 + math.tanh(0.7978846 * (v + 0.044715 * v**3))) / 2),
        ("_FusedHardSwish", lambda v: v * min(max(v + 3, 0), 6) / 6),
    ],
)
def test_a_fused_product_applies_its_activation(step, function):
    a, w = randn(5, 3), randn(3, 4)
    y = run("_FusedMatMul", a, w, BIAS, fused_ops=["BiasAdd", step], num_args=1)
    np.testing.assert_allclose(y, np.vectorize(function, "d")(a @ w + BIAS), atol=1e-5)


def test_an_argument_that_no_step_takes_is_an_error():
    with pytest.raises(tp.Error, match="take 1 arguments, not 2"):
        run("_FusedMatMul", randn(5, 3), randn(3, 4), BIAS, BIAS, fused_ops=["BiasAdd"], num_args=2)


def test_the_retired_quantize_and_dequantize_takes_its_range_from_attributes():
    attrs = {"signed_input": False, "num_bits": 2, "range_given": True, "input_max": 6.0}
    y = run("QuantizeAndDequantize", np.float32([-1, 0.9, 1.1, 4.4, 9]), **attrs)
    np.testing.assert_array_equal(y, [0, 0, 2, 4, 6])
