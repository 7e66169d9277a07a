"""Which commits changed a benchmark or broke it, and what drifted with no commit to blame.

A change's interval is Student's t, from the scatter of the commits around their levels. Where
commits were skipped, its row says that one of those may be the cause.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from tsallis_sparse.measure.statistics import t_quantile
from tsallis_sparse.report.drift import Drift, drifts_in, jump_noise

# The smallest change that is reported, by unit. Times are absent: they drift with the machine.
_ERROR = "error rate"
_SMALLEST = {"instructions": 0.03, "bytes": 0.10, _ERROR: 0.01}
COLUMNS = ["commit", "subject", "benchmark", "change", "95% interval", "verdict", "machine"]
_VERDICTS = ["failing", "worse", "recovered", "better"]  # In the order listed.


class Change(NamedTuple):
    position: int  # Of the first value after it.
    size: float
    half_width: float  # NaN where too few values show the noise.


def steps_in(values: np.ndarray, smallest: float, by_ratio: bool) -> Iterator[Change]:
    """Ratios are given as logarithms."""
    from asv.step_detect import detect_steps

    levels = np.log(values) if by_ratio else values
    cuts = [
        start
        for (_, _, old, *_), (start, _, new, *_) in pairwise(detect_steps(values.tolist()))
        if abs(np.log(new / old) if by_ratio else new - old) >= smallest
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


def movements(
    values: np.ndarray, smallest: float, by_ratio: bool
) -> tuple[list[Change], list[Drift]]:
    """The steps, and the drifts that remain without them."""
    steps = list(steps_in(values, smallest, by_ratio))
    if len(values) < 3:
        return steps, []
    levels = np.log(values) if by_ratio else values
    jumps, noise = np.diff(levels, prepend=levels[0]), jump_noise(levels)

    def drifts_without(changes: list[Change]) -> list[Drift]:
        rest = levels.astype(float)
        for change in changes:
            rest[change.position :] -= change.size
        return drifts_in(rest, smallest, noise)

    sudden = [step for step in steps if np.isclose(step.size, jumps[step.position], atol=3 * noise)]
    if not drifts_without(sudden):
        return steps, []
    # asv fits flat levels, so on a slope it charges a commit with its neighbours' shares.
    large = np.flatnonzero(abs(jumps) >= max(smallest, 4 * noise))
    positions = sorted({*large, *(step.position for step in sudden)})
    steps = [Change(at, jumps[at], t_quantile(len(values) - 2) * noise) for at in positions]
    return steps, drifts_without(steps)


def is_unusable(results: pd.DataFrame) -> pd.Series:
    """The values of a judged unit that have no ratio."""
    usable = np.isfinite(results.value) & ((results.value > 0) | (results.unit == _ERROR))
    return results.unit.isin(_SMALLEST) & ~results.failed & ~usable


def judged_series(results: pd.DataFrame) -> list[pd.DataFrame]:
    """Those that the machine's load cannot move, and that more than one commit has."""
    rows = results[results.unit.isin(_SMALLEST) & ~results.failed & ~is_unusable(results)]
    grouped = rows.groupby(["machine", "benchmark", "point"])
    return [series for _, series in grouped if len(series) > 1]


def find_changes(results: pd.DataFrame, judged: list[pd.DataFrame]) -> pd.DataFrame:
    """The failures in `results` and the movements in `judged`, both given oldest first."""
    found = [row for series in judged for row in _movement_rows(series)]
    for _, rows in results.groupby(["machine", "benchmark"]):
        found += _failure_rows(rows.drop_duplicates("commit"), "all_failed")
        for _, series in rows[~rows.all_failed].groupby("point"):
            found += _failure_rows(series, "failed")
    changes = pd.DataFrame(found, columns=[*COLUMNS, "name", "point", "order", "since", "until"])
    changes["verdict"] = pd.Categorical(changes.verdict, _VERDICTS)
    return changes.sort_values(["verdict", "order"], ascending=[True, False])


def _movement_rows(series: pd.DataFrame) -> Iterator[dict[str, object]]:
    unit = series.unit.iloc[0]
    steps, drifts = movements(series.value.to_numpy(float), _SMALLEST[unit], unit != _ERROR)
    for step in steps:
        yield _blamed(series, step.position) | _size_cells(step.size, step.half_width, unit)
    for drift in drifts:
        since, until = series.commit.iloc[[drift.first, drift.last]]
        yield (
            _blamed(series, drift.last)
            | _size_cells(drift.size, t_quantile(len(series) - 2) * drift.error, unit)
            | {"commit": f"{since}..{until}", "since": since, "until": until}
            | {"subject": "A gradual drift, which no single commit explains"}
        )


def _failure_rows(series: pd.DataFrame, column: str) -> Iterator[dict[str, object]]:
    """A row for each run of commits at which `column` holds."""
    edges = np.flatnonzero(np.diff(series[column], prepend=False, append=False))
    for first, after in edges.reshape(-1, 2):
        row = _blamed(series, first) | {"95% interval": ""}
        if column == "all_failed":
            row |= {"benchmark": f"{row['name']}(every point)", "point": None}
        since = "since this commit" if first else "since it was first run"
        if after == len(series):
            yield row | {"verdict": "failing", "change": f"has failed {since}"}
        else:
            mended = series.commit.iloc[after]
            yield row | {"verdict": "recovered", "change": f"failed, and ran again at {mended}"}


def _blamed(series: pd.DataFrame, position: int) -> dict[str, object]:
    before, after = series.iloc[position - 1], series.iloc[position]
    subject = after.subject
    if position and after.depth != before.depth + 1:
        subject += f" (or another commit since {before.commit})"
    benchmark = f"{after.benchmark}({after.point})"
    row = {key: after[key] for key in ("commit", "machine", "point", "order")}
    return row | {"subject": subject.strip(), "benchmark": benchmark, "name": after.benchmark}


def _size_cells(size: float, half_width: float, unit: str) -> dict[str, object]:
    interval = f"{_shown(size - half_width, unit)} to {_shown(size + half_width, unit)}"
    return {
        "change": _shown(size, unit),
        "95% interval": interval if np.isfinite(half_width) else "too few commits",
        "verdict": "worse" if size > 0 else "better",
    }


def _shown(size: float, unit: str) -> str:
    return f"{100 * size:+.1f} points" if unit == _ERROR else f"{np.expm1(size):+.1%}"
