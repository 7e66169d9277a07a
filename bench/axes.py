"""The grids that the suites cover. asv starts a process for each point, so this stays light."""

import os
from collections.abc import Callable
from typing import TypeVar

from tsallis_sparse.measure.workloads import AXES

_Method = TypeVar("_Method")

# Raise one when a workload or its way of measuring changes, so that asv starts a new history.
VERSION = "1"
STEP_VERSION = "2"  # Of the steps' times.

SIZES = [600, 10_000, 100_000, 1_000_000]
METHODS = ["shannon", "learned-q", "fixed-q"]
SHAPES = ["degree=5.0", "eta=0.2"] + [
    f"{axis}={value}" for axis in ("degree", "degree_exponent", "eta") for value in AXES[axis]
]

SEEDS_BY_SIZE = {600: 32, 6_000: 10, 60_000: 3, 300_000: 3}
LABELS = {"25%": None, "150": 150}
ETAS = [0.0, 0.2, 0.4]
COMPARED = ["shannon", "learned-q"]
ADAPTIVE_SEEDS_BY_SIZE = {600: 32, 6_000: 5, 60_000: 1, 300_000: 1}
BELIEF_SEEDS_BY_SIZE = {600: 8, 6_000: 2, 60_000: 1, 300_000: 1}  # Its error varies far less.
PAIR_SEEDS_BY_SIZE = {600: 16, 6_000: 4, 60_000: 2}


def seeds(by_size: dict[int, int], nodes: int) -> range:
    """`make smoke` only asks whether a benchmark runs."""
    return range(1 if os.environ.get("TSALLIS_BENCH_SMOKE") else by_size[nodes])


def unit(name: str, **more: str) -> Callable[[_Method], _Method]:
    """Tells asv what a `track_` method counts, and any `version` of its own."""

    def mark(method: _Method) -> _Method:
        vars(method).update(unit=name, **more)
        return method

    return mark
