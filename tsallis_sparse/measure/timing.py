"""Where a time is taken."""

import math
import time
from collections.abc import Callable
from statistics import median
from typing import TypeVar

Result = TypeVar("Result")
BURST_SECONDS = 0.05  # Long enough to hide a call, and short enough that a drift hits all alike.


def timed(call: Callable[[], Result]) -> tuple[Result, float]:
    """What it returns, and its seconds. The call must wait for its own result."""
    start = time.perf_counter()
    result = call()
    return result, time.perf_counter() - start


def seconds_of(call: Callable[[], object]) -> float:
    return timed(call)[1]


class Stopwatch:
    """Samples of the seconds that a step takes. `take(count)` returns those of so many steps.

    Where steps differ in their work, `period` of them make a full cycle.
    """

    def __init__(self, take: Callable[[int], float], period: int = 1) -> None:
        self._take, self._period = take, period
        self._last: float | None = None

    def burst(self) -> float:
        if self._last is None:  # The first steps pay for their buffers, and are no sample.
            self._last = self._take(self._period) / self._period
        count = self._period * math.ceil(BURST_SECONDS / self._last / self._period)
        self._last = self._take(count) / count
        return self._last


def repeated(call: Callable[[], object], count: int) -> None:
    for _ in range(count):
        call()


def seconds_a_call(call: Callable[[], object], bursts: int = 5) -> float:
    """The median, for work that is no training step."""
    stopwatch = Stopwatch(lambda count: seconds_of(lambda: repeated(call, count)))
    return median(stopwatch.burst() for _ in range(bursts))
