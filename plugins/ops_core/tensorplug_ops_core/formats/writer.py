"""Writing a graph as a GraphDef that TensorFlow loads."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from google.protobuf import text_format
from google.protobuf.message import DecodeError

import tensorplug as tp
from tensorplug.rewriting import instantiate

from .decoding import decode_arg
from .encoding import encode_attributes, encode_value, is_list, kind_of
from .inference import complete_attributes
from .schema import message_class
from .type_numbers import number_of

_LARGEST_MESSAGE = (1 << 31) - 1
_ATTR_TYPES = {"s": "string", "i": "int", "f": "float", "b": "bool"}


def write(graph: tp.Graph, file: BinaryIO, path: Path) -> None:
    as_text = path.suffix.lower() == ".pbtxt"
    graph.validate()
    size = 0
    try:
        for part in _parts(graph):
            data = (
                text_format.MessageToString(part).encode() if as_text else part.SerializeToString()
            )
            size += file.write(data)
            if size > _LARGEST_MESSAGE and not as_text:
                raise tp.Error(f"Cannot write {path}: TensorFlow loads no GraphDef of over 2 GB.")
    except ValueError as error:  # protobuf's word for a number or a name that it cannot hold
        raise tp.Error(f"Cannot write {path}: {error}.") from None
    except DecodeError:
        raise tp.Error(f"Cannot write {path}: the graph came from a damaged file.") from None


def _parts(graph: tp.Graph) -> Iterator[Any]:
    """Yield a GraphDef for each node, and one for the rest: laid end to end, they are one."""
    graph_def = message_class("GraphDef", lean=False)
    completed = complete_attributes(graph)
    for node in graph.op_nodes():
        given = completed[node.name]
        if is_list(given.get("_class")):  # TensorFlow refuses a colocation with a removed node
            given["_class"] = [name for name in given["_class"] if _is_present(name, graph)]
        inputs = [
            f"{edge.src.name}:{edge.src_output}" if edge.src_output else edge.src.name
            for edge in node.data_edges
        ]
        inputs += [f"^{other.name}" for other in node.control_inputs if other is not graph.source]
        device = node.assigned_device or node.requested_device
        spec = tp.NodeDef(node.name, node.op, inputs, given, device, node.properties.extras)
        part = graph_def()
        _fill_node(part.node.add(), spec, graph.library)
        yield part

    rest = graph_def()
    _restore_extras(rest, graph.extras)
    for function in graph.library:
        _fill_function(rest.library.function.add(), function, graph.library)
    rest.versions.SetInParent()
    rest.versions.producer = graph.versions.producer
    rest.versions.min_consumer = graph.versions.min_consumer
    rest.versions.bad_consumers.extend(graph.versions.bad_consumers)
    yield rest


def _is_present(colocation: object, graph: tp.Graph) -> bool:
    if not isinstance(colocation, str) or not colocation.startswith("loc:@"):
        return True
    return graph.find_node(colocation.removeprefix("loc:@")) is not None


def _restore_extras(message: Any, extras: object) -> None:
    if isinstance(extras, bytes):  # another format's extras mean nothing here
        message.MergeFromString(extras)


def _fill_node(message: Any, node: tp.NodeDef, library: tp.FunctionLibrary) -> None:
    _restore_extras(message, node.extras)
    message.name, message.op, message.device = node.name, node.op, node.device
    message.input.extend(node.inputs)
    op_def = library.ops.find(node.op)
    try:
        encode_attributes(message.attr, node.attrs, op_def.kinds if op_def else {})
    except tp.Error as error:
        raise tp.NodeError(node.op, node.name, str(error)) from None


def _fill_function(message: Any, function: tp.FunctionDef, library: tp.FunctionLibrary) -> None:
    _restore_extras(message, function.extras)
    signature = message.signature
    signature.name = function.name
    _fill_args(signature.input_arg, function.inputs)
    _fill_args(signature.output_arg, function.outputs)
    _declare_attributes(signature, function)
    if function.extras is None:
        op_defs = (library.find_op(node.op) for node in function.nodes)
        signature.is_stateful = any(op_def and op_def.stateful for op_def in op_defs)

    del message.ret[:]
    for key, tensor in function.returns.items():
        message.ret.add(key=key, value=tensor)
    if [entry.value for entry in message.control_ret] != list(function.control_returns):
        del message.control_ret[:], signature.control_output[:]
        for index, name in enumerate(function.control_returns):
            signature.control_output.append(f"control_{index}")
            message.control_ret.add(key=f"control_{index}", value=name)

    completed = _complete_body(function, library)
    for node in function.nodes:
        given = dict(completed.get(node.name, node.attrs))
        given |= {key: value for key, value in node.attrs.items() if _is_open(value)}
        spec = tp.NodeDef(node.name, node.op, node.inputs, given, node.device, node.extras)
        _fill_node(message.node_def.add(), spec, library)


def _is_open(value: Any) -> bool:
    """Say whether a value depends on the attributes of the call."""
    if isinstance(value, tp.FunctionRef):
        return any(map(_is_open, value.attrs.values()))
    return isinstance(value, tp.AttrRef) or (is_list(value) and any(map(_is_open, value)))


def _complete_body(
    function: tp.FunctionDef, library: tp.FunctionLibrary
) -> Mapping[str, Mapping[str, Any]]:
    """A body whose types depend on the call, or that cannot be built here, stays as it is."""
    if any(arg.type_attr for arg in function.inputs):
        return {}
    try:
        return complete_attributes(instantiate(library, tp.FunctionRef(function.name)))
    except tp.Error:
        return {}


def _fill_args(messages: Any, args: Sequence[tp.Arg]) -> None:
    """Keep the file's own declarations, which also describe handles, unless they were edited."""
    if [decode_arg(message) for message in messages] == list(args):
        return
    del messages[:]
    for arg in args:
        message = messages.add(name=arg.name, number_attr=arg.count, is_ref=arg.is_ref)
        if arg.type_attr:
            setattr(message, "type_list_attr" if arg.is_type_list else "type_attr", arg.type)
        else:
            message.type = number_of(tp.DType(arg.type))


def _declare_attributes(signature: Any, function: tp.FunctionDef) -> None:
    types = {name: _attr_type(value) for name, value in function.defaults.items()}
    for arg in (*signature.input_arg, *signature.output_arg):
        types |= {arg.type_attr: "type", arg.type_list_attr: "list(type)", arg.number_attr: "int"}
    declared = {attr.name: attr for attr in signature.attr}
    for name, kind in types.items():
        if name:
            attr = declared.get(name) or signature.attr.add(name=name, type=kind)
            if name in function.defaults:
                attr.ClearField("default_value")
                encode_value(attr.default_value, function.defaults[name])


def _attr_type(value: Any) -> str:
    if is_list(value):
        return f"list({_attr_type(value[0]) if value else 'int'})"
    return _ATTR_TYPES.get(kind_of(value), kind_of(value))
