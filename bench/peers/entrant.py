"""One contender on one workload, in its own process."""

from importlib.metadata import version

import jax

from bench.contenders import registry
from bench.peers import races
from bench.worker import Record
from tsallis_sparse._util.memory import peak_host_bytes
from tsallis_sparse.engine.timing import seconds_a_call

_LONG_SECONDS = 1.0


class Entrant:
    def start(self, race: str, name: str, path: str | None, inputs: str | None) -> Record:
        """Set-up is all from the graph in memory to the first timed step: preparing, compiling."""
        build, in_torch = registry.builder(name), registry.uses_torch(name)
        usual = races.RACES[race].torch_inputs if in_torch else races.RACES[race].jax_inputs
        problem = races.problem(race, path, inputs or usual)
        jax.devices()  # Like the imports, starting a framework is not counted.
        if name not in registry.OURS:  # Nor is what a peer takes from us, to be comparable.
            _ = problem.widths, problem.first_bits if in_torch else None

        def set_up() -> None:
            self.contender, self.warm = build(problem), False
            # PyTorch compiles and allocates in its first step.
            self.first_step = self.contender.first_step() if in_torch else None

        seconds, steps = seconds_a_call(set_up), problem.recipe.steps
        return {
            "setup_seconds": seconds,
            "first_step": self.first_step or self.contender.first_step(),
            "steps": steps - 1 if in_torch else steps,  # Those left after the set-up.
            "versions": {package: version(package) for package in registry.packages(name)},
            "inputs": problem.inputs if name in registry.BY_HAND else None,
        }

    def burst(self, at_least: float) -> float:
        seconds = seconds_a_call(self.contender, at_least)
        if not self.warm and seconds <= _LONG_SECONDS:  # The first step warmed a slower one enough.
            seconds = seconds_a_call(self.contender, at_least)
        self.warm = True
        return seconds / self.contender.count

    def peak_bytes(self) -> int:
        return peak_host_bytes()
