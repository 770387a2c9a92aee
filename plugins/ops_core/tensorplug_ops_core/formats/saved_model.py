"""Reading a SavedModel, from its folder or its saved_model.pb."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tensorplug as tp

from . import graphdef
from .decoding import Decoder
from .detection import HEAD_SIZE, SAVED_MODEL_NAMES, find_in_folder, message_kind
from .messages import read_message
from .metagraph import read_meta_graph
from .opening import damaged, enter, open_part


def read(path: Path, options: tp.ReadOptions) -> tp.ModelFile:
    found = find_in_folder(path, SAVED_MODEL_NAMES) if path.is_dir() else None
    folder, path = enter(path, found, options)
    with open_part(path) as file:
        kind = message_kind(file.read(HEAD_SIZE))
    if kind != "SavedModel":  # a frozen graph is often renamed to pass for one
        return graphdef.read(path, options)
    message, lifted = read_message(path, "SavedModel")
    if not message.meta_graphs:
        raise damaged(path, "it holds no graph")
    chosen = _choose(path, message.meta_graphs, options.tags)
    decoder = Decoder(path, lifted)
    return read_meta_graph("saved_model", chosen, decoder, folder, path, "variables/variables")


def _choose(path: Path, meta_graphs: Sequence[Any], tags: frozenset[str] | None) -> Any:
    """Tags match as an exact set. Without any, take the only graph, or the one for serving."""
    if tags is None and len(meta_graphs) == 1:
        return meta_graphs[0]
    wanted = frozenset(["serve"]) if tags is None else tags - {""}
    for meta_graph in meta_graphs:
        if frozenset(meta_graph.meta_info_def.tags) == wanted:
            return meta_graph
    known = ", ".join(str(sorted(meta_graph.meta_info_def.tags)) for meta_graph in meta_graphs)
    raise tp.Error(f"{path} has no graph tagged {sorted(wanted)}. Pass as tags= one of: {known}.")
