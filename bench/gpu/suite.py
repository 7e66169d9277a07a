"""Runs asv's benchmarks without asv, many to a process: starting one on a GPU takes seconds."""

import inspect
import itertools
import tempfile
import timeit
from collections.abc import Callable, Iterator
from contextlib import chdir
from statistics import median
from typing import Any, NamedTuple

from bench import accuracy, speed
from bench.race import alternate
from tsallis_sparse._util.memory import peak_host_bytes

# By the start of a method's name: asv's type, and its unit.
KINDS = {"time": ("time", "seconds"), "peakmem": ("peakmemory", "bytes"), "track": ("track", "")}
_SAMPLE_SECONDS, _SAMPLES, _SECONDS_A_POINT = 0.01, 3, 0.15

CLASSES: dict[str, Any] = {
    f"{module.__name__.removeprefix('bench.')}.{name}.{method}": owner
    for module in (speed, accuracy)
    for name, owner in inspect.getmembers(module, inspect.isclass)
    for method in vars(owner)
    if hasattr(owner, "params") and method.partition("_")[0] in KINDS
}


class Point(NamedTuple):
    benchmark: str
    values: tuple[Any, ...]

    @property
    def nodes(self) -> int:
        return self.values[CLASSES[self.benchmark].param_names.index("nodes")]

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


def benchmarks(chosen: list[Point]) -> Iterator[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):  # As asv does for `setup_cache`.
        for point in chosen:
            try:
                outcome: dict[str, Any] = {"value": float(_measure(point))}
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
    if name.startswith("time_"):
        return _seconds_a_call(lambda: getattr(suite, name)(*given))
    value = getattr(suite, name)(*given)
    return peak_host_bytes() if name.startswith("peakmem_") else value


def _seconds_a_call(call: Callable[[], Any]) -> float:
    timer = timeit.Timer(call)
    calls = max(1, int(_SAMPLE_SECONDS / timer.timeit(1)))
    rows = alternate([lambda: timer.timeit(calls)], _SAMPLES, _SECONDS_A_POINT, warm_up=False)
    return median(row[0] for row in rows) / calls
