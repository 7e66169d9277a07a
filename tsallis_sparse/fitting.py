"""Runs the step to the end, and scores the result."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

import jax
import numpy as np

from tsallis_sparse.checks import check_count
from tsallis_sparse.data.dataset import Dataset
from tsallis_sparse.methods import smooth
from tsallis_sparse.model import Params, all_logits
from tsallis_sparse.step import NodeLoss, StepInfo, jitted_steps
from tsallis_sparse.training import Setup

Progress = Callable[[int, int], None]
_NODE_STEPS_A_SCAN = 2e7  # Short enough for a progress bar, and for Ctrl-C.


class DivergedError(FloatingPointError):
    """The loss or the predictions turned NaN or infinite."""


@dataclass(frozen=True, eq=False)
class Result:
    """A finished fit. For "refined", the histories run through both stages."""

    test_accuracy: float  # NaN without test nodes.
    predictions: np.ndarray = field(repr=False)  # One class a node.
    probabilities: np.ndarray = field(repr=False)  # [nodes, K]
    loss_history: np.ndarray = field(repr=False)
    q_history: np.ndarray = field(repr=False)
    best_step: int | None  # The step that validation chose, counted from 1.
    backend: str  # The one that ran.
    device: str
    step_seconds: float  # The mean, without compilation.
    compile_seconds: float
    step_bytes: int  # The step's operands and temporaries, on each device.


def fit(
    data: Dataset,
    method: str = "learned-q",
    *,
    seed: int = 0,
    backend: str = "auto",
    q: float | None = None,
    preset: str | None = None,
    steps: int | None = None,
    loss: NodeLoss | None = None,
    hidden: int | None = None,
    keep_best: bool | None = None,
    device: str | None = None,
    shards: int = 1,
    progress: Progress | None = None,
) -> Result:
    """Train logits = Â relu(Â X W1) W2 on the training labels, and predict every node.

    Args:
        method: "shannon", "learned-q", "fixed-q" or "refined".
        seed: For the initial weights and dropout.
        backend: "auto", "segment", "gather" or "native".
        q: The constant q, or where a learned one starts.
        preset: "sbm", "noisygl" or "kipf". By default "noisygl" for a loaded graph, else "sbm".
        steps, hidden: Replace the preset's.
        loss: Your own, in place of the Tsallis loss: `loss(logits, labels)` or
            `loss(logits, labels, q)`, which returns one value a training node.
        keep_best: Whether to predict from the step with the best validation accuracy. By
            default yes where there are validation labels, except with "kipf".
        device: "cpu" or "gpu". By default JAX's.
        shards: The number of devices to split the rows over.
        progress: Called now and then with the steps done and their total.

    Raises:
        ValueError: For a bad setting, or a run that cannot fit in memory.
        DivergedError: When the loss turns NaN or infinite.
    """
    if steps is not None:
        check_count("steps", steps, 1)
    setup = Setup.of(
        data, method, seed, backend, q, preset, loss, hidden, keep_best, device, shards
    )
    steps = steps or setup.program.preset.steps
    loop = _Loop(setup, steps, steps * (2 if method == "refined" else 1), progress)
    probabilities = predict(setup, loop.train(data.train_mask, data.labels))
    if method == "refined":
        guesses = smooth(setup.planner.graph, probabilities).argmax(axis=1).astype(np.int32)
        del probabilities
        probabilities = predict(setup, loop.train(np.ones(data.num_nodes, bool), guesses))
    predictions = probabilities.argmax(axis=1)
    right = (predictions == data.labels)[data.test_mask]
    return Result(
        test_accuracy=float(right.mean()) if len(right) else np.nan,
        predictions=predictions,
        probabilities=probabilities,
        loss_history=np.concatenate([info.loss for info in loop.history]),
        q_history=np.concatenate([info.q for info in loop.history]),
        best_step=loop.best_step,
        backend=setup.program.backend.name,
        device=setup.planner.shards.devices[0].platform,
        step_seconds=loop.seconds / loop.total,
        compile_seconds=loop.compile_seconds,
        step_bytes=loop.step_bytes,
    )


def scan_length(steps: int, nodes: int) -> int:
    """A divisor of the steps, so that one compiled scan serves them all."""
    longest = min(steps, max(1, int(_NODE_STEPS_A_SCAN / nodes)))
    return next(length for length in range(longest, 0, -1) if steps % length == 0)


def predict(setup: Setup, params: Params) -> np.ndarray:
    """Every node's class probabilities, worked out in place."""
    with np.errstate(over="ignore", invalid="ignore"):
        scores = all_logits(params, setup.planner.graph, setup.planner.features)
    if not np.isfinite(scores).all():
        raise DivergedError("training diverged: the logits are not finite")
    scores -= scores.max(axis=1, keepdims=True)
    np.exp(scores, out=scores)
    scores /= scores.sum(axis=1, keepdims=True)
    return scores


@dataclass
class _Loop:
    """Trains one stage after another, and keeps the books over all."""

    setup: Setup
    steps: int
    total: int
    progress: Progress | None
    history: list[StepInfo] = field(default_factory=list)
    best_step: int | None = None
    seconds: float = 0.0
    compile_seconds: float = 0.0
    step_bytes: int = 0

    def train(self, mask: np.ndarray, labels: np.ndarray) -> Params:
        state, operands, _ = self.setup.operands(mask, labels)
        length = scan_length(self.steps, self.setup.data.num_nodes)
        start = time.perf_counter()
        scan = jitted_steps(self.setup.program, length).lower(state, operands).compile()
        self.compile_seconds += time.perf_counter() - start
        usage = scan.memory_analysis()
        self.step_bytes = usage.argument_size_in_bytes + usage.temp_size_in_bytes
        for _ in range(self.steps // length):
            start = time.perf_counter()
            state, info = scan(state, operands)
            info = jax.device_get(info)
            self.seconds += time.perf_counter() - start
            if not (finite := np.isfinite(info.loss)).all():
                step = len(self.history) * length + finite.argmin() + 1
                raise DivergedError(f"training diverged: the loss is not finite at step {step}")
            self.history.append(info)
            if self.progress is not None:
                self.progress(len(self.history) * length, self.total)
        if state.best is None:
            return jax.device_get(state.params)
        self.best_step = int(state.best.step)
        return jax.device_get(state.best.params)
