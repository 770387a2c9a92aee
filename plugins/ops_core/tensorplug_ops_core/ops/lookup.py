"""Making, filling and reading lookup tables."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

import tensorplug as tp
from tensorplug import Array, DType, Shape, TensorSpec
from tensorplug.lowering import Handle, Value, constant, host_call, op, resource, runtime_call

from ..bytestrings import as_bytes, one_string
from ..numerals import text_reader
from ..tables import DenseTable, StaticTable, Table

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T", bound=Table)

_TABLES = "tables"
_REF, _RESOURCE = "table_handle: ref(string)", "table_handle: resource"
_WHOLE_LINE, _LINE_NUMBER = -2, -1
_SCALAR = Shape()


def _shared(kind: type[T], node: tp.Node, value_shape: Shape | None = _SCALAR) -> T:
    """Return the table that a node names. One with no name belongs to that node alone."""
    if value_shape is None or None in value_shape:
        raise tp.Error(f"its value_shape must be fully known, not {value_shape}.")
    name = node.attr("shared_name") or (node.attr("use_node_name_sharing") and node.name)
    key = ("table", node.attr("container"), name) if name else ("table", node.name)
    dtypes = tp.as_dtype(node.attr("key_dtype")), tp.as_dtype(node.attr("value_dtype"))
    shape = tuple(size or 0 for size in value_shape)
    table = resource(key, lambda: kind(name or node.name, *dtypes, shape))
    found = (type(table), table.key_dtype, table.value_dtype, table.value_shape)
    if found != (kind, *dtypes, shape):
        raise tp.Error(f"the table '{name}' already exists, and is of another kind or type.")
    return table


def _define_table(name: str, kind: type[Table]) -> None:
    @op(name, outputs=[_REF], stateful=True, host=_TABLES)
    @op(f"{name}V2", outputs=[_RESOURCE], stateful=True, host=_TABLES)
    def table(
        *,
        key_dtype: DType,
        value_dtype: DType,
        container: str = "",
        shared_name: str = "",
        use_node_name_sharing: bool = False,
        node: tp.Node,
    ) -> Value:
        return constant(_shared(kind, node))


_define_table("HashTable", StaticTable)
_define_table("MutableHashTable", Table)


@op("MutableHashTableOfTensors", outputs=[_REF], stateful=True, host=_TABLES)
@op("MutableHashTableOfTensorsV2", outputs=[_RESOURCE], stateful=True, host=_TABLES)
def mutable_hash_table_of_tensors(
    *,
    key_dtype: DType,
    value_dtype: DType,
    value_shape: Shape | None = _SCALAR,
    container: str = "",
    shared_name: str = "",
    use_node_name_sharing: bool = False,
    node: tp.Node,
) -> Value:
    return constant(_shared(Table, node, value_shape))


@op(
    "MutableDenseHashTableV2",
    inputs=["empty_key: key_dtype", "deleted_key: key_dtype"],
    outputs=[_RESOURCE],
    stateful=True,
    host=_TABLES,
)
def mutable_dense_hash_table(
    empty_key: Value,
    deleted_key: Value,
    *,
    value_dtype: DType,
    value_shape: Shape | None = _SCALAR,
    container: str = "",
    shared_name: str = "",
    use_node_name_sharing: bool = False,
    node: tp.Node,
) -> Value:
    if empty_key.ndim or deleted_key.ndim:
        raise tp.Error("tables whose keys are vectors are not supported.")
    table = _shared(DenseTable, node, value_shape)
    table.reserved = (empty_key.item(), deleted_key.item())
    return constant(table)


def _table(handle: Value) -> Table:
    table = handle.concrete()
    if not isinstance(table, Table):
        raise tp.Error("its first input must be a table.")
    return table


def _table_op(name: str, inputs: list[str], outputs: list[str]) -> Callable[[F], F]:
    """Define an op on a reference to a table, and its V2 on a resource."""
    old = op(name, inputs=[_REF, *inputs], outputs=outputs, stateful=True, host=_TABLES)
    new = op(f"{name}V2", inputs=[_RESOURCE, *inputs], outputs=outputs, stateful=True, host=_TABLES)
    return lambda function: old(new(function))


def _call(method: Callable[..., Any], *operands: Value, outputs: Any = 0) -> list[Value]:
    return host_call(method, *operands, role=_TABLES, outputs=outputs, stateful=True)


@_table_op("LookupTableFind", ["keys: Tin", "default_value: Tout"], ["values: Tout"])
def lookup_table_find(handle: Value, keys: Value, default: Value) -> list[Value]:
    table = _table(handle)
    spec = TensorSpec(keys.shape + table.value_shape, table.value_dtype)
    return _call(table.find, keys, default, outputs=[spec])


@_table_op("LookupTableSize", [], ["size: int64"])
def lookup_table_size(handle: Value) -> list[Value]:
    table = _table(handle)
    return _call(lambda: np.int64(table.size()), outputs=[TensorSpec((), np.dtype(np.int64))])


@_table_op("LookupTableInsert", ["keys: Tin", "values: Tout"], [])
def lookup_table_insert(handle: Value, keys: Value, values: Value) -> list[Value]:
    return _call(_table(handle).insert, keys, values)


@op("LookupTableRemoveV2", inputs=[_RESOURCE, "keys: Tin"], stateful=True, host=_TABLES)
def lookup_table_remove(handle: Value, keys: Value) -> list[Value]:
    return _call(_table(handle).remove, keys)


@_table_op("InitializeTable", ["keys: Tkey", "values: Tval"], [])
@_table_op("LookupTableImport", ["keys: Tin", "values: Tout"], [])
def lookup_table_import(handle: Value, keys: Value, values: Value) -> list[Value]:
    return _call(_table(handle).load, keys, values)


@_table_op("LookupTableExport", [], ["keys: Tkeys", "values: Tvalues"])
def lookup_table_export(handle: Value) -> list[Value]:
    return _call(_table(handle).export, outputs=2)


def _read_lines(path: Path, count: int) -> list[bytes]:
    if not path.is_file():
        raise tp.Error(f"the vocabulary {path} is missing. Copy the model's whole folder.")
    try:
        tp.Limits.current().check("max_tensor_bytes", path.stat().st_size, f"the size of {path}")
        lines = path.read_bytes().replace(b"\r", b"").split(b"\n")
    except OSError as error:
        raise tp.Error(f"cannot read the vocabulary {path}: {error.strerror}.") from error
    if not lines[-1]:
        lines.pop()
    if len(lines) < count:
        raise tp.Error(f"{path} has {len(lines)} lines, and vocab_size is {count}.")
    lines = lines if count < 0 else lines[:count]
    if b"" in lines:
        raise tp.Error(f"line {lines.index(b'') + 1} of {path} is empty.")
    return lines


@_table_op("InitializeTableFromTextFile", ["filename: string"], [])
def initialize_table_from_text_file(
    handle: Value,
    filename: Value,
    *,
    key_index: int,
    value_index: int,
    vocab_size: int = -1,
    delimiter: str = "\t",
    offset: int = 0,
) -> list[Value]:
    table, mark = _table(handle), as_bytes(delimiter)
    if not isinstance(table, StaticTable):
        raise tp.Error("only a HashTable can be filled from a file.")
    if len(mark) != 1 or min(key_index, value_index) < _WHOLE_LINE:
        raise tp.Error("it needs a delimiter of one byte, and column indices of -2 or more.")

    def column(path: Path, lines: list[bytes], index: int, dtype: np.dtype[Any]) -> Array:
        if index == _LINE_NUMBER:
            return np.arange(len(lines), dtype=np.int64) + offset
        read, items = text_reader(dtype), []
        for number, line in enumerate(lines, 1):
            try:
                items.append(read(line if index == _WHOLE_LINE else line.split(mark)[index]))
            except (IndexError, tp.Error) as error:
                problem = error if isinstance(error, tp.Error) else f"it has no column {index}."
                raise tp.Error(f"line {number} of {path}: {problem}") from None
        # Of the numbers that are read, TensorFlow shifts only the int32 ones.
        return np.array(items, dtype) + offset if dtype == np.int32 else np.array(items, dtype)

    def initialize(run: tp.Run, name: Handle) -> None:
        if not table.is_initialized:
            path = run.path(one_string(run.to_host(name), "its file name"))
            lines = _read_lines(path, vocab_size)
            keys = column(path, lines, key_index, table.key_dtype)
            table.load(keys, column(path, lines, value_index, table.value_dtype))

    return runtime_call(initialize, filename, outputs=0)
