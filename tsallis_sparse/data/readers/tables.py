"""Delimited text as people save it: a grid of cells, and columns of numbers."""

import csv
import gzip
import io
import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

_SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}
_SAMPLE_LINES = 200
_CHUNK_CELLS = 2_000_000
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
# A spreadsheet's error, such as #N/A or #DIV/0!, is a cell.
_COMMENT = re.compile(r"^ *#(?!N/A\b|[A-Z/0]+[!?]).*", re.MULTILINE)


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


@dataclass
class Table:
    """Cells as stripped text, indexed by line number. `notes` say how the file was read."""

    path: Path
    cells: pd.DataFrame
    notes: list[str]
    names: list[str] = field(default_factory=list)

    @property
    def width(self) -> int:
        return self.cells.shape[1]

    @property
    def first_row(self) -> list[str]:
        return self.cells.iloc[0].tolist()

    def error(self, problem: str, line: int | None = None) -> ValueError:
        return ValueError(f"{self.path}{'' if line is None else f', line {line}'}: {problem}")

    def take_header(self) -> None:
        self.names, self.cells = self.first_row, self.cells.iloc[1:]

    def starts_with_text_over_numbers(self) -> bool:
        columns = self.cells.iloc[:_SAMPLE_LINES].to_numpy().T
        return any(
            first and not is_number(first) and any(rest) and all(map(is_number, filter(None, rest)))
            for first, *rest in columns
        )

    def column(self, choice: str | int) -> int:
        """The position of a column given by its name, or by its number from 1."""
        choice = str(choice).strip()
        if self.names.count(choice) > 1:
            raise self.error(f"several columns are named {choice!r}; give its number, from 1")
        if choice in self.names:
            return self.names.index(choice)
        if choice.isdecimal() and 1 <= int(choice) <= self.width:
            return int(choice) - 1
        known = ", ".join(self.names[:12]) or f"1 to {self.width}"
        raise self.error(f"there is no column {choice!r}; the columns are {known}")

    def named_like(self, pattern: str) -> list[int]:
        return [i for i, name in enumerate(self.names) if re.fullmatch(pattern, name, re.I)]

    def title(self, column: int) -> str:
        return f"column {self.names[column]!r}" if self.names else f"column {column + 1}"

    def refuse(self, wrong: pd.Series, column: int, problem: str) -> None:
        """Name the first cell of `column` where `wrong` holds, if there is one."""
        if wrong.any():
            line = wrong.idxmax()
            raise self.error(
                f"{self.cells[column][line]!r} in {self.title(column)} {problem}", line
            )

    def numbers(self, columns: list[int], way_out: str) -> np.ndarray:
        """[rows, columns]. A decimal comma is taken where it cannot be a thousands separator."""
        text = pd.concat([self.cells[column] for column in columns], ignore_index=True)

        def refuse(wrong: pd.Series, problem: str) -> None:
            if wrong.any():
                by_column = wrong.to_numpy(bool).reshape(len(columns), -1)
                first = int(by_column.any(axis=1).argmax())
                self.refuse(pd.Series(by_column[first], self.cells.index), columns[first], problem)

        refuse(~text.str.fullmatch(_NUMBER.pattern), f"is not a number; {way_out}")
        if (commas := text.str.contains(",", regex=False)).any():
            grouped = text[commas].str.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}").all()
            if grouped or text.str.contains(".", regex=False).any():
                refuse(
                    commas,
                    "may have a decimal comma or a thousands separator; use plain decimal points",
                )
            text = text.str.replace(",", ".", regex=False)
            self.notes.append("decimal commas")
        values = text.astype("float64[pyarrow]").to_numpy(np.float64)
        refuse(pd.Series(abs(values) > np.finfo(np.float32).max), "is too large for float32")
        return values.reshape(len(columns), -1).T


