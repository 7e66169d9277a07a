"""The figures and tables of `scale`. Several folders stand side by side."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tsallis_sparse._util.messages import duration, size
from tsallis_sparse.report import style
from tsallis_sparse.report.style import Chart, LineStyle
from tsallis_sparse.report.summary import with_interval
from tsallis_sparse.study.store import Record

_LABELS = {
    "eta": "label noise η",
    "degree": "mean degree asked for",
    "degree_exponent": "degree exponent",
    "features": "features",
    "hidden": "hidden units",
}
_SAVINGS = {
    "all": "all: Â X once, only the rows that the loss needs, and a node order",
    "Â X once": "Â X once; the other product takes the whole of Â",
    "none": "none: it is ts.gcn, on every node and edge",
}


class Scaling(NamedTuple):
    """One folder's."""

    title: str
    environment: Record
    base: Record
    points: pd.DataFrame
    accuracy: pd.DataFrame
    fits: pd.DataFrame
    predictions: pd.DataFrame
    processes: pd.DataFrame

    @staticmethod
    def of(saved: Record, folder: str | None) -> "Scaling":
        hardware = saved["environment"]["hardware"]
        machine = hardware.get("gpu") or f"{hardware['processor']}, {hardware['cores']} cores"
        parts = (
            pd.DataFrame(saved.get(name, []))
            for name in ("points", "accuracy", "fits", "predictions", "processes")
        )
        return Scaling(
            f"{folder}: {machine}" if folder else machine,
            saved["environment"],
            saved["base"],
            *parts,
        )

    def along(self, axis: str) -> pd.DataFrame:
        """The timed points that differ from the base in that axis alone."""
        rows = self.points[self.points.status == "ok"]
        for name, value in self.base.items():
            if name != axis:
                rows = rows[rows[name].isna() if value is None else rows[name] == value]
        return rows


def points_table(scalings: list[Scaling]) -> pd.DataFrame:
    tables = [each.points.assign(machine=each.title) for each in scalings]
    return pd.concat(tables).drop(columns="samples", errors="ignore")


def charts(scalings: list[Scaling]) -> list[Chart]:
    styles = style.named_styles(name for each in scalings for name in each.points.contender)
    base = scalings[0].base
    at = f"{base['method']} at η = {base['eta']:g}"
    main = (
        f"Above, one training step of {at}: the median and range of rounds in which the contenders "
        "took turns. A dashed line leads to a prediction. Below, the test accuracy of whole runs, "
        "with 95% intervals."
    )
    others = f"The step of {at}. Each axis varies alone, at {base['nodes']:,} nodes."
    return [
        Chart("scaling", "Step time and accuracy by size", main, _by_size(scalings, styles)),
        *(
            Chart(
                f"scaling-axes-{n}", f"The other axes: {each.title}", others, _by_axis(each, styles)
            )
            for n, each in enumerate(scalings, 1)
        ),
    ]


def _by_size(scalings: list[Scaling], styles: Mapping[str, LineStyle]) -> Figure:
    titles = [
        f"{what}\n{each.title}" for what in ("Step time", "Test accuracy") for each in scalings
    ]
    figure, axes = style.panels(titles, len(scalings))
    for axis, first in zip(
        axes, [a for a in axes[:: len(scalings)] for _ in scalings], strict=True
    ):
        if axis is not first:
            axis.sharey(first)
    figure.set_size_inches(7.5 * len(scalings), 7.5)
    for each, times, accuracy in zip(scalings, axes, axes[len(scalings) :], strict=False):
        rows = each.along("nodes")
        _draw(times, rows, rows.nodes, styles)
        if "floor_seconds" in rows:
            floor = rows.groupby("nodes").floor_seconds.min()
            times.plot(1e3 * floor, ":", color="grey", label="floor")
        predicted = _draw_predictions(times, each.predictions, rows, styles)
        sizes = [*each.points.nodes, *predicted]
        _draw_accuracy(accuracy, each.accuracy)
        for axis in (times, accuracy):
            style.size_axis(axis, sizes)
            if axis.get_legend_handles_labels()[0]:
                axis.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    for times in axes[: len(scalings)]:
        if times.lines:
            style.log_axis(times, "step (ms)")
    return figure


