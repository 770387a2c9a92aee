"""Writing graphs, for this reader and for TensorFlow's."""

import numpy as np
import pytest
from support.model_files import MODELS, TABLE, field, text_constant, write_tfjs_product

import tensorplug as tp

X = np.eye(2, 200, dtype=np.float32)
suffixes = pytest.mark.parametrize("suffix", [".pb", ".pbtxt"])


def round_trip(graph, path):
    tp.write_graph(graph, path)
    return tp.read_graph(path)


def by_hand():
    """y = relu(concat(x, double(x))) + 1, with no type or count that an input implies."""
    body = [tp.NodeDef("sum", "AddV2", ["a", "a"])]
    a, b = tp.Arg("a", "float32"), tp.Arg("b", "float32")
    graph = tp.Graph(
        tp.FunctionLibrary([tp.FunctionDef("double", (a,), (b,), body, {"b": "sum:z:0"})])
    )
    graph.add_node("x", "Placeholder", attrs={"dtype": "float32", "shape": [None]})
    graph.add_node("one", "Const", attrs={"dtype": "float32", "value": 1})
    graph.add_node("axis", "Const", attrs={"value": np.int64(0)})
    graph.add_node("doubled", "double", ["x"])
    graph.add_node("both", "IdentityN", ["axis", "doubled"])
    graph.add_node("joined", "ConcatV2", ["x", "both:1", "both"])
    graph.add_node("positive", "Relu", ["joined", "^one"])
    graph.add_node("y", "AddV2", ["positive", "one"])
    return graph


@suffixes
def test_a_graph_written_back_runs_the_same(tmp_path, suffix):
    path = tmp_path / f"copy{suffix}"
    tp.write_graph(tp.read_graph(MODELS / "frozen.pb"), path)
    assert path.read_bytes().startswith(b"node {") == (suffix == ".pbtxt")
    np.testing.assert_array_equal(tp.load(path)(X), 8 * TABLE[:2])


@suffixes
def test_an_empty_graph_is_read_back(tmp_path, suffix):
    assert round_trip(tp.Graph(), tmp_path / f"graph{suffix}").op_nodes() == []


def test_types_and_counts_are_inferred_from_inputs(tmp_path):
    graph = round_trip(by_hand(), tmp_path / "graph.pb")
    assert graph.find_node("joined").attrs == {"N": 2, "T": "float32", "Tidx": "int64"}
    assert graph.find_node("both").attrs == {"T": ["int64", "float32"]}
    assert graph.library["double"].nodes[0].attrs == {"T": "float32"}


@suffixes
def test_python_values_become_attributes(tmp_path, suffix):
    same = {"i": 1, "f": 0.5, "b": True, "s": "é\udcff", "empty": [], "unknown_rank": None}
    same |= {"shape": tp.Shape([None, 0]), "call": tp.FunctionRef("f", {"n": [1]})}
    graph = tp.Graph()
    graph.add_node("n", "Novel", attrs=same | {"mixed": (1, 2.5), "type": np.int8, "raw": b"a"})
    attrs = round_trip(graph, tmp_path / f"graph{suffix}").find_node("n").attrs
    assert attrs == same | {"mixed": [1.0, 2.5], "type": "int8", "raw": "a"}


@suffixes
@pytest.mark.parametrize("dtype", ["bool", "uint64", "float16", "bfloat16", "complex64", "qint8"])
def test_constants_keep_their_type_and_values(tmp_path, suffix, dtype):
    graph, held_as = tp.Graph(), tp.as_dtype(dtype)
    values = [1, [[1, 0], [3, 4]], np.empty((0, 2)), np.broadcast_to(held_as.type(1), (10**5,))]
    for index, value in enumerate(values):
        graph.add_node(f"c{index}", "Const", attrs={"dtype": dtype, "value": value})
    path = tmp_path / f"graph{suffix}"
    for node, value in zip(round_trip(graph, path).op_nodes(), values, strict=True):
        assert node.attrs["dtype"] == dtype
        np.testing.assert_array_equal(node.attrs["value"], np.asarray(value, held_as), strict=True)
    assert path.stat().st_size < 2000


