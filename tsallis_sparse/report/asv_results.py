"""Reads asv's saved results, and names the environments that they were measured in."""

import itertools
import json
import operator
from ast import literal_eval
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tsallis_sparse.report.ancestry import place_commits
from tsallis_sparse.study.store import Record

_RESULTS_FORMAT = 2


class Environment(NamedTuple):
    """Without the processor, so that runners that share a machine's name share its series."""

    title: str
    settings: frozenset[str]  # Its requirements and variables.
    asv_name: str


def read_history(folders: list[Path]) -> list[Record]:
    """One row a measurement or failure. `outdated` says why one is not today's benchmark's."""
    rows = [row for folder in folders for row in _read_folder(folder)]
    environments = {row["machine"] for row in rows}
    names = {environment: _name(environment, environments) for environment in environments}
    return [row | {"machine": names[row["machine"]], "commit": row["commit"][:8]} for row in rows]


def _read_folder(folder: Path) -> list[Record]:
    benchmarks = json.loads((folder / "benchmarks.json").read_bytes())
    rows: list[Record] = []
    for path in sorted(folder.glob("*/*-*.json")):
        try:
            rows += _rows(json.loads(path.read_bytes()), benchmarks)
        except (ValueError, KeyError) as error:
            raise ValueError(f"{path} is not an asv result that can be read: {error}") from error
    commits = place_commits(folder, {row["commit"]: row["date"] for row in rows})
    return [row | commits[row["commit"]]._asdict() for row in rows]


def _environment(saved: Record) -> Environment:
    title = f"{saved['params']['machine']}, Python {saved['python']}"
    if jax := saved["params"].get("jax"):
        title += f", JAX {jax}"
    settings = [
        f"{name} {pin or 'unpinned'}" for name, pin in saved.get("requirements", {}).items()
    ]
    settings += [f"{name}={value}" for name, value in saved.get("env_vars", {}).items()]
    return Environment(title, frozenset(settings), saved.get("env_name", ""))


def _name(own: Environment, environments: set[Environment]) -> str:
    """Its title, and only what tells it from others of that title."""
    alike = [other for other in environments if other.title == own.title]
    parts = sorted(own.settings - own.settings.intersection(*(other.settings for other in alike)))
    if any(other.settings == own.settings and other != own for other in alike):
        parts.append(own.asv_name)
    return ", ".join([own.title, *parts])


def _rows(saved: Record, benchmarks: Record) -> Iterator[Record]:
    if saved["version"] != _RESULTS_FORMAT:
        raise ValueError(f"its format is {saved['version']}")
    where = {"machine": _environment(saved), "commit": saved["commit_hash"], "date": saved["date"]}
    for name, columns in saved["results"].items():
        result = dict(zip(saved["result_columns"], columns, strict=False))
        axes, described = result.get("params") or [], benchmarks.get(name, {})
        version = result.get("version")
        grid = list(itertools.product(*axes))
        # asv saves a failure as None, also one for all points, and a skip as NaN.
        values = result.get("result") or [None] * len(grid)
        for value, texts in zip(values, grid, strict=False):
            if value is None or not np.isnan(value):
                point, outdated = list(map(_parsed, texts)), _outdated(texts, version, described)
                yield (
                    where
                    | {"benchmark": name, "value": np.nan if value is None else value}
                    | ({} if outdated else dict(zip(described["param_names"], point, strict=True)))
                    | {"unit": described.get("unit", ""), "point": ", ".join(map(str, point))}
                    | {"outdated": outdated, "failed": value is None}
                    | {"all_failed": len(grid) > 1 and set(values) == {None}}
                )


def _outdated(texts: tuple[str, ...], version: str | None, described: Record) -> str:
    """Why a point is not one of today's. asv saves no parameter's name, so the values must tell."""
    if not described:
        return "removed from the suite"
    if version != described["version"]:
        return "measured with another version"
    is_listed = all(map(operator.contains, described.get("params", []), texts))
    is_current = is_listed and len(texts) == len(described["param_names"])
    return "" if is_current else "measured with other parameters"


def _parsed(text: str) -> object:
    try:
        return literal_eval(text)
    except (ValueError, SyntaxError):  # Such as a function's repr.
        return text
