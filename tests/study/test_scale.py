import json
import operator
import runpy
import shutil
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import tsallis_sparse as ts
from tsallis_sparse.measure.contender import Stopped
from tsallis_sparse.measure.workloads import Workload
from tsallis_sparse.study.scale import measuring
from tsallis_sparse.study.scale.grid import Grid
from tsallis_sparse.study.scale.timings import Series, time_point

BASE = {"eta": 0.2, "method": "adaptive-q", "degree": 6, "features": 4, "hidden": 8}
BASE |= {"degree_exponent": [None], "device": "cpu"}
MINE = """
import os, time
from typing import NamedTuple

import jax
from jax.experimental.sparse import BCSR

def bcsr(a_hat):
    return BCSR.from_scipy_sparse(a_hat)

class Square(NamedTuple):
    rows: jax.Array
    columns: jax.Array
    values: jax.Array

    def __matmul__(self, x):
        return jax.ops.segment_sum(self.values[:, None] * x[self.columns], self.rows, len(x))

def square(a_hat):
    entries = a_hat.tocoo()
    return Square(entries.row, entries.col, entries.data)

def unweighted(a_hat):
    return a_hat.sign().toarray()

def wrong_when_large(a_hat):
    return a_hat.toarray() * (1.01 if max(a_hat.shape) > 1500 else 1)

def crashing(a_hat):
    os.abort()

def hanging(a_hat):
    time.sleep(600)
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("scale")
    (home / "mine.py").write_text(MINE)
    return home


@pytest.fixture(scope="module")
def arguments(home):
    mine = [
        f"{home}/mine.py:{name}" for name in ("bcsr", "square", "unweighted", "wrong_when_large")
    ]
    contenders = ["segment", "jraph", *mine, f"{home}/mine.py:crashing"]
    return BASE | {"nodes": [300, 2000], "contender": contenders, "seeds": 2}


@pytest.fixture(scope="module")
def found(home, arguments):
    return ts.scale(home / "out", **arguments)


def by_contender(found, column):
    points = pd.DataFrame(found["points"])
    return points.groupby(points.contender.str.rpartition(":")[2])[column].agg(list).to_dict()


def test_only_what_equals_the_reference_is_timed_and_a_crash_stops_no_other(found):
    statuses = {name: set(own) for name, own in by_contender(found, "status").items()}
    assert statuses == {
        **{name: {"ok"} for name in ("segment", "jraph", "bcsr", "square")},
        **{name: {"wrong"} for name in ("unweighted", "wrong_when_large")},
        "crashing": {"failed"},
    }
    for point in found["points"]:
        assert (point["step_seconds"] is None) == (point["status"] != "ok")
        assert point["status"] != "ok" or point["error"] < 1e-4
    assert "Abort" in by_contender(found, "cause")["crashing"][0]
    assert len(found["fits"]) == 4


def test_a_kernel_gets_every_saving_unless_it_needs_a_square_matrix(found):
    savings = {name: own[0] for name, own in by_contender(found, "savings").items()}
    assert [savings[name] for name in ("bcsr", "square", "jraph")] == ["all", "Â X once", "none"]


def test_the_files_hold_the_graph_s_edges_and_the_accuracy_of_fit(found, home):
    held_out = [ts.hold_out(ts.sbm(300, degree=6, seed=seed), 0.2, seed) for seed in (0, 1)]
    graphs = [ts.corrupt(graph, 0.2, seed=seed) for seed, graph in enumerate(held_out)]
    fits = [ts.fit(graph, "adaptive-q", hidden=8, seed=seed) for seed, graph in enumerate(graphs)]
    row = pd.read_csv(home / "out/scaling.csv").iloc[0]
    assert row.edges == graphs[0].adjacency.nnz / 2 and row.peak_bytes > row.step_bytes > 0
    assert row.test_accuracy == pytest.approx(np.mean([fit.test_accuracy for fit in fits]))
    assert (home / "out/scaling.png").exists()
    assert "crashing" in (home / "out/report.html").read_text("utf-8")


def test_it_resumes_and_predicts(found, home, arguments, monkeypatch):
    monkeypatch.setattr(measuring, "time_point", lambda *_: pytest.fail("timed again"))
    fewer = arguments | {"contender": arguments["contender"][:3:2], "seeds": 0}
    shutil.copytree(home / "out", home / "again")
    again = ts.scale(home / "again", predict=[20_000, 2 * 10**9], **fewer)
    assert by_contender(again, "samples")["segment"] == by_contender(found, "samples")["segment"]
    near, far, *_ = again["predictions"]
    known = again["points"][1]
    assert near["step_seconds_low"] < near["step_seconds"] < near["step_seconds_high"]
    assert near["step_seconds"] >= 10 * known["step_seconds"] * (1 - 1e-9)
    assert near["fits"] and near["peak_bytes"] > known["peak_bytes"]
    assert not far["fits"] and "over 10 times" in far["doubt"]


def test_another_machine_s_folder_is_not_resumed_but_stands_beside(found, home, command):
    saved = json.loads((home / "out/scaling.json").read_text())
    saved["environment"]["hardware"]["processor"] = "<b>other"
    (home / "other").mkdir()
    (home / "other/scaling.json").write_text(json.dumps(saved))
    assert "another machine" in command("scale", "--out", home / "other", "--device=cpu")[2]
    assert command("report", home / "out", home / "other", "--out", home / "both")[0] == 0
    assert pd.read_csv(home / "both/scaling.csv").machine.nunique() == 2
    assert "<b>other" not in (home / "both/report.html").read_text("utf-8")


def test_one_that_hangs_fails_and_one_that_would_take_too_long_is_skipped(home):
    grid = Grid(BASE | {"nodes": [300, 3000]}, Workload())
    with pytest.raises(Stopped, match="no answer in 1 s"):
        Series(f"{home}/mine.py:hanging", "cpu", time_limit=1).enter(grid.base)
    slow = Series("jraph", "cpu", time_limit=60)
    slow.rows[grid.points[0]] = {"status": "ok", "step_seconds": 2.0, "step_bytes": 1}
    (row,) = time_point(grid, grid.points[1], [slow], slow)
    assert row == {"status": "skipped", "cause": "a step would take 20.00 s; see --time-limit"}


def test_an_edit_to_an_import_is_timed_again_and_nothing_timed_is_a_failure(tmp_path, command):
    (tmp_path / "factor.py").write_text("FACTOR = 1\n")
    (tmp_path / "own.py").write_text(
        "import warnings\n"
        "def scaled(a_hat):\n"
        "    from factor import FACTOR\n"
        "    warnings.warn('a word from the worker')\n"
        "    return FACTOR * a_hat.toarray()\n"
    )
    flags = ["scale", "--workload=sbm-600", "--seeds=0", "--device=cpu", "--json", "--contender"]
    flags += [f"{tmp_path}/own.py:scaled", "--out", tmp_path / "out"]
    status, printed, said = command(*flags)
    (point,) = json.loads(printed)["points"]
    assert (status, point["nodes"], point["method"]) == (0, 600, "learned-q")
    assert "a word from the worker" in said
    (tmp_path / "factor.py").write_text("FACTOR = 1.5\n")
    status, printed, said = command(*flags)
    assert (status, json.loads(printed)["points"][0]["status"]) == (1, "wrong")
    assert "no step was timed" in said


def test_a_release_s_folder_is_reported_whole(tmp_path, command):
    saved = Path(__file__).with_name("scaling-format-1.json")
    shutil.copy(saved, tmp_path / "scaling.json")
    status, printed, _ = command("report", tmp_path)
    points = json.loads(saved.read_text())["points"]
    table = pd.read_csv(tmp_path / "scaling.csv")
    assert status == 0 and "Predictions" in printed
    for column in ("step_seconds", "test_accuracy"):
        assert table[column].tolist() == pytest.approx([point[column] for point in points])


def test_the_manual_s_contenders_multiply_any_slice(request):
    names = runpy.run_path(str(request.config.rootpath / "examples/contender.py"))
    data = ts.sbm(50)
    for name in ("bcsr", "coo"):
        product = jax.jit(operator.matmul)(names[name](data.adjacency[:20]), data.features)
        np.testing.assert_allclose(product, data.adjacency[:20] @ data.features, atol=1e-5)


def test_three_axes_are_crossed_and_the_others_vary_alone():
    lists = {"nodes": [10**6, 1000], "eta": [0, 0.4], "degree": [3, 30], "hidden": [8, 32]}
    points = Grid(
        lists | {"method": "shannon", "features": 7, "degree_exponent": [None]}, Workload()
    ).points
    assert {point.features for point in points} == {7}
    assert sorted((p.nodes, p.eta, p.degree, p.hidden) for p in points) == sorted(
        [(nodes, eta, 10.05, 32) for nodes in (1000, 10**6) for eta in (0, 0.4)]
        + [(1000, 0, 3, 32), (1000, 0, 30, 32), (1000, 0, 10.05, 8)]
    )


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--contender=natve", "unknown contender 'natve'"),
        ("--contender=absent.py:f", "there is no file absent.py"),
        ("--nodes=0", "nodes"),
        ("--workload=photo", "cannot grow"),
        ("--eta=0,2", "eta must be"),
        ("--method=shanon", "unknown method"),
        ("--predict=-5", "a size to predict"),
        ("--device=gpu", "no GPU"),
    ],
)
def test_bad_input_is_refused_before_any_work(flag, cause, command, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    status, _, said = command("scale", flag, "--out", tmp_path)
    assert status == 2 and cause in said and not list(tmp_path.iterdir())


def test_strong_and_weak_scaling_over_processes(command, tmp_path, monkeypatch):
    monkeypatch.setenv("TSALLIS_SPARSE_ONE_PASS", "0")
    flags = "--nodes 4000 --eta 0 --method shannon --degree 6 --degree-exponent none --features 4"
    flags += " --hidden 8 --contender segment --seeds 0 --device cpu --processes 2,1"
    status, printed, _ = command("scale", *flags.split(), "--out", tmp_path)
    assert status == 0 and "Several processes" in printed
    rows = json.loads(command("scale", *flags.split(), "--out", tmp_path, "--json")[1])["processes"]
    teams = [(row["scaling"], row["processes"], row["nodes"]) for row in rows]
    assert teams == [("strong", 1, 4000), ("strong", 2, 4000), ("weak", 1, 2000), ("weak", 2, 4000)]
    ratio = np.median(np.divide(rows[2]["samples"], rows[3]["samples"]))
    assert rows[3]["efficiency"] == pytest.approx(ratio) and rows[0]["sent_bytes"] == 0
    assert rows[1]["sent_bytes"] == pytest.approx(2 * 16 * 500, rel=0.1)  # Rows, when layered.
