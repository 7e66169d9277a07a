"""What the report makes of a history: its branches, environments, failures and parameters."""

import csv
import json
import shutil
import subprocess

import pandas as pd
import pytest

from tsallis_sparse.report import latest, verdict
from tsallis_sparse.report.asv_results import read_history
from tsallis_sparse.report.page import write_report

NAME, STEP = "counted.Defaults.track_instructions", [["'step'"]]
NAN = float("nan")


class Project:
    def __init__(self, root):
        self.root, self.results, self.dates = root, root / "results", {}
        (self.results / "box").mkdir(parents=True)
        self.git("init", "--quiet", "--initial-branch=main")
        self.describe(work=STEP[0])

    def git(self, *arguments):
        named = ["git", "-c", "user.name=test", "-c", "user.email=test", *map(str, arguments)]
        return subprocess.check_output(named, cwd=self.root, text=True).strip()

    def describe(self, name=NAME, unit="instructions", **axes):
        entry = {"version": "1", "unit": unit, "param_names": [*axes], "params": [*axes.values()]}
        (self.results / "benchmarks.json").write_text(json.dumps({name: entry}))

    def commit(self, subject, hour=None):
        date = 10**9 + 3600 * (len(self.dates) if hour is None else hour)
        self.git("commit", "--quiet", "--allow-empty", f"--date={date}", "-m", subject)
        commit = self.git("rev-parse", "HEAD")
        self.dates[commit] = 1000 * date
        return commit

    def save(self, commit, values, axes=STEP, name=NAME, version="1", **environment):
        saved = {"version": 2, "commit_hash": commit, "date": self.dates[commit], "python": "3.11"}
        saved |= {
            "params": {"machine": "box", "cpu": commit},
            "results": {name: [values, axes, version]},
        }
        saved |= {"result_columns": ["result", "params", "version"], **environment}
        number = len(list(self.results.glob("box/*")))
        (self.results / f"box/{commit[:8]}-{number}.json").write_text(json.dumps(saved))

    def measure(self, values, subject="main", first_hour=None, **saving):
        """A commit for each value, or list of values. Returns their short hashes."""
        commits = []
        for number, value in enumerate(values):
            hour = None if first_hour is None else first_hour + number
            commits.append(self.commit(f"{subject} {number}", hour))
            self.save(commits[-1], value if isinstance(value, list | None) else [value], **saving)
        return [commit[:8] for commit in commits]


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path / "project")


def judged(*folders, columns=("subject", "change")):
    changes, sentences = verdict.judge(pd.DataFrame(read_history(list(folders))))
    return changes[list(columns)].to_numpy().tolist(), sentences


def test_a_merge_answers_for_its_branch(project):
    project.measure([100] * 3)
    project.git("switch", "--quiet", "--create", "side")
    project.measure([120] * 3, "side")
    project.git("switch", "--quiet", "main")
    project.measure([100] * 2)
    project.git("merge", "--quiet", "--no-ff", "--no-commit", "side")
    project.measure([120] * 3, "merge")
    changes, (_, note) = judged(project.results)
    assert changes == [["merge 0", "+20.0%"]]
    assert "3 of the commits" in note


@pytest.mark.parametrize("is_collected", [False, True])
def test_copies_from_before_a_rebase_hide_nothing(project, is_collected):
    project.measure([100] * 4)
    project.measure([100] * 4, "feature", first_hour=10)
    project.git("reset", "--quiet", "HEAD~4")
    project.measure([115], "upstream", first_hour=9)
    project.measure([115] * 4, "feature", first_hour=10)
    if is_collected:
        project.git("reflog", "expire", "--expire=now", "--all")
        project.git("gc", "--quiet", "--prune=now")
    assert judged(project.results)[0] == [["upstream 0", "+15.0%"]]


def test_commits_ahead_of_head_are_neither_judged_nor_the_latest(project):
    timed = "speed.Jraph.time_step"
    project.describe(timed, "seconds", nodes=["600"])
    commits = project.measure([1, 2, None, 4], name=timed, axes=[["600"]])
    project.git("reset", "--quiet", "HEAD~2")
    assert judged(project.results)[0] == []
    (title,) = latest.latest_tables(pd.DataFrame(read_history([project.results])).query("~failed"))
    assert commits[1] in title


@pytest.mark.parametrize("layout", ["worktree", "clone"])
@pytest.mark.parametrize("place", ["project/kept", "kept"])
def test_results_on_a_branch_of_their_own(project, tmp_path, layout, place):
    project.measure([100] * 3 + [110] * 3)
    empty = project.git("hash-object", "-w", "-t", "tree", "/dev/null")
    project.git("branch", "history", project.git("commit-tree", empty, "-m", "Measure"))
    kept = tmp_path / place
    if layout == "worktree":
        project.git("worktree", "add", "--quiet", kept, "history")
    else:
        alone = ["--single-branch", "--no-local"] if place == "project/kept" else []
        project.git("clone", "--quiet", "--branch=history", *alone, ".", kept)
    shutil.copytree(project.results, kept, dirs_exist_ok=True)
    changes, sentences = judged(kept)
    assert changes == [["main 3", "+10.0%"]]
    assert len(sentences) == 1


