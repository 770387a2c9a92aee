"""The suite catches faulty backends, and says how small an input shows the fault."""

import gc

import pytest
from support import faulty_kernels, faulty_storage

import tensorplug as tp
from tensorplug.conformance import plugged, shrinking
from tensorplug.conformance.checks import Status
from tensorplug.conformance.expectations import matches
from tensorplug.conformance.graph_checks import plugin_cases
from tensorplug.conformance.suite import checks_for, run_check
from tensorplug.primitives import PRIMITIVES, SCALAR_FUNCTIONS

PATTERNS = {
    name: fault[-1] for name, fault in (faulty_storage.FAULTS | faulty_kernels.FAULTS).items()
}


@pytest.fixture(autouse=True)
def faulty_plugins(monkeypatch):
    monkeypatch.setattr(shrinking.Budget, "failures", 30)
    gc.freeze()  # as the suite's own process does, or each check for leaks walks all of pytest
    with plugged(faulty_storage, faulty_kernels):
        yield
    gc.unfreeze()


def results(backend_name, pattern):
    backend = tp.get_backend(backend_name)
    for name, check in checks_for(backend_name, [pattern.partition("/")[0]]).items():
        if matches(name, pattern):
            yield run_check(check, backend)


def first_failure(backend_name, pattern):
    return next((r for r in results(backend_name, pattern) if r.status is Status.FAILED), None)


@pytest.mark.parametrize("name", PATTERNS)
def test_a_faulty_backend_is_caught(name):
    shrinking.Budget.failures = 0
    failure = first_failure(name, PATTERNS[name])
    assert failure is not None
    assert "(faulty_" not in failure.detail, "it must be a wrong answer, not an exception"


def test_kernels_that_are_the_references_pass_as_the_backends_own():
    found = {result.name: result for result in results("sound", "primitives")}
    assert [r for r in found.values() if r.status not in (Status.OWN, Status.HOST)] == []
    assert found["primitives/conv/epilogue/bias/depthwise"].status is Status.OWN
    assert found["primitives/view/string"].status is Status.HOST


def test_every_primitive_and_scalar_function_is_tried():
    names = [name.split("/") for name in checks_for("sound", ["primitives"])]
    assert {name[1] for name in names} == set(PRIMITIVES)
    assert {name[2] for name in names if name[1] == "map"} >= {*SCALAR_FUNCTIONS, "cast"}


def test_the_graphs_have_every_node_class():
    graphs = [case.graph() for case in plugin_cases() if case.level == "graphs"]
    classes = {node.node_class for graph in graphs for node in graph.op_nodes()}
    assert classes >= set(tp.NodeClass) - {tp.NodeClass.UNINITIALIZED}


def test_a_stored_array_shrinks_to_the_first_size_that_fails():
    detail = first_failure("Above256", "storage/shapes/float32/large").detail
    assert "Smallest failing input:\n  float32[257] " in detail


def test_a_product_shrinks_along_each_axis():
    detail = first_failure("inner_size_above_256", "primitives/matmul/1x1280x1001/fed").detail
    assert "x0 = float32[1, 257] " in detail
    assert "x1 = float32[257, 1] " in detail


def test_shrinking_keeps_the_value_that_fails():
    detail = first_failure("halves_round_up", "primitives/map/rint/float32").detail
    assert "map(expr=rint(x0))\n  x0 = float32[1] [" in detail
    assert detail.endswith(".5]")


def test_a_backend_that_corrupts_its_data_fails_ops_and_graphs_too():
    assert "Failing input:" in first_failure("ThroughHalf", "ops/sources/Snapshot").detail
    assert first_failure("ThroughHalf", "graphs/models/perceptron")
