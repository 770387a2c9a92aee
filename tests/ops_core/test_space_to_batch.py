"""The pass that makes one dilated convolution of three or five nodes."""

import numpy as np
import pytest
from support.building import Builder, calls_of, randn

import tensorplug as tp
from tensorplug_ops_core.passes.space_to_batch import space_to_batch

X, W = randn(2, 7, 8, 3), randn(3, 2, 3, 2)
PADS, CROPS = [[2, 3], [1, 3]], [[0, 1], [0, 1]]


def dilated(pads=PADS, crops=CROPS, op="Conv2D", block=(2, 3), unit_axis=None, w=W, **attrs):
    b = Builder()
    pads = pads(b) if callable(pads) else np.int32(pads)
    y = b.SpaceToBatchND(b.feed("x"), np.int32(block), pads, name="spread")
    y = y if unit_axis is None else b.ExpandDims(y, unit_axis)
    y = getattr(b, op)(y, w, name="conv", **{"strides": [1] * 4, "padding": "VALID", **attrs})
    y = y if unit_axis is None else b.Squeeze(y, squeeze_dims=[unit_axis])
    b.Relu(b.BatchToSpaceND(y, np.int32(block), np.int32(crops), name="joined"), name="y")
    return b


def is_rewritten(b, feeds):
    """Run the pass, having seen that it changes no number."""
    before = tp.Session(b.graph, optimize=False).run("y", feeds)
    space_to_batch(b.graph)
    b.graph.validate()
    after = tp.Session(b.graph, optimize=False).run("y", feeds)
    assert before.size and after.shape == before.shape
    np.testing.assert_allclose(after, before, atol=1e-5)
    return b.graph.find_node("joined").op != "BatchToSpaceND"


@pytest.mark.parametrize("op", ["Conv2D", "DepthwiseConv2dNative"])
@pytest.mark.parametrize("crops", [CROPS, [[0, 0], [0, 0]], [[3, 4], [2, 1]]])
def test_any_crops_give_the_same_numbers(op, crops):
    assert is_rewritten(dilated(crops=crops, op=op), {"x": X})


def test_a_block_may_cover_only_the_rows():
    assert is_rewritten(dilated(PADS[:1], CROPS[:1], block=[2]), {"x": X})


@pytest.mark.parametrize("axis", [1, -3, 2])
def test_a_one_dimensional_convolution_is_found_between_its_reshapes(axis):
    b = dilated(
        [[4, 1]], [[0, 1]], block=[4], unit_axis=axis, w=np.expand_dims(W[0], int(axis == 2))
    )
    assert is_rewritten(b, {"x": X[:, :, 0]})


def test_paddings_need_not_be_constant():
    b = dilated(pads=lambda b: b.feed("pads", "int32"))
    assert is_rewritten(b, {"x": X, "pads": np.int32(PADS)})


@pytest.mark.parametrize("attrs", [{"padding": "SAME"}, {"strides": [1, 2, 2, 1]}])
def test_a_convolution_that_pads_or_strides_is_left(attrs):
    assert not is_rewritten(dilated(**attrs), {"x": X})


@pytest.mark.parametrize("name", ["spread", "conv"])
def test_a_chain_is_left_if_something_waits_for_a_part_of_it(name):
    b = dilated()
    b.NoOp(f"^{name}")
    assert not is_rewritten(b, {"x": X})


def test_control_edges_move_to_the_new_node():
    b = dilated()
    earlier, later = b.NoOp(), b.NoOp("^joined")
    b.graph.add_control_edge(earlier, b.graph.find_node("conv"))
    assert is_rewritten(b, {"x": X})
    joined = b.graph.find_node("joined")
    assert (joined.control_inputs, later.control_inputs) == ([earlier], [joined])


@pytest.mark.parametrize("name", ["spread", "conv", "joined"])
def test_a_fetched_part_of_the_chain_keeps_its_value(name):
    graph = dilated().graph
    plain, rewritten = (
        tp.Session(graph, optimize=optimize).run([name, "y"], {"x": X})
        for optimize in (False, True)
    )
    for got, expected in zip(rewritten, plain, strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-5)


def test_a_session_moves_no_data_around_the_convolution():
    calls = calls_of(tp.Session(dilated().graph), "y", {"x": X})
    assert "conv" in calls and not {"pad", "view"} & set(calls)


def test_a_size_that_does_not_fill_the_blocks_is_still_an_error():
    with pytest.raises(tp.Error, match="multiple of the block 2"):
        tp.Session(dilated().graph).run("y", {"x": X[:, 1:]})
