"""One run, from its settings to its record. `train` and `sweep` both go through here."""

import math
from typing import Any

import jax
import numpy as np

from tsallis_sparse.data.dataset import Dataset
from tsallis_sparse.data.noise import changed_share
from tsallis_sparse.fitting import DivergedError, Progress, Result, fit
from tsallis_sparse.memory import TooLargeError
from tsallis_sparse.study.environment import describe_environment
from tsallis_sparse.study.settings import Settings
from tsallis_sparse.study.store import FORMAT, Record

FAILURES = (DivergedError, TooLargeError, MemoryError, jax.errors.JaxRuntimeError)
_OUTCOMES = ("edges", "test_accuracy", "final_loss", "final_q", "step_seconds", "compile_seconds")
_Q_CURVE_POINTS = 21


def run(
    settings: Settings, data: Dataset, progress: Progress | None = None
) -> tuple[Record, Result]:
    result = fit(data, steps=settings.steps, progress=progress, **settings.training_arguments())
    entries = data.adjacency.nnz
    if not data._holds_all_rows:
        shards = settings.split_rows()
        own = np.diff(data.adjacency.indptr[shards.rows.start : shards.rows.stop + 1])
        entries = int(shards.all_rows(own).sum(dtype=np.int64))
    outcome: dict[str, Any] = {
        "edges": entries // 2,
        "train_labels": int(data.train_mask.sum()),
        "changed_share": changed_share(data),
        "test_accuracy": None if math.isnan(result.test_accuracy) else result.test_accuracy,
        "final_loss": float(result.loss_history[-1]),
        "final_q": float(str(result.q_history[-1])),  # 0.3, and not float32's 0.30000001.
        "best_step": result.best_step,
        "step_seconds": result.step_seconds,
        "compile_seconds": result.compile_seconds,
        "step_bytes": result.step_bytes,
    }
    if settings.method == "learned-q":
        outcome["q_curve"] = _q_curve(result.q_history)
    return _record(settings, "ok", outcome), result


def failure_record(settings: Settings, error: Exception) -> Record:
    """For one of `FAILURES`. A runtime error other than a lack of memory is raised again."""
    if isinstance(error, jax.errors.JaxRuntimeError) and not is_out_of_memory(error):
        raise error
    status = "diverged" if isinstance(error, DivergedError) else "out_of_memory"
    cause = str(error).partition("\n")[0] or "out of memory"
    return _record(settings, status, dict.fromkeys(_OUTCOMES) | {"error": cause})


def is_out_of_memory(error: Exception) -> bool:
    return any(sign in str(error).lower() for sign in ("resource_exhausted", "out of memory"))


def _record(settings: Settings, status: str, outcome: dict[str, Any]) -> Record:
    head = {"format": FORMAT, "status": status, "key": settings.key()}
    return head | settings.describe() | outcome | describe_environment(str(settings.device))


def _q_curve(history: np.ndarray) -> list[list[float]]:
    """[step, q] pairs, closer together at the start, where q moves."""
    steps = np.unique((np.linspace(0, 1, _Q_CURVE_POINTS) ** 1.5 * (len(history) - 1)).round())
    return [[int(step), round(float(history[int(step)]), 4)] for step in steps]
