"""Checks a command's `--out` before any work."""

from argparse import Namespace
from pathlib import Path

from tsallis_sparse.study.outputs import WRITES, check_nothing_lost
from tsallis_sparse.study.store import RECORDS

_FILE_FLAGS = "graph", "node_table", "noisy_labels", "noise", "model"


def check_out(arguments: Namespace) -> None:
    command = arguments.command
    if command not in WRITES or arguments.out is None:
        return
    out, names = arguments.out, WRITES[command]
    if command == "sweep" and (arguments.no_report or arguments.part):
        names = (RECORDS,)
    if command == "report" and out.resolve() in map(Path.resolve, arguments.folders):
        return  # It renews the report of the folder's own results, as it does without --out.
    check_nothing_lost(command, (out / name for name in names), _inputs(arguments))


def _inputs(arguments: Namespace) -> list[Path]:
    paths = []
    for flag in _FILE_FLAGS:
        given = getattr(arguments, flag, None) or []
        paths += [Path(each) for each in (given if isinstance(given, list) else [given])]
    return paths