def test_a_large_weight_inside_a_function_is_read_back(tmp_path):
    weights = np.arange(1 << 19, dtype=np.float32)
    body, outputs = [tp.NodeDef("w", "Const", attrs={"value": weights})], (tp.Arg("w", "float32"),)
    graph = tp.Graph(
        tp.FunctionLibrary([tp.FunctionDef("f", (), outputs, body, {"w": "w:output:0"})])
    )
    [node] = round_trip(graph, tmp_path / "graph.pb").library["f"].nodes
    np.testing.assert_array_equal(node.attrs["value"], weights, strict=True)


def test_fields_and_types_from_a_newer_tensorflow_are_kept(tmp_path):
    newer_type = field(5, field(1, b"T") + field(2, field(6, 77)))
    node = field(1, b"n") + field(2, b"Novel") + newer_type + field(40, b"of the node")
    (tmp_path / "new.pb").write_bytes(field(1, node) + field(41, b"of the graph"))
    tp.write_graph(tp.read_graph(tmp_path / "new.pb"), tmp_path / "copy.pb")
    written = (tmp_path / "copy.pb").read_bytes()
    assert field(1, node) in written
    assert field(41, b"of the graph") in written


def test_a_constant_that_no_array_holds_is_kept(tmp_path):
    path = tmp_path / "graph.pbtxt"
    path.write_text(text_constant("DT_VARIANT", [], 'variant_val { type_name: "TensorList" }'))
    round_trip(tp.read_graph(path), path)
    assert 'type_name: "TensorList"' in path.read_text()


def test_an_attribute_that_no_file_holds_is_named_and_the_earlier_file_stays(tmp_path):
    graph, path = tp.Graph(), tmp_path / "graph.pb"
    graph.add_node("n", "Novel", attrs={"odd": {}})
    path.write_bytes(b"earlier")
    with pytest.raises(tp.Error, match=r"'n'.*'odd'"):
        tp.write_graph(graph, path)
    assert path.read_bytes() == b"earlier"


def run_in_tensorflow(graph, path, fetch, feeds):
    import tensorflow as tf
    from google.protobuf import text_format

    tp.write_graph(graph, path)
    message = tf.compat.v1.GraphDef()
    if path.suffix == ".pb":
        message.ParseFromString(path.read_bytes())
    else:
        text_format.Parse(path.read_text(), message)
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(message, name="")
        return session.run(fetch, feeds), {node.name: node for node in message.node}


@pytest.mark.oracle
@suffixes
def test_tensorflow_runs_a_graph_built_by_hand(tmp_path, suffix):
    y, _ = run_in_tensorflow(by_hand(), tmp_path / f"graph{suffix}", "y:0", {"x:0": [-1, 2]})
    assert y.tolist() == [1, 3, 1, 5]


@pytest.mark.oracle
@suffixes
def test_tensorflow_runs_an_edited_graph_with_its_functions(tmp_path, suffix):
    graph = tp.read_graph(MODELS / "frozen.pb")
    graph.add_node("negated", "Neg", ["y"], {"_note": "mine", "_class": ["loc:@removed"]})
    y, nodes = run_in_tensorflow(graph, tmp_path / f"graph{suffix}", "negated:0", {"x:0": X})
    np.testing.assert_array_equal(y, -8 * TABLE[:2])
    assert nodes["negated"].attr["_note"].s == b"mine"


@pytest.mark.oracle
def test_tensorflow_runs_a_tfjs_model_once_written(tmp_path):
    graph = tp.read_graph(write_tfjs_product(tmp_path))
    y, _ = run_in_tensorflow(graph, tmp_path / "graph.pb", "y:0", {"x:0": X})
    np.testing.assert_array_equal(y, TABLE[:2])
