"""Write a page, a CSV and figures from sweeps' records and asv's results."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from tsallis_sparse.cli.options import add_device_check
from tsallis_sparse.messages import printable


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "folders", nargs="+", type=Path, metavar="DIR", help="a sweep's folder, or asv's results"
    )
    parser.add_argument("--out", type=Path, help="where to write (default: the first DIR)")
    add_device_check(parser)


def execute(arguments: Namespace) -> int:
    write_and_print(arguments.folders, arguments.out or arguments.folders[0])
    return 0


def write_and_print(folders: list[Path], out: Path) -> None:
    from tsallis_sparse.report.page import write_report  # Plotting is slow to import.

    print(*map(printable, write_report(folders, out).split("\n")), sep="\n")
    print(f"report: {printable(out / 'report.html')}")
