import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.building import Builder
from support.functions import function

import tensorplug as tp


@pytest.fixture
def graph():
    """x ─▶ neg ─▶ sum ◀─ x, and neg also waits for gate."""
    graph = tp.Graph()
    graph.add_node("x", "Placeholder", attrs={"dtype": "float32"})
    graph.add_node("gate", "NoOp")
    graph.add_node("neg", "Neg", inputs=["x", "^gate"], device="/gpu:0")
    graph.add_node("sum", "AddV2", inputs=["neg:0", "x"])
    return graph


def names(nodes):
    return [node.name for node in nodes]


def nodes_of(graph, text):
    return [graph.find_node(name) for name in text.split()]


@pytest.mark.parametrize("ops", [None, tp.OpRegistry, tp.OpRegistry(), tp.FunctionLibrary()])
def test_a_new_graph_is_a_source_and_a_sink_joined_by_a_control_edge(ops):
    graph = tp.Graph(ops)
    assert [(n.id, n.name, n.op) for n in graph.nodes()] == [
        (0, "_SOURCE", "NoOp"),
        (1, "_SINK", "NoOp"),
    ]
    (edge,) = graph.edges()
    assert (edge.src, edge.dst, edge.is_control_edge) == (graph.source, graph.sink, True)
    assert (graph.num_nodes, graph.num_edges, graph.op_nodes()) == (2, 1, [])


def test_only_a_graph_with_functions_needs_a_consumer_of_version_12():
    assert tp.Graph(tp.FunctionLibrary()).versions.min_consumer == 0
    graph = tp.Graph(tp.FunctionLibrary([function("f", "x: float32", ["x"])]))
    assert graph.versions.min_consumer == 12
    graph.versions.min_consumer = 30
    assert graph.versions.min_consumer == 30


def test_a_graph_knows_only_the_ops_of_its_registry():
    node = tp.Graph(tp.OpRegistry([])).add_node("s", "Switch")
    assert (node.op_def, node.node_class) == (None, tp.NodeClass.OTHER)


def test_a_node_knows_its_edges_and_neighbours(graph):
    x, neg, total = nodes_of(graph, "x neg sum")
    assert (neg.id, neg.name, neg.op, neg.requested_device) == (4, "neg", "Neg", "/gpu:0")
    assert (names(neg.in_nodes), names(x.out_nodes)) == (["x", "gate"], ["neg", "sum"])
    assert [edge.is_control_edge for edge in neg.in_edges] == [False, True]
    assert [total.input_node(0), total.input_node(1)] == [neg, x]
    edge = total.input_edge(1)
    assert (edge.src, edge.src_output, edge.dst, edge.dst_input) == (x, 0, total, 1)
    assert edge in x.out_edges and graph.find_edge_id(edge.id) is edge
    for index in (1, -1):
        with pytest.raises(tp.Error, match=rf"'neg'.*no edge into input {index}"):
            neg.input_edge(index)


def test_copies_share_their_properties_until_one_is_changed(graph):
    x = graph.find_node("x")
    x.assigned_device = "/cpu:0"
    first, second = graph.copy_node(x), graph.copy_node(x, name="again")
    assert first.properties is second.properties is x.properties
    assert (first.out_edges, first.assigned_device, second.name) == ([], "/cpu:0", "again")
    first.set_attr("dtype", "int32")
    second.requested_device = "/gpu:1"
    assert [n.attrs["dtype"] for n in (x, first, second)] == ["float32", "int32", "float32"]
    assert [n.requested_device for n in (x, first, second)] == ["", "", "/gpu:1"]


def test_attributes_change_only_through_set_attr():
    given = {"dtype": np.float32, "value": np.zeros(2, np.float32)}
    node = tp.Graph().add_node("c", "Const", attrs=given)
    given["value"] += 1
    given["dtype"] = "int8"
    assert node.attrs["dtype"] == "float32" and not node.attrs["value"].any()
    with pytest.raises(TypeError):
        node.attrs["dtype"] = "int32"
    with pytest.raises(tp.Error, match=r"'c'.*attribute 'dtype'"):
        node.set_attr("dtype", "float31")


def test_device_names_are_interned_and_the_empty_one_is_0(graph):
    assert [graph.intern_device_name(name) for name in ("a", "", "b", "a")] == [1, 0, 2, 1]
    neg = graph.find_node("neg")
    assert neg.assigned_device == ""
    neg.assigned_device = "c"
    assert (neg.assigned_device, neg.requested_device) == ("c", "/gpu:0")
    assert graph.intern_device_name("c") == 3


def test_only_a_graph_makes_edges(graph):
    with pytest.raises(tp.Error, match="Only a graph"):
        tp.Edge(graph.source, 0, graph.sink, 0)


def test_a_control_edge_is_added_once(graph):
    gate, neg = nodes_of(graph, "gate neg")
    count = graph.num_edges
    assert graph.add_control_edge(gate, neg) is graph.add_edge(gate, -1, neg, -1) is neg.in_edges[1]
    assert graph.num_edges == count


def test_removal_leaves_a_gap_and_ids_stay(graph):
    x, neg, total = nodes_of(graph, "x neg sum")
    kept, lost = total.input_edge(1), total.input_edge(0)
    graph.remove_node(neg)
    assert [node.id for node in graph.nodes()] == [0, 1, 2, 3, 5]
    assert graph.edges()[1:] == [kept] == x.out_edges
    assert graph.find_node("neg") is graph.find_node_id(4) is graph.find_edge_id(lost.id) is None
    assert graph.find_node_id(-1) is graph.find_node_id(99) is graph.find_edge_id(-1) is None
    assert graph.add_node("neg", "Neg", [x]).id == 6


