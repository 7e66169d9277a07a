import json
import os
import shutil
import subprocess

import numpy as np
import pytest

from bench import instructions
from bench.build_wheel import kept_sources
from tsallis_sparse.report.changes import movements, steps_in

COUNTED, TIMED = "counted.Defaults.track_instructions", "speed.Generation.time_generate"


def noisy(levels, seed, noise=0.003):
    return np.multiply(levels, np.random.default_rng(seed).normal(1e6, 1e6 * noise, len(levels)))


@pytest.mark.parametrize("position", [1, 5, 11])
def test_a_step_is_found_where_it_is_and_its_interval_holds_it(position):
    levels, covered = np.where(np.arange(12) < position, 1, 1.1), 0
    for seed in range(40):
        (change,) = steps_in(noisy(levels, seed), 0.03, by_ratio=True)
        assert change.position == position
        covered += abs(change.size - np.log(1.1)) < change.half_width
    assert covered >= 35


def test_noise_and_small_steps_are_no_change():
    for seed in range(100):
        assert not list(steps_in(noisy([1] * 6 + [1.01] * 6, seed), 0.03, by_ratio=True))


def test_errors_are_judged_in_points():
    assert not list(steps_in(np.array([0, 0, 0.004, 0.004]), 0.01, by_ratio=False))
    (change,) = steps_in(np.array([0.40, 0.40, 0.43, 0.43]), 0.01, by_ratio=False)
    assert change == pytest.approx((2, 0.03, 0))


@pytest.mark.parametrize("length", [4, 12, 50])
@pytest.mark.parametrize("noise", [0.003, 0.007])
def test_noise_is_no_drift(length, noise):
    for seed in range(50):
        assert not movements(noisy([1] * length, seed, noise), 0.03, by_ratio=True)[1]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    "shape",
    [
        0.02 * np.arange(12),
        0.003 * np.arange(40),
        0.02 * (np.arange(20) // 4),
        0.015 * np.arange(-15, 12).clip(0, 6),
    ],
)
def test_a_drift_is_measured_and_blames_no_commit(shape, sign):
    for seed in range(10):
        steps, drifts = movements(noisy(np.exp(sign * shape), seed, 0.002), 0.03, by_ratio=True)
        assert not steps
        assert [drift.size for drift in drifts] == pytest.approx([sign * shape[-1]], abs=0.015)


@pytest.mark.parametrize("jump", [0.3, 0.06, -0.1])
def test_a_step_is_told_from_the_drift_beside_it(jump):
    flat = np.where(np.arange(12) < 7, 0, jump)
    for seed in range(10):
        for slope in (0, 0.01):
            values = noisy(np.exp(flat + slope * np.arange(12)), seed, 0.002)
            (step,), drifts = movements(values, 0.03, by_ratio=True)
            assert step[:2] == pytest.approx((7, jump + slope), abs=0.01)
            assert sum(drift.size for drift in drifts) == pytest.approx(10 * slope, abs=0.015)


def test_a_rise_and_a_fall_do_not_cancel():
    tent = 0.2 + 0.004 * (8 - abs(np.arange(17) - 8))
    steps, drifts = movements(tent, 0.01, by_ratio=False)
    assert not steps
    assert [drift.size for drift in drifts] == pytest.approx([0.032, -0.032], abs=0.005)


def test_the_page_opens_with_the_guilty_commit_and_judges_no_time(tmp_path, command):
    def git(*arguments):
        named = ["git", "-c", "user.name=test", "-c", "user.email=test", *arguments]
        return subprocess.check_output(named, cwd=tmp_path, text=True).strip()

    git("init", "--quiet")
    (tmp_path / "machine").mkdir()
    described = {
        COUNTED: {"version": "1", "unit": "instructions", "param_names": ["work"]},
        TIMED: {"version": "1", "unit": "seconds", "param_names": ["nodes"]},
    }
    (tmp_path / "benchmarks.json").write_text(json.dumps(described))
    commits = []
    for number, counts in enumerate(
        zip(noisy([1] * 6, 0), noisy([1] * 3 + [2.4] * 3, 1), strict=True)
    ):
        written = 10**9 + [0, 0, 9, 2, 2, 1][number]  # As a rebase leaves them.
        git("commit", "--allow-empty", f"--date={written}", f"--message=<b>Number {number}")
        commits.append(git("rev-parse", "HEAD"))
        results = {
            COUNTED: [counts, [["'step'", "'generation'"]], "1"],
            TIMED: [[1 + (number > 0)], [["600"]], "1"],
        }
        saved = {"version": 2, "commit_hash": commits[-1], "date": 1000 * written, "python": "3.11"}
        saved |= {"params": {"machine": "m"}, "result_columns": ["result", "params", "version"]}
        path = tmp_path / "machine" / f"{commits[-1][:8]}-env.json"
        path.write_text(json.dumps(saved | {"results": results}))
    status, printed, _ = command("report", tmp_path)
    _, change = (tmp_path / "changes.csv").read_text("utf-8-sig").splitlines()
    assert status == 0
    assert "1 for the worse, and 0 for the better" in printed
    assert commits[3][:8] in change
    assert f"<b>Number 3,{COUNTED}(generation)" in change
    page = (tmp_path / "report.html").read_text()
    assert page.index("&lt;b&gt;Number 3") < page.index("<img")
    assert page.count("<img") == 2
    assert "may be out of order" not in printed
    git("reset", "--quiet", "HEAD~2")
    assert "Git does not know 2 of the commits" in command("report", tmp_path)[1]


def test_the_kernels_are_built_again_only_when_their_sources_change(tmp_path):
    (native := tmp_path / "any/folder").mkdir(parents=True)
    (tmp_path / "pyproject.toml").write_text('tool.scikit-build.cmake.source-dir = "any/folder"')

    def after_writing(name, text):
        (native / name).write_text(text)
        kept = kept_sources(tmp_path, tmp_path / "cache")
        return kept, (kept / "sparse.h").stat().st_mtime_ns

    first = after_writing("sparse.h", "one")
    assert after_writing("calls.py", "python") == first
    assert after_writing("sparse.h", "two")[0] != first[0]
    assert after_writing("sparse.h", "one") == first


@pytest.mark.skipif(not shutil.which("valgrind"), reason="it needs valgrind")
def test_a_count_is_in_proportion_to_the_work(tmp_path):
    (tmp_path / "loops.py").write_text("def of(n):\n    return lambda: sum(range(int(n)))\n")
    counts = instructions.count(
        "loops:of", ["100000", "110000"], {"PYTHONPATH": os.fspath(tmp_path)}
    )
    assert counts["110000"] / counts["100000"] == pytest.approx(1.1, abs=0.005)
