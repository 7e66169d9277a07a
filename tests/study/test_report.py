import csv
import json
import re
import shutil

import numpy as np
import optax
import pytest
from scipy import stats

import tsallis_sparse as ts
from tsallis_sparse.cli import train
from tsallis_sparse.report import figures
from tsallis_sparse.report.latex import latex_tables
from tsallis_sparse.report.summary import run_table, summarize

FIGURES = ["accuracy", "q", "graph", "gain", "cost"]


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    return ts.sweep(tmp_path_factory.mktemp("sweep"), nodes=100, eta=0.4, seeds=5, steps=50)


def save(folder, records):
    folder.mkdir(exist_ok=True)
    (folder / "records.jsonl").write_text("".join(json.dumps(r) + "\n" for r in records))
    return folder


def test_gains_are_paired_by_seed_and_failures_left_out(records):
    failed = records[0] | {"status": "diverged", "test_accuracy": None}
    elsewhere = records[3] | {"backend": "other", "key": "other"}
    cells = summarize(run_table([*records[:0:-1], failed, elsewhere])).set_index("variant")
    shannon, learned = np.reshape([r["test_accuracy"] for r in records], (5, 2)).T
    low, high = stats.ttest_rel(learned[1:], shannon[1:]).confidence_interval()
    assert cells.gain["learned-q"] == pytest.approx((low + high) / 2)
    assert cells.gain_interval["learned-q"] == pytest.approx((high - low) / 2)
    assert cells.accuracy["shannon"] == pytest.approx(shannon[1:].mean())
    assert cells[["seeds", "failed", "pairs"]].to_numpy().tolist() == [[4, 1, 0], [5, 0, 4]]


@pytest.mark.parametrize(
    "change", [{"steps": 9}, {"noise": "pair"}, {"degree": 3}, {"train_count": 7}, {"q": 0.9}]
)
def test_different_experiments_are_never_averaged(records, change):
    assert len(summarize(run_table([records[1], records[3] | change]))) == 2


def test_methods_are_compared_by_their_whole_runs(records, tmp_path):
    def guess(trainer, data):
        return np.eye(4)[np.arange(100) % 4]

    grid = {"nodes": 100, "eta": 0.4, "seeds": 1, "steps": 50, "method": guess}
    (own,) = ts.sweep(tmp_path, **grid)
    costs = ["backend", "step_seconds", "compile_seconds", "step_bytes"]
    assert [own[name] for name in costs] == [None] * 4 and own["run_seconds"] > 0
    assert ts.sweep(tmp_path, **grid) == [own]
    titles = dict(train._summary(own, has_clean_labels=True))
    assert "run time" in titles and not {"step time", "back end"} & titles.keys()
    runs = run_table([*records, own])
    expected = runs.groupby("variant").run_seconds.median().to_dict()
    assert summarize(runs).set_index("variant").run_seconds.to_dict() == expected
    whole, step, _ = figures.costs(runs).figure.axes
    assert {line.get_label(): line.get_ydata()[0] for line in whole.lines} == expected
    assert len(step.lines) == 1


def test_a_wide_interval_does_not_stretch_the_accuracy_axis(records):
    two = [records[0] | {"test_accuracy": 0.2}, records[2] | {"test_accuracy": 0.9}]
    chart = figures.accuracy(summarize(run_table(two)), ["shannon"])
    assert chart.figure.axes[0].get_ylim() == (-2, 102)


