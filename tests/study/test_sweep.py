import json
import signal
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial
from importlib import import_module

import jax.numpy as jnp
import numpy as np
import optax
import pytest

import tsallis_sparse as ts
from tsallis_sparse.data import splits
from tsallis_sparse.data.sbm import BlockModel
from tsallis_sparse.report.summary import run_table, summarize
from tsallis_sparse.study.sources import Generated
from tsallis_sparse.study.store import Store, read_records
from tsallis_sparse.study.sweep import grid, run_all

SMALL = {"nodes": 100, "eta": [0, 0.4], "seeds": 2, "steps": 5}
FLAGS = ["sweep", "--nodes", "100", "--steps", "5", "--method", "shannon", "--no-report"]


def outcomes(records):
    return sorted((r["key"], r["test_accuracy"], r["final_loss"], r["final_q"]) for r in records)


def start(folder, prelude="pass"):
    script = "import resource, signal, tsallis_sparse.cli, tsallis_sparse.study.store"
    script += f"; {prelude}; exit(tsallis_sparse.cli.main())"
    arguments = [sys.executable, "-c", script, *FLAGS, "--seeds", "25", "--out", folder]
    return subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def assert_resumes(command, folder):
    kept = (folder / "records.jsonl").read_bytes().rpartition(b"\n")[0]
    assert command(*FLAGS, "--seeds", 25, "--out", folder)[0] == 0
    saved = (folder / "records.jsonl").read_bytes()
    assert saved.startswith(kept)
    assert (
        len({json.loads(line)["key"] for line in saved.splitlines()}) == saved.count(b"\n") == 150
    )


def test_a_run_equals_train_and_fit_whatever_the_grid(tmp_path, command):
    records = ts.sweep(tmp_path, **SMALL, train_count=[None, 30], noise=["resample", "pair"])
    wanted = {"seed": 1, "eta": 0.4, "train_count": 30, "noise": "pair", "method": "learned-q"}
    (record,) = (r for r in records if wanted.items() <= r.items())
    flags = [part for k, v in wanted.items() for part in (f"--{k.replace('_', '-')}", v)]
    alone = json.loads(command("train", "--nodes", 100, "--steps", 5, "--json", *flags)[1])
    assert outcomes([alone]) == outcomes([record])
    result = ts.fit(
        ts.corrupt(ts.sbm(100, seed=1, train_count=30), 0.4, "pair", 1),
        "learned-q",
        seed=1,
        steps=5,
    )
    assert record["final_loss"] == result.loss_history[-1]


def test_each_graph_is_built_once_and_finished_work_never(tmp_path, monkeypatch):
    sources, built = import_module("tsallis_sparse.study.sources"), []
    build = sources.Generated.build
    monkeypatch.setattr(sources.Generated, "build", lambda *a: built.append(a) or build(*a))
    first = ts.sweep(tmp_path, **SMALL)
    assert (len(first), len(built)) == (8, 2)
    assert ts.sweep(tmp_path, **SMALL | {"eta": np.array([0.0, 0.4])}, preset="sbm") == first
    assert len(built) == 2


def test_changed_settings_graphs_and_losses_are_new_work(tmp_path):
    def scaled(factor):
        entropy = optax.softmax_cross_entropy_with_integer_labels
        return lambda logits, labels: factor * entropy(logits, labels)

    changes = [
        {},
        {"steps": 6},
        {"backend": "gather"},
        {"val_share": 0.2},
        {"noise": np.eye(4)},
        {"noise": np.eye(4)[::-1]},
        {"loss": scaled(1)},
        {"loss": scaled(2)},
        {"nodes": None, "graph": ts.sbm(100)},
        {"nodes": None, "graph": ts.sbm(100, feature_noise=1)},
    ]
    base = SMALL | {"seeds": 1, "eta": 0.4, "method": "shannon"}
    for change in [*changes, {"loss": scaled(2)}]:
        ts.sweep(tmp_path, **base | change)
    assert len(read_records(tmp_path)) == len(changes)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_resuming_after_a_signal(tmp_path, command, how):
    path = tmp_path / "records.jsonl"
    prelude = "signal.signal(signal.SIGINT, signal.default_int_handler)"
    # It waits after its first run, so that it cannot finish before the signal comes.
    prelude += "; import time; s = tsallis_sparse.study.store.Store; add = s.add"
    prelude += "; s.add = lambda *a: (add(*a), time.sleep(600))"
    with start(tmp_path, prelude) as sweep:
        while sweep.poll() is None and not (path.exists() and path.stat().st_size):
            time.sleep(0.005)
        sweep.send_signal(how)
        sweep.communicate()
    assert sweep.returncode == (130 if how == signal.SIGINT else -how)
    assert len(read_records(tmp_path)) == 1
    assert_resumes(command, tmp_path)


