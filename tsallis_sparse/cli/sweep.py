"""Runs `sweep`."""

import sys
from argparse import Namespace

from tsallis_sparse._util.messages import printable, warn
from tsallis_sparse.cli.display import progress_bar
from tsallis_sparse.cli.options import axes, sources
from tsallis_sparse.cli.report import write_and_print
from tsallis_sparse.cli.runtime import start_jax
from tsallis_sparse.study.runs import Run
from tsallis_sparse.study.store import Store
from tsallis_sparse.study.sweep import grid, part_of, run_all

_OVERHEAD_NODES = 1000  # A run's fixed cost, in nodes, for the time remaining.


def execute(arguments: Namespace) -> int:
    start_jax(arguments)
    runs = grid(sources(arguments), arguments.seed, arguments.seeds, axes(arguments))
    if arguments.part:
        runs = part_of(runs, *arguments.part)
    store = Store(arguments.out)
    path = printable(store.path)
    pending = [_cost(run) for run in runs if run.key not in store.records]
    finished: list[float] = []
    with progress_bar() as show:

        def done(run: Run) -> None:
            finished.append(_cost(run))
            show(sum(finished) / sum(pending), f"run {len(finished)} of {len(pending)}")

        try:
            records = run_all(runs, store, done)
        except (KeyboardInterrupt, OSError):
            print(f"{path} holds the finished runs; the same command resumes", file=sys.stderr)
            raise
    failed = sum(record["status"] != "ok" for record in records)
    print(f"{len(runs)} runs in {path}: {len(pending)} new, {failed} failed")
    if not (arguments.part or arguments.no_report):
        write_and_print([arguments.out], arguments.out, arguments.tune)
    if failed and failed == len(runs):
        print(f"error: every run failed: {printable(records[0]['error'])}", file=sys.stderr)
        return 1
    if failed:
        warn(f"{failed} of the {len(runs)} runs failed, and are in no mean")
    return 0


def _cost(run: Run) -> float:
    method = run.settings.method
    stages = method.stages + 1 if method.every_node else method.stages
    return stages * (run.described["nodes"] + _OVERHEAD_NODES)
