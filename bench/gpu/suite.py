"""Runs asv's benchmarks without asv, many to a process: starting one on a GPU takes seconds."""

import inspect
import itertools
import tempfile
from collections.abc import Iterator
from contextlib import chdir
from functools import partial
from statistics import median
from typing import Any, NamedTuple

from bench import accuracy, speed
from bench.suite import CLOCK, Record
from tsallis_sparse.measure.allocator import peak_bytes
from tsallis_sparse.measure.timing import seconds_a_call
from tsallis_sparse.measure.workloads import WORKLOADS

# By the start of a method's name: asv's type, and its unit.
KINDS = {"time": ("time", "seconds"), "peakmem": ("peakmemory", "bytes"), "track": ("track", "")}
_SAMPLES = 3

CLASSES: dict[str, Any] = {
    f"{module.__name__.removeprefix('bench.')}.{name}.{method}": owner
    for module in (speed, accuracy)
    for name, owner in inspect.getmembers(module, inspect.isclass)
    for method in dir(owner)
    if hasattr(owner, "params") and method.partition("_")[0] in KINDS
}


class Point(NamedTuple):
    benchmark: str
    values: tuple[int | float | str, ...]

    @property
    def nodes(self) -> int:
        size = self.values[0]  # Or a workload's name.
        return WORKLOADS[size].nodes if isinstance(size, str) else int(size)

    @property
    def needs_fresh_process(self) -> bool:
        """A process remembers its peak, and what it has compiled."""
        return self.benchmark.rpartition(".")[2].startswith(("peakmem_", "track_compile"))


def points(prefixes: tuple[str, ...]) -> list[Point]:
    """By size, so that each graph is generated once."""
    found = [
        Point(name, values)
        for name, owner in CLASSES.items()
        if name.startswith(prefixes)
        for values in itertools.product(*owner.params)
    ]
    return sorted(found, key=lambda point: point.nodes)


def benchmarks(chosen: list[Point]) -> Iterator[Record]:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):  # As asv does for `setup_cache`.
        for point in chosen:
            try:
                outcome: Record = {"value": float(_measure(point))}
            except NotImplementedError as reason:
                outcome = {"skipped": str(reason)}
            except Exception as error:  # asv is told which point it was, and the others go on.
                outcome = {"failed": f"{type(error).__name__}: {error}"}
            yield {"benchmark": point.benchmark, "point": point.values, **outcome}


def _measure(point: Point) -> float:
    suite, name = CLASSES[point.benchmark](), point.benchmark.rpartition(".")[2]
    given = (suite.setup_cache(), *point.values) if hasattr(suite, "setup_cache") else point.values
    if hasattr(suite, "setup"):
        suite.setup(*given)
    call = partial(getattr(suite, name), *given)
    if name == "time_step":
        return median(CLOCK.sample() for _ in range(_SAMPLES))
    if name.startswith("time_"):
        return seconds_a_call(call, _SAMPLES)
    value = call()
    return peak_bytes() if name.startswith("peakmem_") else value
