"""What the benchmarks of asv, pytest-benchmark and the gate share."""

import os
from typing import Any

import tsallis_sparse as ts
from bench import releases
from tsallis_sparse.measure.contender import Contender, Stopped
from tsallis_sparse.measure.workloads import Workload

Record = dict[str, Any]  # A JSON object.


def device() -> str:
    """Named by the asv config or the command, so that no run is filed under another device."""
    return os.environ.get("TSALLIS_BENCH_DEVICE", "cpu")


class Clock:
    """The timer of asv and pytest-benchmark. A sample moves it on by the seconds of one step."""

    def __init__(self) -> None:
        self._now = 0.0
        self._entered: tuple[str, Workload] | None = None
        self._contender: Contender | None = None

    def enter(self, name: str, workload: Workload) -> None:
        """Raises asv's signal to skip. A missing device is an error, and never a skip."""
        if self._entered == (name, workload):  # asv sets up before every sample.
            return
        if self._contender is not None:
            self._contender.close()
        self._entered = None
        self._contender = Contender(name, device(), prelude=releases.PRELUDE)
        try:
            self._contender.enter(workload)
        except Stopped as stop:
            if stop.timing["status"] == "skipped":
                raise NotImplementedError(str(stop)) from None
            raise
        self._entered = name, workload

    def sample(self) -> float:
        assert self._contender is not None
        self._now += (seconds := self._contender.burst())
        return seconds

    def read(self) -> float:
        return self._now


CLOCK = Clock()


def skip_unless_available(backend: str) -> None:
    """Raises asv's signal to skip. A missing device is an error, and never a skip."""
    prepare(Workload(200), "segment")
    try:
        prepare(Workload(200), backend)
    except ValueError as error:
        raise NotImplementedError(str(error)) from error


def prepare(
    workload: Workload, backend: str = "auto", data: "ts.Dataset | None" = None
) -> "ts.Training":
    data = workload.data() if data is None else data
    return ts.prepare(data, backend=backend, device=device(), **workload.settings)


def fit(workload: Workload, data: "ts.Dataset | None" = None, **settings: Any) -> "ts.Result":
    with releases.skipping_the_unknown():
        data = workload.data() if data is None else data
        return ts.fit(data, device=device(), **workload.settings, **settings)


def looped(workload: Workload, backend: str = "auto") -> Any:
    from tsallis_sparse.measure.steps import Looped  # Most of asv's processes need no JAX.

    return Looped(prepare(workload, backend))
