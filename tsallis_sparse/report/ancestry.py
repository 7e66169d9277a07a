"""Asks git where each measured commit stands to HEAD."""

import subprocess
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

import numpy as np


class Place(StrEnum):
    ON_LINE = "on HEAD's line"  # Of first parents, so that a merge answers for its branch.
    OFF_LINE = "off HEAD's line"
    MISSING = "not in the clone"  # Such as a copy from before a rebase.
    DATED = "by its date"  # Git cannot say whether it is on the line.


class Commit(NamedTuple):
    place: Place
    order: int  # The author's date in milliseconds, moved to after the parent's.
    subject: str = ""
    depth: float = np.nan


def place_commits(folder: Path, dates: dict[str, int]) -> dict[str, Commit]:
    """By the nearest clone whose line holds any of them. `dates` are asv's, by hash."""
    known: set[str] = set()
    for clone, head in _heads(folder):
        options = ["--first-parent", "--reverse", "--no-show-signature", "--format=%H %at %ct %s"]
        log = [line.split(" ", 3) for line in _git(clone, "log", *options, head, "--")]
        objects = _git(clone, "cat-file", "--batch-check", given="\n".join(dates))
        known |= {line.split()[0] for line in objects if " commit " in line}
        if any(commit in dates for commit, *_ in log):
            is_shallow = _git(clone, "rev-parse", "--is-shallow-repository") == ["true"]
            return _along(log, dates, known, is_shallow)
    if known:
        return _along([], dates, known, is_shallow=False)
    return {commit: Commit(Place.DATED, date) for commit, date in dates.items()}


def _heads(folder: Path) -> Iterator[tuple[Path, str]]:
    """The results may be a worktree or a clone of their own branch, whose log has no code."""
    around = [parent for parent in folder.absolute().parents if (parent / ".git").exists()]
    main = _git(folder, "worktree", "list", "--porcelain")[:1]
    main_tree = [Path(line.removeprefix("worktree ")) for line in main]
    for clone in [*around, folder, Path(), *main_tree]:
        yield clone, "HEAD"
    if (folder / ".git").is_dir():
        yield folder, "origin/HEAD"


def _along(
    log: list[list[str]], dates: dict[str, int], known: set[str], is_shallow: bool
) -> dict[str, Commit]:
    placed, order = {}, 0
    cut_off = 1000 * int(log[0][2]) if is_shallow else -1  # A shallow clone lacks what is older.
    for commit, date in dates.items():
        if date <= cut_off and commit not in known:
            placed[commit], order = Commit(Place.DATED, date), max(order, date)
        else:
            placed[commit] = Commit(Place.OFF_LINE if commit in known else Place.MISSING, date)
    for depth, (commit, written, _, subject) in enumerate(log):
        order = max(order, 1000 * int(written)) + 1  # Also after its copies, which share its date.
        placed[commit] = Commit(Place.ON_LINE, order, subject, depth)
    return placed


def _git(folder: Path, *arguments: str, given: str = "") -> list[str]:
    """No lines where there is no git, or no clone."""
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=folder, input=given.encode(), capture_output=True, check=True
        )
    except (OSError, subprocess.CalledProcessError):
        return []
    return done.stdout.decode(errors="replace").split("\n")[:-1]
