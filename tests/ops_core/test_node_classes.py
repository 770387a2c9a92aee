import tracemalloc

import numpy as np
import pytest
from support.building import Builder, StorageOnly

import tensorplug as tp

CLASSES = {
    "SWITCH": "Switch RefSwitch _SwitchN",
    "MERGE": "Merge RefMerge",
    "ENTER": "Enter RefEnter",
    "EXIT": "Exit RefExit",
    "NEXT_ITERATION": "NextIteration RefNextIteration",
    "LOOP_COND": "LoopCond",
    "CONTROL_TRIGGER": "ControlTrigger",
    "SEND": "_Send",
    "HOST_SEND": "_HostSend",
    "RECV": "_Recv",
    "HOST_RECV": "_HostRecv",
    "CONSTANT": "Const HostConst",
    "VARIABLE": "Variable VariableV2",
    "IDENTITY": "Identity RefIdentity",
    "GET_SESSION_HANDLE": "GetSessionHandle GetSessionHandleV2",
    "GET_SESSION_TENSOR": "GetSessionTensor",
    "DELETE_SESSION_TENSOR": "DeleteSessionTensor",
    "METADATA": "Shape Size Rank",
    "OTHER": "Relu NoOp",
}
UNTAKEN = "branch that was not taken"


@pytest.fixture
def b():
    """A graph in which "fork" sends x to its output 1 if p, and otherwise to its output 0."""
    builder = Builder()
    builder.Switch(builder.feed("x"), builder.feed("p", "bool"), name="fork")
    return builder


@pytest.fixture(params=[True, False], ids=["optimized", "plain"])
def session(b, request):
    with tp.Session(b.graph, optimize=request.param) as opened:
        yield opened


def test_every_class_but_uninitialized_has_its_ops():
    assert {member.name for member in tp.NodeClass} == {*CLASSES, "UNINITIALIZED"}
    graph = tp.Graph()
    for name, ops in CLASSES.items():
        assert {graph.add_node(op, op).node_class for op in ops.split()} == {tp.NodeClass[name]}


def test_switch_feeds_one_output_and_merge_says_which_input_was_live(b, session):
    b.Merge(b.Neg("fork:0"), b.Square("fork:1"), name="join")
    for p, expected in [(True, [9, 1]), (False, [-3, 0]), (True, [9, 1])]:
        assert session.run(["join:0", "join:1"], {"x": 3, "p": p}) == expected
    with pytest.raises(tp.Error, match=rf"'fork:0'.*{UNTAKEN}"):
        session.run("fork:0", {"x": 3, "p": True})
    with pytest.raises(tp.Error, match=r"'fork'.*must be a scalar"):
        session.run("join", {"x": 3, "p": [True, False]})


@pytest.mark.parametrize(("index", "taken"), [(0, 0), (1, 1), (2, 2), (3, 2), (-1, 2)])
def test_switch_n_takes_its_last_output_for_an_index_out_of_range(b, session, index, taken):
    b.graph.add_node("n", "_SwitchN", ["x", b.feed("i", "int32")], {"num_outs": 3})
    b.Merge("n:0", "n:1", "n:2", name="join")
    assert session.run("join:1", {"x": 1, "i": index}) == taken


def test_deadness_follows_control_edges_but_stops_at_merge_and_control_trigger(b, session):
    b.Identity("fork:0", name="dead")
    feeds = {"x": 3, "p": True}
    for killed in (b.Neg("x", "^dead"), b.Merge("dead", "dead"), b.Shape("dead")):
        with pytest.raises(tp.Error, match=UNTAKEN):
            session.run(killed, feeds)
    b.ControlTrigger("^dead", name="trigger")
    survivors = [b.Merge("x", "^dead"), b.Identity("x", "^trigger"), b.Identity("x", "^fork")]
    assert session.run(survivors, feeds) == [3, 3, 3]
    assert session.run("^dead", feeds) is None


def test_a_loop_runs_as_often_as_its_condition_says_and_not_when_dead(b, session):
    b.count_to(b.Cast("fork:1", DstT="int32"))
    assert [session.run("counted", {"x": n, "p": True}) for n in (0, 1, 7)] == [0, 1, 7]
    with pytest.raises(tp.Error, match=UNTAKEN):
        session.run("counted", {"x": 7, "p": False})


