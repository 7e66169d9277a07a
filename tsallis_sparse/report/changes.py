"""Which commits changed a benchmark, by asv's step detection, and by how much."""

from collections.abc import Iterator
from importlib.util import find_spec
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from tsallis_sparse.report.summary import t_quantile

# The smallest change that is reported, by unit. Times are absent: they drift with the machine.
_ERROR = "error rate"
_SMALLEST = {"instructions": 0.03, "bytes": 0.10, _ERROR: 0.01}
COLUMNS = ["commit", "subject", "benchmark", "change", "95% interval", "verdict", "machine"]


class Change(NamedTuple):
    position: int  # Of the first value after it.
    size: float
    half_width: float  # NaN where too few values show the noise.


def steps_in(values: np.ndarray, smallest: float, by_ratio: bool) -> Iterator[Change]:
    """Ratios are given as logarithms."""
    from asv.step_detect import detect_steps

    levels = np.log(values) if by_ratio else values
    cuts = [
        after[0]
        for before, after in pairwise(detect_steps(values.tolist()))
        if abs(np.log(after[2] / before[2]) if by_ratio else after[2] - before[2]) >= smallest
    ]
    spans = np.split(levels, cuts)
    freedom = len(levels) - len(spans)
    squares = sum(len(span) * span.var() for span in spans)
    scatter = t_quantile(freedom) * np.sqrt(squares / freedom) if freedom else np.nan
    for cut, (before, after) in zip(cuts, pairwise(spans), strict=True):
        size = after.mean() - before.mean()
        half_width = scatter * np.sqrt(1 / len(before) + 1 / len(after))
        if not half_width >= abs(size):
            yield Change(cut, size, half_width)


def judged_series(results: pd.DataFrame) -> list[pd.DataFrame]:
    """Those that drift cannot move, and that more than one commit has, oldest first."""
    rows = results[results.unit.isin(_SMALLEST) & ((results.value > 0) | (results.unit == _ERROR))]
    grouped = rows.sort_values("order").groupby(["machine", "benchmark", "point"])
    return [series for _, series in grouped if len(series) > 1]


def find_changes(results: pd.DataFrame) -> pd.DataFrame:
    """Worse before better, and the newest first."""
    found = []
    for series in judged_series(results):
        unit = series.unit.iloc[0]
        for change in steps_in(series.value.to_numpy(float), _SMALLEST[unit], unit != _ERROR):
            before, after = series.iloc[change.position - 1], series.iloc[change.position]
            low, size, high = (
                _shown(change.size + side * change.half_width, unit) for side in (-1, 0, 1)
            )
            has_gap = bool(after.depth != before.depth + 1)
            others = f" (or another commit since {before.commit})" * has_gap
            found.append(
                after.to_dict()
                | {
                    "subject": after.subject + others,
                    "benchmark": f"{after.benchmark}({after.point})",
                    "name": after.benchmark,
                    "change": size,
                    "95% interval": f"{low} to {high}"
                    if np.isfinite(change.half_width)
                    else "too few commits",
                    "verdict": "worse" if change.size > 0 else "better",
                }
            )
    changes = pd.DataFrame(found, columns=[*COLUMNS, "name", "point", "order"])
    return changes.sort_values(["verdict", "order"], ascending=False, kind="stable")


def judge(results: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """The changes, and a sentence on what was looked at."""
    if not (series := judged_series(results)):
        return find_changes(results), (
            "Nothing can be judged yet: no count of instructions, memory or error has results "
            "for two commits on one machine. Run make history, with valgrind installed."
        )
    if find_spec("asv") is None:
        return find_changes(results[:0]), "Nothing was judged, because asv is not installed."
    changes, commits = find_changes(results), pd.concat(series).drop_duplicates("commit")
    worse = sum(changes.verdict == "worse")
    sentence = (
        f"Changes in {len(series)} series over {len(commits)} commits: {worse} for the worse, and "
        f"{len(changes) - worse} for the better."
    )
    if unknown := commits.depth.isna().sum():
        sentence += (
            f" Git does not know {unknown} of the commits as leading to HEAD, so those go by their "
            "dates, and may be out of order."
        )
    return changes, sentence


def _shown(size: float, unit: str) -> str:
    return f"{100 * size:+.1f} points" if unit == _ERROR else f"{np.expm1(size):+.1%}"
