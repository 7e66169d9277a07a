"""Finds where a series has moved by more than its noise, however slowly."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import median_filter

_BEYOND_CHANCE = 6  # Standard errors. So many, because every pair of commits is tried.
_MAD_TO_SIGMA = 1.4826


class Drift(NamedTuple):
    first: int
    last: int
    size: float
    error: float  # The size's standard error.


def jump_noise(levels: np.ndarray) -> float:
    """The scatter of the differences of neighbours, which neither a step nor a slope inflates."""
    jumps = np.diff(levels)
    off = abs(jumps - np.median(jumps))
    return jumps[off <= _BEYOND_CHANCE * _MAD_TO_SIGMA * np.median(off)].std(ddof=1)


def drifts_in(levels: np.ndarray, smallest: float, noise: float) -> list[Drift]:
    """The clearest rise or fall, and those on either side of it. `noise` is `jump_noise`."""
    smooth = median_filter(levels, 3, mode="nearest")  # One stray value is no drift.

    def between(start: int, stop: int) -> list[Drift]:
        widths = [2**power for power in range(((stop - start) // 2).bit_length())]
        found = [_largest(smooth[start:stop], width, smallest, noise) for width in widths]
        best = max(filter(None, found), key=lambda d: abs(d.size) - 3 * d.error, default=None)
        if best is None:
            return []
        best = best._replace(first=start + best.first, last=start + best.last)
        return [*between(start, best.first + 1), best, *between(best.last, stop)]

    return between(0, len(levels))


def _largest(levels: np.ndarray, width: int, smallest: float, noise: float) -> Drift | None:
    """Between the means of two windows that do not overlap."""
    means, error = sliding_window_view(levels, width).mean(axis=1), noise / np.sqrt(width)
    sizes = abs(np.triu(means - means[:, None], width))
    least = max(smallest, _BEYOND_CHANCE * error, sizes.max() - error)
    firsts, lasts = np.nonzero(sizes >= least)
    if not len(firsts):
        return None
    shortest = np.argmin(lasts - firsts)  # So that the range leaves out what is flat.
    first, last = int(firsts[shortest]), int(lasts[shortest])
    return Drift(first + (width - 1) // 2, last + width // 2, means[last] - means[first], error)
