"""asv's saved results: the latest by size, and every commit's."""

import itertools
import json
from ast import literal_eval
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tsallis_sparse.report import style
from tsallis_sparse.report.style import Plate

_RESULTS_FORMAT = 2


class Quantity(NamedTuple):
    title: str
    benchmarks: tuple[str, ...]
    factor: float
    is_cost: bool = True


QUANTITIES = [
    Quantity("step time (ms)", ("Step.time_step", "Jraph.time_step", "Million.track_step"), 1e3),
    Quantity("peak host memory (MB)", ("peakmem_fit",), 1e-6),
    Quantity("temporary memory (MB)", ("track_temporary_memory",), 1e-6),
    Quantity("test error (%)", ("track_test_error",), 100, is_cost=False),
]


def read_results(folder: Path) -> list[dict[str, Any]]:
    """One row a measurement. Like asv, it leaves out what an older workload measured."""
    benchmarks, rows = json.loads((folder / "benchmarks.json").read_bytes()), []
    for path in sorted(folder.glob("*/*-*.json")):
        try:
            rows += _rows(json.loads(path.read_bytes()), benchmarks)
        except (ValueError, KeyError) as error:
            raise ValueError(f"{path} is not an asv result that can be read: {error}") from error
    return rows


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
        for value, point in zip(
            result["result"] or [], itertools.product(*result["params"]), strict=False
        ):
            if value is not None and not np.isnan(value):
                rows.append(
                    {"machine": machine, "commit": saved["commit_hash"][:8], "date": saved["date"]}
                    | {"benchmark": name, "value": value}
                    | dict(
                        zip(benchmarks[name]["param_names"], map(literal_eval, point), strict=True)
                    )
                )
    return rows


def _series(results: pd.DataFrame, quantity: Quantity) -> pd.DataFrame:
    rows = results[results.benchmark.str.endswith(quantity.benchmarks)]
    rows = rows.reindex(columns=[*rows.columns.union(["backend", "method", "labels", "eta"])])
    if quantity.is_cost:  # One method stands for all.
        rows = rows[rows.method.isna() | (rows.method == "learned-q")]
        names = rows.backend.where(
            rows.backend.notna(), np.where(rows.benchmark.str.contains("Jraph"), "jraph", "native")
        )
    else:
        names = [f"{row.labels} labels, η = {row.eta:g}, {row.method}" for row in rows.itertuples()]
    return rows.assign(line=names, value=rows.value * quantity.factor).sort_values(
        ["date", "nodes"]
    )


def _side_by_side(results: pd.DataFrame) -> list[tuple[Quantity, pd.DataFrame]]:
    """What several machines have measured, at each one's last commit, in the order read."""
    compared = []
    for quantity in QUANTITIES:
        machines = [_series(own, quantity) for _, own in results.groupby("machine", sort=False)]
        latest = [rows[rows.commit == rows.commit.iloc[-1]] for rows in machines if len(rows)]
        if len(latest) > 1:
            rows = pd.concat(latest)
            compared.append((quantity, rows.assign(where=rows.machine + ", at " + rows.commit)))
    return compared


def _cell(value: float) -> str:
    return "" if np.isnan(value) else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def latest_tables(results: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The machines side by side, then each one's last measured commit, with a column a size."""
    tables = {}
    for quantity, rows in _side_by_side(results):
        table = rows.pivot_table("value", ["line", "nodes"], "where")[list(rows["where"].unique())]
        if quantity.is_cost and table.shape[1] == 2:
            table["first ÷ second"] = table.iloc[:, 0] / table.iloc[:, 1]
        table = table.map(_cell).reset_index(names=["", "nodes"]).rename_axis(columns=None)
        tables[f"{quantity.title}, side by side"] = table.assign(
            nodes=table.nodes.map("{:,}".format)
        )
    for machine, own in results.groupby("machine"):
        for quantity in QUANTITIES:
            if len(rows := _series(own, quantity)):
                commit = rows.commit.iloc[-1]
                table = rows[rows.commit == commit].pivot_table("value", "line", "nodes")
                table = table.map(_cell)
                table.columns = [f"{nodes:,} nodes" for nodes in table.columns]
                tables[f"{quantity.title} at {commit}, on {machine}"] = table.reset_index(names="")
    return tables


def plates(results: pd.DataFrame) -> list[Plate]:
    made = []
    for quantity, rows in _side_by_side(results)[:1]:
        caption = "Each at its last measured commit, on one scale."
        figure = _across_machines(quantity, rows)
        made.append(Plate("machines", "The machines side by side", caption, figure))
    for number, (machine, own) in enumerate(results.groupby("machine"), 1):
        series = [(q, rows) for q in QUANTITIES if len(rows := _series(own, q))]
        series = [
            (q, rows if q.is_cost else rows[rows.eta == rows.eta.max()]) for q, rows in series
        ]
        if series:
            made += [
                Plate(
                    f"sizes-{number}",
                    "Benchmarks across sizes",
                    f"{machine}; the last measured commit.",
                    _across_sizes(series),
                ),
                Plate(
                    f"commits-{number}",
                    "Benchmarks across commits",
                    f"{machine}; oldest first.",
                    _across_commits(series),
                ),
            ]
    return made


def _styles(series: list[tuple[Quantity, pd.DataFrame]]) -> dict[Any, dict[str, Any]]:
    return style.named_styles(name for _, rows in series for name in sorted(rows.line))


def _across_machines(quantity: Quantity, rows: pd.DataFrame) -> Any:
    machines, styles = rows.groupby("where", sort=False), _styles([(quantity, rows)])
    figure, axes = style.panels([str(where) for where, _ in machines], 3, sharey=True)
    for axis, (_, own) in zip(axes, machines, strict=True):
        for name, line in own.groupby("line"):
            axis.plot(line.nodes, line.value, **styles[name])
        style.size_axis(axis, rows.nodes)
    axes[0].set_ylabel(quantity.title)
    if quantity.is_cost:
        style.log_axis(axes[0], quantity.title)
    style.add_legend(figure)
    return figure


def _across_sizes(series: list[tuple[Quantity, pd.DataFrame]]) -> Any:
    figure, axes = style.panels([""] * len(series), 2)
    for axis, (quantity, rows) in zip(axes, series, strict=True):
        for name, line in rows[rows.commit == rows.commit.iloc[-1]].groupby("line"):
            axis.plot(line.nodes, line.value, **_styles(series)[name])
        style.size_axis(axis, rows.nodes)
        axis.set_ylabel(quantity.title)
        if quantity.is_cost:
            style.log_axis(axis, quantity.title)
    style.add_legend(figure)
    return figure


def _across_commits(series: list[tuple[Quantity, pd.DataFrame]]) -> Any:
    commits = list(pd.concat(rows for _, rows in series).sort_values("date").commit.unique())
    groups = [
        (q, nodes, rows) for q, all_rows in series for nodes, rows in all_rows.groupby("nodes")
    ]
    figure, axes = style.panels([f"{nodes:,} nodes" for _, nodes, _ in groups], 4)
    for axis, (quantity, _, rows) in zip(axes, groups, strict=True):
        for name, line in rows.groupby("line"):
            axis.plot(list(map(commits.index, line.commit)), line.value, **_styles(series)[name])
        ticks = range(0, len(commits), -(-len(commits) // 6))
        axis.set_xticks(ticks, [commits[tick] for tick in ticks], rotation=30, ha="right")
        axis.set_ylabel(quantity.title)
        if quantity.is_cost:
            style.log_axis(axis, quantity.title)
    style.add_legend(figure)
    return figure
