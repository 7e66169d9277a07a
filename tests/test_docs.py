import doctest
import inspect
import os
import re
import runpy
from operator import attrgetter
from pathlib import Path

import jax
import matplotlib.pyplot as plt
import numpy as np
import pytest

import tsallis_sparse as ts

ROOT = Path(__file__).resolve().parent.parent


def blocks(page, language="python"):
    text = (ROOT / page).read_text("utf-8")
    return "\n".join(re.findall(f"```{language}\n(.*?)```", text, re.DOTALL))


def run(code):
    exec(code, {"__name__": "__main__"})


@pytest.fixture
def printed(tmp_path, monkeypatch, capsys):
    """Moves to an empty folder, and gives a function that returns what was printed."""
    monkeypatch.chdir(tmp_path)
    return lambda: capsys.readouterr().out


def percentages(text):
    return [float(number) for number in re.findall(r"([\d.]+)%", text)]


def test_the_tutorial_prints_and_draws_what_it_shows(printed, tmp_path):
    run(blocks("docs/tutorial.md").replace(", 60_000, 1_000_000]", "]"))  # Those take a minute.
    plt.close("all")
    found, shown = printed(), blocks("docs/tutorial.md", "text")
    # Processors round differently, which moves a few of the 450 test nodes and 40 wrong labels.
    for before, points in (("(?:accuracy|shannon|adaptive-q)", 1.8), ("repeated", 5.1)):
        ours, theirs = (re.findall(rf"{before} ([\d.]+)%", text) for text in (found, shown))
        assert len(ours) >= 9
        assert np.float32(ours) == pytest.approx(np.float32(theirs[: len(ours)]), abs=points)
    pictures = {path.name for path in (ROOT / "docs/pictures").iterdir()}
    assert {path.name for path in tmp_path.iterdir()} == pictures


def test_the_readme_s_model_learns(printed):
    run(blocks("README.md"))
    assert float(printed()) > 0.8


@pytest.mark.parametrize(
    ("page", "example"),
    [("loss", "own_loss"), ("kernel", "contender"), ("architectures", "own_architecture")],
)
def test_a_job_s_code_is_its_example_s(page, example):
    assert blocks(f"docs/{page}.md") in (ROOT / f"examples/{example}.py").read_text("utf-8")


def test_the_python_page_runs(printed, tmp_path):
    run(blocks("docs/reference/python.md"))
    assert "nan" not in printed()
    assert len((tmp_path / "runs/own/records.jsonl").read_text().splitlines()) == 12


def test_the_example_s_architecture_gains_from_a_lower_q(printed):
    runpy.run_path(str(ROOT / "examples/own_architecture.py"), run_name="__main__")
    shannon, tsallis = percentages(printed())
    assert 60 < shannon < tsallis


def test_the_example_s_contenders_are_timed(printed):
    runpy.run_path(str(ROOT / "examples/contender.py"), run_name="__main__")
    assert [line.split()[-2] for line in printed().splitlines()] == ["ok", "ok"]


def test_the_example_s_loss_is_swept(printed, tmp_path):
    run((ROOT / "examples/own_loss.py").read_text("utf-8").replace('"seeds": 5', '"seeds": 1'))
    assert printed().startswith("9 runs")
    assert (tmp_path / "runs/own-loss/records.jsonl").read_text().count("brier") >= 3


def test_the_example_s_noise_is_swept(printed):
    runpy.run_path(str(ROOT / "examples/own_noise.py"), run_name="__main__")
    wrong, _, same, _ = percentages(printed())
    assert 25 < wrong == same < 50


def test_the_pages_that_the_code_names_exist():
    sources = [*ROOT.glob("tsallis_sparse/**/*.py"), *ROOT.glob("bench/**/*.py")]
    text = "".join(source.read_text("utf-8") for source in sources)
    assert [p for p in re.findall(r"docs/[\w/]+\.md", text) if not (ROOT / p).exists()] == []


@pytest.mark.parametrize("name", ts.__all__)
def test_each_public_name_has_an_example_that_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names, runner = {"ts": ts, "np": np, "jax": jax}, doctest.DocTestRunner(verbose=False)
    for example in doctest.DocTestFinder().find(getattr(ts, name), name, globs=names):
        runner.run(example)
    assert runner.tries > 0 and runner.failures == 0


@pytest.mark.parametrize("name", [*ts.__all__, "gcn.graph", "gcn.init", "gcn.logits", "gcn.loss"])
def test_each_public_name_documents_its_arguments(name):
    public = attrgetter(name)(ts)
    if name not in ("gcn", "DivergedError", "Trainer"):  # A user passes these nothing.
        arguments = [each for each in inspect.signature(public).parameters if each[0] != "_"]
        assert [each for each in arguments if not re.search(rf"\b{each}[:,]", public.__doc__)] == []


if __name__ == "__main__":  # Redraws the tutorial's pictures, at its full size.
    os.chdir(ROOT / "docs/pictures")
    run(blocks("docs/tutorial.md"))
