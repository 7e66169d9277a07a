"""One contender on one workload, in its own process."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

import jax

from bench import workloads
from bench.contenders import registry
from bench.peers import races
from tsallis_sparse._util.memory import available_bytes, peak_host_bytes

OUT_OF_MEMORY = "it does not fit in memory"
_RESERVE_BYTES = 2e9
_LONG_SECONDS = 1.0


@contextmanager
def _within_memory() -> Iterator[None]:
    """Ends this process before the machine runs out."""
    done = threading.Event()

    def watch() -> None:
        while not done.wait(0.1):
            if available_bytes() < _RESERVE_BYTES:
                print(f"\n{OUT_OF_MEMORY}", file=sys.stderr, flush=True)
                os._exit(1)

    threading.Thread(target=watch).start()
    try:
        yield
    finally:
        done.set()


class Entrant:
    @_within_memory()
    def start(self, race: str, name: str, path: str | None, inputs: str | None) -> dict[str, Any]:
        """Set-up is all from the graph in memory to the first timed step: preparing, compiling."""
        build, in_torch = registry.builder(name), registry.uses_torch(name)
        usual = races.RACES[race].torch_inputs if in_torch else races.RACES[race].jax_inputs
        problem = races.problem(race, path, inputs or usual)
        jax.devices()  # Like the imports, starting a framework is not counted.
        if name not in registry.OURS:  # Nor is what a rival takes from us, to be comparable.
            _ = problem.widths, in_torch and problem.first_bits
        start = time.perf_counter()
        self.contender, self.warm = build(problem), False
        if in_torch:  # It compiles and allocates in its first step.
            first_step, seconds = self.contender.first_step(), time.perf_counter() - start
        else:
            seconds, first_step = time.perf_counter() - start, None
        return {
            "setup_seconds": seconds,
            "first_step": first_step or self.contender.first_step(),
            "steps": problem.recipe.steps - in_torch,  # Those left after the set-up.
            "versions": {package: version(package) for package in registry.packages(name)},
            "inputs": problem.inputs if name in registry.BY_HAND else None,
        }

    @_within_memory()
    def burst(self, at_least: float) -> float:
        if not self.warm:
            self.warm, seconds = True, workloads.seconds_a_step(self.contender, at_least)
            if seconds * self.contender.count > _LONG_SECONDS:  # The first step warmed it enough.
                return seconds
        return workloads.seconds_a_step(self.contender, at_least)

    def peak_bytes(self) -> int:
        return peak_host_bytes()
