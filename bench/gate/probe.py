"""Measures one version of the package from inside, through its public interface."""

import resource
import sys
from pathlib import Path
from typing import Any

import jax

import tsallis_sparse as ts
from bench import workloads

_BURST_SECONDS = 0.03
_MEMORY_NODES = 1_000_000
_RESET_PEAK = Path("/proc/self/clear_refs")


class Probe:
    def location(self) -> str:
        return str(Path(ts.__file__).parent.parent)

    def load(self, nodes: int, backend: str) -> None:
        training = workloads.prepare(workloads.noisy_graph(nodes), backend)
        self.steps = workloads.Steps(training, max(2, workloads.steps_a_scan(nodes) // 4))
        self.steps()

    def burst(self) -> float:
        return workloads.seconds_a_step(self.steps, _BURST_SECONDS)

    def memory(self) -> dict[str, int]:
        data = workloads.noisy_graph(_MEMORY_NODES)
        ts.fit(data, steps=2, device=workloads.device())
        found = {"peak of a fit": _peak_bytes()}
        self.load(_MEMORY_NODES, "auto")
        if _RESET_PEAK.exists():  # Preparing has the higher peak, and would hide the kernels'.
            _RESET_PEAK.write_text("5")
            self.steps()
            found["peak in the step"] = _peak_bytes()
        return found | {"temporaries": self.steps.temporary_bytes}

    def compilations(self) -> dict[str, Any]:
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
        return [workloads.fit_once(600, "25%", eta, method, seed)[0] for seed in seeds]


def _peak_bytes() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else 1024 * peak
