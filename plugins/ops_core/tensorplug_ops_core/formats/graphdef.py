"""Reading a GraphDef or a MetaGraphDef file, binary or text."""

from __future__ import annotations

from pathlib import Path

import tensorplug as tp

from .decoding import Decoder
from .detection import HEAD_SIZE, message_kind
from .messages import read_message
from .metagraph import read_meta_graph
from .mistaken import EARLY_TFJS, describe_file, describe_folder
from .opening import damaged, enter


def read(path: Path, options: tp.ReadOptions) -> tp.ModelFile:
    if path.is_dir():
        raise tp.Error(f"{path} {describe_folder(path)}")
    with open(path, "rb") as file:
        head = file.read(HEAD_SIZE)
    kind = message_kind(head)
    if kind is None:
        raise tp.Error(f"{path} {describe_file(path, head)}")
    if path.name == "tensorflowjs_model.pb":
        raise tp.Error(f"{path} {EARLY_TFJS}")
    folder, path = enter(path, None, options)
    message, lifted = read_message(path, kind)
    decoder = Decoder(path, lifted)
    if kind == "GraphDef":
        return tp.ModelFile("graphdef", decoder.graph(message), folder, files=[path])
    if not message.HasField("graph_def"):
        raise damaged(path, "it holds no graph")
    # A Saver writes model.ckpt.meta beside model.ckpt.index.
    return read_meta_graph("graphdef", message, decoder, folder, path, path.stem)
