"""A contender, as the process that times it sees it. Its own process runs `runner.py`."""

import time
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, Self

from tsallis_sparse.measure.allocator import TUNABLES
from tsallis_sparse.measure.timing import Stopwatch
from tsallis_sparse.measure.worker import InProcess, Worker, WorkerError
from tsallis_sparse.measure.workloads import Workload

# One contender on one workload, as every command saves it. `status` is "ok", or else "skipped",
# "failed" or "wrong" with a `cause`. An "ok" one has `samples` of the seconds that a step takes,
# their median `step_seconds`, `peak_bytes`, and what `Runner.prepare` returns.
Timing = dict[str, Any]
_LOADING_SECONDS = 60


class Stopped(Exception):
    """Why a contender has no time on a workload."""

    def __init__(self, status: str, cause: str) -> None:
        super().__init__(cause)
        self.timing: Timing = {"status": status, "cause": cause}


def environment(device: str | None) -> dict[str, str]:
    """Of every process that is timed. It shares a GPU, and compiles afresh."""
    variables = TUNABLES | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    variables |= {"JAX_ENABLE_COMPILATION_CACHE": "false", "JAX_COMPILATION_CACHE_DIR": ""}
    return variables | ({"JAX_PLATFORMS": "cpu"} if device == "cpu" else {})


def compile_cache(folder: Path) -> dict[str, str]:
    """With these variables, a process keeps every program that it compiles."""
    return {
        "JAX_ENABLE_COMPILATION_CACHE": "true",
        "JAX_COMPILATION_CACHE_DIR": str(folder / "jax"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "TORCHINDUCTOR_CACHE_DIR": str(folder / "torch"),
        "TORCHINDUCTOR_COMPILE_THREADS": "1",  # A pool of compilers would outlast the set-up.
    }


class Contender:
    """A back end, "jraph", "dense" or "FILE.py:FUNCTION". Its faults stop no other contender.

    `time_limit` is the seconds that it may take over one request, for each million nodes. `runner`
    may name a subclass of `Runner`, and `options` are those of its `Worker`.
    """

    def __init__(
        self,
        name: str,
        device: str = "cpu",
        time_limit: float = float("inf"),
        runner: str = "tsallis_sparse.measure.runner:Runner",
        in_process: bool = False,
        **options: Any,
    ) -> None:
        self.name, self.device, self.time_limit = name, device, time_limit
        self.savings: str | None = None  # Fewer than it could get, as `rivals.Savings` names them.
        self.timing: Timing = {}
        options["environment"] = environment(device) | options.get("environment", {})
        self._start = (
            partial(InProcess, runner) if in_process else partial(Worker, runner, **options)
        )
        self._worker: Worker | InProcess | None = None
        self._is_loaded, self._nodes = False, 0

    def start(self) -> Worker | InProcess:
        """Several that are started first import side by side."""
        if self._worker is None:
            self._worker, self._is_loaded = self._start(), False
        return self._worker

    def enter(self, workload: Workload) -> None:
        self._nodes = workload.nodes
        self.begin(self.call("prepare", workload, self.savings))

    def begin(self, prepared: Timing) -> None:
        self._stopwatch = Stopwatch(partial(self.call, "time"), prepared.pop("period", 1))
        self.timing = {"status": "ok", "samples": [], **prepared}

    def burst(self) -> float:
        """Takes one more sample."""
        seconds = self._stopwatch.burst()
        self.timing["samples"].append(seconds)
        return seconds

    def leave(self) -> None:
        self.timing["peak_bytes"] = self.call("finish")
        self.timing["step_seconds"] = median(self.timing["samples"])

    def limit(self, nodes: int) -> float:
        return self.time_limit * max(1, nodes / 1e6)

    def call(self, method: str, *arguments: object) -> Any:
        """On its runner. A fault ends the process, and becomes its timing."""
        worker, limit = self.start(), self.limit(self._nodes)
        try:
            if not self._is_loaded:
                worker.deadline = time.monotonic() + max(_LOADING_SECONDS, limit)
                worker.call("load", self.name, self.device)
                self._is_loaded = True
            worker.deadline = time.monotonic() + limit
            return worker.call(method, *arguments)
        except NotImplementedError as reason:
            stop = Stopped("skipped", str(reason))
        except TimeoutError:
            stop = Stopped("failed", f"it gave no answer in {limit:g} s; see --time-limit")
        except WorkerError as error:
            stop = Stopped("failed", str(error))
        raise self.stopped(stop)

    def stopped(self, stop: Stopped) -> Stopped:
        self.close()
        self.timing = stop.timing
        return stop

    @property
    def is_running(self) -> bool:
        return self.timing.get("status") == "ok"

    def close(self) -> None:
        if self._worker is not None:
            self._worker.close()
        self._worker = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
