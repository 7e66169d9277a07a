"""Where a run's time and memory go, and how far its step is from the device's floor."""

import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import jax
import numpy as np
from jax.experimental.multihost_utils import broadcast_one_to_all

from tsallis_sparse._util import memory
from tsallis_sparse.engine.loop import scan_length
from tsallis_sparse.engine.timing import seconds_a_call
from tsallis_sparse.fitting import prepare_with
from tsallis_sparse.study.environment import describe_environment
from tsallis_sparse.study.floor import device_rates, least_work
from tsallis_sparse.study.runs import Run
from tsallis_sparse.study.store import Record
from tsallis_sparse.study.traces import trace_stages

_SECONDS, _SCANS, _TRACED_STEPS = 3.0, 9, 10


def profile(run: Run, out: Path) -> Record:
    """Also writes `out/trace.json.gz` for Perfetto, and `out/plugins` for XProf."""
    seconds: dict[str, float] = {}
    with _timed(seconds, "generate"):
        data, run = run.own_task()
    with _timed(seconds, "prepare"):
        built = prepare_with(data, run.settings)
    step, state, operands, devices = built.step, built.state, built.operands, built.devices
    seconds["transfer"] = built.transfer_seconds
    seconds["prepare"] -= seconds["transfer"]
    # A CUDA graph would hide from the trace which operation a kernel belongs to.
    single = step.jitted().lower(state, operands).compile({"xla_gpu_enable_command_buffer": ""})
    first = _agreed(seconds_a_call(lambda: single(state, operands)))
    affordable = max(1, int(_SECONDS / first))  # Steps, for the timing and again for the trace.
    length = scan_length(int(np.clip(affordable // _SCANS, 1, 100)), run.described["nodes"])
    with _timed(seconds, "compile"):
        scan = step.compiled(state, operands)
    scans = int(np.clip(affordable // length, 1, _SCANS))
    times = [
        seconds_a_call(lambda: scan(state, operands, np.int32(length))) / length
        for _ in range(scans)
    ]
    device = devices[0]
    usage = {
        "peak_host": memory.peak_host_bytes(),
        "peak_device": (device.memory_stats() or {}).get("peak_bytes_in_use"),
        "temporary": getattr(scan.memory_analysis(), "temp_size_in_bytes", None),
    }
    stages = trace_stages(single, state, operands, min(affordable, _TRACED_STEPS), out, devices)
    work, rates = least_work(state, operands, run.settings.shards), device_rates(device)
    floor = work._asdict() | {"flops_a_second": rates.flops, "bytes_a_second": rates.bytes}
    return {
        **run.described,
        "seconds": seconds,
        "step_seconds": {"median": statistics.median(times), "min": min(times), "max": max(times)},
        "stage_seconds": stages,
        "bytes": usage,
        "floor": floor | {"seconds": work.seconds(rates)},
        **describe_environment(device.platform),
    }


@contextmanager
def _timed(seconds: dict[str, float], name: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    seconds[name] = time.perf_counter() - start


def _agreed(seconds: float) -> float:
    """Several processes must take the same number of steps."""
    return seconds if jax.process_count() == 1 else float(broadcast_one_to_all(np.float32(seconds)))
