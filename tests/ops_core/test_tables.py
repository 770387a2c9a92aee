"""Lookup tables: their life in a session, their sharing, and their files."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.building import Builder

import tensorplug as tp

TYPES = {"key_dtype": "string", "value_dtype": "int64"}
ABSENT = np.int64(-1)


def words(*items):
    return np.array(items, object)


@pytest.fixture
def b():
    return Builder()


@pytest.mark.parametrize("version", ["", "V2"])
def test_a_table_can_be_read_only_once_it_is_filled(b, version):
    table = getattr(b, f"HashTable{version}")(**TYPES)
    getattr(b, f"InitializeTable{version}")(table, words(b"a", b"b"), np.array([4, 5]), name="fill")
    getattr(b, f"LookupTableFind{version}")(table, words([b"b"], [b"?"]), ABSENT, name="found")
    with tp.Session(b.graph) as session:
        with pytest.raises(tp.Error, match="not initialized"):
            session.run("found")
        session.run("fill")
        session.run("fill")
        assert session.run("found").tolist() == [[5], [-1]]


def test_a_key_with_two_values_is_refused(b):
    b.InitializeTableV2(b.HashTableV2(**TYPES), words(b"a", b"a"), np.array([1, 2]), name="fill")
    with tp.Session(b.graph) as session, pytest.raises(tp.Error, match="both 1 and 2"):
        session.run("fill")


@pytest.mark.parametrize(
    "naming, size",
    [
        ({"shared_name": "first"}, 1),
        ({"shared_name": "first", "container": "other"}, 0),
        ({"use_node_name_sharing": True}, 0),
        ({}, 0),
    ],
)
def test_tables_are_shared_by_container_and_name(b, naming, size):
    first = b.MutableHashTableV2(**TYPES, name="first", use_node_name_sharing=True)
    b.LookupTableInsertV2(first, words(b"a"), np.array([1]), name="insert")
    b.LookupTableSizeV2(b.MutableHashTableV2(**TYPES, **naming), name="size")
    with tp.Session(b.graph) as session:
        session.run("insert")
        assert session.run("size") == size


def test_a_table_of_vectors_is_edited_and_exported(b):
    table = b.MutableHashTableOfTensorsV2(**TYPES, value_shape=[2])
    b.LookupTableImportV2(table, words(b"a", b"b"), np.array([[1, 2], [3, 4]]), name="import")
    b.LookupTableRemoveV2(table, words(b"a", b"?"), name="remove")
    b.LookupTableFindV2(table, words(b"a", b"b"), np.array([[7, 8], [9, 9]]), name="found")
    b.LookupTableExportV2(table, name="all")
    with tp.Session(b.graph) as session:
        session.run("import")
        session.run("remove")
        found, keys, values = session.run(["found", "all:0", "all:1"])
    assert (found.tolist(), keys.tolist(), values.tolist()) == ([[7, 8], [3, 4]], [b"b"], [[3, 4]])


def test_a_dense_table_leaves_out_the_vacant_buckets_of_a_checkpoint(b):
    table = b.MutableDenseHashTableV2(np.array(b"", object), np.array(b"$", object), **TYPES)
    buckets = words([b""], [b"a"], [b"$"]), np.array([[0], [6], [0]])
    b.LookupTableImportV2(table, *buckets, name="import")
    b.LookupTableFindV2(table, words(b"a", b"b"), ABSENT, name="found")
    b.LookupTableSizeV2(table, name="size")
    with tp.Session(b.graph) as session:
        session.run("import")
        assert (session.run("found").tolist(), session.run("size")) == ([6, -1], 1)


def test_threads_lose_no_insertion(b):
    table = b.MutableHashTableV2(key_dtype="int64", value_dtype="int64")
    keys = b.feed("keys", "int64")
    b.LookupTableInsertV2(table, keys, keys, name="insert")
    b.LookupTableSizeV2(table, name="size")
    with tp.Session(b.graph) as session, ThreadPoolExecutor(4) as pool:
        batches = np.arange(4000).reshape(200, 20)
        list(pool.map(lambda batch: session.run("insert", {"keys": batch}), batches))
        assert session.run("size") == 4000


def look_up_in_file(folder, text, name=b"words.txt", **attrs):
    (folder / "words.txt").write_bytes(text)
    b = Builder()
    table = b.HashTableV2(**TYPES)
    b.InitializeTableFromTextFileV2(table, np.array(name, object), name="fill", **attrs)
    b.LookupTableFindV2(table, words(b"a", b"b"), ABSENT, name="found")
    with tp.Session(b.graph, folder=folder) as session:
        session.run("fill")
        return session.run("found").tolist()


BY_LINE = {"key_index": -2, "value_index": -1}
FILES = [
    (b"b\r\na\r\n", BY_LINE, [1, 0]),
    (b"a\nb", BY_LINE | {"offset": 10}, [10, 11]),
    (b"a\nb\n", BY_LINE | {"vocab_size": 1}, [0, -1]),
    (b"7,a\n9,b,x\n", {"key_index": 1, "value_index": 0, "delimiter": ",", "offset": 1}, [7, 9]),
]


@pytest.mark.parametrize("text, attrs, expected", FILES)
def test_a_table_is_filled_from_a_file(tmp_path, text, attrs, expected):
    assert look_up_in_file(tmp_path, text, **attrs) == expected


@pytest.mark.oracle
@pytest.mark.parametrize("text, attrs, expected", FILES)
def test_tensorflow_reads_those_files_alike(tmp_path, text, attrs, expected):
    import tensorflow as tf

    (path := tmp_path / "words.txt").write_bytes(text)
    table = {"table_handle": tf.raw_ops.AnonymousHashTable(**TYPES)}
    tf.raw_ops.InitializeTableFromTextFileV2(**table, filename=str(path), **attrs)
    found = tf.raw_ops.LookupTableFindV2(**table, keys=[b"a", b"b"], default_value=ABSENT)
    assert found.numpy().tolist() == expected


@pytest.mark.parametrize(
    "text, attrs, message",
    [
        (b"a\n\nb\n", {}, "line 2 of .*words.txt is empty"),
        (b"a\n", {"vocab_size": 3}, "has 1 lines"),
        (b"a\tx\n", {"value_index": 1}, "line 1 of .*'x' is not a valid int64"),
        (b"a\n", {"value_index": 1}, "no column 1"),
        (b"a\n", {"name": b"other.txt"}, "other.txt is missing"),
        (b"a\n", {"name": b"../words.txt"}, "leaves its folder"),
    ],
)
def test_a_bad_file_is_named(tmp_path, text, attrs, message):
    with pytest.raises(tp.Error, match=message):
        look_up_in_file(tmp_path, text, **BY_LINE | attrs)
