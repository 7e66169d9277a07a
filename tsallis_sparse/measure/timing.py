"""Where a time is taken.

A loop in which the process grew is taken again, up to twice.
"""

import math
import time
from collections.abc import Callable
from statistics import median
from typing import NamedTuple, TypeVar

from tsallis_sparse.measure import allocator

Result = TypeVar("Result")
BURST_SECONDS = 0.05  # Long enough to hide a call, and short enough that a drift hits all alike.
_TRIES, _GROWTH = 3, 1.02


def timed(call: Callable[[], Result]) -> tuple[Result, float]:
    """What it returns, and its seconds. The call must wait for its own result."""
    start = time.perf_counter()
    result = call()
    return result, time.perf_counter() - start


def seconds_of(call: Callable[[], object]) -> float:
    return timed(call)[1]


class Burst(NamedTuple):
    grew: bool  # Whether the process took more memory, whose page faults are then in the time.
    seconds: float


def burst_of(call: Callable[[], object]) -> Burst:
    before, seconds = allocator.resident_bytes(), seconds_of(call)
    return Burst(allocator.resident_bytes() > _GROWTH * before, seconds)


class Stopwatch:
    """Samples of the seconds that a step takes. `take(count)` takes so many steps.

    Where steps differ in their work, `period` of them make a full cycle.
    """

    def __init__(self, take: Callable[[int], Burst], period: int = 1) -> None:
        self._take, self._period = take, period
        self._last: float | None = None

    def burst(self) -> float:
        if self._last is None:  # The first steps pay for their buffers, and are no sample.
            self._last = self._take(self._period).seconds / self._period
        count = self._period * math.ceil(BURST_SECONDS / self._last / self._period)
        for _ in range(_TRIES):  # The allocator may need a few calls before it reuses a buffer.
            grew, seconds = self._take(count)
            if not grew:
                break
        self._last = seconds / count
        return self._last


def repeated(call: Callable[[], object], count: int) -> None:
    for _ in range(count):
        call()


def seconds_a_call(call: Callable[[], object]) -> float:
    """The median, for work that is no training step."""
    stopwatch = Stopwatch(lambda count: burst_of(lambda: repeated(call, count)))
    return median(stopwatch.burst() for _ in range(5))
