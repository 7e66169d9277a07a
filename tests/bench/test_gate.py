import json
import subprocess
from contextlib import nullcontext
from itertools import cycle
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from bench.gate import builds, checks, output, verdicts
from tsallis_sparse.engine import forms

# Bursts of one commit against itself, as `--json` saved them.
RECORDED = json.loads(Path(__file__).with_name("same-commit.json").read_text())


def slowed(*factors):
    return [
        np.multiply(pairs, [1, f]).tolist()
        for pairs, f in zip(cycle(RECORDED), factors, strict=False)
    ]


@pytest.mark.parametrize(
    ("factors", "verdict", "status"),
    [
        ([1] * 12, "ok", 0),
        ([1.15] * 4, "regression", 1),
        ([0.8] * 4, "better", 0),
        ([1.08] * 4, "regression", 1),
        ([1.0, 1.07, 1.02, 1.06] * 2, "inconclusive", 0),
        ([0.8, 1.3, 0.9, 1.1], "inconclusive", 2),
        ([1] * 3, "inconclusive", 2),
    ],
)
def test_time(factors, verdict, status):
    finding = verdicts.judge_time("step", slowed(*factors))
    assert (finding.verdict, finding.status) == (verdict, status)


def verdicts_of_runs(slowdown, scatter, runs=400):
    """Each looks after every pair of processes, and stops as the gate does."""
    for ratios in np.random.default_rng(0).normal(np.log1p(slowdown), scatter, (runs, 60)):
        looks = (
            verdicts.judge_time("", [[(1, np.exp(r))] for r in ratios[:n]]) for n in range(4, 61)
        )
        yield next((look for look in looks if look.verdict != "inconclusive"), None)


@pytest.mark.parametrize("slowdown", [0, 0.04, 0.08])
def test_the_interval_at_which_it_stops_covers_the_truth(slowdown):
    stops = [stop for stop in verdicts_of_runs(slowdown, 0.02) if stop]
    assert np.mean([stop.interval[0] <= slowdown <= stop.interval[1] for stop in stops]) >= 0.95


@pytest.mark.parametrize(("slowdown", "least", "most"), [(0, 0, 0.005), (0.068, 0.97, 1)])
def test_it_catches_a_slowdown_and_raises_no_false_alarm(slowdown, least, most):
    caught = [bool(stop and stop.status) for stop in verdicts_of_runs(slowdown, 0.03, runs=200)]
    assert least <= np.mean(caught) <= most


def test_a_slow_spell_that_hits_both_sides_changes_nothing():
    spell = [np.multiply(pairs, 1 + number).tolist() for number, pairs in enumerate(RECORDED)]
    assert verdicts.judge_time("", spell).interval == pytest.approx(
        verdicts.judge_time("", RECORDED).interval
    )


@pytest.mark.parametrize("level", [0.01, 0.4])
@pytest.mark.parametrize(
    ("loss", "verdict"), [(0, "ok"), (0.002, "ok"), (0.02, "regression"), (-0.02, "better")]
)
def test_error_is_judged_by_points_and_not_by_ratio(level, loss, verdict):
    random = np.random.default_rng(0)
    base = level + random.random(32) / 10
    assert (
        verdicts.judge_error("", np.c_[base, base + loss + random.normal(0, 0.005, 32)]).verdict
        == verdict
    )


def test_memory_that_only_the_layered_form_takes_is_a_regression(monkeypatch):
    def probes(_, **variables):
        head = 200 if variables.get(forms.VARIABLE) == "0" else 100
        return nullcontext(
            [SimpleNamespace(call=lambda _, n=n: {"temporaries": n}) for n in (100, head)]
        )

    monkeypatch.setattr(checks.Checks, "_probes", probes)
    findings = checks.Checks(None, [], deadline=0).run(["memory"])
    assert {finding.name: finding.verdict for finding in findings} == {
        "memory/temporaries": "ok",
        "memory/layered/temporaries": "regression",
    }


def test_exit_status():
    fell, same = (verdicts.judge_backend("", "native", head) for head in ("segment", "native"))
    compiled, unclear = (
        verdicts.judge_amount("", "count", 0, 1, 0),
        verdicts.judge_time("", slowed(1)),
    )
    cases = [[], [same], [same, fell], [compiled], [same, unclear], [unclear, fell]]
    assert list(map(verdicts.exit_status, cases)) == [2, 0, 1, 1, 2, 1]


def test_a_method_may_be_new_but_may_not_vanish():
    assert verdicts.judge_presence("", False, True).status == 0
    assert verdicts.judge_presence("", True, False).status == 1


def test_output():
    findings = [
        verdicts.judge_time("step", slowed(1)),
        verdicts.judge_amount("m", "bytes", 1e6, 3e6, 0.1),
    ]
    assert "too few samples" in output.as_text("title", findings)
    assert "| m | 1.0 MB | 3.0 MB | +200.0% |  | regression |" in output.as_markdown(
        "title", findings
    )
    assert json.loads(output.as_json({}, findings))["findings"][0]["interval"] is None


def test_the_working_tree_is_judged_whole_and_left_untouched(tmp_path, monkeypatch):
    def git(*arguments):
        named = ["git", "-c", "user.name=test", "-c", "user.email=test", *arguments]
        return subprocess.check_output(named, cwd=tmp_path, text=True).strip()

    monkeypatch.setattr(builds, "ROOT", tmp_path)
    git("init", "--quiet")
    (tmp_path / "old").write_text("committed")
    git("add", ".")
    git("commit", "--quiet", "--message", "First")
    assert builds.commit_of(None) == git("rev-parse", "HEAD")
    (tmp_path / "old").write_text("edited")
    (tmp_path / "new").write_text("untracked")
    before, commit = git("status", "--porcelain"), builds.commit_of(None)
    assert [git("show", f"{commit}:{name}") for name in ("old", "new")] == ["edited", "untracked"]
    assert (git("status", "--porcelain"), builds.commit_of(None)) == (before, commit)
    with pytest.raises(builds.GateError, match="'nowhere' is not a commit"):
        builds.commit_of("nowhere")
