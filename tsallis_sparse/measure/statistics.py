"""The 95% intervals and the fitted laws of every command.

With only two points, a slope's interval spans the slopes that their rounds allow. Where two lines
fit with slopes 0.15 or more apart, both are given, with the point between them.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import stats

_ALPHA = 0.05
_PRIOR_PRECISION = 0.25  # It keeps `running_half_width` narrow from four values on.
_LEAST_BEND = 0.15  # In the exponent. A smaller change of slope may be the machine's drift.


def t_quantile(freedom: int, comparisons: int = 1) -> float:
    """The intervals of so many comparisons then hold together (Bonferroni)."""
    return stats.t.ppf(1 - _ALPHA / 2 / comparisons, freedom)


def half_width(values: Sequence[float]) -> float:
    """Of Student's interval for the mean, where the number of values was fixed beforehand."""
    return float(t_quantile(len(values) - 1) * stats.sem(values)) if len(values) > 1 else math.nan


def running_half_width(values: Sequence[float]) -> float:
    """Of an interval for the mean that may be looked at after every value, and hold at all looks.

    It is the confidence sequence for normal values of unknown variance, from Wang and Ramdas,
    "Anytime-valid t-tests and confidence sequences for Gaussian means with unknown variance".
    """
    count, prior = len(values), _PRIOR_PRECISION
    level = (_ALPHA**2 * prior / (count + prior)) ** (1 / count)
    if (room := level * (count + prior) - prior) <= 0:
        return math.inf
    return float(np.std(values)) * math.sqrt((count + prior) * (1 - level) / room)


def share_half_width(share: float, count: int) -> float:
    """The wider side of Wilson's interval, which has a width at 0 and 1 too."""
    low, high = stats.binomtest(round(share * count), count).proportion_ci(1 - _ALPHA, "wilson")
    return float(max(share - low, high - share))


def power_law(
    sizes: np.ndarray, seconds: np.ndarray, fastest: np.ndarray, slowest: np.ndarray
) -> dict[str, float | None]:
    """Least squares on the logarithms, with Student's interval.

    Two points leave no residual, so their interval spans the slopes that their samples allow.
    """
    x, y = np.log(sizes), np.log(seconds)
    line = stats.linregress(x, y)
    if len(x) > 2:
        low, high = stats.t.interval(1 - _ALPHA, len(x) - 2) * np.array(line.stderr) + line.slope
    else:
        low = stats.linregress(x, np.log([slowest[0], fastest[1]])).slope
        high = stats.linregress(x, np.log([fastest[0], slowest[1]])).slope
    law = {"exponent": line.slope, "exponent_low": low, "exponent_high": high, "points": len(x)}
    return law | _bend(sizes, x, y)


def _bend(sizes: np.ndarray, x: np.ndarray, y: np.ndarray) -> dict[str, float | None]:
    """The point at which two lines fit best, where their slopes clearly differ."""

    def lines(at: int) -> tuple[float, int, float, float]:
        sides = [(x[side], y[side]) for side in (slice(at + 1), slice(at, None))]
        fits = [stats.linregress(*side) for side in sides]
        misfit = sum(
            (1 - f.rvalue**2) * b.var() * len(b) for f, (_, b) in zip(fits, sides, strict=True)
        )
        return misfit, at, fits[0].slope, fits[1].slope

    # Over less than a factor of 1.5, drift alone would set a slope.
    inner = [i for i in range(1, len(x) - 1) if min(x[i] - x[0], x[-1] - x[i]) > np.log(1.5)]
    if inner:
        _, at, before, after = min(map(lines, inner))
        if abs(after - before) >= _LEAST_BEND:
            return {"bends_at": float(sizes[at]), "exponent_below": before, "exponent_above": after}
    return dict.fromkeys(("bends_at", "exponent_below", "exponent_above"))
