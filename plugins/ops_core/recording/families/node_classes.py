"""A small graph for each class of node. Tensors are large enough to be a device's work."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf
from graphcase import GraphCase, Run
from tensorflow.python.framework import op_def_library

raw, v1 = tf.raw_ops, tf.compat.v1
YES, NO = np.array(True), np.array(False)


def _inputs() -> tuple[Any, Any]:
    return v1.placeholder(tf.float32, [None, 5], "x"), v1.placeholder(tf.bool, [], "p")


def constant_identity_and_metadata(a: Any, b: Any) -> list[Run]:
    x, _ = _inputs()
    y = tf.identity(x * tf.constant(a[0]))
    facts = [raw.Shape(input=y), raw.Size(input=y), raw.Rank(input=y)]
    return [
        Run([y, tf.reshape(y, tf.reverse(facts[0], [0])), *facts], {x: v}) for v in (a, b, b[:0], a)
    ]


def switch_and_merge(a: Any, b: Any) -> list[Run]:
    x, p = _inputs()
    otherwise, then = raw.Switch(data=x, pred=p)
    merged = raw.Merge(inputs=[tf.abs(otherwise) + 1, tf.square(then)])
    return [Run(merged, {x: value, p: flag}) for value, flag in ((a, YES), (a, NO), (b, YES))]


def branch_chosen_by_data(a: Any, b: Any) -> list[Run]:
    x, _ = _inputs()
    otherwise, then = raw.Switch(data=x, pred=tf.reduce_sum(x) > 0)
    merged = raw.Merge(inputs=[-otherwise, then * 2])
    return [Run(merged, {x: value}) for value in (a, -a, b, -b)]


def dead_tensor(a: Any, b: Any) -> list[Run]:
    x, p = _inputs()
    y = tf.negative(raw.Switch(data=x, pred=p)[1], name="untaken")
    dead = {x: a, p: NO}
    return [Run([y], dead, fails_at="untaken"), Run([], dead, [y.op]), Run([y], {x: b, p: YES})]


def control_trigger(a: Any, b: Any) -> list[Run]:
    x, p = _inputs()
    with tf.control_dependencies([tf.identity(raw.Switch(data=x, pred=p)[1])]):
        trigger = raw.ControlTrigger()
    with tf.control_dependencies([trigger]):
        y = tf.square(x)
    return [Run([y], {x: a, p: flag}) for flag in (NO, YES)]


def _frames(build: Any) -> Any:
    """Build loops and branches from Enter, Merge, LoopCond, Switch, NextIteration and Exit."""
    v1.disable_control_flow_v2()
    try:
        return build()
    finally:
        v1.enable_control_flow_v2()


def _loop(x: Any, trips: Any, weights: Any) -> Any:
    def body(i: Any, h: Any) -> Any:
        return i + 1, tf.tanh(h @ weights + tf.cast(i, tf.float32))

    return tf.while_loop(lambda i, _: i < trips, body, (0, x))


def loop(a: Any, b: Any) -> list[Run]:
    x, trips = _inputs()[0], v1.placeholder(tf.int32, [], "trips")
    outputs = _frames(partial(_loop, x, trips, tf.constant(b[:5] / 3)))
    return [Run(outputs, {x: a, trips: np.int32(count)}) for count in (4, 0, 1, 9)]


def _nested(x: Any, weights: Any) -> Any:
    def body(i: Any, h: Any) -> Any:
        return i + 1, tf.cond(i % 2 > 0, lambda: _loop(h, i, weights)[1], lambda: h - x)

    return tf.while_loop(lambda i, _: i < 4, body, (0, x))


def nested_loops_and_branches(a: Any, b: Any) -> list[Run]:
    x, _ = _inputs()
    outputs = _frames(partial(_nested, x, tf.constant(b[:5] / 3)))
    return [Run(outputs, {x: value}) for value in (a, b)]


def functional_loops_and_branches(a: Any, b: Any) -> list[Run]:
    x, _ = _inputs()
    outputs = _nested(x, tf.constant(b[:5] / 3))
    return [Run(outputs, {x: value}) for value in (a, b)]


def loop_ended_by_data(a: Any, b: Any) -> list[Run]:
    x, _ = _inputs()
    halve = partial(tf.while_loop, lambda h: tf.reduce_max(h) > 0.01, lambda h: [h / 2], [x])
    outputs = tf.nest.flatten(_frames(halve))
    return [Run(outputs, {x: value}) for value in (a, b * 100)]


def _transfer(prefix: str, a: Any, b: Any) -> list[Run]:
    x, _ = _inputs()
    device = "/job:localhost/replica:0/task:0/device:CPU:0"
    channel = {"tensor_name": "t", "send_device": device, "recv_device": device}
    channel |= {"send_device_incarnation": 1, "client_terminated": False}
    send = op_def_library.apply_op(f"{prefix}Send", "send", tensor=tf.square(x), **channel)
    with tf.control_dependencies([send]):
        y = op_def_library.apply_op(f"{prefix}Recv", "recv", tensor_type=tf.float32, **channel) + 1
    return [Run([y], {x: value}) for value in (a, b)]


def send_and_recv(a: Any, b: Any) -> list[Run]:
    return _transfer("_", a, b)


def host_send_and_recv(a: Any, b: Any) -> list[Run]:
    return _transfer("_Host", a, b)


def reference_variable(a: Any, b: Any) -> list[Run]:
    x, _ = _inputs()
    variable = raw.VariableV2(shape=a.shape, dtype=tf.float32, name="total")
    start, add = raw.Assign(ref=variable, value=x), raw.AssignAdd(ref=variable, value=x * x)
    twice = variable * 2
    grow = Run([add], {x: b[: len(a)]})
    return [Run([], {x: a}, [start.op]), Run([twice]), grow, grow, Run([twice])]


def resource_variable(a: Any, b: Any) -> list[Run]:
    x, _ = _inputs()
    handle = raw.VarHandleOp(dtype=tf.float32, shape=a.shape, shared_name="total")
    start = raw.AssignVariableOp(resource=handle, value=x)
    before = raw.ReadVariableOp(resource=handle, dtype=tf.float32)
    with tf.control_dependencies([before]):
        add = raw.AssignAddVariableOp(resource=handle, value=tf.abs(x))
    with tf.control_dependencies([add]):
        after = raw.ReadVariableOp(resource=handle, dtype=tf.float32)
    grow = Run([before, after], {x: b[: len(a)]})
    return [Run([], {x: a}, [start]), Run([before]), grow, grow, Run([before])]


def session_handles(a: Any, b: Any) -> list[Run]:
    x, name = _inputs()[0], v1.placeholder(tf.string, [], "name")
    handle = raw.GetSessionHandle(value=tf.square(x))
    y = raw.GetSessionTensor(handle=name, dtype=tf.float32, name="kept") + x
    delete, carried = raw.DeleteSessionTensor(handle=name), {name: handle}
    return [
        Run([handle], {x: a}),
        Run([y], {x: b[: len(a)]}, carried=carried),
        Run([], targets=[delete], carried=carried),
        Run([y], {x: a}, fails_at="kept", carried=carried),
    ]


def failed_check_then_success(a: Any, b: Any) -> list[Run]:
    x, _ = _inputs()
    y = tf.gather(x, tf.cast(x, tf.int32), name="lookup")
    return [Run([y], {x: a * 99}, fails_at="lookup"), Run([y], {x: np.abs(b)})]


def cases(rng: np.random.Generator) -> Iterator[GraphCase]:
    for build in (
        constant_identity_and_metadata,
        switch_and_merge,
        branch_chosen_by_data,
        dead_tensor,
        control_trigger,
        loop,
        loop_ended_by_data,
        nested_loops_and_branches,
        functional_loops_and_branches,
        send_and_recv,
        host_send_and_recv,
        reference_variable,
        resource_variable,
        session_handles,
        failed_check_then_success,
    ):
        a, b = (rng.normal(size=(rows, 5)).astype(np.float32) for rows in (3, 7))
        yield GraphCase(build.__name__, partial(build, a, b))
