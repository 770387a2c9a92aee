from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.building import Builder, calls_of, randn

import tensorplug as tp

START = np.arange(1, 13, dtype=np.float32).reshape(4, 3)


@pytest.fixture
def b():
    """A reference variable "ref" and a resource variable "v", which "init" sets to START."""
    b = Builder()
    b.Assign(b.VariableV2(dtype="float32", shape=(4, 3), name="ref"), START)
    b.AssignVariableOp(b.VarHandleOp(dtype="float32", name="v"), START)
    b.NoOp("^Assign", "^AssignVariableOp", name="init")
    b.ReadVariableOp("v", name="read")
    b.feed("x")
    return b


@pytest.fixture(params=[True, False], ids=["optimized", "plain"])
def session(b, request):
    with tp.Session(b.graph, optimize=request.param) as opened:
        opened.run("init")
        yield opened


def assert_equal(got, expected):
    np.testing.assert_allclose(got, expected, rtol=1e-6)


def test_a_variable_has_no_value_before_it_is_assigned_or_after_it_is_destroyed(b):
    tests = [b.IsVariableInitialized("ref"), b.VarIsInitializedOp("v")]
    destroy, session = b.DestroyResourceOp("v"), tp.Session(b.graph)
    assert session.run(tests) == [False, False]
    with pytest.raises(tp.Error, match="variable 'ref' has no value yet"):
        session.run("ref")
    session.run("init")
    assert session.run(tests) == [True, True]
    session.run(destroy)
    assert session.run(tests) == [True, False]
    with pytest.raises(tp.Error, match="variable 'v' has no value yet"):
        session.run("read")


def test_a_resource_read_is_a_snapshot(b, session):
    b.AssignAddVariableOp("v", START, "^read", name="add")
    fetches = [b.Neg("read", "^add"), b.ReadVariableOp("v", "^add")]
    for turn in (1, 2, 3):
        assert_equal(session.run(fetches), [-turn * START, (turn + 1) * START])


def test_a_reference_that_went_through_identity_shows_a_later_update(b, session):
    b.AssignAdd("ref", START, "^" + b.Identity("ref", name="early").name, name="add")
    assert_equal(session.run(["early", b.Neg("early", "^add")]), [2 * START, -2 * START])


def test_a_reference_that_went_through_identity_keeps_its_shape(b, session):
    b.Assign("ref", 5.0, "^" + b.Identity("ref", name="early").name, validate_shape=False, name="a")
    early, assigned = session.run([b.Neg("early", "^a"), "a"])
    assert_equal(early, -START)
    assert assigned.tolist() == 5


def test_a_weight_folds_like_a_constant_and_every_assignment_still_shows(b):
    doubled, assign = b.AddV2("read", "read"), b.AssignVariableOp("v", "x")
    session = tp.Session(b.graph)
    session.run("init")
    assert calls_of(session, doubled) == []
    for turn in range(6):
        session.run(assign, {"x": randn(turn + 1, 20)})
        assert_equal(session.run(doubled), 2 * randn(turn + 1, 20))


def test_variables_are_shared_by_container_and_name(b, session):
    same = b.VarHandleOp(dtype="float32", shared_name="v")
    other = b.VarHandleOp(dtype="float32", shared_name="v", container="elsewhere")
    assert session.run([b.VarIsInitializedOp(same), b.VarIsInitializedOp(other)]) == [True, False]


def test_an_anonymous_variable_is_new_on_every_run(b, session):
    fresh = b.VarHandleOp(dtype="float32", shared_name="cd2c89b7-88b7-44c8-ad83-06c2a9158347")
    b.AssignVariableOp(fresh, "x", "^" + b.VarIsInitializedOp(fresh, name="was").name, name="set")
    fetches = ["was", b.ReadVariableOp(fresh, "^set")]
    assert [session.run(fetches, {"x": x}) for x in (1, 2)] == [[False, 1], [False, 2]]


COMBINE = {
    "Update": lambda old, new: new,
    "Add": np.add,
    "Sub": np.subtract,
    "Max": np.maximum,
    "Min": np.minimum,
    "Mul": np.multiply,
    "Div": np.divide,
}


