import tracemalloc

import numpy as np
import pytest
from support.building import Builder, calls_of, randn
from support.functions import call, const, counted, counting, function, node

import tensorplug as tp
from tensorplug_ops_core.passes.inline_calls import inline_calls

NEGATE = function("negate", "x: float32", ["neg:y:0"], node("neg", "Neg", "x"))
SQUARE = function("square", "x: float32", ["square:y:0"], node("square", "Square", "x"))
SEVEN = function("seven", "x: float32", ["c:output:0"], const("c", 7))
BUMP = function(
    "bump",
    "v: resource, x: float32",
    ["x"],
    node("add", "AssignAddVariableOp", "v", "x"),
    effects=["add"],
)
PEEK = function(
    "peek", "v: resource, unused: float32", ["read:value:0"], node("read", "ReadVariableOp", "v")
)
ONE = {"Tout": ["float32"]}


def building(*functions):
    builder = Builder(tp.FunctionLibrary(functions))
    builder.feed("x")
    return builder


@pytest.fixture(params=[True, False], ids=["optimized", "plain"])
def run(request):
    def run(builder, fetches, feeds=None, **options):
        with tp.Session(builder.graph, optimize=request.param) as session:
            return session.run(fetches, feeds, **options)

    return run


@pytest.mark.parametrize(
    ("condition", "expected"),
    [(True, -3), (False, 9), (2, -3), (0.0, 9), ("a", -3), ("", 9), ([0], -3), ([], 9)],
)
def test_if_and_to_bool_take_any_tensor_as_a_condition(run, condition, expected):
    b = building(NEGATE, SQUARE)
    b.feed("c", np.array(condition).dtype)
    chosen = b.If("c", "x", then_branch="negate", else_branch="square", **ONE)
    assert run(b, [chosen, b.ToBool("c")], {"x": 3, "c": condition}) == [expected, expected < 0]


@pytest.mark.parametrize(("index", "expected"), [(0, -3), (1, 9), (2, 7), (3, 7), (-2, 7)])
def test_case_takes_its_last_branch_for_an_index_out_of_range(run, index, expected):
    b = building(NEGATE, SQUARE, SEVEN)
    chosen = b.Case(index, "x", branches=["negate", "square", "seven"], **ONE)
    assert run(b, chosen, {"x": 3}) == expected


def test_for_passes_the_index_first(run):
    b = building(function("f", "i: int32, x: int32", ["m:z:0"], node("m", "Mul", "i", "x")))
    assert run(b, b.For(7, 2, -2, 1, body="f", T=["int32"])) == 7 * 5 * 3
    with pytest.raises(tp.Error, match="cannot count from 0 to 2 in steps of 0"):
        run(b, b.For(0, 2, 0, 1, body="f", T=["int32"]))


def test_an_endless_while_stops_at_its_deadline(run):
    b = building(function("same", "x: float32", ["x"]))
    with pytest.raises(tp.Timeout):
        run(b, b.While("x", cond="same", body="same", T=["float32"]), {"x": 1}, timeout=0.02)


def test_a_whiles_memory_does_not_grow_with_its_trips():
    b = building(*counting(carried="x: float32", returns=["y:y:0"], nodes=[node("y", "Neg", "x")]))
    counted(b, b.feed("n", "int32"), "x")
    session, peaks = tp.Session(b.graph), []
    for trips in (3, 21, 2021):
        tracemalloc.start()
        assert session.run("loop:2", {"n": trips, "x": np.ones(99)})[0] == -1
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 8 * 2000


def test_a_call_has_its_effects_after_all_its_inputs_and_before_any_output(run):
    b = building(BUMP, PEEK)
    v = b.VarHandleOp(dtype="float32")
    b.AssignVariableOp(v, 1.0, name="init")
    bumped = b.StatefulPartitionedCall(v, "x", "^init", f="bump", **ONE)
    assert run(b, b.peek(v, bumped), {"x": 2}) == 3


def test_a_call_dies_with_an_argument_that_it_does_not_use(run):
    b = building(SEVEN)
    b.Switch("x", b.feed("p", "bool"))
    b.Merge(b.seven("Switch:1"), "Switch:0")
    assert [run(b, "Merge", {"x": 2, "p": p}) for p in (True, False)] == [7, 2]


