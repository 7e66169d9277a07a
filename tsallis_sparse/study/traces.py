"""Traces a step with XLA's profiler, and sorts its operations into stages."""

import gzip
import json
import re
from pathlib import Path

import jax

from tsallis_sparse._util.files import write_file
from tsallis_sparse._util.messages import warn
from tsallis_sparse.engine.step import Operands, State
from tsallis_sparse.study.store import Record

STAGES = ("one pass", "dense", "sparse", "exchange", "loss", "optimizer", "validation", "other")
TRACE, PROGRAM = "trace.json.gz", "step.hlo"


def trace_stages(
    compiled: jax.stages.Compiled,
    state: State,
    operands: Operands,
    steps: int,
    out: Path,
    devices: list[jax.Device],
) -> dict[str, float]:
    """Seconds that a compiled step, already warm, spends in each stage, on one of its `devices`."""
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0  # Its spans would cross the steps', and Perfetto drops those.
    with jax.profiler.trace(out, create_perfetto_trace=True, profiler_options=options):
        for number in range(steps):
            with jax.profiler.StepTraceAnnotation("step", step_num=number):
                state, _ = jax.block_until_ready(compiled(state, operands))
    raw = max(out.glob("plugins/profile/*/perfetto_trace.json.gz"), key=lambda p: p.stat().st_mtime)
    trace = json.loads(gzip.decompress(raw.read_bytes()))
    trace["traceEvents"] = [event for event in trace["traceEvents"] if event]
    program = compiled.as_text() or ""
    seconds = name_stages(trace["traceEvents"], program, devices[0].platform)
    write_file(out / PROGRAM, program.encode())
    write_file(out / TRACE, gzip.compress(json.dumps(trace).encode()))
    return {stage: total / (steps * len(devices)) for stage, total in seconds.items()}


def name_stages(events: list[Record], program: str, platform: str) -> dict[str, float]:
    """Puts its stage before each operation's name, and returns each stage's total seconds."""
    scopes = dict(re.findall(r'%?([\w.-]+) = [^\n]*op_name="([^"]*)"', program))
    # The operations inside a branch or a loop have events of their own.
    nesting = re.findall(r"%?([\w.-]+) = [^\n]* (?:conditional|while)\(", program)
    seconds = dict.fromkeys(STAGES, 0.0)
    for event in _on_streams(events) if platform == "gpu" else events:
        if (operation := event.get("args", {}).get("hlo_op")) and operation not in nesting:
            named = re.findall(rf"\b({'|'.join(STAGES)})\b", scopes.get(operation, ""))
            stage = named[-1] if named else "other"  # The innermost scope.
            event["name"] = f"{stage}: {event['name']}"
            seconds[stage] += event.get("dur", 0) * 1e-6
    if not any(seconds.values()):
        advice = "; the profiler needs CUPTI, and the right to use it" if platform == "gpu" else ""
        warn(f"the trace holds no operation, so the step is not split into stages{advice}")
    return seconds


def _on_streams(events: list[Record]) -> list[Record]:
    """The work of the card. The host's launch of a kernel names the same operation."""
    streams = {
        (event["pid"], event["tid"])
        for event in events
        if event.get("name") == "thread_name" and event["args"]["name"].startswith("Stream #")
    }
    return [event for event in events if (event.get("pid"), event.get("tid")) in streams]
