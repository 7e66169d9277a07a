"""The share of wrong labels and its 95% interval, from a stratified sample of checks."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from tsallis_sparse._util.messages import warn
from tsallis_sparse.data.dataset import UNLABELLED
from tsallis_sparse.data.verified import Checks
from tsallis_sparse.methods.ensemble.trust import Opinion
from tsallis_sparse.study.audit.sample import reached, strata_of

_Z = 1.959964
_BY_CHANCE = 0.002  # For each test of whether the rows that are filled in look random.
_FEWEST_TESTED = 30  # Of those rows. Among fewer, a pattern would go unseen.
_LEAST_EXPECTED = 5  # Rows in a cell of a chi-squared test.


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
        gaps = f"{skipped:,} rows were skipped before the last one that is filled in"
        if pattern := _pattern(sample, done, asked, first, ids):
            warn(
                f"{gaps}, and {pattern}, so the interval allows for all of them being right or "
                "wrong; to narrow it, sort by draw and fill in the rows from the top"
            )
            least = stratified_share(wrong, asked, sizes, total)
            most = stratified_share(wrong + asked - done, asked, sizes, total)
            likely = least if wrong.sum() == done.sum() else share
            share = Share(likely.estimate, least.low, most.high)
        else:
            warn(f"{gaps}; the interval holds only if they are no likelier wrong than the others")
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


def _pattern(
    sample: Checks, done: np.ndarray, asked: np.ndarray, first: Opinion, ids: np.ndarray
) -> str | None:
    """Why the rows that are filled in cannot pass for a random part, as after sorting the file."""
    if np.all(sample.classes != sample.given):
        return "only wrong labels are filled in"
    if done.sum() < _FEWEST_TESTED:
        return "too few are filled in to tell whether they are typical"
    if _misfits(done, asked * done.sum() / asked.sum(), done.sum() / asked.sum()):
        return "those that are filled in favour some strata"
    strata, nodes = strata_of(first), first.suspects
    chances = np.bincount(strata[sample.nodes], minlength=strata.max() + 1)[strata[nodes]]
    chances = chances / np.bincount(strata)[strata[nodes]]
    texts = ids.astype(str)
    orders = np.arange(len(ids)), texts.argsort(), np.lexsort((texts, np.char.str_len(texts)))
    quarters = [("ids", order.argsort() * 4 // len(ids)) for order in orders]
    for name, groups in [("labels", first.labels + 1), *quarters]:
        counts = np.bincount(groups[sample.nodes], minlength=groups.max() + 1)
        expected = np.bincount(groups[nodes], chances, len(counts))
        if _misfits(counts, expected, done.sum() / len(nodes)):
            return f"those that are filled in favour some {name}"
    return None


def _misfits(counts: np.ndarray, expected: np.ndarray, taken: float) -> bool:
    """A chi-squared test, for a sample of the share `taken`. Small cells join their neighbours."""
    cells = ((expected.cumsum() - expected / 2) // (2 * _LEAST_EXPECTED)).astype(int)
    counts, expected = np.bincount(cells, counts), np.bincount(cells, expected)
    used = expected > 0
    misfit = np.sum((counts - expected)[used] ** 2 / expected[used]) / max(1 - taken, 0.1)
    return bool(used.sum() > 1 and chdtrc(used.sum() - 1, misfit) < _BY_CHANCE)
