"""Several processes on loopback: they train as one does, and each fault ends all with its cause."""

import json
import os
import select
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import tsallis_sparse as ts
from tsallis_sparse.cli.hosts import Hosts
from tsallis_sparse.cli.supervisor import bind_address
from tsallis_sparse.engine import joining

SMALL = ["--nodes", "3001", "--eta", "0.3"]
ENDLESS = [*SMALL, "--steps", 1_000_000]
LAUNCH = """
import sys
from tsallis_sparse.cli import display, hosts, main, supervisor
display._LOG_SECONDS, hosts.SILENCE_SECONDS = 0, 8
{change}
sys.exit(main())
"""
# In the child that trains, since the supervisor imports no JAX.
SHORT_SCANS = """
import os
def shorten():
    from tsallis_sparse.engine import loop
    loop._NODE_STEPS_A_SCAN = 0
os.register_at_fork(after_in_child=shorten)
"""
HALT_AT_A_CHECKPOINT = """
import time
from tsallis_sparse.engine import checkpoint
save, checkpoint._SECONDS = checkpoint.Checkpoint._save, 0
def save_and_halt(self):
    save(self)
    time.sleep(600 if "0/loss" in self._arrays else 0)
checkpoint.Checkpoint._save = save_and_halt
"""


@pytest.fixture
def launch():
    """`launch(flags of process 0, of process 1, ...)`. None stands for one that never starts."""
    processes = []

    def launch(*flags, shards=None, change="", change_first=""):
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        shared = ["train", "--json", "--device", "cpu", "--coordinator", address]
        shared += ["--processes", len(flags), "--shards", shards or len(flags)]
        first = len(processes)
        for index, own in enumerate(flags):
            code = LAUNCH.format(change=change + ("" if index else change_first))
            if own is not None:
                arguments = [sys.executable, "-c", code, *shared, "--process-id", index, *own]
                pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
                processes.append(subprocess.Popen(list(map(str, arguments)), text=True, **pipes))
        return processes[first:]

    yield launch
    for process in processes:
        process.kill()
        process.communicate()


def record_of(processes):
    (printed, errors), *others = (process.communicate(timeout=120) for process in processes)
    assert [process.returncode for process in processes] == [0] * len(processes), errors
    assert all(own == "" for own, _ in others)
    return json.loads(printed)


def assert_all_end_with(cause, processes, status):
    for process in processes:
        printed, errors = process.communicate(timeout=60)
        (line,) = [line for line in errors.splitlines() if not line.startswith("step ")]
        assert line.startswith("error: ") and cause in line
        assert (process.returncode, printed) == (status, "")


def assert_same_results(split, whole, folder):
    for name in ("edges", "train_labels", "val_labels", "test_nodes", "changed_share", "best_step"):
        assert split[name] == whole[name]
    for name in ("final_loss", "final_q", "test_accuracy"):
        assert split[name] == pytest.approx(whole[name], rel=1e-3)
    for name, order in (("predictions", "id"), ("suspects", "id"), ("classes", "class")):
        ours, theirs = (pd.read_csv(folder / side / f"{name}.csv") for side in ("split", "whole"))
        assert ours.iloc[:, 0].equals(theirs.iloc[:, 0])
        ours, theirs = (
            table.drop(columns="rank", errors="ignore").sort_values(order, ignore_index=True)
            for table in (ours, theirs)
        )
        pd.testing.assert_frame_equal(ours, theirs, atol=3e-4)
    assert pd.read_csv(folder / "split/suspects.csv").suspicion.is_monotonic_decreasing


@pytest.mark.parametrize(
    ("flags", "shards"),
    [
        ("--method refined --noise instance --split 20%/10% --standardize", 4),
        ("--method adaptive-q --layers 3 --dropout 0.5 --degree-exponent 2.5", 2),
    ],
)
def test_a_generated_graph_trains_as_in_one_process(launch, command, tmp_path, flags, shards):
    flags = [*SMALL, "--steps", 8, *flags.split()]
    processes = launch([*flags, "--out", tmp_path / "split"], flags, shards=shards)
    whole = json.loads(command("train", "--json", *flags, "--out", tmp_path / "whole")[1])
    assert_same_results(record_of(processes), whole, tmp_path)


