"""Host threads for NumPy and SciPy work, which releases the GIL."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Output = TypeVar("Output")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def workers() -> int:
    return min(usable_cores(), 16)


def threaded_map(function: Callable[[Item], Output], items: Sequence[Item]) -> Iterator[Output]:
    """Like `map`, holding the results of only a few items at a time."""
    return ahead_map(function, items, workers() if len(items) > 1 else 0)


def ahead_map(
    function: Callable[[Item], Output], items: Iterable[Item], threads: int
) -> Generator[Output, None, None]:
    """With no threads, the caller's own does the work."""
    if not threads:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        begun: deque[Future[Output]] = deque()
        for item in items:
            if len(begun) == 2 * threads:
                yield begun.popleft().result()
            begun.append(pool.submit(function, item))
        while begun:
            yield begun.popleft().result()
