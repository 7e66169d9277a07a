"""What the figures share."""

import textwrap
from collections.abc import Container, Iterable
from functools import cache
from itertools import cycle
from typing import Any, NamedTuple, TypedDict

import numpy as np
import pandas as pd
from matplotlib import colormaps, font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import LogLocator, NullLocator
from matplotlib.typing import ColorType

# Okabe and Ito's colours, which stay apart under colour blindness. Markers differ as well.
COLOURS = ["#000000", "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#999999"]
MARKERS = "os^DvPX*<>h"
SETTINGS: dict[Any, object] = {
    "text.parse_math": False,  # A dollar in a user's name is a dollar.
    "font.size": 10,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "lines.markersize": 4.5,
    "errorbar.capsize": 2,
    "legend.frameon": False,
    "pdf.fonttype": 42,
}
MAX_PANELS = 24


class Chart(NamedTuple):
    """A figure with its file name and caption. Without a figure, the caption says why."""

    name: str
    title: str
    caption: str
    figure: Figure | None = None


class LineStyle(TypedDict):
    color: ColorType
    marker: str
    label: str


def panels(
    titles: list[str], columns: int, sharex: bool = False, sharey: bool = False
) -> tuple[Figure, list[Axes]]:
    columns = min(columns, len(titles))
    rows = -(-len(titles) // columns)
    width = max(3.5, 6.5 / columns)
    figure = Figure(figsize=(width * columns, 2.9 * rows + 1), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, sharex=sharex, sharey=sharey).flat)
    for axis, title in zip(axes, titles, strict=False):
        lines = [textwrap.fill(line, int(11 * width)) for line in title.split("\n")]
        axis.set_title("\n".join(lines))
        axis.tick_params(labelbottom=True, labelleft=True)
    for unused in axes[len(titles) :]:
        unused.remove()
    return figure, axes[: len(titles)]


def by_size(
    parts: list[tuple[str, str, pd.DataFrame]], columns: int, lines: list[str], shared: bool = False
) -> Figure:
    """A panel for each title, label and rows: each `line`'s median `value` against `nodes`."""
    figure, axes = panels([title for title, *_ in parts], columns, sharey=shared)
    styles, sizes = named_styles(lines), pd.concat(rows.nodes for *_, rows in parts)
    for axis, (*_, rows) in zip(axes, parts, strict=True):
        for name, line in rows.groupby("line"):
            axis.plot(line.groupby("nodes").value.median(), **styles[name])
        size_axis(axis, sizes if shared else rows.nodes)
    for axis, (_, label, _) in zip(axes[:1] if shared else axes, parts, strict=False):
        axis.set_ylabel(label)
        if not label.endswith("(%)"):  # Costs span powers of ten, and shares do not.
            log_axis(axis, label)
    add_legend(figure)
    return figure


def is_drawable(text: str) -> bool:
    """Whether the font has every sign. It would draw the others as boxes."""
    return all(ord(sign) in _font_signs() for sign in text.replace("\n", ""))


@cache
def _font_signs() -> Container[int]:
    return font_manager.get_font(font_manager.findfont(font_manager.FontProperties())).get_charmap()


def spell_out_missing_signs(figure: Figure) -> None:
    """As Unicode code points, for a name that the page's tables show properly."""
    for text in figure.findobj(Text):
        if not is_drawable(shown := text.get_text()):
            text.set_text("".join(s if is_drawable(s) else f"<U+{ord(s):04X}>" for s in shown))


def named_styles(names: Iterable[str]) -> dict[str, LineStyle]:
    looks = zip(dict.fromkeys(names), cycle(COLOURS), cycle(MARKERS))
    return {name: LineStyle(color=c, marker=m, label=name) for name, c, m in looks}


def eta_styles(etas: Iterable[float]) -> dict[float, LineStyle]:
    ordered = sorted(set(etas))
    colours = colormaps["viridis"](np.linspace(0, 0.85, len(ordered)))
    looks = zip(ordered, colours, cycle(MARKERS))
    return {eta: LineStyle(color=c, marker=m, label=f"η = {eta:g}") for eta, c, m in looks}


def add_legend(figure: Figure) -> None:
    entries = {
        label: handle
        for axis in figure.axes
        for handle, label in zip(*axis.get_legend_handles_labels(), strict=True)
    }
    if entries:
        columns = max(1, int(12 * figure.get_figwidth() / (8 + max(map(len, entries)))))
        figure.legend([*entries.values()], [*entries], loc="outside lower center", ncols=columns)


def short_size(nodes: int) -> str:
    return f"{nodes / 1e6:g}M" if nodes >= 1e6 else f"{nodes:,}"


def size_axis(axis: Axes, sizes: Iterable[int]) -> None:
    ticks = sorted(set(sizes))
    axis.set(xscale="log", xlabel="nodes", xlim=(ticks[0] / 2, ticks[-1] * 2))
    ticks = ticks[:: -(-len(ticks) // 6)]
    axis.set_xticks(ticks, map(short_size, ticks))
    axis.xaxis.set_minor_locator(NullLocator())


def log_axis(axis: Axes, label: str) -> None:
    """Matplotlib's own labels for a log axis need the math text that is switched off."""
    axis.set(yscale="log", ylabel=label)
    low, high = axis.get_ylim()
    axis.set_ylim(min(low, high / 12), high * 1.1)
    if high < 100 * low:  # It may hold only one power of ten.
        axis.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axis.yaxis.set_major_formatter(lambda value, _: f"{value:,.10g}")
    axis.yaxis.set_minor_formatter("")
