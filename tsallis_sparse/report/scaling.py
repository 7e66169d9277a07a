"""The figures and tables of `scale`. Several folders stand side by side."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tsallis_sparse._util.messages import duration, size
from tsallis_sparse.report import gain_map, style
from tsallis_sparse.report.style import Chart, LineStyle
from tsallis_sparse.report.summary import with_interval
from tsallis_sparse.study.scale.saved import FINDINGS
from tsallis_sparse.study.store import Record

_LABELS = {
    "eta": "label noise η",
    "degree": "mean degree asked for",
    "degree_exponent": "degree exponent",
    "features": "features",
    "hidden": "hidden units",
}
_CELL = ["nodes", "noise", "eta", "method"]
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
    accuracy_predictions: pd.DataFrame
    labels_needed: pd.DataFrame

    @staticmethod
    def of(saved: Record, folder: str | None) -> "Scaling":
        hardware = saved["environment"]["hardware"]
        machine = hardware.get("gpu") or f"{hardware['processor']}, {hardware['cores']} cores"
        parts = (pd.DataFrame(saved.get(name, [])) for name in FINDINGS)
        return Scaling(
            f"{folder}: {machine}" if folder else machine,
            saved["environment"],
            saved["base"],
            *parts,
        )

    @property
    def gains(self) -> pd.DataFrame:
        ends = dict.fromkeys(("gain", "gain_low", "gain_high"), float)
        return self.accuracy.reindex(columns=[*_CELL, *ends]).astype(ends).dropna(subset="gain")

    def along(self, axis: str) -> pd.DataFrame:
        """The timed points that differ from the base in that axis alone."""
        rows = self.points[self.points.status == "ok"]
        for name, value in self.base.items():
            if name != axis:
                rows = rows[rows[name].isna() if value is None else rows[name] == value]
        return rows


def points_table(scalings: list[Scaling]) -> pd.DataFrame:
    """With a row of its own for each cell that was trained and not timed."""
    tables = []
    for each in scalings:
        timed = each.points[each.points.seeds.notna()]
        known = set(timed[_CELL].itertuples(index=False))
        rest = [
            row
            for row in each.accuracy.to_dict("records")
            if tuple(row[n] for n in _CELL) not in known
        ]
        rows = each.points.to_dict("records") + [
            each.base | row | {"status": "trained"} for row in rest
        ]
        tables.append(pd.DataFrame(rows).assign(machine=each.title))
    return pd.concat(tables).drop(columns=["samples", "accuracies"], errors="ignore")


def charts(scalings: list[Scaling]) -> Iterator[Chart]:
    styles = style.named_styles(name for each in scalings for name in each.points.contender)
    base = scalings[0].base
    at = f"{base['method']} at η = {base['eta']:g}"
    times = (
        f"One training step of {at}: the median and range of rounds in which the contenders took "
        "turns. A dashed line leads to a prediction."
    )
    figure = _by_size(scalings, styles)
    if any(len(each.gains) for each in scalings):
        yield Chart("scaling", "Where the loss pays", f"{gain_map.CAPTION} Right: {times}", figure)
    else:
        yield Chart("scaling", "Step time by size", times, figure)
    others = f"The step of {at}. Each axis varies alone, at {base['nodes']:,} nodes."
    for n, each in enumerate(scalings, 1):
        if len(each.accuracy):
            figure = gain_map.accuracy_by_size(each.accuracy, each.accuracy_predictions)
            yield Chart(f"accuracy-{n}", f"Test accuracy: {each.title}", gain_map.BY_SIZE, figure)
        figure = _by_axis(each, styles)
        yield Chart(f"scaling-axes-{n}", f"The other axes: {each.title}", others, figure)


def _by_size(scalings: list[Scaling], styles: Mapping[str, LineStyle]) -> Figure:
    """A row for each folder and method: its maps, and in a folder's first the step times."""
    rows = [(each, m) for each in scalings for m in list(each.gains.method.unique()) or [None]]
    maps = max(len(set(each.gains.noise)) for each in scalings)
    figure = Figure(figsize=(3.7 * maps + 6, 3.8 * len(rows)), layout="constrained")
    grid = figure.add_gridspec(len(rows), maps + 1, width_ratios=[*[1] * maps, 1.15])
    timed: list[Axes] = []
    for number, (each, method) in enumerate(rows):
        sizes = sorted(set(each.gains.nodes))
        for column, noise in enumerate(dict.fromkeys(each.gains.noise)):
            title = f"{method} over tuned cross-entropy\n{noise} noise, gain in points"
            cells = each.gains[(each.gains.method == method) & (each.gains.noise == noise)]
            gain_map.draw_map(figure.add_subplot(grid[number, column], title=title), cells, sizes)
        if number == 0 or each is not rows[number - 1][0]:
            shared = timed[0] if timed else None
            timed.append(figure.add_subplot(grid[number, -1], sharey=shared))
            _draw_times(timed[-1], each, styles)
    for axis in timed:
        if axis.lines:
            style.log_axis(axis, "step (ms)")
    return figure


