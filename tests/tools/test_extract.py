"""Each extract is run by tensorplug, and by TensorFlow where that is installed."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.building import Builder, randn

import tensorplug as tp
from tensorplug import tools

TABLE = np.arange(600, dtype=np.float32).reshape(200, 3)


@pytest.fixture(params=["tensorplug", pytest.param("tensorflow", marks=pytest.mark.oracle)])
def session(request):
    def open_session(path="out.pb"):
        if request.param == "tensorplug":
            return tp.Session(tp.read_graph(path))
        import tensorflow as tf

        with tf.Graph().as_default() as graph:
            tf.import_graph_def(tf.compat.v1.GraphDef.FromString(Path(path).read_bytes()), name="")
        return tf.compat.v1.Session(graph=graph)

    return open_session


def ops(path="out.pb"):
    graph = tp.read_graph(path)
    inner = [node for function in graph.library for node in function.nodes]
    return {node.op for node in (*graph.op_nodes(), *inner)}


def test_a_cut_keeps_names_and_drops_the_rest(cli, save, session):
    b = Builder()
    b.Unknown(b.Square(b.Neg(b.Exp(b.feed("x"), name="middle")), name="y"))
    cli("extract", save(b), "--inputs", "middle", "--outputs", "y", "-o", "out.pb")
    assert ops() == {"Placeholder", "Neg", "Square"}
    assert session().run("y:0", {"middle:0": 3.0}) == 9


def test_an_unsupported_input_pipeline_can_be_cut_off(save, session):
    b = Builder()
    b.Pipeline(name="next")
    b.Neg("next:1", T="int32", name="y")
    names = tools.extract(save(b), "out.pb", inputs="next:1", outputs="y")
    assert (names.inputs["next:1"].name, names.inputs["next:1"].dtype) == ("next_1:0", "int32")
    assert session().run("y:0", {"next_1:0": 3}) == -3


def test_a_saved_model_is_frozen_under_its_signatures_names(models, session):
    names = tools.extract(models / "tf2", "out.pb")
    assert (names.inputs["x"].name, names.outputs["y"].name) == ("x:0", "y:0")
    assert not any("Var" in op or "Call" in op for op in ops())
    np.testing.assert_array_equal(session().run("y:0", {"x:0": [[1, 1, 1]]}), TABLE[1:2] + 1)


def test_tables_and_sliced_variables_need_none_of_the_models_files(models, session):
    shutil.copytree(models / "tf1", "tf1")
    tools.extract("tf1", "out.pb", outputs=["ids", "weights"])
    shutil.rmtree("tf1")
    opened = session()
    for _ in range(2):
        ids, weights = opened.run(["ids:0", "weights:0"], {"words:0": ["two", "nine"]})
        assert ids.tolist() == [2, -1] and (weights == TABLE).all()


@pytest.mark.parametrize(
    ("flag", "expected", "gone"), [("false", -3, "Square"), ("True", 9, "Neg")]
)
def test_binding_a_flag_drops_the_dead_branch(cli, save, session, flag, expected, gone):
    b = Builder()
    b.Switch(b.feed("x"), b.LogicalNot(b.LogicalNot(b.feed("is_training", "bool"))), name="s")
    b.Merge(b.Neg("s:0"), b.Square("s:1"), name="y")
    words = ["--outputs", "y,y:1", "--bind", f"is_training={flag}", "--json"]
    names = json.loads(cli("extract", save(b), *words, "-o", "out.pb").stdout)
    assert list(names["inputs"]) == ["x"] and not ops() & {gone, "Switch", "Merge"}
    fetches = [output["name"] for output in names["outputs"].values()]
    assert session().run(fetches, {"x:0": 3.0}) == [expected, expected == 9]


def test_a_variable_that_only_a_dead_branch_writes_is_frozen(session):
    b = Builder()
    v, flag = b.VariableV2(dtype="float32", shape=[]), b.feed("flag", "bool")
    b.Assign(v, 5.0, name="init")
    b.RefSwitch(v, flag, name="s")
    b.Merge(b.Neg("s:0"), b.Identity(b.AssignAdd("s:1", 1.0)), name="y")
    model = b.load(Path())
    model.run(targets="init")
    tools.extract(model, "out.pb", outputs="y", bind={"flag": False})
    assert "VariableV2" not in ops() and session().run("y:0") == -5


def test_a_variable_that_is_written_carries_on_from_its_present_value(session):
    b = Builder()
    v = b.VariableV2(dtype="float32", shape=[])
    b.Assign(v, 5.0, name="init")
    b.Neg(b.AssignAdd(v, 1.0), name="y")
    model = b.load(Path())
    model.run(targets="init")
    tools.extract(model, "out.pb", outputs="y")
    opened = session()
    assert [opened.run("y:0") for _ in range(3)] == [-6, -7, -8]
    assert model.run(outputs="y")["y"] == -6


def test_fused_ops_become_ones_that_tensorflow_has(save, session):
    x, w, bias, alpha = randn(1, 3, 3, 2), randn(1, 1, 2, 1), randn(2), randn(1, 2)
    b = Builder()
    b.FusedDepthwiseConv2dNative(
        b.feed("x"),
        *(w, bias, alpha),
        name="y",
        num_args=2,
        fused_ops=["BiasAdd", "Prelu"],
        strides=[1, 1, 1, 1],
        padding="SAME",
    )
    b.graph.add_node(
        "z",
        "_FusedMatMul",
        [b.Reshape("y", np.int32([9, 2])), b.const(np.eye(2, dtype=np.float32)), b.const(bias)],
        {"num_args": 1, "fused_ops": ["BiasAdd", "_FusedHardSwish"]},
    )
    tools.extract(save(b), "out.pb")
    assert not any("Fused" in op or op == "Prelu" for op in ops())
    y = x * w[0, 0, :, 0] + bias
    z = np.where(y < 0, y * alpha, y).reshape(9, 2) + bias
    got = session().run("z:0", {"x:0": x})
    np.testing.assert_allclose(got, z * np.clip(z + 3, 0, 6) / 6, atol=1e-6)


@pytest.mark.oracle
def test_variables_and_flags_are_settled_inside_functions(session):
    import tensorflow as tf

    module = tf.Module()
    module.rows = tf.Variable(TABLE[:4])

    @tf.function(input_signature=[tf.TensorSpec([3]), tf.TensorSpec([], tf.bool)])
    def serve(x, training):
        x = tf.cond(training, lambda: tf.random.normal([3]), lambda: x + module.rows[0])

        def step(i, x):
            return i + 1, tf.cond(i > 1, lambda: x + tf.gather(module.rows, i), lambda: x * 2)

        return {"y": tf.while_loop(lambda i, _: i < 4, step, (0, x))[1]}

    tf.saved_model.save(module, "saved", serve)
    tools.extract("saved", "out.pb", bind={"training": False})
    assert not any("Var" in op or "Resource" in op or "Random" in op for op in ops())
    expected = (1 + TABLE[0]) * 4 + TABLE[2] + TABLE[3]
    np.testing.assert_array_equal(session().run("y:0", {"x:0": [1, 1, 1]}), expected)


def test_mistakes_are_refused_before_anything_is_written(save):
    b = Builder()
    b.Switch(b.feed("x"), b.feed("flag", "bool"), name="s")
    b.Neg("s:1", name="y")
    b.Neg(b.VariableV2(dtype="float32", shape=[], name="v"), name="z")
    for target, outputs, bind, message in [
        ("out.pb", "y", {"flag": False}, "'y': is on a branch that is never taken"),
        ("out.pb", "y", {"flag": 0.5}, "would change"),
        ("out.pb", "y", {"v": 1.0}, "do not depend on it"),
        ("out.pb", "z", {}, "'v': has no value"),
        ("model.pb", "y", {}, "another file"),
    ]:
        with pytest.raises(tp.Error, match=message):
            tools.extract(save(b), target, outputs=outputs, bind=bind)
    assert not Path("out.pb").exists()
