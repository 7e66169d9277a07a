"""Where a run's time and memory go, and how far its step is from the device's floor."""

import statistics
from functools import partial
from pathlib import Path

import jax
import numpy as np
from jax.experimental.multihost_utils import broadcast_one_to_all

from tsallis_sparse.engine.architecture import require_room
from tsallis_sparse.engine.build import BuiltStep
from tsallis_sparse.engine.devices import find_devices
from tsallis_sparse.fitting import Training, prepare_with
from tsallis_sparse.measure import allocator
from tsallis_sparse.measure.floor import device_rates, least_work
from tsallis_sparse.measure.steps import Looped
from tsallis_sparse.measure.timing import Burst, Stopwatch, burst_of, timed
from tsallis_sparse.study.environment import describe_environment
from tsallis_sparse.study.runs import Run
from tsallis_sparse.study.store import Record
from tsallis_sparse.study.traces import trace_stages

_SECONDS, _BURSTS, _TRACED_STEPS = 3.0, 9, 10


def profile(run: Run, out: Path) -> Record:
    """Also writes `out/trace.json.gz` for Perfetto, and `out/plugins` for XProf."""
    (data, run), generating = timed(run.own_task)
    built, preparing = timed(partial(prepare_with, data, run.settings))
    step, state, operands, settings = built.step, built.state, built.operands, built.settings
    allocator.return_freed_memory()
    steps = Looped(Training(state, operands, step, settings.backend))
    if not settings.is_fused:
        require_room(steps.compiled, f"a step of {settings.architecture}")
    steps.take(1)
    peak = allocator.peak_bytes()  # Later, it would count what the allocator keeps.
    allocator.keep_freed_memory()
    stopwatch = Stopwatch(
        lambda count: _agreed(burst_of(partial(steps.take, count))), steps.details["period"]
    )
    times = [stopwatch.burst()]
    affordable = max(1, int(_SECONDS / times[0]))  # Steps, for the timing and again for the trace.
    times += [stopwatch.burst() for _ in range(min(affordable, _BURSTS) - 1)]
    everywhere = find_devices(settings.device, settings.shards)
    devices = [device for device in everywhere if device.process_index == jax.process_index()]
    usage = {
        "peak_host": peak,
        "peak_device": (devices[0].memory_stats() or {}).get("peak_bytes_in_use"),
        "temporary": steps.temporary_bytes,
    }
    # A CUDA graph would hide from the trace which operation a kernel belongs to.
    single = step.jitted().lower(state, operands).compile({"xla_gpu_enable_command_buffer": ""})
    state, _ = jax.block_until_ready(single(state, operands))
    stages = trace_stages(single, state, operands, min(affordable, _TRACED_STEPS), out, devices)
    allocator.return_freed_memory()
    return {
        **run.described,
        "seconds": {
            "generate": generating,
            "prepare": preparing - built.transfer_seconds,
            "transfer": built.transfer_seconds,
            "compile": steps.details["compile_seconds"],
        },
        "step_seconds": {"median": statistics.median(times), "min": min(times), "max": max(times)},
        "stage_seconds": stages,
        "bytes": usage,
        "floor": _floor(built) if settings.is_fused else None,  # Only its work is known.
        **describe_environment(devices[0].platform),
    }


def _floor(built: BuiltStep) -> Record:
    work = least_work(built.state, built.operands, built.settings.dropout, built.settings.shards)
    rates = device_rates(built.devices[0])
    floor = work._asdict() | {"flops_a_second": rates.flops, "bytes_a_second": rates.bytes}
    return floor | {"seconds": work.seconds(rates)}


def _agreed(burst: Burst) -> Burst:
    """Several processes must take the same number of steps."""
    if jax.process_count() == 1:
        return burst
    grew, seconds = broadcast_one_to_all(np.array(burst, np.float32))
    return Burst(bool(grew), float(seconds))
