"""What a folder of `scale` holds, and its figures. Several folders stand side by side."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tsallis_sparse.report import gain_map, style
from tsallis_sparse.report.style import Chart, LineStyle
from tsallis_sparse.study.scale.accuracy import CELL
from tsallis_sparse.study.scale.saved import FINDINGS
from tsallis_sparse.study.store import Record

_LABELS = {
    "eta": "label noise η",
    "degree": "mean degree asked for",
    "degree_exponent": "degree exponent",
    "features": "features",
    "hidden": "hidden units",
}


class Scaling(NamedTuple):
    """One folder's, of one architecture."""

    title: str
    architecture: str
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
    def by_architecture(saved: Record, folder: str | None) -> Iterator["Scaling"]:
        hardware = saved["environment"]["hardware"]
        machine = hardware.get("gpu") or f"{hardware['processor']}, {hardware['cores']} cores"
        title = f"{folder}: {machine}" if folder else machine
        for own in dict.fromkeys(row["architecture"] for row in saved["points"]):
            parts = (
                pd.DataFrame(
                    [r for r in saved.get(name, []) if r.get("architecture", "gcn") == own]
                )
                for name in FINDINGS
            )
            yield Scaling(title, own, saved["environment"], saved["base"], *parts)

    @property
    def gains(self) -> pd.DataFrame:
        ends = dict.fromkeys(("gain", "gain_low", "gain_high"), float)
        return self.accuracy.reindex(columns=[*CELL, *ends]).astype(ends).dropna(subset="gain")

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
        known = set(timed[CELL].itertuples(index=False))
        rest = [
            row
            for row in each.accuracy.to_dict("records")
            if tuple(row[n] for n in CELL) not in known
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
        of = f"{each.architecture}, {each.title}"
        if len(each.accuracy):
            figure = gain_map.accuracy_by_size(each.accuracy, each.accuracy_predictions)
            yield Chart(f"accuracy-{n}", f"Test accuracy: {of}", gain_map.BY_SIZE, figure)
        figure = _by_axis(each, styles)
        yield Chart(f"scaling-axes-{n}", f"The other axes: {of}", others, figure)


def _by_size(scalings: list[Scaling], styles: Mapping[str, LineStyle]) -> Figure:
    """A row for each folder, architecture and method: its maps, and in the first the step times."""
    rows = [(each, m) for each in scalings for m in list(each.gains.method.unique()) or [None]]
    maps = max(len(set(each.gains.noise)) for each in scalings)
    figure = Figure(figsize=(3.7 * maps + 6, 3.8 * len(rows)), layout="constrained")
    grid = figure.add_gridspec(len(rows), maps + 1, width_ratios=[*[1] * maps, 1.15])
    timed: list[Axes] = []
    for number, (each, method) in enumerate(rows):
        sizes = sorted(set(each.gains.nodes))
        for column, noise in enumerate(dict.fromkeys(each.gains.noise)):
            title = f"{method} over tuned cross-entropy\n"
            title += f"{each.architecture}, {noise} noise, gain in points"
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
    axis.set_title(f"Step time of {scaling.architecture}\n{scaling.title}")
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