def test_several_folders_give_one_offline_page(tmp_path, records, command):
    folders = save(tmp_path / "a", records[:6]), save(tmp_path / "b", records[4:])
    assert command("report", *folders)[0] == 0
    for name in FIGURES:
        assert (folders[0] / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        assert (folders[0] / f"{name}.pdf").read_bytes().startswith(b"%PDF")
    page = (folders[0] / "report.html").read_text("utf-8")
    assert re.findall('(?:src|href)="(.{5})', page) == ["data:"] * 5
    with (folders[0] / "summary.csv").open() as file:
        assert [row["seeds"] for row in csv.DictReader(file)] == ["5", "5"]


def test_only_a_failed_run(tmp_path, command):
    ts.sweep(tmp_path, nodes=2 * 10**9, eta=0, seeds=1, method="shannon")
    status, printed, _ = command("report", tmp_path)
    assert status == 0
    assert "out_of_memory" in printed
    assert "1 of them failed" in (tmp_path / "report.html").read_text("utf-8")


def test_users_text_stays_text(tmp_path, command, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names, graph = ["=1+1", "<b>", "$\\x$"], "=<b>$\\y$.csv"
    (tmp_path / graph).write_text("".join(f"@{i},@{i + 3}\n" for i in range(27)))
    (tmp_path / "n.csv").write_text("".join(f"@{i},{names[i % 3]}\n" for i in range(30)))
    flags = ["--graph", graph, "--node-table", "n.csv", "--steps", 5, "--eta", 0.4, "--out", "."]
    assert command("train", *flags)[0] == command("sweep", "--seeds", 1, *flags)[0] == 0
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "&lt;b&gt;" in page
    assert "<b>" not in page
    assert (tmp_path / "graph.png").exists()
    for name in ("summary.csv", "suspects.csv", "predictions.csv"):
        with (tmp_path / name).open(encoding="utf-8") as file:
            rows = list(csv.reader(file))
        assert not any(cell.startswith(("=", "@")) for row in rows for cell in row)
    assert [row[0] for row in rows[1:]] == [f"'@{i}" for i in range(30)]
    assert {row[3] for row in rows[1:]} == {"'=1+1", "<b>", "$\\x$"}


def test_a_filtered_run_does_not_displace_a_whole_one(tmp_path, command, request):
    """The whole one is in the first released format."""
    saved, results = request.config.rootpath / "tests/study/asv-1", tmp_path
    whole = saved / "67116b67-env.json"
    (results / "machine").mkdir()
    shutil.copy(whole, results / "machine")
    described = json.loads((saved / "benchmarks.json").read_text())
    counted = "counted.Defaults.track_instructions"
    described[counted] = {"version": "1", "unit": "instructions", "param_names": ["work"]}
    (results / "benchmarks.json").write_text(json.dumps(described))
    for commit, date in (("e", 2**43), ("f", 2**44)):
        later = json.loads(whole.read_text()) | {"commit_hash": commit * 40, "date": date}
        later["results"]["speed.Jraph.time_step"][0] = [0.007, None, 0.5, 12.0]
        later["results"][counted] = [[1e6], [["'step'"]], "1"]  # No size.
        if commit == "f":
            del later["results"]["speed.Step.time_step"]
        (results / f"machine/{commit * 8}-env.json").write_text(json.dumps(later))
    status, printed, _ = command("report", results)
    assert status == 0
    assert re.search(r"step time \(ms\) at eeeeeeee.*jraph +7 +500 +12,000", printed, re.DOTALL)
    assert " 600 nodes" in printed
    assert (results / "commits-1.png").exists()


def test_graphs_and_losses_keep_one_short_name_and_the_latex_table_has_them(tmp_path):
    def scaled(factor):
        def entropy(logits, labels):
            return factor * optax.softmax_cross_entropy_with_integer_labels(logits, labels)

        return entropy

    graphs = {"a_b & c": ts.sbm(60, classes=3), "100%": ts.sbm(80, classes=5)}
    grid = {"graph": graphs, "eta": 0.2, "seeds": 2, "steps": 2, "method": "shannon"}
    records = ts.sweep(tmp_path, **grid, loss=scaled(1))
    assert set(run_table(records).variant) == {"shannon, entropy"}
    runs = run_table(records + ts.sweep(tmp_path, **grid, loss=scaled(2)))
    assert set(runs.graph_name) == set(graphs)
    cells, variants = summarize(runs), list(runs.variant.unique())
    assert variants == [f"shannon, entropy(factor={factor})" for factor in (1, 2)]
    header, first, _ = (
        line for line in latex_tables(cells, variants).splitlines() if " & " in line
    )
    assert header == r"Method & 100\% & a\_b \& c \\"
    mean = np.mean([r["test_accuracy"] for r in records if r["graph"] == "100%"])
    assert f"{100 * mean:.1f} $" in first.split(" & ")[1]


def test_old_records_keep_their_meaning_beside_new_ones(request, tmp_path):
    lines = (request.path.parent / "format-1.jsonl").read_text().splitlines()
    grid = {"eta": 0.4, "seeds": 1, "steps": 30, "method": "fixed-q", "preset": "noisygl"}
    new = ts.sweep(tmp_path, graph=ts.sbm(100), **grid)
    runs = run_table([*map(json.loads, lines), *new])
    assert set(runs[runs.preset == "noisygl"].variant) == {"fixed-q", "fixed-q, warmup 0"}
    assert runs[runs.preset == "noisygl"].context.nunique() == 1


def test_many_classes_and_names_that_the_font_lacks(tmp_path, command, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for classes, said in ((100, "too many to name"), (3, "number 1 is 类0")):
        (tmp_path / "图.csv").write_text("".join(f"{i},{i + 1}\n" for i in range(599)))
        (tmp_path / "n.csv").write_text(
            "".join(f"{i},类{i % classes}\n" for i in range(600)), "utf-8"
        )
        flags = [
            "--graph",
            "图.csv",
            "--node-table",
            "n.csv",
            "--steps",
            1,
            "--eta",
            0,
            "--seeds",
            1,
        ]
        status, _, errors = command("sweep", *flags, "--out", classes)
        assert (status, "Glyph" in errors, "layout" in errors) == (0, False, False)
        assert said in (tmp_path / str(classes) / "report.html").read_text("utf-8")
