"""The study's charts."""

import numpy as np
import pandas as pd

from tsallis_sparse.methods import METHODS, find_method
from tsallis_sparse.report import style
from tsallis_sparse.report.style import MAX_PANELS, Chart


def _cut_note(count: int) -> str:
    return f" Of {count} panels, the first {MAX_PANELS} are drawn." if count > MAX_PANELS else ""


def accuracy(cells: pd.DataFrame, variants: list[str]) -> Chart:
    caption = "Means over seeds, with 95% intervals. A point from one seed has no interval."
    chart = Chart("accuracy", "Clean test accuracy", caption)
    cells = cells.dropna(subset="accuracy")
    if cells.empty:
        return chart._replace(caption="No run has a test accuracy.")
    return _against_eta(chart, cells, variants, "test accuracy (%)")


def _against_eta(chart: Chart, cells: pd.DataFrame, variants: list[str], label: str) -> Chart:
    """The column that the chart is named after, with a panel for each context and size."""
    groups = list(cells.groupby(["context", "nodes"]))
    sizes = cells.groupby("context").nodes.nunique().max()
    titles = [f"{nodes:,} nodes\n{context}" for (context, nodes), _ in groups[:MAX_PANELS]]
    columns = min(sizes, 4) if sizes > 1 else 3
    is_one_graph = cells.graph_name.nunique() == 1
    figure, axes = style.panels(titles, columns, sharex=True, sharey=is_one_graph)
    styles, etas = style.named_styles(variants), sorted(set(cells.eta))
    gap = min(np.diff(etas), default=0.1)
    shifts = (np.arange(len(variants)) - (len(variants) - 1) / 2) * gap / 3 / len(variants)
    for axis, (_, panel) in zip(axes, groups, strict=False):
        for variant, shift in zip(variants, shifts, strict=True):
            if len(line := panel[panel.variant == variant]):
                mean, interval = line[chart.name], line[f"{chart.name}_interval"].fillna(0)
                axis.errorbar(line.eta + shift, 100 * mean, 100 * interval, **styles[variant])
        axis.set(xlabel="label noise η", ylabel=label, xticks=etas[:: -(-len(etas) // 8)])
        axis.set_xlim(etas[0] - gap / 2, etas[-1] + gap / 2)
        if chart.name == "gain":
            axis.axhline(0, color="grey", linewidth=1)
    if chart.name == "accuracy":  # An interval from two seeds can be wider than all that can be.
        for axis in axes:
            axis.set_ylim(*np.clip(axis.get_ylim(), -2, 102))
    style.add_legend(figure)
    caption = f"{chart.caption} Points at one η are set slightly apart.{_cut_note(len(groups))}"
    return chart._replace(caption=caption, figure=figure)


def gains(cells: pd.DataFrame, variants: list[str]) -> Chart:
    caption = (
        "The mean difference from shannon on the same graph, labels and initial weights, with its "
        "95% interval."
    )
    chart = Chart("gain", "Paired gain over shannon", caption)
    cells = cells.dropna(subset="gain")
    if cells.empty:
        return chart._replace(caption="It needs shannon and another method on the same seeds.")
    sizes = cells.groupby(["variant", "context"]).nodes.nunique().groupby("variant").max()
    if sizes.max() == 1:
        return _against_eta(chart, cells, variants, "gain (points)")
    contexts = sorted(set(cells.context))
    shown = [variant for variant in variants if sizes.get(variant, 0) > 1]
    places = [(variant, context) for variant in shown for context in contexts]
    titles = ["\n".join(place) for place in places[:MAX_PANELS]]
    columns = 3 if len(contexts) in (1, 3) else 4
    figure, axes = style.panels(titles, columns, sharey=True)
    styles = style.eta_styles(cells.eta)
    offsets = {eta: 1.07 ** (i - (len(styles) - 1) / 2) for i, eta in enumerate(styles)}
    for axis, (variant, context) in zip(axes, places, strict=False):
        panel = cells[(cells.variant == variant) & (cells.context == context)]
        for eta, line in panel.groupby("eta"):
            mean, interval = 100 * line.gain, 100 * line.gain_interval.fillna(0)
            axis.errorbar(line.nodes * offsets[eta], mean, interval, **styles[eta])
        axis.axhline(0, color="grey", linewidth=1)
        style.size_axis(axis, cells[cells.context == context].nodes)
        axis.set_ylabel("gain (points)")
    style.add_legend(figure)
    caption += f" Points at one size are set slightly apart.{_cut_note(len(places))}"
    if len(shown) < len(sizes):
        caption += " A method that ran at one size only is in the table."
    return chart._replace(caption=caption, figure=figure)


def costs(runs: pd.DataFrame) -> Chart:
    """Methods are compared by their whole runs, and back ends by the plain step."""
    chart = Chart("cost", "Time and memory", "No run has a measured cost.")
    machines = [h.get("gpu") or f"{h['processor']}, {h['cores']} cores" for h in runs.hardware]
    shards = [f", {count} shards" if count > 1 else "" for count in runs.shards]
    places = runs.backend.fillna("no GCN") + " on " + machines + shards
    is_one_place = len(set(zip(machines, shards, strict=True))) == 1 and runs.backend.nunique() <= 1
    whole = runs.assign(line=runs.variant if is_one_place else runs.variant + ", " + places)
    # Another stage, or another loss, is another workload.
    plain = [name for name in METHODS if find_method(name).is_plain]
    steps = runs.assign(line=places)[runs.method.isin(plain)]
    steps = steps[steps.val_share == steps.val_share.min()]
    quantities = {
        "whole run (s)": whole.assign(value=whole.run_seconds),
        "step (ms)": steps.assign(value=steps.step_seconds * 1e3),
        "step's memory (MB)": steps.assign(value=steps.step_bytes / 1e6),
    }
    panels = [
        (context, label, panel)
        for label, rows in quantities.items()
        for context, panel in rows.dropna(subset="value").groupby("context")
    ]
    if not panels:
        return chart
    panels.sort(key=lambda panel: panel[0])
    columns = len({label for _, label, _ in panels})
    figure = style.by_size(panels[:MAX_PANELS], columns, [*whole.line, *steps.line])
    caption = (
        "Medians over the sweep's own runs. A whole run has all of a method's stages, its "
        "predictions and any compilation. A step is one of a method with a single stage, without "
        f"compilation, and its memory is its operands and temporaries.{_cut_note(len(panels))}"
    )
    if "side_by_side" in runs and runs.side_by_side.notna().any():
        caption += " Small runs shared the cores, which makes them look slower."
    return chart._replace(caption=caption, figure=figure)
