"""Limits on memory, the estimate held against them, and what a process keeps or cannot do."""

import gc
import hashlib
import re
import subprocess
import sys
import tracemalloc
from functools import lru_cache

import jax
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import softmax

import tsallis_sparse as ts
from tsallis_sparse._util import memory
from tsallis_sparse.data.normalized import Normalized
from tsallis_sparse.data.sbm import BlockModel
from tsallis_sparse.engine import step
from tsallis_sparse.engine.network import Network
from tsallis_sparse.engine.predictors import Inputs
from tsallis_sparse.resolving import resolve
from tsallis_sparse.study.sources import Generated

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def in_child(program):
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, timeout=300, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def traced_peak(function):
    tracemalloc.start()
    try:
        return function(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def v1(limit, used, cached=0):
    stat = f"inactive_file 1\ntotal_active_file {cached}\ntotal_inactive_file {cached}\n"
    return {"memory.limit_in_bytes": limit, "memory.usage_in_bytes": used, "memory.stat": stat}


def v2(limit, used, cached=0):
    stat = f"file {used}\nshmem 7\nactive_file {cached}\ninactive_file {cached}\n"
    return {"memory.max": limit, "memory.current": used, "memory.stat": stat}


@on_linux
@pytest.mark.parametrize(
    ("kind", "own", "root", "groups", "left"),
    [
        pytest.param("cgroup2", "0::/", "/", {".": v2(900, 300, 50)}, 700, id="container"),
        pytest.param(
            "cgroup2",
            "0::/job/step/task",
            "/",
            {"job": v2(900, 800), "job/step": v2(500, 100), "job/step/task": v2("max", 100)},
            100,
            id="a parent that others have filled",
        ),
        pytest.param(
            "cgroup",
            "5:cpu,cpuacct:/other\n4:memory:/slurm/job\n0::/",
            "/",
            {".": v1(2**63 - 4096, 5000), "slurm/job": v1(900, 300, 50), "other": v1(1, 0)},
            700,
            id="version 1",
        ),
        pytest.param(
            "cgroup",
            "4:memory:/docker/abc/inner",
            "/docker/abc",
            {".": v1(900, 300), "inner": v1(400, 300)},
            100,
            id="a mounted part of the tree",
        ),
        pytest.param("cgroup2", "0::/a", "/", {"a": v2(900, 950)}, 0, id="over its limit"),
        pytest.param("cgroup2", "0::/a", "/", {"a": v2("max", 5), "b": v2(9, 5)}, None, id="none"),
    ],
)
def test_control_groups(tmp_path, monkeypatch, kind, own, root, groups, left):
    for group, files in groups.items():
        (folder := tmp_path / "tree" / group).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (folder / name).write_text(f"{content}".strip() + "\n")
    (tmp_path / "cgroup").write_text(own + "\n")
    (tmp_path / "mountinfo").write_text(
        "23 1 8:1 / / rw - ext4 /dev/sda rw\n"
        f"36 23 0:33 {root} {tmp_path / 'tree'} rw shared:9 - {kind} {kind} rw\n"
    )
    monkeypatch.setattr(memory, "_PROCESS", tmp_path)
    assert memory.available_bytes() > 1e6 if left is None else memory.available_bytes() == left


@on_linux
def test_ulimits_and_forks():
    """One child for both, because importing is most of the cost."""
    lines = in_child("""
import multiprocessing, resource, psutil, tsallis_sparse as ts

def attempt(name):
    try:
        getattr(ts, name)(data.adjacency if name == "propagator" else data)
    except RuntimeError as error:
        return str(error)
    return "ran"

def in_fork(*names):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(*pool.map_async(attempt, names).get(120), sep="\\n")

data = ts.sbm(50)
for kind, field in (resource.RLIMIT_AS, "vms"), (resource.RLIMIT_DATA, "data"):
    before = resource.getrlimit(kind)
    resource.setrlimit(kind, (getattr(psutil.Process().memory_info(), field) + 10**8, before[1]))
    try:
        ts.sbm(10**7)
    except ValueError as error:
        print(error)
    resource.setrlimit(kind, before)
in_fork("fit")
print(attempt("propagator"))
in_fork("fit", "prepare", "propagator")
print(attempt("propagator"))
""")
    assert all(re.search(r" \d{2,3}\.\d MB is available$", line) for line in lines[:2])
    assert lines[2] == lines[3] == lines[7] == "ran"
    assert all('get_context("spawn")' in line for line in lines[4:7])


@pytest.mark.parametrize(
    ("graph", "settings"),
    [
        ({}, {"hidden": 256, "layers": 3}),
        ({"classes": 64}, {"backend": "segment", "train_count": 300}),
        ({"features": 50}, {"preset": "kipf"}),
    ],
)
def test_the_step_s_estimate_is_near_xla_s_count(native, graph, settings):
    settings = settings | {"method": "learned-q"}
    estimate = Generated(BlockModel(4000, **graph)).footprint(resolve(settings)).step_bytes()
    chosen = {name: value for name, value in settings.items() if name != "train_count"}
    data = ts.sbm(4000, train_count=settings.get("train_count"), **graph)
    assert estimate == pytest.approx(ts.fit(data, steps=2, **chosen).step_bytes, rel=0.3)


def test_a_wide_layer_is_predicted_in_chunks(monkeypatch):
    monkeypatch.setattr("tsallis_sparse._util.threads.usable_cores", lambda: 2)
    data, random = ts.sbm(10_000), np.random.default_rng(0)
    w1, w2 = (random.standard_normal(shape, np.float32) / 20 for shape in ((4, 3000), (3000, 4)))
    network = Network((w1, w2), (np.zeros(3000, "f4"), np.zeros(4, "f4")), False)
    inputs = Inputs(Normalized(data.adjacency), data.features, np.empty(0))
    found, peak = traced_peak(lambda: network.probabilities(inputs))
    assert peak < 4 * 10_000 * 3000  # One whole hidden layer; two were held.
    looped = data.adjacency + sp.eye_array(10_000)
    scale = sp.diags_array(looped.sum(axis=1) ** -0.5)
    a_hat = (scale @ looped @ scale).tocsr()
    logits = a_hat[-20:]
    near = np.unique(logits.indices)
    logits = logits[:, near] @ (np.maximum(a_hat[near] @ data.features @ w1, 0) @ w2)
    assert found[-20:] == pytest.approx(softmax(logits, axis=1), abs=1e-5)


@pytest.mark.parametrize(
    ("settings", "digest"),
    [
        ({"nodes": 1200, "degree": 600}, "1ea82afd4ac849b9"),
        ({"nodes": 2000, "features": 2001}, "1e42b39c180123e8"),
    ],
)
def test_drawing_in_batches_keeps_the_graph(settings, digest):
    """The digests are of graphs that were drawn at once, in 100 MB or more."""
    data, peak = traced_peak(lambda: ts.sbm(**settings))
    parts = data.adjacency.indptr, data.adjacency.indices, np.round(data.features[::97] * 100)
    joined = b"".join(part.astype("<i8").tobytes() for part in parts)
    assert hashlib.sha256(joined).hexdigest()[:16] == digest
    assert peak < 40e6


def test_dropped_programs_are_freed(monkeypatch):
    """`forward` compiles a new one for each seed, and a live program holds memory mappings."""
    assert step._compiled.cache_info().maxsize is not None
    monkeypatch.setattr(step, "_compiled", lru_cache(2)(step._compiled.__wrapped__))
    data, alive = ts.sbm(60), []
    for seed in range(3):
        ts.fit(data, "forward", steps=1, layers=1, seed=seed)
        gc.collect()
        alive.append(len(jax.devices()[0].client.live_executables()))
    assert alive[2] <= alive[1] <= alive[0]