def test_resuming_after_a_full_disk_tore_a_line(tmp_path, command):
    with start(tmp_path, "resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))") as sweep:
        errors = sweep.communicate()[1]
    assert (sweep.returncode, "Traceback" in errors, "resumes" in errors) == (2, False, True)
    assert (tmp_path / "records.jsonl").stat().st_size == 5000
    assert_resumes(command, tmp_path)


def test_two_sweeps_on_one_folder(tmp_path, command):
    for sweep in [start(tmp_path), start(tmp_path)]:
        sweep.communicate()
        assert sweep.returncode == 0
    assert len(read_records(tmp_path)) == 150
    assert_resumes(command, tmp_path)


@pytest.mark.parametrize("seeds", [1, 4])
def test_parts_make_up_the_whole(tmp_path, command, seeds):
    for part in ("1/3", "2/3", "3/3", "1/1"):
        command(*FLAGS, "--seeds", seeds, "--part", part, "--out", tmp_path / part[::2])
    parts = [read_records(tmp_path / name) for name in ("13", "23", "33")]
    assert all(parts)
    assert outcomes(r for part in parts for r in part) == outcomes(read_records(tmp_path / "11"))


def test_failures_are_recorded_and_the_sweep_goes_on(tmp_path):
    def diverging(logits, labels):
        return jnp.log(-abs(logits[:, 0]))

    settings = {"nodes": [2 * 10**9, 100], "seeds": 1, "eta": 0, "method": "shannon"}
    records = ts.sweep(tmp_path, **SMALL | settings, loss=[diverging, None])
    assert [r["status"] for r in records] == ["out_of_memory"] * 2 + ["diverged", "ok"]
    assert [r["test_accuracy"] for r in records[:3]] == [None] * 3


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("{oops", "line 9, is not a record"),
        ('{"format": 99}', "upgrade"),
        ('{"format": 1, "key": "k", "status": "ok"}', "line 9, lacks backend"),
    ],
)
def test_a_foreign_line_is_refused_and_left_alone(tmp_path, line, cause):
    ts.sweep(tmp_path, **SMALL)
    path = tmp_path / "records.jsonl"
    path.write_text(before := path.read_text() + line + "\n")
    with pytest.raises(ValueError, match=cause):
        ts.sweep(tmp_path, **SMALL)
    assert path.read_text() == before


def sweeps_of_format_1(folder):
    """As they were run to make format-1.jsonl."""
    sweep = partial(ts.sweep, folder, eta=0.4, seeds=1, backend="segment", device="cpu", steps=30)
    matrix = {"val_share": 0.2, "train_count": 40, "noise": np.eye(4)[::-1]}
    return [
        *sweep(nodes=100, steps=5),
        *sweep(nodes=100, method=["shannon", "learned-q", "fixed-q", "refined"]),
        *sweep(nodes=100, method="fixed-q", **matrix),
        *sweep(graph=ts.sbm(100), method="fixed-q", preset="noisygl", warmup=0),
        *sweep(graph=ts.corrupt(ts.sbm(100), 0.2), method="shannon", preset="kipf"),
    ]


def test_records_of_format_1_still_count_as_finished(tmp_path, request):
    saved = (request.path.parent / "format-1.jsonl").read_text()
    (tmp_path / "records.jsonl").write_text(saved.rstrip())  # As an editor may save it.
    assert sweeps_of_format_1(tmp_path) == [json.loads(line) for line in saved.splitlines()]
    assert (tmp_path / "records.jsonl").read_text() == saved


def test_records_of_format_1_are_made_again(tmp_path, request):
    saved = (request.path.parent / "format-1.jsonl").read_text().splitlines()
    for old, new in zip(map(json.loads, saved), sweeps_of_format_1(tmp_path), strict=True):
        assert old.keys() <= new.keys()
        for name in ("key", "test_accuracy", "best_step", "edges", "train_labels"):
            assert new[name] == old[name]
        for name in ("final_loss", "final_q"):  # Processors round differently.
            assert new[name] == pytest.approx(old[name], rel=1e-5)


