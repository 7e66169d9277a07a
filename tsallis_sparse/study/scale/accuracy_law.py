"""How accuracy grows with the labels, and so what a larger graph gets and what a target needs.

With K classes, accuracy = 1/K + (ceiling - 1/K) / (1 + (x₀ / x)^a). Under symmetric noise x is the
labels times the square of the share that still tells the class, and one curve serves every η.
Other noise can lower the ceiling, so there x is the labels, and each η has its own curve.

A few sizes leave the three parameters loose, so they are drawn from their posterior, on a grid.

A prediction's interval also allows for the law's misfit and, except under symmetric noise, for the
scatter of single runs.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from tsallis_sparse.study.store import Record

_MISFIT = 0.005  # By which a cell's true mean typically misses the law.
_ONE_SEED = 0.02  # The scatter that is assumed where only one seed ran.
_EXPONENTS = np.exp(np.linspace(-1, 1, 21))  # Of a. Its prior is log-normal, around 1.
_EXPONENT_SPREAD = 0.3
_DRAWS = 4000
_CLEAR_CEILING = 0.03  # The most by which a ceiling may lie above the runs, to count as shown.
_NAMES = "architecture", "method", "tuned", "noise", "eta"


class Law(NamedTuple):
    """Draws of its parameters."""

    chance: float
    ceiling: np.ndarray
    half_way: np.ndarray  # x₀.
    exponent: np.ndarray
    doubt: str | None

    def accuracy(self, x: float) -> np.ndarray:
        return self.chance + (self.ceiling - self.chance) * _rise(x, self.half_way, self.exponent)

    def needed(self, target: float) -> np.ndarray:
        """The x at which each draw reaches the target, or infinity."""
        odds = max(target - self.chance, 0) / np.maximum(self.ceiling - target, 1e-12)
        return np.where(self.ceiling > target, self.half_way * odds ** (1 / self.exponent), np.inf)


def predictions(
    rows: Sequence[Record], classes: int, sizes: Sequence[int], labels_of: Callable[[int], int]
) -> Iterator[Record]:
    """For each size, method, noise and η. The interval is a 95% one."""
    for row, law in _laws(rows, classes):
        for nodes in sizes:
            low = middle = high = None
            if law is not None:
                draws = law.accuracy(labels_of(nodes) * _worth(row, classes))
                draws += _scatter(row) * np.random.default_rng(0).standard_normal(_DRAWS)
                low, middle, high = np.quantile(draws.clip(0, 1), [0.025, 0.5, 0.975]).tolist()
            found = {"test_accuracy": middle, "test_accuracy_low": low, "test_accuracy_high": high}
            yield {"nodes": nodes} | _described(row, law) | found


def labels_needed(rows: Sequence[Record], classes: int, target: float) -> Iterator[Record]:
    """For each method, noise and η. None is a target that no number of labels reaches."""
    for row, law in _laws(rows, classes):
        counts: list[int | None] = [None] * 3
        if law is not None and (worth := _worth(row, classes)):
            ends = np.quantile(law.needed(target) / worth, [0.5, 0.025, 0.975], method="nearest")
            counts = [int(np.ceil(end)) if np.isfinite(end) else None for end in ends]
        found = dict(zip(("labels", "labels_low", "labels_high"), counts, strict=True))
        yield _described(row, law) | {"target_accuracy": target, "has_law": law is not None} | found


def _laws(rows: Sequence[Record], classes: int) -> Iterator[tuple[Record, Law | None]]:
    """The row of the largest size at each method, noise and η, with its curve."""
    curves = defaultdict(list)
    for row in sorted(rows, key=lambda row: row["nodes"]):
        eta = None if _is_symmetric(row) else row["eta"]
        curves[row["architecture"], row["method"], row["noise"], eta].append(row)
    for own in curves.values():
        law = _fitted([row for row in own if _worth(row, classes)], classes)
        yield from ((row, law) for row in {row["eta"]: row for row in own}.values())


def _fitted(rows: Sequence[Record], classes: int) -> Law | None:
    x = np.array([row["labels"] * _worth(row, classes) for row in rows])
    if len(set(x)) < 2:
        return None
    chance, random = 1 / classes, np.random.default_rng(0)
    heights = np.array([row["test_accuracy"] for row in rows]) - chance
    weights = 1 / (np.array([_deviation(row) ** 2 / row["seeds"] for row in rows]) + _MISFIT**2)
    grid = np.meshgrid(np.geomspace(x.min() / 1e3, x.max() * 1e2, 300), _EXPONENTS)
    half_way, exponent = (axis.ravel() for axis in grid)
    # At each point of the grid the law is linear in its height, whose posterior is normal.
    rises = _rise(x, half_way[:, None], exponent[:, None])
    error = (rises**2 @ weights) ** -0.5
    height = rises @ (weights * heights) * error**2
    bounds = -height / error, (1 - chance - height) / error
    with np.errstate(divide="ignore"):
        log_posterior = np.log(error * (stats.norm.cdf(bounds[1]) - stats.norm.cdf(bounds[0])))
    log_posterior -= (heights - height[:, None] * rises) ** 2 @ weights / 2
    log_posterior += stats.norm.logpdf(np.log(exponent), scale=_EXPONENT_SPREAD)
    posterior = np.exp(log_posterior - log_posterior.max())
    at = random.choice(len(posterior), _DRAWS, p=posterior / posterior.sum())
    drawn = stats.truncnorm.rvs(
        *(b[at] for b in bounds), height[at], error[at], random_state=random
    )
    is_shown = np.quantile(drawn, 0.9) <= heights.max() + _CLEAR_CEILING
    doubt = None if is_shown else "the runs do not yet show a ceiling"
    return Law(chance, chance + drawn, half_way[at], exponent[at], doubt)


def _rise(x: np.ndarray | float, half_way: np.ndarray, exponent: np.ndarray) -> np.ndarray:
    return x**exponent / (x**exponent + half_way**exponent)


def _is_symmetric(row: Record) -> bool:
    return row["noise"] in ("resample", "uniform")


def _worth(row: Record, classes: int) -> float:
    """Of one label, as a share of a clean one's."""
    redrawn = {"resample": 1, "uniform": classes / (classes - 1)}.get(row["noise"], 0) * row["eta"]
    return max(0, 1 - redrawn) ** 2


def _deviation(row: Record) -> float:
    return float(np.std(row["accuracies"], ddof=1)) if row["seeds"] > 1 else _ONE_SEED


def _scatter(row: Record) -> float:
    """More labels calm the runs under symmetric noise. Under other noise they may not."""
    return _MISFIT if _is_symmetric(row) else float(np.hypot(_MISFIT, _deviation(row)))


def _described(row: Record, law: Law | None) -> Record:
    doubt = "it needs runs with two different numbers of labels" if law is None else law.doubt
    return {name: row[name] for name in _NAMES} | {"doubt": doubt}
