"""Runs `profile`."""

import json
from argparse import Namespace
from typing import Any

import jax

from tsallis_sparse._util.files import check_writable
from tsallis_sparse._util.messages import duration, size
from tsallis_sparse.cli.display import print_rows
from tsallis_sparse.cli.options import one_run
from tsallis_sparse.study.profiling import profile
from tsallis_sparse.study.traces import TRACE


def execute(arguments: Namespace) -> int:
    run = one_run(arguments)
    index = jax.process_index()
    out = arguments.out / f"process-{index}" if index else arguments.out
    check_writable(out)
    figures = profile(run, out)
    if index == 0 and arguments.json:
        print(json.dumps(figures))
    elif index == 0:
        print_rows([*_rows(figures), ("trace", f"{out / TRACE} in Perfetto, or {out} in XProf")])
    return 0


def _rows(figures: dict[str, Any]) -> list[tuple[str, object]]:
    step, stages, floor = figures["step_seconds"], figures["stage_seconds"], figures["floor"]
    traced, distance = sum(stages.values()), step["median"] / floor["seconds"]
    return [
        ("run", "{graph}, {nodes:,} nodes, {method}, {backend} on {device}".format(**figures)),
        ("precision", f"{figures['matmul_precision']} matrix products"),
        *(
            (name, duration(figures["seconds"][name]))
            for name in ("generate", "prepare", "transfer", "compile")
        ),
        ("step", "{} median, from {} to {}".format(*map(duration, step.values()))),
        *(
            (f"  {name}", f"{time / traced:4.0%}  {duration(time)} traced")
            for name, time in stages.items()
            if time
        ),
        *(
            (name.replace("_", " ") + " memory", size(count))
            for name, count in figures["bytes"].items()
            if count
        ),
        (
            "arithmetic",
            f"{floor['flops'] / 1e9:.3g} GFLOP at {floor['flops_a_second'] / 1e9:,.0f} GFLOP/s",
        ),
        ("traffic", f"{size(floor['bytes'])} at {floor['bytes_a_second'] / 1e9:,.0f} GB/s"),
        (
            "floor",
            f"{duration(floor['seconds'])}; the step takes {distance:.1f} times that",
        ),
    ]