@pytest.mark.parametrize(
    ("late", "cause"),
    [
        ({"train_count": [50, 2], "val_share": 0.2}, "validation share"),
        ({"train_count": [50, 101]}, "training nodes"),
        ({"nodes": None, "graph": [ts.sbm(100), ts.sbm(40)], "train_count": 20}, "training nodes"),
        ({"split": ["10/10", "90/20"]}, "validation nodes"),
        ({"keep_best": [False, True]}, "validation labels"),
        ({"nodes": [100, 2], "shards": 3, "device": "cpu"}, "3 shards"),
        ({"loss": [None, lambda logits, labels: logits]}, "one value a node"),
        ({"seeds": 10**9}, "--seeds"),
        ({"seeds": 10**5, "steps": [1, 2]}, "number of runs"),
    ],
)
def test_a_grid_is_checked_whole_before_its_first_run(tmp_path, late, cause):
    with pytest.raises(ValueError, match=cause):
        ts.sweep(tmp_path, **SMALL | late)
    assert not list(tmp_path.iterdir())


def test_a_line_deleted_while_a_sweep_runs_is_run_by_the_next(tmp_path):
    path, runs = (
        tmp_path / "records.jsonl",
        grid([Generated(BlockModel(100))], 0, 4, {"steps": [5]}),
    )

    def delete_the_first_line(run):
        if run is runs[1]:
            path.write_text(path.read_text().partition("\n")[2])

    assert len(run_all(runs, Store(tmp_path), delete_the_first_line)) == 4
    assert [record["seed"] for record in read_records(tmp_path)] == [1, 2, 3]
    run_all(runs, Store(tmp_path))
    assert [record["seed"] for record in read_records(tmp_path)] == [1, 2, 3, 0]


def test_a_sweep_in_which_every_run_fails_is_a_failure(tmp_path, command):
    status, _, errors = command(*FLAGS, "--nodes", 2 * 10**9, "--seeds", 1, "--out", tmp_path)
    assert (status, "every run failed" in errors) == (1, True)


def test_a_revised_method_runs_again_and_is_reported_apart(tmp_path, monkeypatch):
    sweep = partial(ts.sweep, tmp_path, **SMALL | {"eta": 0, "method": ["shannon", "forward"]})
    module = import_module("tsallis_sparse.methods.forward")
    with monkeypatch.context() as earlier:
        earlier.setattr(module, "forward", replace(module.forward, revision=0))
        old = sweep()
    assert [new == before for new, before in zip(sweep(), old, strict=True)] == [True, False] * 2
    cells = summarize(run_table(read_records(tmp_path)))
    assert dict(zip(cells.variant, cells.seeds, strict=True)) == dict.fromkeys(
        ["shannon", "forward", "forward, outdated revision 0"], 2
    )


@pytest.mark.parametrize(
    "task",
    [
        {"nodes": 100, "train_count": 8},
        {"nodes": 100, "train_count": 40, "val_share": 0.8},
        {"graph": ts.sbm(100), "split": "8/10"},
    ],
)
def test_only_the_seeds_whose_split_is_mended_run_again(tmp_path, monkeypatch, task):
    sweep = partial(ts.sweep, tmp_path, eta=0, method="shannon", steps=1, seeds=8, **task)
    with monkeypatch.context() as earlier:
        earlier.setattr(splits, "with_every_class", lambda data, *_, **__: data)
        old = sweep()
    new = sweep()
    changed = [a["key"] != b["key"] for a, b in zip(old, new, strict=True)]
    assert 0 < sum(changed) < 8
    assert changed == [record.get("split_mended", False) for record in new]
    afresh = ts.sweep(tmp_path / "afresh", **sweep.keywords)
    assert changed == [a["final_loss"] != b["final_loss"] for a, b in zip(old, afresh, strict=True)]
    cells = summarize(run_table(read_records(tmp_path)))
    outdated = cells.task.str.endswith("outdated draw")
    assert (cells[~outdated].seeds.item(), cells[outdated].seeds.item()) == (8, sum(changed))
    assert cells[~outdated].accuracy.item() == pytest.approx(
        np.mean([record["test_accuracy"] for record in afresh])
    )


@pytest.mark.parametrize(
    ("steps", "variant"), [(None, "sce"), (200, "sce, steps 200"), (500, "sce"), (3, "sce")]
)
def test_a_method_with_steps_of_its_own_is_still_paired_with_shannon(tmp_path, steps, variant):
    given = {"nodes": 100, "eta": 0, "seeds": 1, "preset": "noisygl", "steps": steps}
    cells = summarize(run_table(ts.sweep(tmp_path, method=["shannon", "sce"], **given)))
    assert dict(zip(cells.variant, cells.pairs, strict=True)) == {"shannon": 0, variant: 1}
