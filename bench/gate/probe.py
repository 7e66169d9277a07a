"""Measures one version of the package from inside, through its public interface."""

import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import jax

import tsallis_sparse as ts
from bench import workloads
from bench.worker import Record

_BURST_SECONDS = 0.03
_MEMORY_NODES, _LARGE_NODES = 1_000_000, 6_500_000
_SCAN = 10  # Steps, as `fit` takes on large graphs.
_RESET_PEAK = Path("/proc/self/clear_refs")


class Probe:
    def location(self) -> str:
        return str(Path(ts.__file__).parent.parent)

    def load_step(self, nodes: int, backend: str) -> None:
        training = workloads.prepare(workloads.noisy_graph(nodes), backend)
        self.steps = workloads.Steps(training, max(2, workloads.steps_a_scan(nodes) // 4))
        self._load(self.steps, self.steps.count)

    def load_wide_step(self, nodes: int) -> None:
        self._load(workloads.Steps(workloads.wide(nodes), 2), 2)

    def load_large_step(self) -> None:
        """Its rows outgrow any last-level cache. Few edges make it quick to draw."""
        self._load(workloads.Steps(workloads.prepare(_beyond_the_caches()), _SCAN), _SCAN)

    def load_standard_step(self, nodes: int) -> Record:
        """Returns what it cost to get there."""
        start = time.perf_counter()
        data = workloads.noisy_graph(nodes)
        generated = time.perf_counter()
        training = workloads.prepare(data)
        seconds = {"generate": generated - start, "prepare": time.perf_counter() - generated}
        self._load(workloads.Steps(training, _SCAN), _SCAN)
        return {"seconds": seconds, "peak_bytes": _peak_bytes()}

    def load_race(self, name: str, path: str | None) -> None:
        from bench.contenders import in_jax  # Their imports would add to the peak of a fit.
        from bench.peers import races

        steps = in_jax.ours("native", races.problem(name, path, inputs=""))
        self._load(steps, steps.count)

    def load_generation(self, nodes: int) -> None:
        self._load(lambda: ts.sbm(nodes))

    def load_preparation(self, nodes: int) -> None:
        data = workloads.noisy_graph(nodes)
        self._load(lambda: workloads.prepare(data))

    def load_start_up(self) -> None:
        train = ["train", "--nodes=600", "--steps=1", f"--device={workloads.device()}"]
        command = [sys.executable, "-m", "tsallis_sparse", *train]
        self._load(lambda: subprocess.run(command, check=True))

    def _load(self, call: Callable[[], object], count: int = 1) -> None:
        call()
        self.call, self.count = call, count

    def burst(self) -> float:
        return workloads.seconds_a_call(self.call, _BURST_SECONDS) / self.count

    def memory(self) -> dict[str, int]:
        data = workloads.noisy_graph(_MEMORY_NODES)
        ts.fit(data, steps=2, device=workloads.device())
        found = {"peak of a fit": _peak_bytes()}
        self.load_step(_MEMORY_NODES, "auto")
        if _RESET_PEAK.exists():  # Preparing has the higher peak, and would hide the kernels'.
            _RESET_PEAK.write_text("5")
            self.steps()
            found["peak in the step"] = _peak_bytes()
        return found | {"temporaries": self.steps.temporary_bytes}

    def compilations(self) -> Record:
        events: list[str] = []
        jax.monitoring.register_event_duration_secs_listener(
            lambda event, *_, **__: events.append(event)
        )
        counts = {}
        for name, eta in (("first fit", 0.0), ("second fit", 0.4)):
            events.clear()
            result = ts.fit(workloads.noisy_graph(600, eta), device=workloads.device())
            counts[name] = sum(event.endswith("backend_compile_duration") for event in events)
        if not counts["first fit"]:
            raise RuntimeError("this JAX reports no compilation, so they cannot be counted")
        return {"counts": counts, "backend": result.backend}

    def errors(self, eta: float, method: str, seeds: range) -> list[float]:
        return [_error(workloads.noisy_graph(600, eta, seed=seed), method, seed) for seed in seeds]

    def errors_of_auto(self, graph: str, seeds: range) -> list[float] | None:
        """None where it is absent. The graphs suit belief propagation, and propagated features."""
        if graph == "sbm":
            data = ts.hold_out(workloads.noisy_graph(600, 0.0), 0.4)
        else:
            data = workloads.clustered_graph()
        try:
            return [_error(ts.corrupt(data, 0.3, "uniform", seed), "auto", seed) for seed in seeds]
        except NotImplementedError:
            return None


def _beyond_the_caches() -> ts.Dataset:
    return ts.sbm(_LARGE_NODES, degree=1.5, train_count=_LARGE_NODES)


def _error(data: ts.Dataset, method: str, seed: int) -> float:
    test_error, _ = workloads.fit_once(data, method, seed)
    return test_error


def _peak_bytes() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else 1024 * peak
