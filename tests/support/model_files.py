"""Model files for the tests of the readers."""

import base64
import json
import shutil
from pathlib import Path

import numpy as np

MODELS = Path(__file__).parents[1] / "ops_core" / "models"
TABLE = np.arange(600, dtype=np.float32).reshape(200, 3)
"""The weights of the models in MODELS."""


def copy_model(name, folder):
    copy = shutil.copytree if (MODELS / name).is_dir() else shutil.copy
    return Path(copy(MODELS / name, folder / name))


def field(number, content):
    """Encode one field of a protobuf message: an int, or bytes."""

    def varint(value):
        return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)

    if isinstance(content, int):
        return varint(number << 3) + varint(content)
    return varint(number << 3 | 2) + varint(len(content)) + content


def text_constant(dtype, sizes, values="", name="c"):
    dims = " ".join(f"dim {{ size: {size} }}" for size in sizes)
    return f"""node {{
      name: "{name}" op: "Const"
      attr {{ key: "dtype" value {{ type: {dtype} }} }}
      attr {{ key: "value" value {{
        tensor {{ dtype: {dtype} tensor_shape {{ {dims} }} {values} }}
      }} }}
    }}
    """


def json_node(name, op, *inputs, **attrs):
    return {"name": name, "op": op, "input": list(inputs), "attr": attrs}


def json_constant(name, dtype="DT_FLOAT"):
    return json_node(name, "Const", dtype={"type": dtype}, value={"tensor": {"dtype": dtype}})


def json_string(text):
    return {"s": base64.b64encode(text.encode()).decode()}


def write_tfjs(folder, nodes, weights=(), shard_size=1000, library=None, **fields):
    """Write a TF.js model. Each weight is its manifest entry and its bytes."""
    folder.mkdir(exist_ok=True)
    data = b"".join(content for _, content in weights)
    shards = [data[start : start + shard_size] for start in range(0, len(data), shard_size)]
    paths = [f"group1-shard{i + 1}of{len(shards)}.bin" for i in range(len(shards))]
    for path, shard in zip(paths, shards, strict=True):
        (folder / path).write_bytes(shard)
    model = {
        "format": "graph-model",
        "modelTopology": {"node": nodes, "library": library or {}, "versions": {"producer": 175}},
        "weightsManifest": [{"paths": paths, "weights": [entry for entry, _ in weights]}],
        **fields,
    }
    (folder / "model.json").write_text(json.dumps(model))
    return folder / "model.json"


def weight(name, values, dtype="float32"):
    entry = {"name": name, "shape": list(np.shape(values)), "dtype": dtype}
    if dtype == "string":
        return entry, b"".join(len(item).to_bytes(4, "little") + item for item in values)
    return entry, np.asarray(values, dtype).tobytes()


def write_tfjs_product(folder):
    """Write y = x @ TABLE, in three shards."""
    shape = {"dim": [{"size": "-1"}, {"size": "200"}]}
    nodes = [
        json_node("y", "MatMul", "x", "w", T={"type": "DT_FLOAT"}, transpose_a={"b": False}),
        json_node("x", "Placeholder", dtype={"type": "DT_FLOAT"}, shape={"shape": shape}),
        json_constant("w"),
    ]
    signature = {
        "inputs": {"in": {"name": "x:0", "dtype": "DT_FLOAT", "tensorShape": shape}},
        "outputs": {"out": {"name": "y:0", "dtype": "DT_FLOAT"}},
    }
    return write_tfjs(folder, nodes, [weight("w", TABLE)], signature=signature)


def write_tfjs_table(folder, *, captured):
    """Write a look-up of "x" in a table {a: 10, b: 20} that the model's initializer fills.

    Newer converters pass the table in through a `captured` placeholder; older ones repeat its node.
    """
    types = {"key_dtype": {"type": "DT_STRING"}, "value_dtype": {"type": "DT_INT32"}}
    table = json_node("table", "HashTableV2", **types, use_node_name_sharing={"b": True})
    initializer = [
        table,
        json_constant("keys", "DT_STRING"),
        json_constant("c", "DT_INT32"),
        json_node("fill", "LookupTableImportV2", "table", "keys", "c"),
        json_node("y", "Identity", "table", "^fill"),
    ]
    nodes = [
        json_node("table", "Placeholder", dtype={"type": "DT_RESOURCE"}) if captured else table,
        json_node("x", "Placeholder", dtype={"type": "DT_STRING"}),
        json_constant("c", "DT_INT32"),
        json_node("y", "LookupTableFindV2", "table", "x", "c"),
    ]
    weights = [
        weight("c", -1, "int32"),
        weight("keys", [b"a", b"b"], "string"),
        weight("c", [10, 20], "int32"),
    ]
    inputs = {"x": {"name": "x:0"}}
    if captured:
        inputs["table"] = {"name": "table:0", "resourceId": 7}
    return write_tfjs(
        folder,
        nodes,
        weights,
        modelInitializer={"node": initializer},
        signature={"inputs": inputs, "outputs": {"y": {"name": "y:0"}}},
        initializerSignature={"outputs": {"y:0": {"name": "y:0", "resourceId": 7}}},
    )