def _draw_times(axis: Axes, scaling: Scaling, styles: Mapping[str, LineStyle]) -> None:
    rows = scaling.along("nodes")
    _draw(axis, rows, rows.nodes, styles)
    if "floor_seconds" in rows:
        axis.plot(1e3 * rows.groupby("nodes").floor_seconds.min(), ":", color="grey", label="floor")
    predicted = _draw_predictions(axis, scaling.predictions, rows, styles)
    style.size_axis(axis, [*scaling.points.nodes, *predicted])
    axis.set_title(f"Step time\n{scaling.title}")
    if len(rows):
        axis.legend(loc="center left", bbox_to_anchor=(1, 0.5))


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
    if len(scaling.accuracy):
        for title, cell in (
            ("Test accuracy (%), and gain (points)", _accuracy),
            ("A whole run", _run),
        ):
            cells = table(scaling.accuracy, cell).groupby(
                ["nodes", "noise", "η", "seeds"], sort=False
            )
            if len((cells := cells.first()).dropna(axis=1, how="all").columns):
                yield title, cells.reset_index()
    if len(scaling.accuracy_predictions):
        yield (
            "Predicted test accuracy (%)",
            table(scaling.accuracy_predictions, _predicted_accuracy),
        )
    if len(scaling.labels_needed):
        target = scaling.labels_needed.target_accuracy[0]
        yield f"Labels needed for {100 * target:g}%", table(scaling.labels_needed, _labels_needed)
    if len(timed := scaling.along("nodes").sort_values(["nodes", "step_seconds"])):
        yield "One step, by size", table(timed, _cost)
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
            savings.assign(savings=savings.savings.map(_SAVINGS).fillna("its own step")),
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
        "compile": duration(row["compile_seconds"]) if row["compile_seconds"] else "",
        "peak": size(row["peak_bytes"]),
        "checked": "no" if row["error"] is None else "yes",
    }


def _cell(row: Record) -> Record:
    cell = {"nodes": f"{row['nodes']:,}", "noise": row["noise"], "η": f"{row['eta']:g}"}
    return cell | {"seeds": row["seeds"]}


def _accuracy(row: Record) -> Record:
    name = gain_map.method_name(row["method"], row["tuned"])
    cells = _cell(row) | {name: with_interval(row["test_accuracy"], row["test_accuracy_interval"])}
    if (gain := row.get("gain")) is not None:
        half = math.nan if row["gain_high"] is None else row["gain_high"] - gain
        cells[f"gain of {name}"] = with_interval(gain, half, "+")
    return cells


def _run(row: Record) -> Record:
    seconds = row.get("run_seconds")
    return _cell(row) | {
        gain_map.method_name(row["method"], row["tuned"]): seconds and duration(seconds)
    }


def _curve(row: Record) -> Record:
    method = gain_map.method_name(row["method"], row["tuned"])
    return {"noise": row["noise"], "η": f"{row['eta']:g}", "method": method}


def _predicted_accuracy(row: Record) -> Record:
    cells = {"nodes": f"{row['nodes']:,}"} | _curve(row)
    if row["test_accuracy"] is not None:
        cells["accuracy"] = with_interval(row["test_accuracy"])
        cells["interval"] = " to ".join(
            with_interval(row[f"test_accuracy_{e}"]) for e in ("low", "high")
        )
    return cells | {"doubt": row["doubt"] or ""}


def _labels_needed(row: Record) -> Record:
    likely, low, high = (
        "out of reach" if count is None else f"{float(f'{count:.2g}'):,.0f}"
        for count in (row["labels"], row["labels_low"], row["labels_high"])
    )
    cells = {"labels": likely, "interval": f"{low} to {high}" if row["labels_low"] else ""}
    return _curve(row) | (cells if row["has_law"] else {}) | {"doubt": row["doubt"] or ""}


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
