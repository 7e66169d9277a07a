"""Takes a stage's steps, a scan at a time, and keeps the log and the checkpoint."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

import jax
import numpy as np

from tsallis_sparse._util.messages import DivergedError
from tsallis_sparse.engine.checkpoint import Checkpoint, StageState
from tsallis_sparse.engine.layers import Params
from tsallis_sparse.engine.shards import Shards
from tsallis_sparse.engine.step import Operands, State, StepInfo

Progress = Callable[[int, int], None]
_NODE_STEPS_A_SCAN = 2e7  # Short enough for a progress bar, a checkpoint and Ctrl-C.
SHORT_SCAN = 10  # Steps. Each scan maps its temporaries afresh, which can cost most of one.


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
    transfer_seconds: float = 0.0


@dataclass
class Loop:
    shards: Shards
    planned_steps: int  # Over all stages.
    progress: Progress | None
    checkpoint: Checkpoint | None
    log: TrainingLog = field(default_factory=TrainingLog)

    def run(
        self, steps: int, scan: jax.stages.Compiled, first: State, operands: Operands
    ) -> Params:
        """Returns the weights to predict from."""
        log, checkpoint, now = self.log, self.checkpoint, StageState(first, [])
        if checkpoint is not None and (saved := checkpoint.restored(log.stages, first)):
            now = saved._replace(state=self.shards.replicate(saved.state))
        done = int(now.state.step)
        while done < steps:
            start = time.perf_counter()
            state, info = scan(now.state, operands)
            info = jax.device_get(info)
            now.history.append(info)
            now = StageState(state, now.history, now.seconds + time.perf_counter() - start)
            if not (finite := np.isfinite(info.loss)).all():
                at = log.steps + done + finite.argmin() + 1
                raise DivergedError(f"training diverged: the loss is not finite at step {at}")
            done += len(info.loss)
            if checkpoint is not None:
                checkpoint.keep(log.stages, now, is_last=done == steps)
            if self.progress is not None:
                self.progress(log.steps + done, max(self.planned_steps, log.steps + steps))
        best = now.state.best
        log.history += now.history
        log.stages, log.steps = log.stages + 1, log.steps + steps
        log.step_seconds += now.seconds
        log.best_step = None if best is None else int(best.step)
        kept_q = np.concatenate([info.q for info in now.history])[(log.best_step or steps) - 1]
        log.kept_q = float(str(kept_q))  # 0.3, and not 0.30000001.
        return jax.device_get(now.state.params if best is None else best.params)


def scan_length(steps: int, nodes: float) -> int:
    """For a shard of so many nodes. It divides the steps, so one program serves them all."""
    longest = min(steps, max(SHORT_SCAN, int(_NODE_STEPS_A_SCAN / nodes)))
    return next(length for length in range(longest, 0, -1) if steps % length == 0)
