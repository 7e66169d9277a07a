"""One workload's race, in as many heats as the memory needs. The first contender is in each."""

import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from bench.contenders import registry
from bench.peers.entrant import OUT_OF_MEMORY
from bench.race import alternate
from bench.worker import Worker, WorkerError
from tsallis_sparse._util.memory import available_bytes

Results = dict[str, dict[str, Any]]
# glibc keeps freed memory, in huge pages. Without this, page faults double some peers' steps.
_ALLOCATOR = {"arena_max": 1, "mmap_max": 0, "trim_threshold": 2**40, "hugetlb": 1}
_BURST_SECONDS = 0.25
# A contender this many times slower than the first stops once it has had these rounds and seconds.
_FAR_BEHIND, _FEWEST_ROUNDS, _PATIENCE_SECONDS = 5, 2, 2.0


@dataclass
class Heats:
    workload: str
    rounds: int
    cache: Path  # Of compiled programs.
    path: str | None = None  # Of a real graph.
    inputs: str | None = None
    pythons: Mapping[str, str] = field(default_factory=dict)

    def run(self, names: Sequence[str]) -> Results:
        results: Results = {}
        waiting, room = list(names), available_bytes()
        with ExitStack() as whole:
            first: dict[str, Worker] = {}
            while waiting and not first:
                first = self._enter(waiting.pop(0), whole, results)
            while first:
                with ExitStack() as heat:
                    others: dict[str, Worker] = {}
                    while waiting and not (others and available_bytes() < room / 2):
                        entered = self._enter(waiting[0], heat, results)
                        if others and results[waiting[0]].get("skipped") == OUT_OF_MEMORY:
                            break
                        others |= entered
                        waiting.pop(0)
                    self._time(first | others, results)
                if not waiting:
                    break
        return {
            name: {key: value for key, value in result.items() if key != "first_step"}
            for name, result in results.items()
        }

    def _enter(self, name: str, stack: ExitStack, results: Results) -> dict[str, Worker]:
        """A process that had to compile is replaced by a fresh one, which finds the cache warm."""
        print(f"{self.workload}: starting {name}", file=sys.stderr)
        for last_try in (False, True):
            cached = set(self.cache.rglob("*"))
            worker = stack.enter_context(self._worker(name))
            try:
                started = worker.call("start", self.workload, name, self.path, self.inputs)
            except (NotImplementedError, WorkerError) as reason:
                results[name] = {"skipped": str(reason)}
                worker.close()
                return {}
            if last_try or set(self.cache.rglob("*")) <= cached:
                break
            worker.close()
        reference = next((r for r in results.values() if "first_step" in r), started)
        error = registry.disagreement(started["first_step"], reference["first_step"])
        if not error < registry.TOLERANCE:
            sys.exit(f"error: {name} differs in loss or gradients, by {error:.2g}")
        results[name] = started | {"error": error}
        return {name: worker}

    def _worker(self, name: str) -> Worker:
        environment = {
            "JAX_PLATFORMS": "cpu",
            "TSALLIS_BENCH_DEVICE": "cpu",
            "GLIBC_TUNABLES": ":".join(f"glibc.malloc.{k}={v}" for k, v in _ALLOCATOR.items()),
            "JAX_COMPILATION_CACHE_DIR": str(self.cache / "jax"),
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
            "TORCHINDUCTOR_CACHE_DIR": str(self.cache / "torch"),
            "TORCHINDUCTOR_COMPILE_THREADS": "1",  # A pool of compilers would outlast the set-up.
        }
        python = self.pythons.get(name, sys.executable)
        return Worker("bench.peers.entrant:Entrant", environment, python=python)

    def _time(self, workers: dict[str, Worker], results: Results) -> None:
        first = next(iter(workers))
        samples: dict[str, list[float]] = {name: [] for name in workers}
        spent = dict.fromkeys(workers, 0.0)

        def burst(name: str) -> float:
            own = samples[name]
            enough = len(own) >= _FEWEST_ROUNDS and spent[name] > _PATIENCE_SECONDS
            if "skipped" in results[name] or (
                enough and min(own) > _FAR_BEHIND * min(samples[first])
            ):
                return 0
            start = time.perf_counter()
            try:
                own.append(workers[name].call("burst", _BURST_SECONDS))
            except WorkerError as reason:
                if name == first:
                    sys.exit(f"error: {name} stopped: {reason}")
                results[name] = {"skipped": str(reason)}
                return 0
            spent[name] += time.perf_counter() - start
            return own[-1]

        alternate([partial(burst, name) for name in workers], self.rounds, warm_up=False)
        for name, own in samples.items():
            if "skipped" not in results[name] and "step_seconds" not in results[name]:
                results[name] |= {
                    "step_seconds": own,
                    "first_seconds": samples[first][: len(own)],  # In the same rounds.
                    "peak_bytes": workers[name].call("peak_bytes"),
                }
