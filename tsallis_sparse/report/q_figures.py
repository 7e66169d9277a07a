"""What q does: during training, and to the accuracy."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from tsallis_sparse._util.constants import LOWEST_LEARNED_Q, LOWEST_Q
from tsallis_sparse.methods import adapts_q
from tsallis_sparse.report import style
from tsallis_sparse.report.style import MAX_PANELS, Chart
from tsallis_sparse.report.summary import distinct_runs

_FEWEST_QS = 3


def over_q_and_eta(runs: pd.DataFrame) -> list[Chart]:
    """None, unless `fixed-q` ran at several q and several η."""
    runs = distinct_runs(runs).dropna(subset="test_accuracy")
    fixed = runs[runs.method == "fixed-q"]
    # At q = 1 the settings that shape a lower q mean nothing, so that row joins every panel.
    others = fixed[fixed.q != 1].assign(
        form=lambda rows: rows.variant.str.replace(r", q = [^,]*", "", regex=True)
    )
    panels = {}
    for (context, nodes, form), rows in others.groupby(["context", "nodes", "form"]):
        alike = runs[(runs.context == context) & (runs.nodes == nodes)]
        alike = alike[(alike.val_share == rows.val_share.iloc[0]) & alike.loss.isna()]
        alike = alike[alike.keep_best.map(str) == str(rows.keep_best.iloc[0])]
        plain = alike[alike.method.isin(["shannon", "fixed-q"]) & (alike.q == 1)]
        grid = pd.concat([rows, plain]).pivot_table("test_accuracy", "q", "eta")
        adaptive = alike[alike.variant.str.fullmatch("adaptive-q(, (best step|keep best)[^,]*)*")]
        if len(grid) >= _FEWEST_QS and grid.shape[1] > 1:
            panels[f"{context}, {nodes:,} nodes\n{form}"] = 100 * grid, adaptive
    if not panels:
        return []
    figure, axes = style.panels(list(panels)[:MAX_PANELS], 2)
    figure.set_size_inches(figure.get_size_inches() * [1.6 if len(panels) > 1 else 1, 1.35])
    for axis, (grid, adaptive) in zip(axes, panels.values(), strict=False):
        _draw_grid(axis, grid, adaptive[adaptive.eta.isin(grid.columns)])
    style.add_legend(figure)
    caption = (
        "Mean test accuracy in percent at each constant q. The darker a cell, the further it lies "
        "below the best q at its η, down to 10 points. The top row gives adaptive-q's accuracy, "
        "and the lines its mean q."
    )
    return [Chart("q-map", "Accuracy by q and η", caption, figure)]


def _draw_grid(axis: Axes, grid: pd.DataFrame, adaptive: pd.DataFrame) -> None:
    behind = (grid.max() - grid).clip(upper=10)
    axis.imshow(behind, cmap="Blues", vmin=0, vmax=20, origin="lower", aspect="auto")
    for (row, column), value in np.ndenumerate(grid.to_numpy()):
        if not np.isnan(value):
            axis.text(column - 0.42, row, f"{value:.1f}", va="center", size=8)
    rows = [f"{q:g}" for q in grid.index]
    if len(adaptive):
        means = adaptive.groupby("eta")[["test_accuracy", "kept_q", "final_q"]].mean()
        columns = grid.columns.get_indexer(means.index)
        for column, accuracy in zip(columns, means.test_accuracy, strict=True):
            axis.text(column - 0.42, len(rows), f"{100 * accuracy:.1f}", va="center", size=8)
        for name, label, look in (("final_q", "last q", "o-"), ("kept_q", "kept q", "s:")):
            heights = np.interp(means[name], grid.index, np.arange(len(grid)))
            axis.plot(
                columns + 0.2, heights, look, color=style.COLOURS[6], label=f"adaptive-q's {label}"
            )
        rows.append("adaptive")
    axis.set_xticks(range(grid.shape[1]), [f"{eta:g}" for eta in grid.columns])
    axis.set_yticks(range(len(rows)), rows)
    axis.set(xlabel="label noise η", ylabel="q", ylim=(-0.5, len(rows) - 0.5))
    axis.grid(visible=False)


def during_training(runs: pd.DataFrame) -> Chart:
    chart = Chart(
        "q", "q during training", "Add --method adaptive-q or learned-q to the sweep to see it."
    )
    runs = distinct_runs(runs)
    if "q_curve" not in runs or runs.q_curve.isna().all():
        return chart
    runs = runs.dropna(subset="q_curve")
    context, nodes = runs.groupby(["context", "nodes"]).size().idxmax()  # With the most runs.
    runs = runs[(runs.context == context) & (runs.nodes == nodes)]
    groups = list(runs.groupby("variant"))[:MAX_PANELS]
    titles = [
        variant if "from" in variant else f"{variant}, from q = {panel.q.iloc[0]:.2f}"
        for variant, panel in groups
    ]
    figure, axes = style.panels(titles, 3)
    styles = style.eta_styles(runs.eta)
    for axis, (_, panel) in zip(axes, groups, strict=True):
        for eta, line in panel.groupby("eta"):
            axis.plot(*np.mean(line.q_curve.tolist(), axis=0).T, markevery=4, **styles[eta])
        bound = LOWEST_Q if adapts_q(panel.method.iloc[0]) else LOWEST_LEARNED_Q
        axis.axhline(bound, color="grey", linestyle=":", label="lower bound")
        axis.set(xlabel="step", ylabel="q")
    style.add_legend(figure)
    caption = f"{context}, {nodes:,} nodes; means over seeds."
    if (runs.method == "learned-q").any():
        caption += (
            " The Tsallis loss rises with q for every p < 1, so learned-q's gradient lowers q "
            "whether or not the labels are noisy."
        )
    return chart._replace(caption=caption, figure=figure)
