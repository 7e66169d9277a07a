"""What the history comes to, in sentences, with all that it left out."""

from collections.abc import Iterator
from importlib.util import find_spec

import pandas as pd

from tsallis_sparse.report.ancestry import Place
from tsallis_sparse.report.changes import find_changes, is_unusable, judged_series

_MOST_NAMED = 3


def judged_rows(history: pd.DataFrame) -> pd.DataFrame:
    """Today's benchmarks along HEAD's line, oldest first. Two folders may hold one result twice."""
    rows = history[history.place.isin([Place.ON_LINE, Place.DATED]) & (history.outdated == "")]
    rows = rows.sort_values(["order", "commit", "failed"])
    return rows.drop_duplicates(["machine", "commit", "benchmark", "point"])


def judge(history: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """The changes, then a summary of them and a note on each thing left out."""
    rows = judged_rows(history)
    series, has_asv = judged_series(rows), find_spec("asv") is not None
    changes = find_changes(rows, series if has_asv else [])
    if not series:
        moved = (
            "Nothing can be judged yet: no count of instructions, memory or error has results "
            "for two commits of HEAD's line in one environment. Run make history, with valgrind "
            "installed."
        )
    elif not has_asv:
        moved = "Nothing was judged, because asv is not installed."
    else:
        moved = _moved(changes, series)
    return changes, [" ".join([*_failed(changes), moved]), *_left_out(history, rows)]


def _failed(changes: pd.DataFrame) -> Iterator[str]:
    if len(rows := changes[changes.verdict == "failing"]):
        yield f"{_some(rows.benchmark + ' has failed since ' + rows.commit)}."
    if len(rows := changes[changes.verdict == "recovered"]):
        yield f"{_some(rows.benchmark + ' failed at ' + rows.commit + ', and ran again later')}."


def _moved(changes: pd.DataFrame, series: list[pd.DataFrame]) -> str:
    counts, drifts = changes.verdict.value_counts(), changes[changes.since.notna()]
    sentence = (
        f"Changes in {len(series)} series over {pd.concat(series).commit.nunique()} commits: "
        f"{counts['worse']} for the worse, and {counts['better']} for the better."
    )
    if len(drifts):
        named = _some(drifts.benchmark + " by " + drifts.change)
        sentence += f" Of those, these drifted, with no single commit to blame: {named}."
    return sentence


def _left_out(history: pd.DataFrame, rows: pd.DataFrame) -> Iterator[str]:
    places = history.drop_duplicates("commit").place
    if aside := places.isin([Place.OFF_LINE, Place.MISSING]).sum():
        yield (
            f"Git does not know {aside} of the commits as being on HEAD's line of first parents, "
            "so those are left out. They may be on another branch, ahead of HEAD, or rebased since."
        )
    if dated := (places == Place.DATED).sum():
        yield (
            f"Git does not know {dated} of the commits, so those go by their dates: they may be "
            "out of order, or from other branches. Make the report in the project's clone, with "
            "git installed, and after git fetch --unshallow if the clone is shallow."
        )
    for reason, outdated in history[history.outdated != ""].groupby("outdated"):
        yield (
            f"Left out, as {reason}: {_some(outdated.benchmark)}, at {outdated.commit.nunique()} "
            "of the commits."
        )
    if len(unusable := rows[is_unusable(rows)]):
        named = _some(unusable.benchmark + " at " + unusable.commit)
        yield f"Left out, as zero or infinite: {named}."
    commits = rows.groupby("machine").commit.nunique()
    if len(commits) > 1:
        listed = "; ".join(f"{name} ({count})" for name, count in commits.items())
        yield (
            f"Each of {len(commits)} environments is judged alone, so a change that came with a "
            f"new one is not seen. They are, with their numbers of commits: {listed}."
        )


def _some(names: pd.Series) -> str:
    distinct = list(names.unique())
    named = "; ".join(distinct[:_MOST_NAMED])
    return f"{named}; and {len(distinct) - _MOST_NAMED} more" if distinct[_MOST_NAMED:] else named
