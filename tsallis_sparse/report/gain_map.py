"""The map of a method's gain over tuned cross-entropy, by size and η, and its accuracy."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import SymLogNorm
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from tsallis_sparse.report import style

CAPTION = (
    "The paired gain in test accuracy over cross-entropy with early stopping and a tuned weight "
    "decay, in points, with its 95% interval over seeds. Blue is a gain and red a loss. A grey "
    "cell's interval includes 0, and a hatched cell has one seed, and so no interval."
)
BY_SIZE = "Means over seeds, with 95% intervals. An open marker is a prediction of the fitted law."
_SHADE = SymLogNorm(linthresh=2, vmin=-40, vmax=40)


def method_name(method: str, is_tuned: bool) -> str:
    return f"{method}, tuned" if is_tuned else method


def accuracy_by_size(measured: pd.DataFrame, predicted: pd.DataFrame) -> Figure:
    """A panel for each kind and level of noise."""
    levels = list(measured.groupby(["noise", "eta"], sort=False))[: style.MAX_PANELS]
    titles = [f"{noise} noise, η = {eta:g}" for (noise, eta), _ in levels]
    figure, axes = style.panels(titles, 3, sharey=True)
    styles = style.named_styles(map(method_name, measured.method, measured.tuned))
    guesses = [row for row in predicted.itertuples() if pd.notna(row.test_accuracy)]
    for axis, (level, rows) in zip(axes, levels, strict=True):
        for method, line in rows.groupby(["method", "tuned"], sort=False):
            values = 100 * line.test_accuracy, 100 * line.test_accuracy_interval
            axis.errorbar(line.nodes, *values, **styles[method_name(*method)])
        for row in (row for row in guesses if (row.noise, row.eta) == level):
            look = styles[method_name(row.method, row.tuned)]
            ends = 100 * row.test_accuracy_low, 100 * row.test_accuracy_high
            axis.vlines(row.nodes, *ends, look["color"], alpha=0.4)
            axis.plot(
                row.nodes, 100 * row.test_accuracy, look["marker"], color=look["color"], mfc="w"
            )
        style.size_axis(axis, [*measured.nodes, *(row.nodes for row in guesses)])
    for axis in axes[::3]:
        axis.set_ylabel("test accuracy (%)")
    style.add_legend(figure)
    return figure


def draw_map(axis: Axes, cells: pd.DataFrame, sizes: list[int]) -> None:
    """Of one method under one kind of noise."""
    etas = sorted(set(cells.eta))
    for cell in cells.itertuples():
        x, y, gain = sizes.index(cell.nodes), etas.index(cell.eta), 100 * cell.gain
        colour = np.array(colormaps["RdBu"](_SHADE(gain))[:3])
        if is_single := pd.isna(cell.gain_low):
            colour, below = 0.7 + 0.3 * colour, "1 seed"
        else:
            below = f"± {100 * (cell.gain_high - cell.gain):.1f}"
        if not (is_clear := cell.gain_low > 0 or cell.gain_high < 0) and not is_single:
            colour = np.full(3, 0.93)
        corner, hatch = (x - 0.5, y - 0.5), "//" if is_single else None
        axis.add_patch(Rectangle(corner, 1, 1, fc=colour, ec="white", lw=2, hatch=hatch))
        ink = "white" if colour.mean() < 0.55 else "black" if is_clear or is_single else "0.4"
        number, weight = f"{gain:+z.1f}".replace("-", "−"), "bold" if is_clear else "normal"
        axis.text(x, y, number, ha="center", va="bottom", color=ink, size=11, weight=weight)
        axis.text(x, y - 0.04, below, ha="center", va="top", color=ink, size=8)
    axis.set(xlim=(-0.5, len(sizes) - 0.5), ylim=(-0.5, len(etas) - 0.5))
    axis.set_xlabel("nodes\n(grey where the 95% interval includes 0)")
    axis.set_ylabel("label noise η")
    axis.set_xticks(range(len(sizes)), map(style.short_size, sizes))
    axis.set_yticks(range(len(etas)), [f"{eta:g}" for eta in etas])
    axis.tick_params(length=0)
    axis.grid(False)
    axis.spines[:].set_visible(False)
