"""CSV files in which users' text stays text."""

import csv
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import SimpleNamespace

from tsallis_sparse._util.files import naming

Columns = dict[str, Iterable[object]]  # By their headers.
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_NEGATIVE_NUMBER = re.compile(r"-\d+(\.\d+)?")


def write_csv(path: Path, columns: Columns) -> None:
    with naming(path), path.open("w", newline="", encoding="utf-8") as file:
        file.writelines(csv_lines([columns]))
        file.writelines(csv_lines(zip(*columns.values(), strict=True)))


def csv_lines(rows: Iterable[Iterable[object]]) -> Iterator[str]:
    writer = csv.writer(SimpleNamespace(write=str))  # `writerow` returns what `write` does.
    return (writer.writerow(map(_inert, row)) for row in rows)


def _inert(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula, unless an apostrophe leads."""
    if isinstance(cell, str) and _FORMULA.match(cell) and not _NEGATIVE_NUMBER.fullmatch(cell):
        return "'" + cell
    return cell
