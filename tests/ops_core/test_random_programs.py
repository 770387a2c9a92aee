"""Set RANDOM_PROGRAMS=1000:4000 to try other seeds."""

import os

import numpy as np
import pytest
from support.building import StorageOnly
from support.random_programs import Program, calls

import tensorplug as tp

SEEDS = range(*map(int, os.environ.get("RANDOM_PROGRAMS", "0:45").split(":")))


def scatter_over_devices(graph, seed):
    rng = np.random.default_rng(seed)
    for node in graph.op_nodes():
        node.requested_device = str(rng.choice(["/cpu:0", "/gpu:0"]))
    return {"/device:CPU:0": "cpu", "/device:GPU:0": StorageOnly()}


@pytest.mark.oracle
@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_program_gives_tensorflows_answers_however_it_is_planned(seed, tmp_path):
    import tensorflow.compat.v1 as tf

    program = Program(tf, seed)
    (tmp_path / "graph.pb").write_bytes(program.graph.as_graph_def().SerializeToString())
    graph = tp.read_graph(tmp_path / "graph.pb")
    devices = scatter_over_devices(graph, seed)
    config = tf.ConfigProto(inter_op_parallelism_threads=1, intra_op_parallelism_threads=1)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with (
        tf.Session(graph=program.graph, config=config) as oracle,
        tp.Session(graph, optimize=False) as plain,
        tp.Session(graph) as optimized,
        tp.Session(graph, devices=devices, fallback="ignore") as split,
    ):
        for call in calls(program, seed):
            expected, *answers = (s.run(*call) or [] for s in (oracle, plain, optimized, split))
            for want, unoptimized, *others in zip(expected, *answers, strict=True):
                assert unoptimized.dtype == want.dtype
                np.testing.assert_allclose(unoptimized, want, rtol=1e-4, atol=1e-5)
                for other in others:
                    assert other.dtype == want.dtype
                    np.testing.assert_allclose(other, unoptimized, rtol=1e-5, atol=1e-6)