def _draw_predictions(
    axis: Axes, predictions: pd.DataFrame, timed: pd.DataFrame, styles: Mapping[str, LineStyle]
) -> list[int]:
    """Returns their sizes."""
    made = [row for row in predictions.itertuples() if pd.notna(row.step_seconds)]
    for row in made:
        (start,) = timed[
            (timed.contender == row.contender) & (timed.nodes == row.from_nodes)
        ].step_seconds
        colour = styles[row.contender]["color"]
        axis.plot(
            [row.from_nodes, row.nodes], [1e3 * start, 1e3 * row.step_seconds], "--", color=colour
        )
        axis.vlines(row.nodes, 1e3 * row.step_seconds_low, 1e3 * row.step_seconds_high, colour)
    return [row.nodes for row in made]


def _draw_accuracy(axis: Axes, accuracy: pd.DataFrame) -> None:
    axis.set_ylabel("test accuracy (%)")
    if accuracy.empty:
        axis.text(0.5, 0.5, "Nothing was trained.", ha="center", transform=axis.transAxes)
        return
    styles, dashes = style.eta_styles(accuracy.eta), ["--", "-", ":", "-."]
    for number, (method, own) in enumerate(accuracy.groupby("method", sort=False)):
        for eta, line in own.groupby("eta"):
            look = styles[eta].copy()
            look["label"] = f"{method}, η = {eta:g}"
            values = 100 * line.test_accuracy, 100 * line.test_accuracy_interval
            axis.errorbar(line.nodes * 1.06**number, *values, linestyle=dashes[number % 4], **look)


def _by_axis(scaling: Scaling, styles: Mapping[str, LineStyle]) -> Figure:
    varied = [axis for axis in _LABELS if scaling.along(axis)[axis].nunique(dropna=False) > 1]
    figure, (by_size, *axes) = style.panels(["Peak memory", *("Step time" for _ in varied)], 3)
    rows = scaling.along("nodes")
    for name, line in rows.groupby("contender", sort=False):
        by_size.plot(line.nodes, line.peak_bytes / 1e9, **styles[name])
    style.size_axis(by_size, scaling.points.nodes)
    by_size.set(ylabel="the process (GB)", ylim=(0, None))
    for axis, name in zip(axes, varied, strict=True):
        rows = scaling.along(name)
        values = rows[name].astype(float).fillna(float("inf"))  # No power law is the limit of them.
        ticks = sorted(set(values))
        _draw(axis, rows, values.map(ticks.index), styles)
        axis.set_xticks(range(len(ticks)), [f"{tick:g}".replace("inf", "none") for tick in ticks])
        axis.set_xlabel(_LABELS[name])
        style.log_axis(axis, "step (ms)")
    style.add_legend(figure)
    return figure


def _draw(axis: Axes, rows: pd.DataFrame, x: pd.Series, styles: Mapping[str, LineStyle]) -> None:
    for name, line in (
        rows.assign(x=x).sort_values("x", kind="stable").groupby("contender", sort=False)
    ):
        below, above = (
            line.step_seconds - line.step_seconds_low,
            line.step_seconds_high - line.step_seconds,
        )
        axis.errorbar(line.x, 1e3 * line.step_seconds, [1e3 * below, 1e3 * above], **styles[name])


def tables(scalings: list[Scaling]) -> dict[str, pd.DataFrame]:
    """Each has a column for the folder, where there are several."""
    parts: dict[str, list[pd.DataFrame]] = {}
    for each in scalings:
        for title, table in _tables(each):
            if len(scalings) > 1:
                table.insert(0, "folder", each.title)
            parts.setdefault(title, []).append(table)
    return {title: pd.concat(own).fillna("") for title, own in parts.items()}


