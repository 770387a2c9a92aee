"""The ops of TensorFlow 1's control flow, and of transfers. `handlers` gives them their effects."""

from __future__ import annotations

from tensorplug import NodeClass
from tensorplug.lowering import Value, op


@op(
    "Switch",
    inputs=["data", "pred: bool"],
    outputs=["output_false", "output_true"],
    node_class=NodeClass.SWITCH,
)
@op(
    "RefSwitch",
    inputs=["data: ref(T)", "pred: bool"],
    outputs=["output_false: ref(T)", "output_true: ref(T)"],
    node_class=NodeClass.SWITCH,
)
@op(
    "_SwitchN",
    inputs=["data", "output_index: int32"],
    outputs=["outputs: num_outs * T"],
    node_class=NodeClass.SWITCH,
)
@op(
    "Merge",
    inputs=["inputs: N * T"],
    outputs=["output", "value_index: int32"],
    node_class=NodeClass.MERGE,
)
@op(
    "RefMerge",
    inputs=["inputs: ref(N * T)"],
    outputs=["output: ref(T)", "value_index: int32"],
    node_class=NodeClass.MERGE,
)
@op("ControlTrigger", node_class=NodeClass.CONTROL_TRIGGER)
def signature_only() -> None:
    """These compute nothing of their own."""


@op("Enter", inputs=["data"], outputs=["output"], node_class=NodeClass.ENTER)
@op("RefEnter", inputs=["data: ref(T)"], outputs=["output: ref(T)"], node_class=NodeClass.ENTER)
def enter(data: Value, *, frame_name: str, is_constant: bool = False) -> Value:
    return data


@op("Exit", inputs=["data"], outputs=["output"], node_class=NodeClass.EXIT)
@op("RefExit", inputs=["data: ref(T)"], outputs=["output: ref(T)"], node_class=NodeClass.EXIT)
@op("NextIteration", inputs=["data"], outputs=["output"], node_class=NodeClass.NEXT_ITERATION)
@op(
    "RefNextIteration",
    inputs=["data: ref(T)"],
    outputs=["output: ref(T)"],
    node_class=NodeClass.NEXT_ITERATION,
)
@op("LoopCond", inputs=["input: bool"], outputs=["output: bool"], node_class=NodeClass.LOOP_COND)
def forward(data: Value) -> Value:
    return data


@op(["_Send", "Send"], inputs=["tensor"], node_class=NodeClass.SEND, stateful=True)
@op("_HostSend", inputs=["tensor"], node_class=NodeClass.HOST_SEND, stateful=True)
@op(["_Recv", "Recv"], outputs=["tensor: tensor_type"], node_class=NodeClass.RECV, stateful=True)
@op("_HostRecv", outputs=["tensor: tensor_type"], node_class=NodeClass.HOST_RECV, stateful=True)
def transfer(*, tensor_name: str, send_device: str = "", recv_device: str = "") -> None:
    """A Send and a Recv with the same three attributes are a pair."""
