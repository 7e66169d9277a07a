"""The share of wrong labels and its 95% interval, from a stratified sample of checks."""

from typing import NamedTuple

import numpy as np

from tsallis_sparse._util.messages import some, warn
from tsallis_sparse.data.dataset import UNLABELLED
from tsallis_sparse.data.verified import Checks
from tsallis_sparse.methods.ensemble.trust import Opinion
from tsallis_sparse.study.audit.sample import reached

_Z = 1.959964


class Share(NamedTuple):
    estimate: float
    low: float
    high: float


def wrong_share(checks: Checks, first: Opinion, ids: np.ndarray) -> Share | None:
    """None unless some of the checks were drawn."""
    last = reached(checks)
    in_sample = (checks.stratum > 0) & (checks.draw <= last)
    sample = checks.rows(in_sample & checks.filled)
    if not len(sample.nodes):
        return None
    strata, rows = np.unique(checks.stratum, return_index=True)
    strata, rows = strata[strata > 0], rows[strata > 0]

    def count(of: np.ndarray) -> np.ndarray:
        return np.bincount(np.searchsorted(strata, of), minlength=len(strata))

    sizes, done = checks.stratum_size[rows], count(sample.stratum)
    wrong = count(sample.stratum[sample.classes != sample.given])
    asked = np.maximum(last[rows], count(checks.stratum[in_sample]))  # Deleted rows count too.
    total = max(sizes.sum(), len(first.suspects))  # So may a whole stratum have been deleted.
    share = stratified_share(wrong, done, sizes, total)
    if skipped := (asked - done).sum():
        # People skip the rows that are hard to judge, and those are the likeliest to be wrong.
        least = stratified_share(wrong, asked, sizes, total)
        most = stratified_share(wrong + asked - done, asked, sizes, total)
        likely = least if wrong.sum() == done.sum() else share  # Only wrong ones were filled in.
        share = Share(likely.estimate, least.low, most.high)
        empty = ids[checks.nodes[in_sample & ~checks.filled]].tolist()
        warn(
            f"{skipped:,} rows were skipped before the last one that is filled in, so the interval "
            "allows for all of them being right or wrong; to narrow it, "
            + (f"fill in the rows of {some(empty)}" if empty else "restore the deleted rows")
        )
    # Every check, drawn or not, settles one label.
    known = checks.rows(checks.filled & (checks.given != UNLABELLED))
    found, confirmed = np.sum(known.classes != known.given), np.sum(known.classes == known.given)
    low, high = np.clip(share[1:], found / total, 1 - confirmed / total)
    low, high = np.floor(low * total + 1e-6) / total, np.ceil(high * total - 1e-6) / total
    return Share(float(np.clip(share.estimate, low, high)), float(low), float(high))


def stratified_share(wrong: np.ndarray, done: np.ndarray, sizes: np.ndarray, total: int) -> Share:
    """From each stratum's counts. Labels in no stratum that has a check may be right or wrong."""
    seen = done > 0
    rates, weights = wrong[seen] / done[seen], sizes[seen] / total
    undrawn = np.maximum(1 - done / sizes, 0)[seen]
    spreads = weights * undrawn / np.maximum(done[seen] - 1, 1)
    low, high = _lowest(rates, weights, spreads), 1 - _lowest(1 - rates, weights, spreads)
    return Share(float(weights @ rates / weights.sum()), low, high)


def _lowest(rates: np.ndarray, weights: np.ndarray, spreads: np.ndarray) -> float:
    """Wilson's lower bound for a weighted sum of rates.

    A share is tested with the variance of the likeliest rates that add up to it. The variance of
    the observed rates would be zero wherever a stratum shows no error, and so far too small.
    """
    from scipy.optimize import brentq  # Slow to import.

    def share(pull: float) -> float:
        """Under this Lagrange multiplier, each likeliest rate solves a quadratic."""
        a = pull * spreads
        return weights @ (2 * rates / (1 + a + np.sqrt((1 - a) ** 2 + 4 * a * (1 - rates))))

    def excess(log_pull: float) -> float:
        return np.exp(log_pull) * (weights @ rates - share(np.exp(log_pull))) - _Z**2

    if not np.any(rates * spreads):
        return float(weights @ rates)
    return float(share(np.exp(brentq(excess, 0, 40))))
