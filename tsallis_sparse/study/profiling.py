"""Where a run's time and memory go, and how far its step is from the device's floor."""

import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from tsallis_sparse._util import memory
from tsallis_sparse.engine.backends import dense
from tsallis_sparse.engine.plan import SparseInputs
from tsallis_sparse.engine.step import Operands, State
from tsallis_sparse.engine.timing import seconds_a_call
from tsallis_sparse.engine.trainer import scan_length
from tsallis_sparse.fitting import first_stage
from tsallis_sparse.study.environment import describe_environment
from tsallis_sparse.study.runs import Run
from tsallis_sparse.study.store import Record
from tsallis_sparse.study.traces import trace_stages

_TIMED_SCANS = 9


def profile(run: Run, out: Path) -> Record:
    """Also writes `out/trace.json.gz` for Perfetto, and `out/plugins` for XProf."""
    seconds: dict[str, float] = {}
    with _timed(seconds, "generate"):
        data = run.task()
    with _timed(seconds, "prepare"):
        trainer, step, state, operands = first_stage(data, run.settings)
    seconds["transfer"] = trainer.log.transfer_seconds
    seconds["prepare"] -= seconds["transfer"]
    length = scan_length(min(run.settings.steps, 100), data.num_nodes)
    with _timed(seconds, "compile"):
        scan = step.compiled(length, state, operands)
    times = [t / length for t in _times(lambda: scan(state, operands), _TIMED_SCANS)]
    device = trainer.shards.devices[0]
    usage = {
        "peak_host": memory.peak_host_bytes(),
        "peak_device": (device.memory_stats() or {}).get("peak_bytes_in_use"),
        "temporary": getattr(scan.memory_analysis(), "temp_size_in_bytes", None),
    }
    stages = trace_stages(step.jitted(), state, operands, out, trainer.shards.devices)
    floor = _floor(state, operands, device, run.settings.shards)
    return {
        **run.described,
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


def _times(call: Callable[[], object], repeats: int) -> list[float]:
    seconds_a_call(call)  # To warm up.
    return [seconds_a_call(call) for _ in range(repeats)]


def _floor(state: State, operands: Operands, device: jax.Device, shards: int) -> dict[str, float]:
    """The step's arithmetic at the device's matrix rate, or its traffic at the copy rate."""
    inputs, hops = operands.train.sources
    first, *later = jax.tree.leaves((state.params.w1, state.params.w2))
    sources = hops[0].to_next.shape[1]
    # A product takes three passes: forward, and the gradients of its weights and of its input.
    # The first needs no gradient of its input, and need not be computed again.
    if isinstance(inputs, SparseInputs):
        weights = jax.tree.leaves((inputs.spread.weights, inputs.features.weights))
        multiply_adds = sum(w.size for w in weights) / shards * first.size / first.shape[-2]
    else:
        multiply_adds = 2 * sources * first.size
    # Operands are read once. What passes between stages is written and read, in each direction.
    moved = sum(leaf.nbytes for leaf in jax.tree.leaves(operands)) / shards + 6 * first.nbytes
    for hop, w in zip(hops, later, strict=False):
        multiply_adds += 3 * hop.to_next.shape[1] * w.size
        moved += 4 * 4 * w.shape[-1] * sum(hop.to_next.shape)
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
