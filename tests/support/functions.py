"""Functions for tests, written as short lines of text."""

import numpy as np

import tensorplug as tp


def function(name, inputs, returns, *nodes, effects=()):
    """`inputs` is "x: float32, n: int32". Each of `returns` is a tensor of the body."""
    arguments = tuple(tp.Arg.parse(text) for text in inputs.split(",") if text)
    results = {f"out{i}": tensor for i, tensor in enumerate(returns)}
    outputs = tuple(tp.Arg(key, "float32") for key in results)
    return tp.FunctionDef(name, arguments, outputs, nodes, results, effects)


def node(name, op, *inputs, device="", **attrs):
    return tp.NodeDef(name, op, inputs, attrs, device)


def const(name, value, dtype="float32"):
    return node(name, "Const", value=np.array(value, dtype), dtype=dtype)


def call(name, callee, *inputs, results=1):
    return node(name, "StatefulPartitionedCall", *inputs, f=callee, Tout=["float32"] * results)


def counting(*, carried="", returns=(), nodes=()):
    """Return "more" and "step": a loop that counts `i` up to `n`, and may carry more."""
    inputs = f"i: int32, n: int32,{carried}"
    return [
        function("more", inputs, ["less:z:0"], node("less", "Less", "i", "n")),
        function(
            "step",
            inputs,
            ["next:z:0", "n", *returns],
            const("one", 1, "int32"),
            node("next", "AddV2", "i", "one:output:0"),
            *nodes,
        ),
    ]


def counted(builder, limit, *carried):
    """Add the loop of `counting`, named "loop"."""
    types = ["int32"] * (2 + len(carried))
    return builder.While(0, limit, *carried, cond="more", body="step", T=types, name="loop")