def read_table(path: Path, is_id: Callable[[str], bool] = is_number) -> Table:
    """`is_id` tells a row that has only its first cell from a title."""
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(
            path, "rt", encoding="utf-8-sig"
        ) as file:
            # Fixed-width exports pad their cells with NUL.
            text = unicodedata.normalize("NFC", file.read().replace("\0", ""))
    except UnicodeDecodeError as error:
        raise ValueError(f"{path}: this is not UTF-8 text; save it as 'CSV UTF-8'") from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{path}: cannot unpack it: {error}") from error
    notes = []
    if "#" in text and (comment := _COMMENT.search(text)):
        text, count = _COMMENT.subn("", text)
        notes.append(f"{count} comment lines skipped, such as {comment[0][:40]!r}")
    filled = re.finditer(r"^.*[^\s,;|\"].*", text, re.MULTILINE)
    sample = list(islice(filled, _SAMPLE_LINES))
    separator, width, rows = _layout(path, [line[0] for line in sample])
    titles = 0
    while titles < len(rows) - 1 and _is_title(rows[titles:], width, is_id):
        notes.append(f"title {sample[titles][0][:40]!r} skipped")
        titles += 1
    start = sample[titles].start()
    first_line = text.count("\n", 0, start) + 1
    body = io.BytesIO(text[start:].encode())
    del text, sample, filled
    cells = _parse(path, body, separator, max(map(len, rows[titles:])), first_line)
    return Table(path, cells, [_SEPARATORS[separator], *notes])


def _layout(path: Path, lines: list[str]) -> tuple[str, int, list[list[str]]]:
    """The separator that gives the most lines the same number of cells, that number, the cells."""
    best = 0.0, "", 0, [[""]]
    for separator in _SEPARATORS:
        tidy = (" ".join(line.split()) if separator == " " else line for line in lines)
        rows = [
            next(csv.reader([line], delimiter=separator, skipinitialspace=True)) for line in tidy
        ]
        for width, count in Counter(len(row) for row in rows[::-1] if len(row) > 1).most_common(1):
            # Spaces also stand inside names, so they separate only where little else does.
            score = count / (2.01 if separator == " " else 1)
            if score > best[0]:
                best = score, separator, width, rows
    if not best[0]:
        raise ValueError(f"{path}: found no rows with two or more columns")
    return best[1:]


def _is_title(rows: list[list[str]], width: int, is_id: Callable[[str], bool]) -> bool:
    """Whether the first of `rows` is: it does not fill the columns, and names no node."""
    cells = [cell.strip() for cell in rows[0]]
    first = next(filter(None, cells), "")
    fits = len(cells) >= width and any(cells[1:width]) and not any(cells[width:])
    return not (fits or is_id(first) or any(first in row for row in rows[1:]))


def _parse(
    path: Path, body: io.BytesIO, separator: str, width: int, first_line: int
) -> pd.DataFrame:
    try:
        chunks = pd.read_csv(
            body,
            sep=r"\s+" if separator == " " else separator,
            names=range(width + 1),  # One more, to catch a row that is too long.
            dtype=pd.ArrowDtype(pa.large_string()),  # Any other makes a Python string of each cell.
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            chunksize=max(1, _CHUNK_CELLS // width),
        )
        cells = pd.concat(chunks, ignore_index=True).astype("string[pyarrow]")
    except pd.errors.ParserError as error:
        cause = re.sub(r"(?<=line )\d+", lambda n: str(int(n[0]) + first_line - 1), str(error))
        raise ValueError(
            f"{path}: a row is too long, or a quote is not closed ({cause.strip()})"
        ) from error
    cells = cells.apply(lambda column: column.str.strip())
    cells.index += first_line
    filled = (cells != "").to_numpy(bool)
    if filled[:, width].any():
        line = cells.index[filled[:, width].argmax()]
        raise ValueError(
            f"{path}, line {line}: more than {width} cells; quote a cell that holds a separator"
        )
    used = np.flatnonzero(filled.any(axis=0))
    cells = cells.iloc[:, used[0] : max(used[-1], used[0] + 1) + 1]
    cells.columns = range(cells.shape[1])
    return cells if filled.any(axis=1).all() else cells[filled.any(axis=1)]


def read_matrix(path: Path) -> np.ndarray:
    table = read_table(path)
    return table.numbers(
        list(range(table.width)), "a transition matrix holds only numbers, with no header"
    )
