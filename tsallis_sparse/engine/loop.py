"""Takes a stage's steps, a scan at a time, and keeps the log and the checkpoint."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import numpy as np

from tsallis_sparse._util.arrays import PyTree
from tsallis_sparse._util.messages import DivergedError
from tsallis_sparse.engine.architecture import require_room
from tsallis_sparse.engine.build import BuiltStep, Setup
from tsallis_sparse.engine.checkpoint import Checkpoint, StageState
from tsallis_sparse.engine.step import LONGEST_SCAN, Best, State, StepInfo

Progress = Callable[[int, int], None]
_NODE_STEPS_A_SCAN = 2e7  # Short enough for a progress bar, a checkpoint and Ctrl-C.
SHORT_SCAN = 10  # Steps. Each scan maps its temporaries afresh, which can cost most of one.


class Snapshot(NamedTuple):
    """The weights after a step, which is counted from 1, and that step's q."""

    weights: PyTree
    step: int
    q: float


@dataclass
class TrainingLog:
    """What a trainer has run, over all stages."""

    history: list[StepInfo] = field(default_factory=list)
    stages: int = 0
    steps: int = 0
    best_step: int | None = None
    kept_q: float | None = None
    step_bytes: int = 0
    step_seconds: float = 0.0
    compile_seconds: float = 0.0


@dataclass
class Loop:
    setup: Setup
    progress: Progress | None
    checkpoint: Checkpoint | None
    log: TrainingLog = field(default_factory=TrainingLog)

    @jax.disable_jit(False)  # JAX runs no program that was compiled ahead while jit is off.
    def run(self, built: BuiltStep) -> tuple[Snapshot, Snapshot | None]:
        """Returns the last step, and with validation the best one."""
        log, checkpoint, shards = self.log, self.checkpoint, self.setup.shards
        scan, now, steps = self._compiled(built), StageState(built.state, []), built.settings.steps
        if checkpoint is not None and (saved := checkpoint.restored(log.stages, built.state)):
            now = saved._replace(state=shards.replicate(saved.state))
        planned = self.setup.settings.steps * self.setup.settings.method.stages
        done = int(now.state.step)
        while done < steps:
            count = scan_length(steps - done, self.setup.partition.nodes / shards.count)
            start = time.perf_counter()
            state, info = scan(now.state, built.operands, np.int32(count))
            info = StepInfo(*(history[:count].copy() for history in jax.device_get(info)))
            now.history.append(info)
            now = StageState(state, now.history, now.seconds + time.perf_counter() - start)
            if not (finite := np.isfinite(info.loss)).all():
                at = log.steps + done + finite.argmin() + 1
                raise DivergedError(f"training diverged: the loss is not finite at step {at}")
            done += count
            if checkpoint is not None:
                checkpoint.keep(log.stages, now, is_last=done == steps)
            if self.progress is not None:
                self.progress(log.steps + done, max(planned, log.steps + steps))
        log.history += now.history
        log.stages, log.steps = log.stages + 1, log.steps + steps
        log.step_seconds += now.seconds
        q_history = np.concatenate([info.q for info in now.history])

        def snapshot(of: State | Best) -> Snapshot:
            q = float(str(q_history[int(of.step) - 1]))  # 0.3, and not 0.30000001.
            return Snapshot(jax.device_get(of.params.weights), int(of.step), q)

        return snapshot(now.state), now.state.best and snapshot(now.state.best)

    def _compiled(self, built: BuiltStep) -> jax.stages.Compiled:
        self.setup.release_memory()  # What planning dropped would add to the compiler's peak.
        start = time.perf_counter()
        scan = built.step.compiled(built.state, built.operands)
        self.log.compile_seconds += time.perf_counter() - start
        self.setup.release_memory()
        if not built.settings.is_fused:
            require_room(scan, f"a step of {built.settings.architecture}")
        if usage := scan.memory_analysis():
            self.log.step_bytes = usage.argument_size_in_bytes + usage.temp_size_in_bytes
        return scan


def scan_length(steps: int, nodes: float) -> int:
    """How many of these steps one call takes, on a shard of so many nodes."""
    return min(steps, LONGEST_SCAN, max(SHORT_SCAN, int(_NODE_STEPS_A_SCAN / nodes)))