@pytest.mark.parametrize("lack", ["git", "clone", "depth"])
def test_what_git_cannot_place_goes_by_date_and_says_so(project, tmp_path, monkeypatch, lack):
    commits = project.measure([100] * 3 + [110] * 4)
    if lack == "depth":
        project.git("clone", "--quiet", "--no-local", "--depth=2", ".", tmp_path / "other")
    folder = shutil.copytree(project.results, tmp_path / "other/results")
    if lack == "git":
        monkeypatch.setenv("PATH", "")
    changes, (_, note) = judged(folder, columns=["commit", "change"])
    assert changes == [[commits[3], "+10.0%"]]
    assert f"{5 if lack == 'depth' else 7} of the commits, so those go by their dates" in note


def test_results_outside_the_clone_are_judged_from_inside_it(project, tmp_path, monkeypatch):
    project.measure([100] * 3 + [110] * 3)
    monkeypatch.chdir(project.root)
    assert judged(shutil.move(project.results, tmp_path / "out"))[0] == [["main 3", "+10.0%"]]


ENVIRONMENTS = {
    "numpy 2": [{"requirements": {"numpy": pin, "same": "1"}} for pin in "12"],
    "numpy unpinned": [{"requirements": {}}, {"requirements": {"numpy": ""}}],
    "ISA=b": [{"env_vars": {"ISA": isa}} for isa in "ab"],
    "conda": [{"env_name": "virtualenv"}, {"env_name": "conda"}],
}


@pytest.mark.parametrize("name", ENVIRONMENTS)
def test_each_environment_is_a_series(project, name):
    for number in range(6):
        commit = project.commit(f"main {number}")
        for level, environment in zip((100, 120), ENVIRONMENTS[name], strict=True):
            project.save(commit, [level * (1.1 if number > 2 else 1)], **environment)
    assert judged(project.results)[0] == [["main 3", "+10.0%"]] * 2
    assert [f"box, Python 3.11, {name}"] in judged(project.results, columns=["machine"])[0]


def test_a_new_environment_blames_no_commit_even_from_another_folder(project):
    project.measure([100] * 3, env_vars={"ISA": "a"})
    first = shutil.copytree(project.results, project.root / "first")
    for path in project.results.glob("box/*"):
        path.unlink()
    project.measure([120] * 3, env_vars={"ISA": "b"})
    changes, (_, note) = judged(first, project.results)
    assert changes == []
    assert "ISA=a (3); box, Python 3.11, ISA=b (3)" in note


def test_failures_are_told_from_skips_and_recoveries(project):
    axes = [["'a'", "'b'", "'c'"]]
    project.describe(work=axes[0])
    fine, broken = [9, 9, NAN], [9, None, NAN]
    commits = project.measure([fine, None, fine, broken, broken, [9, NAN, NAN]], axes=axes)
    changes, (summary,) = judged(project.results, columns=["commit", "benchmark", "change"])
    assert changes == [
        [commits[3], f"{NAME}(b)", "has failed since this commit"],
        [commits[1], f"{NAME}(every point)", f"failed, and ran again at {commits[2]}"],
    ]
    assert summary.startswith(f"{NAME}(b) has failed since {commits[3]}.")
    write_report([project.results], project.root / "page")
    assert summary in (project.root / "page/report.html").read_text()


@pytest.mark.parametrize("saving", [{}, {"version": "0"}])
def test_a_history_with_nothing_to_plot_still_makes_a_page(project, saving):
    project.measure([None, None], **saving)
    printed = write_report([project.results], project.root / "page")
    assert ("another version" if saving else "since it was first run") in printed


def test_a_drift_is_named_in_the_summary(project):
    commits = project.measure([100 * 1.02**number for number in range(8)])
    printed = write_report([project.results], project.root / "page")
    assert f"drifted, with no single commit to blame: {NAME}(step) by +14.9%" in printed
    assert "1 for the worse" in printed
    assert f"{commits[0]}..{commits[-1]}" in printed


@pytest.mark.parametrize("before", [STEP, [*STEP, ["2"], ["8"]], [*STEP, ["'narrow'"]]])
def test_results_with_other_parameters_are_left_out_but_listed(project, before):
    project.describe(work=STEP[0], layers=["2"])
    project.measure([50] * 2, "old", axes=before)
    project.measure([100] * 3 + [110] * 3, axes=[*STEP, ["2"]])
    changes, (_, note) = judged(project.results)
    assert changes == [["main 3", "+10.0%"]]
    assert f"other parameters: {NAME}, at 2 of the commits" in note
    write_report([project.results], project.root / "page")
    with (project.root / "page/summary.csv").open(encoding="utf-8-sig") as file:
        assert sorted(float(row["value"]) for row in csv.DictReader(file))[:3] == [50, 50, 100]


def test_a_point_that_left_its_benchmark_is_not_judged(project):
    project.measure([[100, 100]] * 3 + [[100, 123]] * 3, axes=[["'step'", "'tiled step'"]])
    changes, (_, note) = judged(project.results)
    assert changes == [] and "other parameters" in note


def test_reordered_values_continue_their_series_and_reordered_parameters_are_left_out(project):
    project.describe(layers=["3", "2"], width=["8"])
    project.measure([[1, 2]] * 2, "older", axes=[["8"], ["2", "3"]])
    project.measure([[100, 200]] * 3, "old", axes=[["2", "3"], ["8"]])
    project.measure([[200, 110]] * 3, axes=[["3", "2"], ["8"]])
    changes, _ = judged(project.results, columns=["subject", "benchmark", "change"])
    assert changes == [["main 0", f"{NAME}(2, 8)", "+10.0%"]]
