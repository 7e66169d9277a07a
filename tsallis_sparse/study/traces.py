"""Traces a step with XLA's profiler, and sorts its operations into stages."""

import gzip
import json
import re
from pathlib import Path
from typing import Any

import jax

STAGES = ("dense", "sparse", "loss", "optimizer", "validation", "other")
TRACE = "trace.json.gz"
_TRACED_STEPS = 10


def trace_stages(step: Any, state: Any, operands: Any, out: Path, devices: int) -> dict[str, float]:
    """Seconds that the jitted `step` spends in each stage, on one of its `devices`."""
    # A CUDA graph would hide which operation a kernel belongs to.
    compiled = step.lower(state, operands).compile({"xla_gpu_enable_command_buffer": ""})
    jax.block_until_ready(compiled(state, operands))
    with jax.profiler.trace(out, create_perfetto_trace=True):
        for number in range(_TRACED_STEPS):
            with jax.profiler.StepTraceAnnotation("step", step_num=number):
                jax.block_until_ready(compiled(state, operands))
    raw = max(out.glob("plugins/profile/*/perfetto_trace.json.gz"), key=lambda p: p.stat().st_mtime)
    trace = json.loads(gzip.decompress(raw.read_bytes()))
    seconds = name_stages(trace["traceEvents"], compiled.as_text())
    (out / TRACE).write_bytes(gzip.compress(json.dumps(trace).encode()))
    return {stage: total / (_TRACED_STEPS * devices) for stage, total in seconds.items()}


def name_stages(events: list[dict[str, Any]], program: str) -> dict[str, float]:
    """Puts its stage before each operation's name, and returns each stage's total seconds."""
    scopes = dict(re.findall(r'%?([\w.-]+) = [^\n]*op_name="([^"]*)"', program))
    seconds = dict.fromkeys(STAGES, 0.0)
    for event in events:
        if operation := event.get("args", {}).get("hlo_op"):
            named = re.findall(rf"\b({'|'.join(STAGES)})\b", scopes.get(operation, ""))
            stage = named[-1] if named else "other"  # The innermost scope.
            event["name"] = f"{stage}: {event['name']}"
            seconds[stage] += event.get("dur", 0) * 1e-6
    return seconds
