"""`make gpu`, rehearsed on a few small jobs."""

import json
import os
import subprocess
import sys

import pandas as pd
import pytest

from bench.gpu.__main__ import Folders, Run, main
from bench.releases import ROOT
from tsallis_sparse.measure.workloads import Workload
from tsallis_sparse.report import latest
from tsallis_sparse.report.asv_results import read_history

UNUSED = ["asv", "asv_runner", "platformdirs", "pooch"]
SHORTENED = """
import sys
from bench.gpu import __main__ as run, schedule
names = ["jax-cusparse", "absent.py:peer", "segment"]
one = {"workload": "sbm-600", "contender": "jraph", "seeds": 0}
run.schedule = lambda *given: {
    "jax": [("timings", [schedule.Workload(600)], names)],
    "steps": [("scale", str(given[-1]), one)],
}
run._RESULTS = run.Path("no CPU results, which take long to draw")
sys.exit(run.main())
"""


def test_a_rehearsal_outlives_a_failure_and_needs_no_unused_package_or_git(tmp_path):
    for name in UNUSED:
        (tmp_path / f"{name}.py").write_text(f"raise ImportError('{name} is not for the GPU run')")
    path = os.pathsep.join([str(tmp_path), str(ROOT)])
    done = subprocess.run(
        [sys.executable, "-c", SHORTENED, "--device", "cpu", "--out", tmp_path / "out"],
        env=os.environ | {"PYTHONPATH": path, "PATH": ""},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr.splitlines()[-1]) == (1, "error: a part failed in: jax")
    lines = (tmp_path / "out/jax.jsonl").read_text().splitlines()
    machine, skipped, failed, timed = map(json.loads, lines)
    assert machine["device"] == "cpu" and "+src" in machine["versions"]["tsallis_sparse"]
    assert skipped["skipped"] == "cuSPARSE needs a GPU"
    assert failed["failed"].startswith("ValueError: there is no file")
    assert timed["error"] < 1e-5 and timed["step_seconds"] > 0
    points = pd.read_csv(tmp_path / "out/page/scaling.csv")
    assert points[["contender", "status"]].to_numpy().tolist() == [["jraph", "ok"]]


@pytest.mark.parametrize("out", ["results/gpu", "runs/../results/asv-gpu"])
def test_a_rehearsal_is_never_saved_as_a_result(out, capsys):
    assert main(["--device", "cpu", "--out", str(ROOT / out)]) == 2
    assert "a rehearsal is no result" in capsys.readouterr().err


def save(folder, machine, seconds):
    """As asv files the step's times, by size."""
    name, axes = "speed.Step.time_step", [list(map(str, seconds)), ["'native'"], ["'learned-q'"]]
    described = {"version": "2", "params": axes, "param_names": ["nodes", "backend", "method"]}
    saved = {"version": 2, "commit_hash": 40 * "a", "date": 1, "python": "3.12"}
    saved |= {"params": {"machine": machine}, "result_columns": ["result", "params", "version"]}
    saved["results"] = {name: [list(seconds.values()), axes, "2"]}
    (folder / machine).mkdir(parents=True)
    (folder / machine / "aaaaaaaa-env.json").write_text(json.dumps(saved))
    (folder / "benchmarks.json").write_text(json.dumps({name: described}))


@pytest.fixture
def without_kernels(tmp_path, monkeypatch):
    """No worker can load the kernels."""
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\n"
        "def refuse(event, arguments):\n"
        "    if event == 'ctypes.dlopen' and '_kernels' in str(arguments[0]):\n"
        "        raise OSError('refused')\n"
        "sys.addaudithook(refuse)\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))


def test_a_run_without_kernels_fails_unless_that_was_asked(without_kernels, tmp_path, capsys):
    flags = ["--device", "cpu", "--out", str(tmp_path / "out"), "--max-nodes", "600", "--only"]
    assert main([*flags, "largest"]) == 2
    assert "--without-kernels" in capsys.readouterr().err and not (tmp_path / "out").exists()
    assert main([*flags, "check", "--without-kernels"]) == 0
    machine, *found = map(json.loads, (tmp_path / "out/check.jsonl").read_text().splitlines())
    assert machine["kernels"] is False
    assert {each["backend"] for each in found if "skipped" in each} == {"native"}


def test_kernels_that_a_later_process_cannot_load_fail_its_stage(native, tmp_path, request):
    run = Run("cpu", Folders.of("cpu", tmp_path), needs_kernels=True)
    request.getfixturevalue("without_kernels")
    run.stage("race", [("timings", [Workload(600)], ["native"])], 600)
    assert run.failed == ["race"]


def test_machines_side_by_side(tmp_path):
    save(tmp_path / "first", "Slow", {600: 0.5, 10_000: 2.0})
    save(tmp_path / "second", "Fast", {10_000: 0.004})
    rows = read_history([tmp_path / "first", tmp_path / "second"])
    table = latest.latest_tables(pd.DataFrame(rows))["step time (ms), side by side"]
    assert [name[:4] for name in table.columns[2:4]] == ["Slow", "Fast"]
    assert table.to_numpy().tolist() == [
        ["native", "600", "500", "", ""],
        ["native", "10,000", "2,000", "4", "500"],
    ]
    panels = next(latest.charts(pd.DataFrame(rows))).figure.axes
    assert [list(axis.lines[0].get_ydata()) for axis in panels] == [[500, 2000], [4]]
