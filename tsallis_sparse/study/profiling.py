"""Where a run's time and memory go, and how far its step is from the device's floor."""

import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tsallis_sparse import memory
from tsallis_sparse.fitting import scan_length
from tsallis_sparse.ops import dense
from tsallis_sparse.plan import SparseInputs
from tsallis_sparse.step import Operands, State, jitted_steps
from tsallis_sparse.study.environment import describe_environment
from tsallis_sparse.study.settings import Settings
from tsallis_sparse.study.traces import trace_stages
from tsallis_sparse.training import Setup

_TIMED_SCANS = 9


def profile(settings: Settings, out: Path) -> dict[str, Any]:
    """Also writes `out/trace.json.gz` for Perfetto, and `out/plugins` for XProf."""
    seconds: dict[str, float] = {}
    with _timed(seconds, "generate"):
        data = settings.noisy_data(settings.build_graph())
    with _timed(seconds, "prepare"):
        setup = Setup.of(data, **settings.training_arguments())
        state, operands, seconds["transfer"] = setup.operands(data.train_mask, data.labels)
    seconds["prepare"] -= seconds["transfer"]
    length = scan_length(min(settings.steps or 1, 100), data.num_nodes)
    with _timed(seconds, "compile"):
        scan = jitted_steps(setup.program, length).lower(state, operands).compile()
    times = [t / length for t in _times(lambda: scan(state, operands), _TIMED_SCANS)]
    device = setup.planner.shards.devices[0]
    usage = {
        "peak_host": memory.peak_host_bytes(),
        "peak_device": (device.memory_stats() or {}).get("peak_bytes_in_use"),
        "temporary": scan.memory_analysis().temp_size_in_bytes,
    }
    step = jitted_steps(setup.program, None)
    stages = trace_stages(step, state, operands, out, len(setup.planner.shards.devices))
    floor = _floor(state, operands, device, settings.shards)
    return {
        **settings.describe(),
        "seconds": seconds,
        "step_seconds": {"median": statistics.median(times), "min": min(times), "max": max(times)},
        "stage_seconds": stages,
        "bytes": usage,
        "floor": floor,
        **describe_environment(device.platform),
    }


@contextmanager
def _timed(seconds: dict[str, float], name: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    seconds[name] = time.perf_counter() - start


def _times(call: Callable[[], Any], repeats: int) -> list[float]:
    """After one call to warm up."""
    marks = []
    for _ in range(repeats + 1):
        jax.block_until_ready(call())
        marks.append(time.perf_counter())
    return np.diff(marks).tolist()


def _floor(state: State, operands: Operands, device: Any, shards: int) -> dict[str, float]:
    """The step's arithmetic at the device's matrix rate, or its traffic at the copy rate."""
    (features, hidden), classes = state.params.w1.shape, state.params.w2.shape[1]
    inputs, _, to_targets = operands.train.sources
    targets, sources = to_targets.shape
    # Forward, again in the backward pass (cheaper than storing the hidden matrix), and gradients.
    if isinstance(inputs, SparseInputs):
        weights = jax.tree.leaves((inputs.spread.weights, inputs.features.weights))
        multiply_adds = hidden * (sum(w.size for w in weights) / shards + 3 * sources * classes)
    else:
        multiply_adds = 3 * sources * hidden * (features + classes)
    # Operands are read once. What passes between stages is written and read, in each direction.
    moved = sum(leaf.nbytes for leaf in jax.tree.leaves(operands)) / shards
    moved += 4 * 4 * classes * (sources + targets) + 6 * state.params.w1.nbytes
    with jax.default_device(device):
        rate, bandwidth = _matrix_rate(device.platform), _copy_rate(device.platform)
    return {
        "flops": 2 * multiply_adds,
        "bytes": moved,
        "flops_a_second": rate,
        "bytes_a_second": bandwidth,
        "seconds": max(2 * multiply_adds / rate, moved / bandwidth),
    }


def _matrix_rate(platform: str) -> float:
    """Operations a second. The best library counts, because a low rate would flatter the step."""
    side = 8192 if platform == "gpu" else 3072
    matrix = jax.random.uniform(jax.random.key(0), (side, side), jnp.float32)
    multiply = jax.jit(dense.dot)
    times = _times(lambda: multiply(matrix, matrix), 4)
    if platform == "cpu":
        on_host = np.asarray(matrix)
        times += _times(lambda: on_host @ on_host, 4)
    return 2 * side**3 / min(times)


def _copy_rate(platform: str) -> float:
    """Bytes a second. In place, because a fresh buffer's page faults would be timed too."""
    vector = jnp.arange(2**28 if platform == "gpu" else 2**25, dtype=jnp.float32)
    negate = jax.jit(jnp.negative, donate_argnums=0)

    def copy() -> jax.Array:
        nonlocal vector
        vector = negate(vector)
        return vector

    fastest = min(_times(copy, 7))
    return 2 * vector.nbytes / fastest