def _tables(scaling: Scaling) -> Iterator[tuple[str, pd.DataFrame]]:
    def table(rows: pd.DataFrame, cells: Callable[[Record], Record]) -> pd.DataFrame:
        known = rows.astype(object).where(rows.notna(), None)
        return pd.DataFrame(map(cells, known.to_dict("records")))

    points = scaling.points
    if len(timed := scaling.along("nodes").sort_values(["nodes", "step_seconds"])):
        yield "One step, by size", table(timed, _cost)
    if len(scaling.accuracy):
        cells = (
            table(scaling.accuracy, _accuracy).groupby(["nodes", "η", "seeds"], sort=False).first()
        )
        yield "Test accuracy (%)", cells.reset_index()
    if len(scaling.fits):
        yield "Laws: the step's time grows as the axis to this power", table(scaling.fits, _law)
    if len(scaling.predictions):
        yield "Predictions", table(scaling.predictions, _prediction)
    if len(scaling.processes):
        yield "Several processes, on this machine's CPU", table(scaling.processes, _team)
    if len(timed := points[points.status == "ok"]):
        savings = timed.drop_duplicates("contender")[["contender", "savings"]]
        yield (
            "The engine's savings that each gets",
            savings.assign(savings=savings.savings.map(_SAVINGS)),
        )
    if len(missing := points[points.status != "ok"]):
        grouped = missing.groupby(["contender", "status", "cause"], sort=False).nodes
        counts = grouped.agg(["size", "min"]).set_axis(["how many points", "smallest size"], axis=1)
        yield "Not timed", counts.reset_index()


def _cost(row: Record) -> Record:
    spread = (row["step_seconds_high"] - row["step_seconds_low"]) / row["step_seconds"]
    return {
        "nodes": f"{row['nodes']:,}",
        "edges": f"{row['edges']:,.0f}",
        "contender": row["contender"],
        "step": duration(row["step_seconds"]),
        "rounds' spread": f"{spread:.0%}",
        "M edges/s": f"{row['edges_a_second'] / 1e6:,.1f}",
        "× floor": f"{row['times_floor']:,.1f}" if row.get("times_floor") else "",
        "set-up": duration(row["setup_seconds"]),
        "compile": duration(row["compile_seconds"]),
        "peak": size(row["peak_bytes"]),
        "checked": "no" if row["error"] is None else "yes",
    }


def _accuracy(row: Record) -> Record:
    cell = with_interval(row["test_accuracy"], row["test_accuracy_interval"])
    return {
        "nodes": f"{row['nodes']:,}",
        "η": f"{row['eta']:g}",
        "seeds": row["seeds"],
        row["method"]: cell,
    }


def _law(row: Record) -> Record:
    bend = "none found"
    if row["bends_at"] is not None:
        at = f"{row['bends_at']:,.10g}" if row["bends_at"] >= 100 else f"{row['bends_at']:.3g}"
        bend = f"from {row['exponent_below']:.2f} to {row['exponent_above']:.2f}, at {at}"
    return {
        "contender": row["contender"],
        "axis": "1 + η" if row["axis"] == "eta" else row["axis"],
        "exponent": f"{row['exponent']:.2f}",
        "points": row["points"],
        "interval": "{exponent_low:.2f} to {exponent_high:.2f}".format(**row),
        "slope changes": bend,
    }


def _team(row: Record) -> Record:
    cells = {name: row[name] for name in ("scaling", "processes")} | {"nodes": f"{row['nodes']:,}"}
    cells["cores each"] = (
        f"{row['cores_each']}, shared" if row["shares_cores"] else row["cores_each"]
    )
    if row["status"] != "ok":
        return cells | {"step": "failed"}
    cells |= {"step": duration(row["step_seconds"]), "peak of each": size(row["peak_bytes"])}
    cells["sent a step"] = size(row["sent_bytes"])
    if row["speedup"] is not None:
        cells |= {
            "nodes a second": f"× {row['speedup']:.2f}",
            "efficiency": f"{row['efficiency']:.0%}",
        }
    return cells


def _prediction(row: Record) -> Record:
    cells = {"contender": row["contender"], "nodes": f"{row['nodes']:,}"}
    if row["step_seconds"] is not None:
        cells |= {
            "step": duration(row["step_seconds"]),
            "interval": " to ".join(
                duration(row[f"step_seconds_{end}"]) for end in ("low", "high")
            ),
            "peak": size(row["peak_bytes"]),
            "fits this machine": "yes" if row["fits"] else "no",
        }
    return cells | {"doubt": row["doubt"] or ""}
