"""Counts the instructions of a call under Valgrind, which no other work on the machine can move."""

import os
import pkgutil
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from bench.releases import PRELUDE
from tsallis_sparse.measure.worker import Worker

_CALLS = 2  # The first may fill a cache.
_CALLGRIND = [
    "valgrind",
    "--tool=callgrind",
    "--instr-atstart=no",  # Imports and compilation then run ten times as fast.
    "--dump-before=getppid",  # A call that nothing else makes, and Python can.
    "--callgrind-out-file=counts",
]


def count(
    builder: str, names: Sequence[str], environment: Mapping[str, str] = {}, core: int = -1
) -> dict[str, int]:
    """For each name, of the call that "module:function" returns for it, unless that skips it."""
    if shutil.which("valgrind") is None:
        return {}
    with tempfile.TemporaryDirectory() as folder:
        # On one core no thread spins while it waits for another.
        cores = sorted(os.sched_getaffinity(0))
        launcher = ["taskset", "--cpu-list", str(cores[core % len(cores)]), *_CALLGRIND]
        variables = {**environment, "PYTHONHASHSEED": "0"}
        with Worker(__name__, variables, PRELUDE, Path(folder), launcher=launcher) as worker:
            return worker.call("count_here", builder, names)


def count_here(builder: str, names: Sequence[str]) -> dict[str, int]:
    calls = {}
    for name in names:
        try:
            calls[name] = pkgutil.resolve_name(builder)(name)
        except NotImplementedError:
            continue
    subprocess.run(["vgdb", f"--pid={os.getpid()}", "instrumentation", "on"], check=True)
    counts = {}
    for name, call in calls.items():
        os.getppid()
        for _ in range(_CALLS):
            call()
            os.getppid()
        dumps = sorted(Path().glob("counts.*"), key=lambda path: int(path.suffix[1:]))
        counts[name] = min(
            int(path.read_text().rpartition("totals:")[2]) for path in dumps[-_CALLS:]
        )
    return counts
