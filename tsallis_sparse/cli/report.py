"""Runs `report`."""

from argparse import Namespace
from pathlib import Path

from tsallis_sparse._util.messages import printable
from tsallis_sparse.cli.runtime import start_jax


def execute(arguments: Namespace) -> int:
    start_jax(Namespace(device="cpu"))  # Two runs are repeated, to draw them.
    write_and_print(arguments.folders, arguments.out or arguments.folders[0], arguments.tune)
    return 0


def write_and_print(folders: list[Path], out: Path, tune: list[str]) -> None:
    from tsallis_sparse.report.page import write_report  # Plotting is slow to import.

    print(*map(printable, write_report(folders, out, tune).split("\n")), sep="\n")
    print(f"report: {printable(out / 'report.html')}")
