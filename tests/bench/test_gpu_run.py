"""`make gpu`, rehearsed on a few small jobs."""

import json
import math
import os
import subprocess
import sys

import pandas as pd
import pytest
from asv import benchmark, results, util

from bench.gpu import asv_results, suite
from bench.gpu.__main__ import Folders, Run, main
from bench.releases import ROOT
from tsallis_sparse.measure.workloads import Workload
from tsallis_sparse.report import latest
from tsallis_sparse.report.asv_results import read_history

UNUSED = ["asv", "asv_runner", "platformdirs", "pooch"]
SHORTENED = """
import sys
from bench.gpu import __main__ as run, schedule
whole = schedule.schedule(600, run.Path(), run.Path())
steps = whole["asv-steps"][0][1][:1]
names = ["jax-cusparse", "absent.py:peer", "segment"]
run.schedule = lambda *_: {
    "jax": [("timings", [schedule.Workload(600)], names)],
    "asv-steps": [("benchmarks", steps)],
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
    assert (machine["device"], machine["commit"][:4]) == ("cpu", "src-")
    assert skipped["skipped"] == "cuSPARSE needs a GPU"
    assert failed["failed"].startswith("ValueError: there is no file")
    assert timed["error"] < 1e-5 and timed["step_seconds"] > 0
    page = (tmp_path / "out/page/report.html").read_text("utf-8")
    assert "rehearsal-on-" in page


@pytest.mark.parametrize("out", ["results/gpu", "runs/../results/asv-gpu"])
def test_a_rehearsal_is_never_saved_as_a_result(out, capsys):
    assert main(["--device", "cpu", "--out", str(ROOT / out)]) == 2
    assert "a rehearsal is no result" in capsys.readouterr().err


def save(folder, card, *measured):
    hardware = {"processor": "Chip", "cores": 2, "gpu": card, "driver": "1.0"}
    versions = {"python": "3.12.3", "jax": "0.11.2"}
    machine = {"device": "gpu", "hardware": hardware, "versions": versions, "commit": 40 * "a"}
    for nodes, seconds in measured:  # Each as a run of its own, which keeps the others' findings.
        saved = asv_results.AsvResults(folder, machine)
        saved.add("speed.Step.time_step", (nodes, "native", "learned-q"), seconds)
    return saved.path


def test_asv_reads_what_is_saved(tmp_path):
    path = save(tmp_path, "Made up", (600, 0.25), (10_000, 0.5))
    loaded = results.Results.load(str(path), "Made-up-driver-1.0")
    asked = [["600", "10000", "100000"], ["'native'"], ["'learned-q'"]]
    *measured, unreached = loaded.get_result_value("speed.Step.time_step", asked)
    assert measured == [0.25, 0.5] and util.human_value(unreached, "seconds") == "n/a"
    save(tmp_path, "Made up", (100_000, 2.0), (600, None))
    loaded = results.Results.load(str(path), "Made-up-driver-1.0")
    failed, *measured = loaded.get_result_value("speed.Step.time_step", asked)
    assert measured == [0.5, 2.0] and util.human_value(failed, "seconds") == "failed"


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
    run = Run("cpu", Folders.of("cpu", tmp_path), 40 * "a", needs_kernels=True)
    request.getfixturevalue("without_kernels")
    point = suite.Point("speed.Step.time_step", (600, "native", "learned-q"))
    run.stage("race", [("timings", [Workload(600)], ["native"])], 600)
    run.stage("asv", [("benchmarks", [point])], 600)
    assert run.failed == ["race", "asv"]
    values = json.loads(run.asv.path.read_bytes())["results"][point.benchmark][0]
    assert [value for value in values if value is None or not math.isnan(value)] == [None]


def test_the_run_knows_the_benchmarks_that_asv_finds(tmp_path):
    discover = [sys.executable, benchmark.__file__, "discover", ROOT / "bench", tmp_path / "found"]
    subprocess.run(discover, check=True)
    found = json.loads((tmp_path / "found").read_bytes())
    found = {
        each["name"]: each for each in found if each["name"].startswith(("speed.", "accuracy."))
    }
    assert found.keys() == suite.CLASSES.keys()
    for name, theirs in found.items():
        fields = "type", "unit", "version", "params"
        assert [asv_results._describe(name)[f] for f in fields] == [theirs[f] for f in fields]


def test_machines_side_by_side(tmp_path):
    save(tmp_path / "first", "Slow", (600, 0.5), (10_000, 2.0))
    save(tmp_path / "second", "Fast", (10_000, 0.004))
    rows = read_history([tmp_path / "first", tmp_path / "second"])
    table = latest.latest_tables(pd.DataFrame(rows))["step time (ms), side by side"]
    assert [name[:4] for name in table.columns[2:4]] == ["Slow", "Fast"]
    assert table.to_numpy().tolist() == [
        ["native", "600", "500", "", ""],
        ["native", "10,000", "2,000", "4", "500"],
    ]
    panels = next(latest.charts(pd.DataFrame(rows))).figure.axes
    assert [list(axis.lines[0].get_ydata()) for axis in panels] == [[500, 2000], [4]]