def test_update_edge_replaces_one_input(graph):
    x, neg, total = nodes_of(graph, "x neg sum")
    count = graph.num_edges
    edge = graph.update_edge(x, 0, total, 0)
    assert (total.input_edge(0), neg.out_edges, graph.num_edges) == (edge, [], count)


@pytest.mark.parametrize(
    "use",
    [
        lambda graph, node: graph.add_node("new", "Neg", [node]),
        lambda graph, node: graph.add_edge(node, 0, graph.find_node("gate"), 0),
        lambda graph, node: graph.add_control_edge(graph.source, node),
        lambda graph, node: graph.update_edge(node, 0, graph.find_node("sum"), 1),
        lambda graph, node: graph.copy_node(node),
        lambda graph, node: graph.remove_node(node),
        lambda graph, node: graph.add_while_context("loop", [node]),
        lambda graph, node: tp.Session(graph).run(node),
    ],
)
def test_a_foreign_or_removed_node_is_refused(graph, use):
    graph.remove_node(removed := graph.find_node("neg"))
    before = graph.nodes(), graph.edges()
    with pytest.raises(tp.Error, match="another graph"):
        use(graph, tp.Graph().add_node("x", "Placeholder"))
    with pytest.raises(tp.Error, match="'neg' has been removed"):
        use(graph, removed)
    assert (graph.nodes(), graph.edges()) == before


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda g: g.add_node("x", "NoOp"), "already has a node 'x'"),
        (lambda g: g.add_node("a:0", "NoOp"), "not a node name"),
        (lambda g: g.add_node("y", "Neg", ["sun"]), "no node 'sun'.*'sum'"),
        (lambda g: g.add_node("y", "Neg", ["x:1"]), "has no output 1"),
        (lambda g: g.add_node("y", "Enter", ["x"], {"frame_name": []}), "'frame_name' must be"),
        (lambda g: g.remove_node(g.source), "cannot be removed"),
        (lambda g: g.remove_node("x"), "not a Node"),
        (lambda g: g.remove_edge(tp.Graph().edges()[0]), "not in this graph"),
        (lambda g: g.add_edge(g.find_node("x"), 0, g.find_node("sum"), 0), "update_edge"),
        (lambda g: g.add_edge(g.find_node("x"), 0, g.find_node("sum"), 2), "no input 2"),
        (lambda g: g.add_edge(g.find_node("x"), 0, g.find_node("sum"), -1), "negative"),
        (lambda g: g.update_edge(g.find_node("x"), 3, g.find_node("sum"), 0), "no output 3"),
    ],
)
def test_a_bad_edit_is_refused_and_changes_nothing(graph, edit, message):
    before = graph.nodes(), graph.edges()
    with pytest.raises(tp.Error, match=message):
        edit(graph)
    assert (graph.nodes(), graph.edges()) == before


def test_validate_finds_a_missing_input_and_a_cycle(graph):
    neg, total = nodes_of(graph, "neg sum")
    graph.validate()
    graph.update_edge(total, 0, neg, 0)
    with pytest.raises(tp.Error, match=r"cycle.*'neg'"):
        graph.validate()
    graph.remove_edge(total.input_edge(0))
    with pytest.raises(tp.Error, match=r"'sum'.*input 0"):
        graph.validate()


def test_a_loop_is_valid_and_can_have_one_while_context():
    b = Builder()
    result = b.count_to(3)
    b.graph.validate()
    context = b.graph.add_while_context("loop", ["Enter"], [result], "LoopCond:0")
    assert b.graph.while_contexts == {"loop": context}
    assert (context.exit_nodes, context.cond_output[0].op) == ((result,), "LoopCond")
    with pytest.raises(tp.Error, match="already has a while context"):
        b.graph.add_while_context("loop")


def test_an_open_session_sees_each_kind_of_edit(graph):
    x, total = nodes_of(graph, "x sum")
    with tp.Session(graph) as session:
        assert session.run("sum", {"x": 2}) == 0
        graph.update_edge(x, 0, total, 0)
        assert session.run("sum", {"x": 2}) == 4
        leaky = graph.add_node("leaky", "LeakyRelu", [total], {"alpha": 0.5})
        assert session.run("leaky", {"x": -2}) == -2
        leaky.set_attr("alpha", 0.25)
        assert session.run("leaky", {"x": -2}) == -1
        graph.remove_node(leaky)
        with pytest.raises(tp.Error, match="no node 'leaky'"):
            session.run("leaky", {"x": -2})


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 99), st.integers(0, 99)), max_size=40))
def test_counts_and_both_ends_of_every_edge_agree_after_any_edits(edits):
    graph = tp.Graph()
    first = graph.add_node("first", "Unknown")
    for kind, i, j in edits:
        nodes, edges = graph.op_nodes(), graph.edges()
        a, b = nodes[i % len(nodes)], nodes[j % len(nodes)]
        if kind == 0:
            graph.copy_node(a)
        elif kind == 1:
            graph.add_edge(a, j % 3, b, b.num_inputs)
        elif kind == 2:
            graph.add_control_edge(a, b)
        elif kind == 3 and b.data_edges:
            graph.update_edge(a, 0, b, b.data_edges[0].dst_input)
        elif kind == 4 and edges:
            graph.remove_edge(edges[i % len(edges)])
        elif kind == 5 and a is not first:
            graph.remove_node(a)
    nodes, ids = graph.nodes(), [edge.id for edge in graph.edges()]
    assert (graph.num_nodes, graph.num_edges) == (len(nodes), len(ids))
    assert sorted(e.id for n in nodes for e in n.in_edges if e.dst is n) == ids
    assert sorted(e.id for n in nodes for e in n.out_edges if e.src is n) == ids
    assert all(graph.find_node_id(n.id) is n is graph.find_node(n.name) for n in nodes)
