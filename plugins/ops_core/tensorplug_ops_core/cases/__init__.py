"""TensorFlow's answers, as `recording/record.py` wrote them: one file for each family.

A file is gzipped JSON, {"arrays": [...], "cases": [...]}. A case refers to an array by position,
so one that many cases use is stored once.
"""

from __future__ import annotations

import base64
import gzip
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import tensorplug as tp
from tensorplug.conformance import Case

FOLDER = Path(__file__).parent
SUFFIX = ".json.gz"


def recorded_cases() -> Iterator[Case]:
    for path in sorted(FOLDER.glob(f"*{SUFFIX}")):
        family = path.name.removesuffix(SUFFIX)
        content = json.loads(gzip.decompress(path.read_bytes()))
        arrays = [_array(*entry) for entry in content["arrays"]]
        for entry in content["cases"]:
            yield _op_case(family, entry, arrays)


def _op_case(family: str, entry: Mapping[str, Any], arrays: Sequence[tp.Array]) -> Case:
    return Case.of_op(
        f"{family}/{entry['op']}/{entry['name']}",
        entry["op"],
        [arrays[index] for index in entry["inputs"]],
        None if entry["outputs"] is None else [arrays[index] for index in entry["outputs"]],
        {name: _attribute(value, arrays) for name, value in entry["attrs"].items()},
        constants=entry["constants"],
        rtol=entry["rtol"],
        atol=entry["atol"],
    )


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
    return value
