"""Every asv benchmark that has results, across commits."""

import pandas as pd
from matplotlib.figure import Figure

from tsallis_sparse.report import style
from tsallis_sparse.report.style import Chart

# By asv's unit: its title, and the factor to that. Figures come in this order.
_UNITS = {
    "instructions": ("instructions (millions)", 1e-6),
    "seconds": ("time (ms)", 1e3),
    "bytes": ("memory (MB)", 1e-6),
    "error rate": ("test error (%)", 100),
}
_MOST_TICKS = 12


def charts(results: pd.DataFrame, changes: pd.DataFrame) -> list[Chart]:
    """Of results given oldest first. The machine with the newest commit comes first."""
    made: list[Chart] = []
    machines = results.groupby("machine").order.max().sort_values(ascending=False).index
    for number, machine in enumerate(machines, 1):
        own = results[results.machine == machine]
        commits = list(own.commit.unique())
        measured = own[own.groupby(["benchmark", "point"]).value.transform("count") > 0]
        ranks = measured.unit.map({unit: rank for rank, unit in enumerate(_UNITS)})
        benchmarks = measured.groupby([ranks, "benchmark"], dropna=False)  # Other units come last.
        for position, ((_, name), rows) in enumerate(benchmarks):
            found = changes[(changes.machine == machine) & (changes.name == name)]
            caption = f"{machine}; oldest first."
            if found.since.isna().any():
                caption += " A dashed line marks a change, or the start of a failure."
            if found.since.notna().any():
                caption += " Shading marks a drift."
            if rows.unit.iloc[0] == "seconds":
                caption += " Times move with the machine, so they are not judged."
            file = f"commits-{number}" + (f"-{len(made)}" if position else "")
            made.append(Chart(file, name, caption, _figure(rows, commits, found)))
    return made


def _figure(rows: pd.DataFrame, commits: list[str], changes: pd.DataFrame) -> Figure:
    """A panel for each value of the first parameter, and a line for each of the others'."""
    unit = rows.unit.iloc[0]
    label, factor = _UNITS.get(unit, (unit, 1))
    parts = rows.point.str.partition(", ")
    rows = rows.assign(panel=parts[0], line=parts[2], x=rows.commit.map(commits.index))
    by_size = sorted(rows.panel.unique(), key=lambda text: int(text) if text.isdigit() else 0)
    titles = [f"{int(text):,} nodes" if text.isdigit() else text for text in by_size]
    figure, axes = style.panels(titles, 4)
    styles = style.named_styles(sorted(rows.line))
    ticks = range(len(commits) - 1, -1, -len(commits) // _MOST_TICKS)
    for axis, panel in zip(axes, by_size, strict=True):
        own = rows[rows.panel == panel]
        for name, line in own.groupby("line"):
            axis.plot(line.x, factor * line.value, **styles[name])
        for change in changes[changes.point.isin(own.point) | changes.point.isna()].itertuples():
            colour = style.COLOURS[3 if change.verdict == "better" else 6]
            if pd.isna(change.since):
                axis.axvline(commits.index(change.commit) - 0.5, color=colour, linestyle="--")
            else:
                ends = commits.index(change.since), commits.index(change.until)
                axis.axvspan(*ends, color=colour, alpha=0.12, linewidth=0)
        axis.set_xticks(ticks, [commits[t] for t in ticks], rotation=90, size=8, family="monospace")
        axis.set_xlim(-0.5, len(commits) - 0.5)
        if own.value.max() > 10 * own.value.min() > 0:
            style.log_axis(axis, "")
        else:  # From zero, so that noise looks as small as it is.
            axis.set_ylim(0, 1.15 * factor * own.value.max() or 1)
    axes[0].set_ylabel(label)
    style.add_legend(figure)
    return figure