def test_a_call_in_a_frame_runs_on_every_trip(run):
    nodes = [const("c", 2), node("add", "AssignAddVariableOp", "v", "c:output:0")]
    b = building(function("f", "v: resource, i: int32", [], *nodes, effects=["add"]))
    v = b.VarHandleOp(dtype="float32")
    b.AssignVariableOp(v, 1.0, name="init")
    b.count_to(b.Identity(4, "^init"), lambda i: b.f(b.inside(v), i))
    assert run(b, b.ReadVariableOp(v, "^counted")) == 9


def test_a_function_with_a_switch_of_its_own_stays_dead_when_its_call_is(run):
    nodes = [node("s", "Switch", "x", "p"), node("m", "Merge", "s:output_true:0", "x", N=2)]
    b = building(function("f", "x: float32, p: bool", ["m:output:0"], *nodes))
    b.Switch(True, b.feed("p", "bool"))
    b.Merge(b.f("x", "Switch:1"), 5.0)
    assert [run(b, "Merge", {"x": 2, "p": p}) for p in (True, False)] == [2, 5]


def test_a_variable_made_in_a_function_is_the_same_for_every_call(run):
    handle = node("v", "VarHandleOp", dtype="float32")
    b = building(
        function(
            "set", "x: float32", [], handle, node("a", "AssignVariableOp", "v:resource:0", "x")
        ),
        function("get", "", ["r:value:0"], handle, node("r", "ReadVariableOp", "v:resource:0")),
    )
    b.set("x")
    assert run(b, b.get("^set"), {"x": 4}) == 4


def test_recursion_ends_by_a_condition_or_at_the_limit(run):
    down = [
        const("one", 1),
        node("less", "Sub", "x", "one:output:0"),
        call("again", "f", "less:z:0"),
    ]
    choose = node("if", "If", "x", "x", then_branch="down", else_branch="seven", **ONE)
    b = building(
        SEVEN,
        function("down", "x: float32", ["again:output:0"], *down),
        function("f", "x: float32", ["if:output:0"], choose),
        function("forever", "x: float32", ["c:output:0"], call("c", "forever", "x")),
    )
    assert run(b, b.f("x"), {"x": 10}) == 7
    with pytest.raises(tp.Error, match="max_call_depth"):
        run(b, b.forever("x"), {"x": 1})


@pytest.mark.parametrize(
    ("add", "message"),
    [
        (lambda b: b.PartitionedCall("x", f="negat", **ONE), "no function 'negat'.*'negate'"),
        (lambda b: b.PartitionedCall("x", "x", f="negate", **ONE), "takes 1 arguments, not 2"),
        (lambda b: b.PartitionedCall("x", f="negate", Tout=["float32"] * 2), "gave 1 results"),
        (lambda b: b.PartitionedCall("x", f="negate"), "'Tout'"),
        (lambda b: b.broken("x"), "function 'broken'.*'nowhere:0' names no node"),
    ],
)
def test_a_faulty_call_says_what_is_wrong(run, add, message):
    b = building(NEGATE, function("broken", "x: float32", ["nowhere:0"]))
    with pytest.raises(tp.Error, match=message):
        run(b, add(b), {"x": 1})


def test_an_optional_carries_tensors_or_nothing(run):
    b = building()
    some, none, types = b.OptionalFromValue("x", 2), b.OptionalNone(), ["float32", "int32"]
    b.OptionalGetValue(some, output_types=types, name="got")
    fetches = ["got:0", "got:1", b.OptionalHasValue(some), b.OptionalHasValue(none)]
    assert run(b, fetches, {"x": 5}) == [5, 2, True, False]
    with pytest.raises(tp.Error, match="has no value"):
        run(b, b.OptionalGetValue(none, output_types=types))


def test_inlining_lets_arithmetic_fuse_across_calls_and_names_nodes_by_their_call():
    b = building(NEGATE, function("outer", "x: float32", ["c:output:0"], call("c", "negate", "x")))
    session = tp.Session(b.graph)
    assert calls_of(session, b.Abs(b.outer("x", name="layer")), {"x": randn(9)}) == ["map"]
    assert session.placement()["layer/c/neg"].op == "Neg"


def test_inlining_stops_before_repeated_calls_fill_memory():
    def doubling(level):
        callee = f"f{level + 1}" if level < 40 else "negate"
        calls = call("a", callee, "x"), call("b", callee, "a:output:0")
        return function(f"f{level}", "x: float32", ["b:output:0"], *calls)

    b = building(NEGATE, *map(doubling, range(41)))
    b.Neg(b.f0("x"))
    inline_calls(b.graph)
    assert 1000 < b.graph.num_nodes < 25_000
