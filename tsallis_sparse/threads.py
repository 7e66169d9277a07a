"""Host threads for NumPy and SciPy work, which releases the GIL."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Output = TypeVar("Output")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def workers() -> int:
    return min(usable_cores(), 16)


def threaded_map(function: Callable[[Item], Output], items: Sequence[Item]) -> Iterator[Output]:
    """Like `map`, holding the results of only a few items at a time."""
    if len(items) <= 1:
        yield from map(function, items)
        return
    count = workers()
    with ThreadPoolExecutor(count) as pool:
        for start in range(0, len(items), 2 * count):
            yield from pool.map(function, items[start : start + 2 * count])
