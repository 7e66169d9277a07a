"""Which labels to check: a stratified random sample of the ranking, and its file.

The strata take turns, so the first rows of a file are such a sample too, and a second round
simply goes on where the first one stopped.
"""

from pathlib import Path

import numpy as np

from tsallis_sparse._util.files import replacing
from tsallis_sparse._util.messages import note, warn
from tsallis_sparse._util.spreadsheet import write_csv
from tsallis_sparse.data.dataset import UNLABELLED, Dataset
from tsallis_sparse.data.verified import DESIGN, Checks
from tsallis_sparse.methods.ensemble.trust import Opinion

TO_CHECK = "to_check.csv"
STRATA = 8
_MOST_MOVED = 0.02  # Of the drawn rows. Another machine's rounding may move a few across a border.


def strata_of(first: Opinion) -> np.ndarray:
    """[nodes]: from 1, or 0 without a label.

    Each stratum gets as many checks, and the most suspect is the smallest, since errors vary most
    there. The tilt is mild, because real mistakes also hide among the labels that look right.
    """
    count = len(first.suspects)
    worth = ((np.arange(count) + 0.5) / count + 0.05) ** -0.35
    strata = np.zeros(len(first.labels), int)
    strata[first.suspects] = 1 + (STRATA * (worth.cumsum() - worth) / worth.sum()).astype(int)
    return strata


def reached(checks: Checks) -> np.ndarray:
    """For each row, how many draws of its stratum came before the place where the user stopped."""
    asked = checks.rows(checks.filled & ~checks.chosen)
    strata, stratum = np.unique(checks.stratum, return_inverse=True)
    last = np.full(len(strata), max(asked.draw.max(initial=0) - 1, 0))  # The last whole turn.
    np.maximum.at(last, np.searchsorted(strata, asked.stratum), asked.draw)
    return np.minimum(last[stratum], checks.stratum_size)


def draw_checks(
    first: Opinion, count: int, earlier: Checks | None, random: np.random.RandomState
) -> Checks:
    """The earlier checks, and then `count` rows to fill in."""
    strata = strata_of(first)
    sizes, turns = np.bincount(strata, minlength=STRATA + 1), np.zeros(STRATA + 1, int)
    earlier = earlier or Checks.picked(np.arange(0), np.arange(0))
    last = reached(earlier)
    stays = (earlier.stratum > 0) & (earlier.draw <= last)
    if not _has_same_strata(earlier.rows(stays), strata, sizes):
        warn(
            "the graph or its labels have changed since the earlier checks were drawn, "
            "so the next interval will rest on the new ones alone"
        )
        stays[:] = False
    np.maximum.at(turns, earlier.stratum[stays], last[stays])

    # A node that the user picked can be drawn like any other, or the rest would not be random.
    pool = random.permutation(np.setdiff1d(first.suspects, earlier.nodes[stays]))
    draw = np.zeros(len(pool), int)
    for stratum in range(1, STRATA + 1):
        own = strata[pool] == stratum
        draw[own] = np.minimum(turns[stratum] + 1 + np.arange(own.sum()), sizes[stratum])
    classes = np.full(len(strata), UNLABELLED)
    classes[earlier.nodes] = earlier.classes
    known, stratum_of = classes[pool] != UNLABELLED, strata[pool]
    new = Checks(
        pool, first.labels[pool], classes[pool], draw, stratum_of, sizes[stratum_of], known
    )
    new = new.rows(np.lexsort((random.random_sample(len(pool)), draw)))
    new = new.rows(np.cumsum(~new.filled) - ~new.filled < count)
    if (left := np.count_nonzero(~new.filled)) < count:
        note(f"{count:,} checks were asked for, and {left:,} labels are left to check")

    own = earlier.rows(earlier.filled & ~stays & ~np.isin(earlier.nodes, new.nodes))
    old = earlier.rows(stays)
    picked = Checks.picked(own.nodes, own.classes)._replace(given=own.given)
    return Checks.joined([picked, old.rows(np.argsort(old.draw, kind="stable")), new])


def _has_same_strata(drawn: Checks, strata: np.ndarray, sizes: np.ndarray) -> bool:
    if np.any(drawn.stratum > STRATA) or np.any(drawn.stratum_size != sizes[drawn.stratum]):
        return False
    return bool(np.sum(strata[drawn.nodes] != drawn.stratum) <= _MOST_MOVED * len(drawn.nodes))


def check_replaceable(path: Path) -> None:
    from tsallis_sparse.data.readers.verified import holds_work  # pandas imports slowly.

    if path.is_dir() or (path.exists() and holds_work(path)):
        raise ValueError(
            f"{path} has been filled in or edited, and would be lost; "
            "write the new checks to another folder"
        )


def write_checks(path: Path, data: Dataset, checks: Checks) -> None:
    check_replaceable(path)
    names = np.array([*data.class_names, ""], object)
    columns = {
        "id": data.node_ids[checks.nodes],
        "label": names[checks.given],
        "verified": names[checks.classes],
        **{name: [count or "" for count in getattr(checks, name).tolist()] for name in DESIGN},
        "chosen": np.where(checks.chosen, "yes", ""),
    }
    with replacing(path) as unfinished:
        write_csv(unfinished, columns)
