"""Runs `profile`."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import jax

from tsallis_sparse._util.files import check_writable
from tsallis_sparse._util.messages import duration, size
from tsallis_sparse.cli.display import print_result
from tsallis_sparse.cli.flags import BLOCK_MODEL
from tsallis_sparse.cli.options import one_run
from tsallis_sparse.measure.workloads import (
    GRAPH_FIELDS,
    SETTING_FIELDS,
    SPLIT_FIELDS,
    WORKLOADS,
    Workload,
)
from tsallis_sparse.study.profiling import profile
from tsallis_sparse.study.store import Record
from tsallis_sparse.study.traces import TRACE


def execute(arguments: Namespace) -> int:
    if arguments.workload:
        vars(arguments).update(_flags_of(WORKLOADS[arguments.workload]))
    run = one_run(arguments)
    index = jax.process_index()
    out = arguments.out / f"process-{index}" if index else arguments.out
    check_writable(out)
    figures = profile(run, out)
    if index == 0:
        print_result(arguments.json, figures, _rows(figures, out))
    return 0


def _flags_of(workload: Workload) -> dict[str, object]:
    try:
        graph = [workload.path()] if workload.file else None
    except NotImplementedError as reason:
        raise ValueError(str(reason)) from None
    fields = workload.given(
        "nodes", "eta", "noise", "method", *GRAPH_FIELDS, *SPLIT_FIELDS, *SETTING_FIELDS
    )
    return {name: value if name in BLOCK_MODEL else [value] for name, value in fields.items()} | {
        "graph": graph
    }


def _rows(figures: Record, out: Path) -> Iterator[tuple[str, str]]:
    step, stages, floor = figures["step_seconds"], figures["stage_seconds"], figures["floor"]
    run = "{graph}, {nodes:,} nodes, {method}, {architecture}, {backend} on {device}"
    yield "run", run.format(**figures)
    yield "precision", f"{figures['matmul_precision']} matrix products"
    for name in ("generate", "prepare", "transfer", "compile"):
        yield name, duration(figures["seconds"][name])
    yield "step", "{} median, from {} to {}".format(*map(duration, step.values()))
    for name, time in stages.items():
        if time:
            yield f"  {name}", f"{time / sum(stages.values()):4.0%}  {duration(time)} traced"
    for name, count in figures["bytes"].items():
        if count:
            yield f"{name.replace('_', ' ')} memory", size(count)
    if floor:
        rate, distance = floor["flops_a_second"], step["median"] / floor["seconds"]
        yield "arithmetic", f"{floor['flops'] / 1e9:.3g} GFLOP at {rate / 1e9:,.0f} GFLOP/s"
        yield "traffic", f"{size(floor['bytes'])} at {floor['bytes_a_second'] / 1e9:,.0f} GB/s"
        yield "floor", f"{duration(floor['seconds'])}; the step takes {distance:.1f} times that"
    yield "trace", f"{out / TRACE} in Perfetto, or {out} in XProf"