@pytest.mark.parametrize("kind", [*COMBINE, *(f"Nd{kind}" for kind in list(COMBINE)[:5])])
def test_scatter_combines_each_update_in_turn(b, session, kind):
    rows, updates = np.int64([2, 0, 2]), 6 * randn(3, 3)
    expected = START.copy()
    for row, update in zip(rows, updates, strict=True):
        expected[row] = COMBINE[kind.removeprefix("Nd")](expected[row], update)
    indices = rows[:, None] if kind.startswith("Nd") else rows
    by_ref = getattr(b, f"Scatter{kind}")("ref", indices, updates)
    session.run([by_ref, getattr(b, f"ResourceScatter{kind}")("v", indices, updates)])
    np.testing.assert_allclose(session.run(["ref", "read"]), [expected] * 2, atol=1e-5, rtol=1e-6)


def test_parts_of_a_variable_are_read_and_assigned(b, session):
    bounds = np.int32([1]), np.int32([0]), np.int32([2])
    b.ResourceStridedSliceAssign("v", *bounds, 0.0, end_mask=1, name="slice")
    session.run([b.ResourceScatterUpdate("v", 0, 9.0), "slice"])
    session.run(b.StridedSliceAssign("ref", *bounds, 0.0, end_mask=1))
    assert session.run("ref")[:, 0].tolist() == [1, 0, 7, 0]
    assert session.run(b.ResourceGather("v", [0, 1, 2]))[:, 1].tolist() == [9, 0, 8]
    assert session.run(b.ResourceGather("v", [0, 1, 2, 0], batch_dims=1)).tolist() == [9, 0, 9, 0]
    assert session.run(b.ResourceGatherNd("v", [[2, 1]])).tolist() == [8]
    assert session.run(b.VariableShape("v")).tolist() == [4, 3]
    assert session.run(b.RefSelect(0, "ref", "ref"))[0].tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("add", "message"),
    [
        (lambda b: b.Assign("ref", 1.0), r"'ref' has the shape \(4, 3\), and the value \(\)"),
        (lambda b: b.AssignVariableOp("v", 1.0, validate_shape=True), "'v' has the shape"),
        (lambda b: b.AssignVariableOp("v", 1), "'v' holds float32, not int32"),
        (lambda b: b.ReadVariableOp("v", dtype="int32"), "'v' holds float32, not int32"),
        (lambda b: b.AssignSub("ref", START[0]), r"the update \(3,\)"),
        (lambda b: b.ScatterAdd("ref", [1, 4], 1.0), r"index 4 is not in \[0, 4\)"),
        (lambda b: b.ResourceScatterNdUpdate("v", [[0, 3]], np.float32([1])), "3"),
        (lambda b: b.Assign(START, START), "must be a variable"),
    ],
)
def test_a_refused_update_leaves_the_variable_alone(b, session, add, message):
    with pytest.raises(tp.Error, match=message):
        session.run(add(b))
    assert_equal(session.run(["ref", "read"]), [START, START])


def test_count_up_to_stops_at_its_limit(b, session):
    counter = b.VariableV2(dtype="int32", shape=())
    start, count = b.Assign(counter, 0), b.CountUpTo(counter, limit=2)
    session.run(start)
    assert [session.run(count), session.run(count)] == [0, 1]
    with pytest.raises(tp.Error, match="limit of 2"):
        session.run(count)
    assert session.run(counter) == 2


def test_updates_from_several_threads_all_count(b, session):
    add = b.AssignAddVariableOp("v", START)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: session.run([add, "read"]), range(400)))
    assert_equal(session.run("read"), 401 * START)


def test_a_failed_assertion_shows_its_data_and_stops_what_waits_for_it(b, session):
    b.Assert(b.Less("x", 1.0), b"too big:", "x", START, summarize=2, name="guard")
    add = b.AssignAddVariableOp("v", START, "^guard")
    session.run(add, {"x": 0})
    with pytest.raises(tp.Error, match=r"'guard'.*failed: \[too big:\] \[2.5\] \[1 2...\]"):
        session.run(add, {"x": 2.5})
    assert_equal(session.run("read"), 2 * START)


def test_printing_happens_when_the_graph_runs(b, session, capsys):
    shown = b.Print("x", "x", message="x is ", first_n=2)
    greet = b.PrintV2(b"hello", output_stream="stdout", end="!")
    assert [session.run([shown, greet], {"x": x})[0] for x in (1, 2, 3)] == [1, 2, 3]
    assert capsys.readouterr() == ("hello!" * 3, "x is [1]\nx is [2]\n")
    with pytest.raises(tp.Error, match="may not print to 'file://out'"):
        session.run(b.PrintV2(b"hello", output_stream="file://out"))
