"""`table.tex`: methods by graphs, with one table for each kind and level of noise."""

import re

import pandas as pd

from tsallis_sparse.report.summary import with_interval

_SPELLED = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # After a line break, LaTeX would read this one and the next as its options.
    "*": "{*}",
    "±": r"$\pm$",
    **{sign: "\\" + sign for sign in "&%$#_{}"},
}
_HEAD = """% Test accuracy in percent: the mean over seeds, and the half-width of its 95% interval.
% Each column's best mean is bold. It needs the package booktabs.
"""


def latex_tables(cells: pd.DataFrame, variants: list[str]) -> str:
    cells = cells.dropna(subset="accuracy")
    titles = cells.graph_name
    if cells.groupby("graph_name").nodes.nunique().max() > 1:
        titles = titles + cells.nodes.map(", {:,} nodes".format).where(cells.graph == "sbm", "")
    if cells.groupby("graph_name").task.nunique().max() > 1:
        several = cells.groupby("graph_name").task.transform("nunique") > 1
        titles = titles + (", " + cells.task).where(several, "")
    # Without noise its kind makes no difference.
    cells = cells.assign(title=titles, noise_name=cells.noise_name.where(cells.eta > 0, ""))
    tables = [
        _table(group.drop_duplicates(["variant", "title"]), variants)
        for _, group in cells.groupby(["eta", "noise_name"])
    ]
    return "\n".join([_HEAD, *tables])


def _table(cells: pd.DataFrame, variants: list[str]) -> str:
    best = cells.accuracy == cells.groupby("title").accuracy.transform("max")
    means = map(escaped, map(with_interval, cells.accuracy, cells.accuracy_interval))
    texts = [
        rf"\textbf{{{mean}}}" if is_best else mean
        for mean, is_best in zip(means, best, strict=True)
    ]
    table = cells.assign(text=texts).pivot(index="variant", columns="title", values="text")
    table = table.reindex([name for name in variants if name in table.index]).fillna("--")
    eta, noise = cells.eta.iloc[0], escaped(cells.noise_name.iloc[0])
    caption = rf"under {noise}, $\eta = {eta:g}$" if eta else "without added noise"
    shown = table.rename(index=escaped, columns=escaped).rename_axis(index=None, columns="Method")
    return shown.style.to_latex(
        column_format="l" + "r" * table.shape[1],
        caption=rf"Test accuracy (\%) {caption}.",
        position_float="centering",
        hrules=True,
    )


def escaped(text: str) -> str:
    return "".join(_SPELLED.get(sign, sign) for sign in re.sub(r"[\s\0-\37]+", " ", text))
