"""One workload's rounds, in as many groups as the memory needs. The first contender is in each."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from bench.contenders import registry
from bench.peers.races import RACES
from bench.worker import ROOT, Record, Worker, WorkerError, compile_cache
from tsallis_sparse._util.memory import available_bytes, room_check
from tsallis_sparse._util.worker import OUT_OF_MEMORY
from tsallis_sparse.engine.timing import alternate, seconds_a_call

Results = dict[str, Record]
# glibc keeps freed memory, in huge pages. Without this, page faults double some peers' steps.
_ALLOCATOR = {"arena_max": 1, "mmap_max": 0, "trim_threshold": 2**40, "hugetlb": 1}
_BURST_SECONDS = 0.25
# A contender this many times slower than the first stops once it has had these rounds and seconds.
_FAR_BEHIND, _FEWEST_ROUNDS, _PATIENCE_SECONDS = 5, 2, 2.0


@dataclass
class Rounds:
    workload: str
    count: int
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
                with ExitStack() as group:
                    others: dict[str, Worker] = {}
                    while waiting and not (others and available_bytes() < room / 2):
                        entered = self._enter(waiting[0], group, results)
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
        if not error < RACES[self.workload].tolerance:
            sys.exit(f"error: {name} differs in loss or gradients, by {error:.2g}")
        results[name] = started | {"error": error}
        return {name: worker}

    def _worker(self, name: str) -> Worker:
        environment = {
            "JAX_PLATFORMS": "cpu",
            "TSALLIS_BENCH_DEVICE": "cpu",
            "GLIBC_TUNABLES": ":".join(f"glibc.malloc.{k}={v}" for k, v in _ALLOCATOR.items()),
            **compile_cache(self.cache / "jax"),
            "TORCHINDUCTOR_CACHE_DIR": str(self.cache / "torch"),
            "TORCHINDUCTOR_COMPILE_THREADS": "1",  # A pool of compilers would outlast the set-up.
        }
        python = self.pythons.get(name, sys.executable)
        return Worker(
            "bench.peers.entrant:Entrant", environment, ROOT, python, has_room=room_check()
        )

    def _time(self, workers: dict[str, Worker], results: Results) -> None:
        first = next(iter(workers))
        samples: dict[str, list[float]] = {name: [] for name in workers}
        spent = dict.fromkeys(workers, 0.0)

        def burst(name: str) -> None:
            own, ask = samples[name], partial(workers[name].call, "burst", _BURST_SECONDS)
            enough = len(own) >= _FEWEST_ROUNDS and spent[name] > _PATIENCE_SECONDS
            far_behind = enough and min(own) > _FAR_BEHIND * min(samples[first])
            if "skipped" in results[name] or far_behind:
                return
            try:
                spent[name] += seconds_a_call(lambda: own.append(ask()))
            except WorkerError as reason:
                if name == first:
                    sys.exit(f"error: {name} stopped: {reason}")
                results[name] = {"skipped": str(reason)}

        alternate([partial(burst, name) for name in workers], self.count, warm_up=False)
        for name, own in samples.items():
            if "skipped" not in results[name] and "step_seconds" not in results[name]:
                results[name] |= {
                    "step_seconds": own,
                    "first_seconds": samples[first][: len(own)],  # In the same rounds.
                    "peak_bytes": workers[name].call("peak_bytes"),
                }