def test_a_malformed_loop_is_an_error_that_names_the_node(b, session):
    b.count_to(3)
    for fetch, message in [
        (b.Exit("x", name="stray"), "'stray'.*inside a loop, and is not in one"),
        (b.AddV2("Merge", 1, name="mixed"), "'mixed'.*different frames"),
        ("Merge", "'Merge'.*is inside a loop"),
    ]:
        with pytest.raises(tp.Error, match=message):
            session.run(fetch, {"x": 1})


def test_an_endless_loop_stops_at_its_deadline(b, session):
    b.count_to(2**31 - 1)
    with pytest.raises(tp.Timeout):
        session.run("counted", timeout=0.02)


def test_a_loops_memory_does_not_grow_with_its_trips(b, session):
    b.count_to(b.feed("n", "int32"))
    session.run("counted", {"n": 3})
    peaks = []
    for trips in (20, 1020):
        tracemalloc.start()
        assert session.run("counted", {"n": trips}) == trips
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 8 * 1000


def test_a_chain_far_longer_than_pythons_stack_loads_and_runs(tmp_path):
    b = Builder()
    last = b.feed("x")
    for position in range(9_999):
        last = (b.Neg if position % 3 else b.Identity)(last)
    b.Neg(last)
    b.graph.validate()
    assert b.load(tmp_path)(np.float32([1, 2])).tolist() == [-1, -2]


@pytest.mark.parametrize("kind", ["", "Host"])
def test_recv_gets_what_send_sent_dead_or_alive(b, session, kind):
    channel = {"tensor_name": "t", "send_device": "a", "recv_device": "b"}
    b.graph.add_node("recv", f"_{kind}Recv", attrs=channel)
    with pytest.raises(tp.Error, match=r"'recv'.*one node to send on its channel, and 0 do"):
        session.run("recv")
    b.graph.add_node("send", f"_{kind}Send", ["fork:1"], channel)
    assert session.run("recv", {"x": 3, "p": True}) == 3
    with pytest.raises(tp.Error, match=UNTAKEN):
        session.run("recv", {"x": 3, "p": False})


def test_a_recv_that_its_own_send_waits_for_is_an_error(b, session):
    b.graph.add_node("recv", "_Recv", attrs={"tensor_name": "t"})
    b.graph.add_node("send", "_Send", ["recv"], {"tensor_name": "t"})
    with pytest.raises(tp.Error, match=r"cycle.*'recv'"):
        session.run("recv")


@pytest.mark.parametrize("op", ["GetSessionHandle", "GetSessionHandleV2"])
def test_a_session_keeps_a_tensor_until_it_is_deleted(b, session, op):
    keep, handle = getattr(b, op)("x"), b.feed("handle", "string")
    get, delete = b.GetSessionTensor(handle, dtype="float32"), b.DeleteSessionTensor(handle)
    first, second = (session.run(keep, {"x": x}) for x in (1, 2))
    assert session.run(get, {handle: first}) == 1
    session.run(delete, {handle: first})
    assert session.run(get, {handle: second}) == 2
    for asked, name in [(session, first), (tp.Session(b.graph), second)]:
        with pytest.raises(tp.Error, match="keeps no tensor"):
            asked.run(get, {handle: name})
    with pytest.raises(tp.Error, match="is float32, and not int32"):
        session.run(b.GetSessionTensor(handle, dtype="int32"), {handle: second})


@pytest.mark.parametrize("optimize", [True, False])
def test_metadata_never_reads_the_tensor(b, optimize):
    sizes_read = []

    class Watched(StorageOnly):
        def read_sync(self, data_id):
            sizes_read.append(self.data.get(data_id).size)
            return super().read_sync(data_id)

    session = tp.Session(b.graph, Watched(), optimize=optimize)
    fetches = [b.Shape("fork:1"), b.Size("x"), b.Rank("x")]
    shape, size, rank = session.run(fetches, {"x": np.ones((20, 30)), "p": True})
    assert (shape.tolist(), size, rank) == ([20, 30], 600, 2)
    assert max(sizes_read) == 2
