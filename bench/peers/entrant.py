"""One contender on one workload, in its own process."""

import time
from typing import Any

import tsallis_sparse as ts
from bench import workloads
from bench.peers.races import RACES
from bench.rivals import contenders
from bench.rivals.problem import Problem
from tsallis_sparse.memory import peak_host_bytes


class Entrant:
    def start(self, race: str, name: str, cora: str) -> dict[str, Any]:
        """Set-up is all from the graph in memory to the first timed step: preparing, compiling."""
        build, settings = contenders.builder(name), dict(RACES[race])
        if race == "cora":
            problem = Problem(ts.corrupt(ts.load(cora), 0.3, "uniform"), "noisygl")
        else:
            hidden = settings.pop("hidden", None)
            problem = Problem(workloads.noisy_graph(**settings), hidden=hidden)
        start = time.perf_counter()
        self.contender = build(problem)
        if contenders.uses_torch(name):  # It compiles and allocates in its first step.
            first_step, seconds = self.contender.first_step(), time.perf_counter() - start
        else:
            seconds, first_step = time.perf_counter() - start, None
        return {
            "setup_seconds": seconds,
            "first_step": first_step or self.contender.first_step(),
            "steps": problem.preset.steps,
        }

    def burst(self, at_least: float) -> float:
        return workloads.seconds_a_step(self.contender, at_least)

    def peak_bytes(self) -> int:
        return peak_host_bytes()
