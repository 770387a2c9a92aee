import json
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.building import Builder, randn

import tensorplug as tp
from tensorplug import tools

W = randn(4, 3)


def write_inputs(count):
    Path("in/deep").mkdir(parents=True)
    inputs = {f"{'deep/' * (i % 2)}{i}.npy": randn(1, 4, seed=i) for i in range(count)}
    for name, array in inputs.items():
        np.save(f"in/{name}", array)
    return inputs


def assert_outputs(inputs, expected):
    found = {
        path.relative_to("out").as_posix() for path in Path("out").rglob("*") if path.is_file()
    }
    assert found == {"batch.json", *(f"{name}.npz" for name in inputs)}
    for name, array in inputs.items():
        np.testing.assert_allclose(np.load(f"out/{name}.npz")["y"], expected(array), atol=1e-5)


@pytest.fixture
def dense(save):
    b = Builder()
    b.MatMul(b.feed("x", shape=[None, 4]), W, name="y")
    return save(b)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A real scheduler and two workers on loopback. Gives the address and the workers."""
    from distributed import Client

    folder, started = tmp_path_factory.mktemp("cluster"), []

    def start(*words):
        common = ["--host", "127.0.0.1", "--scheduler-file", "scheduler.json", "--no-dashboard"]
        command = [sys.executable, "-m", "dask", *words, *common]
        command += ["--dashboard-address", "127.0.0.1:0"]
        started.append(subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL))
        return started[-1]

    try:
        start("scheduler", "--port", "0")
        workers = [start("worker", "--no-nanny", "--nthreads", "1") for _ in range(2)]
        with Client(scheduler_file=folder / "scheduler.json", timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
            address = client.scheduler.address
        yield address, workers
    finally:
        for process in started:
            process.kill()
            process.wait()


def test_a_bad_input_is_recorded_and_a_rerun_resumes(cli, dense):
    inputs = write_inputs(5)
    Path("in/bad.npy").write_text("junk")
    result = cli("batch", dense, "in", "-o", "out", "--workers", 1, "--json", status=1)
    assert json.loads(result.stdout)["written"] == sorted(inputs)
    assert "numpy" in json.loads(Path("out/batch.json").read_text())["failed"]["bad.npy"]
    assert_outputs(inputs, lambda x: x @ W)
    os.remove("in/bad.npy")
    assert "0 written to out, 5 already there" in cli("batch", dense, "in", "-o", "out").stdout


def test_only_missing_or_outdated_outputs_are_made_again(dense, cluster):
    inputs = write_inputs(4)
    tools.batch(dense, "in/**/*.npy", "out", scheduler=cluster[0])
    os.remove("out/0.npy.npz")
    os.utime("out/2.npy.npz", (0, 0))
    assert tools.batch(dense, "in", "out", scheduler=cluster[0]).written == ["0.npy", "2.npy"]
    assert_outputs(inputs, lambda x: x @ W)


def test_the_results_of_another_model_are_not_mixed_in(dense, echo, cluster):
    inputs = write_inputs(2)
    tools.batch(dense, "in", "out", scheduler=cluster[0])
    with pytest.raises(tp.Error, match="another model"):
        tools.batch(echo(), "in", "out", scheduler=cluster[0])
    tools.batch("model.pb", "in", "out", scheduler=cluster[0], overwrite=True)
    assert_outputs(inputs, lambda x: x)


def test_rows_that_affect_each_other_are_not_run_together(save, cluster):
    b = Builder()
    b.Cumsum(b.feed("x", shape=[None, 4]), 0, name="y")
    inputs = write_inputs(12)
    tools.batch(save(b), "in", "out", scheduler=cluster[0], size=3)
    assert_outputs(inputs, lambda x: x)


def test_independent_rows_are_run_together_once_that_is_proved(save, cluster):
    b = Builder()
    x = b.feed("x", shape=[None, 4])
    # The size of the batch shows in the output, but by less than rounding might.
    b.AddV2(x, b.Mul(b.Cast(b.Size(x), DstT="float32"), 1e-6), name="y")
    inputs = write_inputs(18)
    tools.batch(save(b), "in", "out", scheduler=cluster[0], size=3)
    sizes = [np.mean(np.load(f"out/{name}.npz")["y"] - x) * 1e6 for name, x in inputs.items()]
    assert set(np.rint(sizes)) == {4, 12}


def test_state_does_not_leak_from_one_input_to_the_next(cluster):
    b = Builder()
    total = b.VariableV2(dtype="float32", shape=[1, 4])
    b.Assign(total, np.ones((1, 4), np.float32), name="init")
    b.Identity(b.AssignAdd(total, b.feed("x", shape=[None, 4])), name="y")
    model, inputs = b.load(Path()), write_inputs(9)
    model.run(targets="init")
    tools.batch(model, "in", "out", outputs="y", scheduler=cluster[0])
    assert_outputs(inputs, lambda x: x + 1)


def test_a_table_does_not_leak_either(save, cluster):
    b = Builder()
    table = b.MutableHashTableV2(key_dtype="int64", value_dtype="float32")
    key = b.const(np.int64(0))
    seen = b.LookupTableFindV2(table, key, 0.0)
    insert = b.LookupTableInsertV2(table, key, 1.0, f"^{seen.name}")
    b.AddV2(b.feed("x"), seen, f"^{insert.name}", name="y")
    inputs = write_inputs(4)
    tools.batch(save(b), "in", "out", scheduler=cluster[0])
    assert_outputs(inputs, lambda x: x)


def test_workers_need_none_of_the_models_files(models, cluster):
    shutil.copytree(models / "tf2", "tf2")
    model = tp.load("tf2")
    shutil.rmtree("tf2")
    Path("word.txt").write_text("two\n")
    tools.batch(model, "word.txt", "out", signature="look_up", suffix="json", scheduler=cluster[0])
    assert json.loads(Path("out/word.txt.json").read_text()) == {"ids": [2]}


def test_a_model_maps_over_a_dask_array(dense):
    import dask.array

    x, model = randn(8, 4), pickle.loads(pickle.dumps(tp.load(dense)))
    y = dask.array.from_array(x, (2, 4)).map_blocks(model, chunks=(2, 3), dtype=np.float32)
    np.testing.assert_allclose(y.compute(), x @ W, atol=1e-5)


def test_mistakes_are_explained(cli, dense):
    write_inputs(1)
    assert "No input files" in cli("batch", dense, "in/*.png", "-o", "out", status=1).stderr
    assert "of their own" in cli("batch", dense, "in", "-o", "in", status=1).stderr


def test_every_output_is_there_once_though_a_worker_is_killed_midway(dense, cluster):
    (address, workers), inputs = cluster, write_inputs(120)

    def kill_one(done, total):
        if done == 30:
            workers[0].kill()

    report = tools.batch(dense, "in", "out", scheduler=address, size=2, progress=kill_one)
    assert workers[0].wait(30) != 0
    assert report.written == sorted(inputs) and not report.failed
    assert_outputs(inputs, lambda x: x @ W)
