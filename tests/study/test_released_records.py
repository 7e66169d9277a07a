"""What release 2689ec8 recorded for `sweeps`. Users have such files, so it is never made again."""

import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tsallis_sparse as ts
from tsallis_sparse.report.summary import run_table
from tsallis_sparse.study.store import RECORDS, read_records


def sweeps(folder):
    grid = {"eta": 0.2, "seeds": 1, "steps": 5, "backend": "segment", "device": "cpu"}
    sweep = partial(ts.sweep, folder, **grid, method="shannon")
    data = ts.sbm(100)
    words = data.replace(features=np.random.RandomState(0).poisson(0.3, (100, 60)), name="words")
    table = data.replace(features=data.features * [1, 10, 100, 1], name="table")
    return {
        "standard": sweep(nodes=100),
        "words": sweep(graph=words),
        "standardized table": sweep(graph=table, standardize=True),
        "table": sweep(graph=table),
        "power law": sweep(nodes=600, degree_exponent=2.5),
        "few features": sweep(nodes=100, features=2),
    }


@pytest.fixture
def folder(tmp_path):
    shutil.copy(Path(__file__).with_name("2689ec8.jsonl"), tmp_path / RECORDS)
    return tmp_path


def test_only_what_has_changed_runs_again_and_is_reported_apart(folder, command):
    old = read_records(folder)
    new = {name: record for name, (record,) in sweeps(folder).items() if record not in old}
    assert list(new) == ["table", "power law", "few features"]
    assert new["table"]["standardize"] == "auto"
    assert command("report", folder)[0] == 0
    cells = pd.read_csv(folder / "summary.csv")
    assert (len(cells), cells.run_seconds.count()) == (len(old) + 3, 3)
    assert cells.task.str.contains("outdated graph").sum() == 2


def test_a_cost_that_was_recorded_as_zero_was_never_measured(folder):
    """The last record is of a user's method that trained no GCN."""
    record = read_records(folder)[-1]
    assert (record["step_seconds"], record["backend"]) == (0, "segment")
    assert run_table([record])[["step_seconds", "backend", "run_seconds"]].isna().all(axis=None)
