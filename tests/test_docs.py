import doctest
import inspect
import re
from operator import attrgetter

import jax
import numpy as np
import pytest

import tsallis_sparse as ts


def test_the_python_page_runs(request, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    page = (request.config.rootpath / "docs/python.md").read_text("utf-8")
    exec("\n".join(re.findall("```python\n(.*?)```", page, re.DOTALL)), {"__name__": "__main__"})
    assert "nan" not in capsys.readouterr().out
    assert len((tmp_path / "runs/own/records.jsonl").read_text().splitlines()) == 12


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
