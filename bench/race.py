"""The one way in which contenders take turns."""

import time
from collections.abc import Callable, Sequence


def alternate(
    bursts: Sequence[Callable[[], float]], rounds: int, seconds: float = 0, warm_up: bool = True
) -> list[list[float]]:
    """A row of timings for each round, until both `rounds` and `seconds` are reached.

    The order is A B, B A, A B and so on, so that a drift in the machine's speed cancels.
    """
    for burst in reversed(bursts) if warm_up else ():
        burst()
    rows: list[list[float]] = []
    end = time.monotonic() + seconds
    while len(rows) < rounds or time.monotonic() < end:
        order = (-1) ** len(rows)
        rows.append([burst() for burst in bursts[::order]][::order])
    return rows
