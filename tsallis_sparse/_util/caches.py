"""The sizes of the processor's caches, which choose the form of a sparse product."""

import os
from functools import cache
from pathlib import Path
from typing import NamedTuple

_VARIABLE = "TSALLIS_SPARSE_CACHE_BYTES"
# A larger last level is spread over many cores, which share it, and is little faster than memory.
_LARGEST = 2**26


class CacheBytes(NamedTuple):
    second: int
    last: int


def cache_bytes() -> CacheBytes:
    """The variable sets the last level, and the second to a 32nd of it."""
    if (given := os.environ.get(_VARIABLE)) is None:
        return _found()
    if not given.isdecimal():
        raise ValueError(f"{_VARIABLE} must be a whole number of bytes, not {given!r}")
    return CacheBytes(second=int(given) // 32, last=int(given))


@cache
def _found() -> CacheBytes:
    """Only Linux tells. Elsewhere they are those of a usual server."""
    sizes = {
        int((path.parent / "level").read_text()): 1024 * int(path.read_text().strip("K\n"))
        for path in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    }
    return CacheBytes(second=sizes.get(2, 2**20), last=min(sizes.get(3, 2**25), _LARGEST))
