"""asv's latest results by size, for each machine and side by side."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from tsallis_sparse.report import style
from tsallis_sparse.report.ancestry import Place
from tsallis_sparse.report.style import Chart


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


def _latest(results: pd.DataFrame, quantity: Quantity) -> pd.DataFrame:
    """Of the newest commit that has most of its points: a filtered run has only a few."""
    rows = results[results.benchmark.str.endswith(quantity.benchmarks)]
    if rows.empty:
        return rows
    if (rows.place != Place.OFF_LINE).any():
        rows = rows[rows.place != Place.OFF_LINE]
    counts = rows.groupby(["order", "commit"]).size()
    _, commit = counts.index[counts > counts.max() / 2].max()
    rows = rows[rows.commit == commit]
    rows = rows.reindex(columns=[*rows.columns.union(["backend", "method", "labels", "eta"])])
    rows = rows.astype({"nodes": int})  # Benchmarks without a size made them floats.
    if quantity.is_cost:  # One method stands for all.
        rows = rows[rows.method.isna() | (rows.method == "learned-q")]
        names = rows.backend.where(
            rows.backend.notna(), np.where(rows.benchmark.str.contains("Jraph"), "jraph", "native")
        )
    else:
        names = [f"{row.labels} labels, η = {row.eta:g}, {row.method}" for row in rows.itertuples()]
    return rows.assign(line=names, value=rows.value * quantity.factor).sort_values("nodes")


def _latest_of_each(results: pd.DataFrame) -> list[tuple[Quantity, pd.DataFrame]]:
    """The quantities that one machine has measured."""
    found = [(quantity, _latest(results, quantity)) for quantity in QUANTITIES]
    return [(quantity, rows) for quantity, rows in found if len(rows)]


def _side_by_side(results: pd.DataFrame) -> list[tuple[Quantity, pd.DataFrame]]:
    """What several machines have measured, at each one's latest commit, in the order read."""
    compared = []
    for quantity in QUANTITIES:
        machines = [_latest(own, quantity) for _, own in results.groupby("machine", sort=False)]
        latest = [rows for rows in machines if len(rows)]
        if len(latest) > 1:
            rows = pd.concat(latest)
            compared.append((quantity, rows.assign(where=rows.machine + ", at " + rows.commit)))
    return compared


def _cell(value: float) -> str:
    return "" if np.isnan(value) else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def latest_tables(results: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The machines side by side, then each one's latest results, with a column a size."""
    tables = {}
    for quantity, rows in _side_by_side(results):
        table = rows.pivot_table("value", ["line", "nodes"], "where")[list(rows["where"].unique())]
        if quantity.is_cost and table.shape[1] == 2:
            table["first ÷ second"] = table.iloc[:, 0] / table.iloc[:, 1]
        table = table.map(_cell).reset_index(names=["", "nodes"]).rename_axis(columns=None)
        table["nodes"] = table.nodes.map("{:,}".format)
        tables[f"{quantity.title}, side by side"] = table
    for machine, own in results.groupby("machine"):
        for quantity, rows in _latest_of_each(own):
            table = rows.pivot_table("value", "line", "nodes").map(_cell)
            table.columns = [f"{nodes:,} nodes" for nodes in table.columns]
            title = f"{quantity.title} at {rows.commit.iloc[-1]}, on {machine}"
            tables[title] = table.reset_index(names="")
    return tables


def charts(results: pd.DataFrame) -> Iterator[Chart]:
    for quantity, rows in _side_by_side(results)[:1]:
        parts = [(where, quantity.title, own) for where, own in rows.groupby("where", sort=False)]
        figure = style.by_size(parts, 3, sorted(rows.line), shared=True)
        caption = "Each at the commit that its panel names, on one scale."
        yield Chart("machines", "The machines side by side", caption, figure)
    for number, (machine, own) in enumerate(results.groupby("machine"), 1):
        parts = []
        for quantity, rows in _latest_of_each(own):
            shown = rows if quantity.is_cost else rows[rows.eta == rows.eta.max()]
            parts.append((f"at {rows.commit.iloc[0]}", quantity.title, shown))
        if parts:
            figure = style.by_size(parts, 2, [n for *_, rows in parts for n in sorted(rows.line)])
            caption = f"{machine}. A panel names its commit."
            yield Chart(f"sizes-{number}", "Benchmarks across sizes", caption, figure)
