"""A model as plain bytes, for pickling: its graph as it now is, and its state."""

from __future__ import annotations

import io
import pickle
import tempfile
import threading
from pathlib import Path
from typing import Any

from .backend.handles import OnDevice, to_host
from .errors import Error
from .formats import read_graph, write_graph
from .graph.graph import Graph
from .limits import Limits
from .tensors import Constant

_LOCKS = {type(threading.Lock()): "Lock", type(threading.RLock()): "RLock"}


def _new_lock(kind: str) -> Any:
    return getattr(threading, kind)()


def _same(value: Any) -> Any:
    return value


class _StatePickler(pickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        if type(obj) in _LOCKS:
            return _new_lock, (_LOCKS[type(obj)],)
        if type(obj) is OnDevice:
            return _same, (to_host(obj),)
        return (Constant, (obj.value,)) if type(obj) is Constant else NotImplemented


def dump_state(resources: Any) -> bytes:
    """Pickle a session's resources, with their tensors brought to the host."""
    file = io.BytesIO()
    try:
        _StatePickler(file, pickle.HIGHEST_PROTOCOL).dump(resources)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise Error(
            f"Cannot pickle the model's state: {error}. Load it in each process."
        ) from error
    return file.getvalue()


def dump_graph(graph: Graph) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        write_graph(graph, Path(folder, "graph"))
        return Path(folder, "graph").read_bytes()


def load_graph(data: bytes, limits: Limits) -> Graph:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "graph").write_bytes(data)
        return read_graph(Path(folder, "graph"), limits=limits)
