"""TensorFlow's answers, as `recording/record.py` wrote them: one file for each family.

A file is gzipped JSON, {"arrays": [...], "cases": [...]}. A case refers to an array by position,
so one that many cases use is stored once.
"""

from __future__ import annotations

import base64
import gzip
import json
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import tensorplug as tp
from tensorplug.conformance import Case, Step

FOLDER = Path(__file__).parent
SUFFIX = ".json.gz"


def recorded_cases() -> Iterator[Case]:
    for path in sorted(FOLDER.glob(f"*{SUFFIX}")):
        family = path.name.removesuffix(SUFFIX)
        content = json.loads(gzip.decompress(path.read_bytes()))
        arrays = [_array(*entry) for entry in content["arrays"]]
        for entry in content["cases"]:
            yield (_op_case if "op" in entry else _graph_case)(family, entry, arrays)


def _op_case(family: str, entry: Mapping[str, Any], arrays: Sequence[tp.Array]) -> Case:
    return Case.of_op(
        f"{family}/{entry['op']}/{entry['name']}",
        entry["op"],
        [arrays[index] for index in entry["inputs"]],
        None if entry["outputs"] is None else [arrays[index] for index in entry["outputs"]],
        _attributes(entry, arrays),
        constants=entry["constants"],
        rtol=entry["rtol"],
        atol=entry["atol"],
    )


def _graph_case(family: str, entry: Mapping[str, Any], arrays: Sequence[tp.Array]) -> Case:
    steps = [
        Step(
            {name: arrays[index] for name, index in step["feeds"].items()},
            {name: None if at is None else arrays[at] for name, at in step["expected"].items()},
            step["targets"],
            step["fails_at"],
            step["carried"],
        )
        for step in entry["steps"]
    ]
    return Case(f"{family}/{entry['name']}", partial(_graph, entry, arrays), steps)


def _graph(entry: Mapping[str, Any], arrays: Sequence[tp.Array]) -> tp.Graph:
    graph = tp.Graph(tp.FunctionLibrary(_function(f, arrays) for f in entry["functions"]))
    nodes = [
        graph.add_node(node["name"], node["op"], attrs=_attributes(node, arrays))
        for node in entry["nodes"]
    ]
    for node, stored in zip(nodes, entry["nodes"], strict=True):  # last, as loops refer forwards
        for index, tensor in enumerate(stored["inputs"]):
            source, port = graph.endpoint(tensor)
            graph.add_edge(source, port, node, port if tensor.startswith("^") else index)
    return graph


def _function(entry: Mapping[str, Any], arrays: Sequence[tp.Array]) -> tp.FunctionDef:
    return tp.FunctionDef(
        entry["name"],
        tuple(tp.Arg(*arg) for arg in entry["inputs"]),
        tuple(tp.Arg(*arg) for arg in entry["outputs"]),
        [
            tp.NodeDef(node["name"], node["op"], node["inputs"], _attributes(node, arrays))
            for node in entry["nodes"]
        ],
        entry["returns"],
        entry["control_returns"],
    )


def _attributes(node: Mapping[str, Any], arrays: Sequence[tp.Array]) -> dict[str, Any]:
    return {name: _attribute(value, arrays) for name, value in node["attrs"].items()}


def _array(dtype: str, shape: list[int], data: Any) -> tp.Array:
    if dtype == "string":
        flat = np.array([base64.b64decode(item) for item in data], object)
        flat.flags.writeable = False
    else:
        flat = np.frombuffer(base64.b64decode(data), tp.as_dtype(dtype))
    return flat.reshape(shape)


def _attribute(value: Any, arrays: Sequence[tp.Array]) -> Any:
    match value:
        case list():
            return [_attribute(item, arrays) for item in value]
        case {"type": name}:
            return tp.DType(name)
        case {"shape": sizes}:
            return None if sizes is None else tp.Shape(sizes)
        case {"tensor": index}:
            return arrays[index]
        case {"func": name}:
            return tp.FunctionRef(name)
    return value
