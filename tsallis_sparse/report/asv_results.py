"""Reads asv's saved results, and asks git for their commits' subjects and order."""

import itertools
import json
import shutil
import subprocess
from ast import literal_eval
from pathlib import Path
from typing import Any

import numpy as np

_RESULTS_FORMAT = 2


def read_results(folder: Path) -> list[dict[str, Any]]:
    """One row a measurement. Like asv, it leaves out what an older workload measured."""
    benchmarks, rows = json.loads((folder / "benchmarks.json").read_bytes()), []
    commits = _commits(folder)
    for path in sorted(folder.glob("*/*-*.json")):
        try:
            saved = json.loads(path.read_bytes())
            unknown = {"subject": "", "depth": np.nan, "order": saved["date"]}
            known = commits.get(saved["commit_hash"], unknown)
            rows += [row | known for row in _rows(saved, benchmarks)]
        except (ValueError, KeyError) as error:
            raise ValueError(f"{path} is not an asv result that can be read: {error}") from error
    return rows


def _commits(folder: Path) -> dict[str, dict[str, Any]]:
    """The subject, depth and order of each commit that leads to HEAD. None outside a clone.

    asv's date is the author's, in milliseconds, which a rebase leaves out of order. An order is
    that date, moved to after the parent's, so that commits unknown to git still fall among them.
    """
    if shutil.which("git") is None:
        return {}
    command = [
        "git",
        "log",
        "--first-parent",
        "--reverse",
        "--no-show-signature",
        "--format=%H %at %s",
    ]
    log = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8").stdout
    commits, order = {}, 0
    for depth, line in enumerate(log.split("\n")[:-1]):
        commit, written, subject = line.split(" ", 2)
        order = max(order + 1, 1000 * int(written))
        commits[commit] = {"subject": subject, "depth": depth, "order": order}
    return commits


def _rows(saved: dict[str, Any], benchmarks: dict[str, Any]) -> list[dict[str, Any]]:
    if saved["version"] != _RESULTS_FORMAT:
        raise ValueError(f"its format is {saved['version']}")
    machine = f"{saved['params']['machine']}, Python {saved['python']}"
    machine += f", JAX {saved['params']['jax']}" if saved["params"].get("jax") else ""
    rows = []
    for name, columns in saved["results"].items():
        result = dict(zip(saved["result_columns"], columns, strict=False))
        if name not in benchmarks or result.get("version") != benchmarks[name]["version"]:
            continue
        for value, texts in zip(
            result["result"] or [], itertools.product(*result["params"]), strict=False
        ):
            if value is not None and not np.isnan(value):
                point = list(map(literal_eval, texts))
                rows.append(
                    {"machine": machine, "commit": saved["commit_hash"][:8], "date": saved["date"]}
                    | {"benchmark": name, "value": value}
                    | dict(zip(benchmarks[name]["param_names"], point, strict=True))
                    | {"unit": benchmarks[name]["unit"], "point": ", ".join(map(str, point))}
                )
    return rows