@pytest.fixture
def archive(tmp_path):
    """Weighted edges, and wide sparse features."""

    def archive(name, seed=0):
        data, random = ts.sbm(500, seed=seed), np.random.default_rng(0)
        edges = sp.triu(data.adjacency, format="coo")
        x = random.random((500, 80)) < 0.03 + 0.1 * (np.arange(80) % 4 == data.labels[:, None])
        arrays = {"edge_index": [edges.row, edges.col], "x": x.astype("f4"), "y": data.labels}
        np.savez(tmp_path / name, **arrays, edge_weight=random.uniform(0.5, 2, edges.nnz))
        return tmp_path / name

    return archive


@pytest.mark.parametrize("flags", ["--method forward", "--method learned-q --preset kipf"])
def test_a_loaded_graph_does_too_and_its_model_predicts(launch, command, archive, tmp_path, flags):
    flags = ["--steps", 6, "--eta", 0.2, *flags.split()]
    out = "--out", tmp_path / "split"
    processes = launch(*([*flags, *out, "--graph", archive(name)] for name in ("a.npz", "b.npz")))
    flags += ["--graph", tmp_path / "a.npz", "--out", tmp_path / "whole"]
    whole = json.loads(command("train", "--json", *flags)[1])
    assert_same_results(record_of(processes), whole, tmp_path)
    data = ts.load(tmp_path / "a.npz")
    models = (ts.load_model(tmp_path / side / "model.npz") for side in ("split", "whole"))
    assert np.allclose(*(model.predict(data) for model in models), atol=1e-4)


@pytest.mark.parametrize(
    ("victim", "number", "cause", "status"),
    [
        (0, signal.SIGKILL, "process 0 ended without a word", 1),
        (1, signal.SIGTERM, "process 1 was stopped by SIGTERM", 143),
        (1, signal.SIGSTOP, "process 0 heard nothing from process 1", 1),
    ],
)
def test_a_signal_ends_every_process(launch, victim, number, cause, status):
    processes = launch(ENDLESS, ENDLESS, change=SHORT_SCANS)
    assert processes[victim].stderr.readline().startswith("step ")
    processes[victim].send_signal(number)
    assert_all_end_with(cause, [processes[1 - victim]], status)
    if number == signal.SIGTERM:
        assert processes[victim].wait(timeout=60) == status


def test_a_process_that_never_joins_is_named(launch):
    impatient = ["--join-timeout", 1]
    assert_all_end_with("process 1, 2 did not join within 1 s", launch(impatient, None, None), 1)
    assert_all_end_with("process 0 did not answer at 127.0.0.1:", launch(None, impatient), 1)


def test_disagreements_are_named(launch, archive):
    other_version = launch([], [], change_first="supervisor.find_version = lambda: '9'")
    assert_all_end_with("disagree in version: process 0 has 9", other_version, 2)
    other_seed = launch(["--seed", 3], ["--seed", 4])
    assert_all_end_with("in seed: process 0 has 3, and process 1 has 4", other_seed, 2)
    other_graph = launch(["--graph", archive("a.npz")], ["--graph", archive("b.npz", seed=1)])
    assert_all_end_with("disagree in the graph's contents", other_graph, 2)


def test_one_process_s_refusal_reaches_the_others(launch, tmp_path):
    assert_all_end_with("process 1: ", launch([], ["--graph", tmp_path / "absent.npz"]), 2)


def test_a_run_that_diverges_still_prints_its_record(launch):
    flags = [*SMALL, "--steps", 5, "--method", "shannon", "--learning-rate", 1e30]
    (printed, _), (_, errors) = (
        process.communicate(timeout=120) for process in launch(flags, flags)
    )
    assert json.loads(printed)["status"] == "diverged" and "training diverged" in errors


