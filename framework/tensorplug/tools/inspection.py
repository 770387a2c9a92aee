"""`inspect`: what a model takes, gives and is made of."""

from __future__ import annotations

import math
import os
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping

import attrs
import numpy as np

from ..dtypes import as_dtype, is_float
from ..errors import Error
from ..formats import ModelFile, PathLike, Signature, TensorInfo, read_model
from ..graph.attributes import Shape
from ..graph.bodies import called_functions, instantiate, prune
from ..graph.graph import Graph
from ..graph.node import Node
from ..graph.ops import ARGUMENT, RESULT, NodeClass
from ..model import Model
from ..planner.prepare import find_senders
from .request import DEFAULT_BACKEND, Names, Request, as_list, is_placeholder, unready
from .trial import Trial, muted, try_out


@attrs.frozen
class Inspection:
    """Everything from `inputs` on is about one signature, or the likely inputs and outputs."""

    path: str
    format: str
    file_bytes: int
    nodes: int
    functions: int
    signatures: Mapping[str, Signature]
    signature: str | None
    inputs: Mapping[str, TensorInfo]
    outputs: Mapping[str, TensorInfo]
    example_inputs: Mapping[str, tuple[int, ...]]
    example_outputs: Mapping[str, tuple[int, ...]]
    """The shapes in a trial on made-up inputs; empty if none could be made up."""
    ops: Mapping[str, int]
    """The nodes that the outputs need, by op, those in called functions included."""
    unsupported: list[str]
    parameters: int
    """The floating-point numbers in those nodes' constants and variables."""
    command: str


def inspect(path: PathLike, signature: str | None = None, *, tags: Names = None) -> Inspection:
    """Describe a model. This works even if the model cannot run here."""
    file = read_model(path, tags)
    signature = signature or file.default_signature or next(iter(file.signatures), None)
    model = unready(file)
    request = Request(file.graph, dict(model.inputs), {}, {})
    body = file.graph
    if signature or model.outputs:
        chosen = file.signatures.get(signature or "")
        request = Request.of(model, chosen.inputs if chosen else (), None, signature)
        body = request.body()
    fed = [file.graph.endpoint(info.name)[0] for info in request.inputs.values()]
    nodes = list(dict.fromkeys([*filter(is_placeholder, fed), *_all_nodes(body)]))
    trial = _try(file, request) if request.outputs else None
    return Inspection(
        os.fspath(path),
        file.format,
        sum(part.stat().st_size for part in set(file.files)),
        len(file.graph.op_nodes()),
        len(file.graph.library),
        file.signatures,
        signature,
        request.inputs,
        request.outputs,
        {key: np.shape(value) for key, value in trial.feeds.items()} if trial else {},
        {key: value.shape for key, value in trial.outputs.items()} if trial else {},
        dict(Counter(node.op for node in nodes).most_common()),
        sorted({node.op for node in nodes if node.op_def is None}),
        sum(map(_parameters, nodes)),
        _command(path, tags, model, signature, request, trial),
    )


def _all_nodes(body: Graph) -> Iterator[Node]:
    pending, seen = [body], set()
    while pending:
        for node in pending.pop().op_nodes():
            if node.op not in (ARGUMENT, RESULT):
                yield node
            for reference in called_functions(node):
                if reference.name not in seen and body.library.find(reference.name):
                    seen.add(reference.name)
                    pending.append(instantiate(body.library, reference))
                    prune(pending[-1], find_senders(pending[-1]))


def _parameters(node: Node) -> int:
    values = list(node.attrs.values())
    if node.node_class is NodeClass.CONSTANT:
        return sum(
            v.size for v in values if isinstance(v, np.ndarray) and v.ndim and is_float(v.dtype)
        )
    op_def = node.op_def
    if node.num_inputs or op_def is None or not op_def.stateful:
        return 0
    kinds = [node.attrs.get(key) for key, kind in op_def.kinds.items() if kind == "DType"]
    if len(kinds) != 1 or not kinds[0] or not is_float(as_dtype(kinds[0])):
        return 0
    return sum(math.prod(size or 0 for size in v) for v in values if isinstance(v, Shape))


def _try(file: ModelFile, request: Request) -> Trial | None:
    try:
        with muted(file, DEFAULT_BACKEND) as model:
            trial = try_out(model, request, {})
    except Error:
        return None
    return None if trial.error else trial


def _command(
    path: PathLike,
    tags: Names,
    model: Model,
    signature: str | None,
    request: Request,
    trial: Trial | None,
) -> str:
    words = ["tensorplug", "run", os.fspath(path)]
    if tags is not None:
        words += ["--tags", ",".join(as_list(tags))]
    if signature and signature != model._file.default_signature:
        words += ["--signature", signature]
    for number, (key, info) in enumerate(request.inputs.items(), 1):
        if trial is None:
            stem = "FILE" + (str(number) if len(request.inputs) > 1 else "")
            words += ["--input", f"{key}={stem}" + ("" if info.dtype == "string" else ".npy")]
        elif info.shape is None and (shape := np.shape(trial.feeds[key])):
            words += ["--shape", f"{key}={','.join(map(str, shape))}"]
    words += ["--random"] * bool(trial and request.inputs)
    words += ["--outputs", "NAME"] * (not request.outputs)
    return shlex.join(words)