def test_a_killed_run_resumes_to_the_same_bits(launch, tmp_path):
    def run(folder, **changes):
        flags = [*SMALL, "--steps", 30, "--preset", "noisygl", "--out", tmp_path / folder]
        return launch(flags, flags, change=SHORT_SCANS, **changes)

    processes = run("resumed", change_first=HALT_AT_A_CHECKPOINT)
    while not any("0/loss" in np.load(f) for f in tmp_path.glob("resumed/checkpoint-*.npz")):
        assert processes[0].poll() is None
        time.sleep(0.01)
    processes[1].kill()
    assert processes[0].wait(timeout=60) == 1
    again = run("resumed")
    assert again[0].stderr.readline().startswith("resuming after step 10,")
    record_of(again), record_of(run("straight"))
    resumed, straight = (np.load(tmp_path / side / "model.npz") for side in ("resumed", "straight"))
    assert all(np.array_equal(resumed[name], straight[name]) for name in straight)
    assert not list(tmp_path.glob("resumed/checkpoint-*"))


def test_a_coordinator_with_a_name_listens_beyond_loopback(monkeypatch):
    assert bind_address("first-host.invalid:8476") == "[::]:8476"
    for address in ("localhost:8476", "127.0.0.1:8476", "[::1]:8476"):
        assert bind_address(address) == address
    monkeypatch.setenv("JAX_COORDINATOR_BIND_ADDRESS", "127.0.0.2:8476")
    assert bind_address("127.0.0.1:8476") == "127.0.0.2:8476"


def test_processes_join_past_a_proxy(launch, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        for name in ("grpc_proxy", "https_proxy", "http_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{silent.getsockname()[1]}")
        for name in ("no_grpc_proxy", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        errors = launch(["--steps", 1])[0].communicate(timeout=120)[1]
        assert not select.select([silent], [], [], 0)[0]
    assert "error" not in errors and "proxy" not in errors


def test_processes_that_see_the_same_gpus_are_ranked_in_turn(monkeypatch):
    seen = [("a", "0,1"), ("b", "0,1"), ("a", "0,1"), ("a", "2"), ("b", "0,1"), ("a", "0,1")]
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    everyone = []
    for index, (host, visible) in enumerate(seen):
        monkeypatch.setattr(socket, "gethostname", lambda host=host: host)
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        everyone.append(Hosts(index, len(seen)))
    with ThreadPoolExecutor(len(seen)) as pool:
        places = list(pool.map(lambda hosts: hosts.meet(address, address, {}, 30), everyone))
    for hosts in everyone:
        hosts.close()
    assert [place.local_rank for place in places] == [0, 0, 1, 0, 1, 2]


@pytest.fixture
def join(monkeypatch):
    """Joins as one of two processes, without JAX. It returns what JAX would have been told."""
    told = {}
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(jax.config, "update", told.__setitem__)
    monkeypatch.setattr(jax.distributed, "initialize", lambda *_, **options: told.update(options))
    monkeypatch.setattr(joining, "start_gloo", lambda address: told.update(gloo=address))

    def join(shards=2, local_rank=0):
        joining.join("localhost:8476", "localhost:8476", "127.0.0.1", 2, 1, shards, local_rank)
        return told

    return join


@pytest.mark.parametrize(
    ("variables", "shards", "gpus"),
    [
        ({}, 2, [1]),
        ({"CUDA_VISIBLE_DEVICES": "4,5,6,7"}, 4, [2, 3]),
        ({"CUDA_VISIBLE_DEVICES": "0"}, 2, [0]),  # As Slurm shows a task that it confines.
        ({"JAX_LOCAL_DEVICE_IDS": "3"}, 2, None),
    ],
)
def test_the_second_process_of_a_host_takes_its_own_gpus(join, variables, shards, gpus):
    os.environ.update(variables)
    assert join(shards, local_rank=1)["local_device_ids"] == gpus


def test_a_refused_scheduling_policy_does_not_stop_a_join(join, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "sched_setscheduler", refuse, raising=False)
    assert join()["gloo"] == "127.0.0.1"
