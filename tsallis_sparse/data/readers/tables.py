"""Delimited text as people and tools save it, turned into a Table."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tsallis_sparse.data.readers.files import blaming, read_bytes, require_room
from tsallis_sparse.data.readers.formats import as_rows, refuse_other_formats
from tsallis_sparse.data.readers.grid import SAMPLE_ROWS, Table
from tsallis_sparse.data.readers.words import brief, counts, is_number

_SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}
_CHUNK_CELLS = 2_000_000
_CELL_BYTES = 30  # Measured, with its share of the graph that is built from it.
_LONGEST_QUOTE = 1_000_000
_QUOTED = r'(?<![^\n,;\t| ])"[^"]*+(?:""[^"]*+)*+"(?![^\n,;\t| ])'
_RECORD = re.compile(rf'(?:[^"\n]++|{_QUOTED}|")++')
# A spreadsheet's error, such as #N/A or #DIV/0!, is a cell. So is %20.
_COMMENT = re.compile(r"^ *(?:#(?!N/A\b|[A-Z/0]+[!?])|%(?![^\s%])).*", re.MULTILINE)
_HEADING = re.compile(r"id|name|label|class|y|source|target|from|to|weight|V1", re.IGNORECASE)


def read_table(path: Path, is_id: Callable[[str], bool] = is_number) -> Table:
    """`is_id` tells a row from a title or a comment, by its first cell."""
    table = Table(path)
    with blaming(path):
        refuse_other_formats(path.name)
        try:
            with io.TextIOWrapper(io.BytesIO(read_bytes(path)), "utf-8-sig") as file:
                # Fixed-width exports pad their cells with NUL.
                text = unicodedata.normalize("NFC", file.read().replace("\0", ""))
        except UnicodeDecodeError as error:
            raise ValueError("this is not UTF-8 text; save it as 'CSV UTF-8'") from error
        text = _without_comments(as_rows(text, table), table, is_id)
        filled = (record for record in _RECORD.finditer(text) if re.search(r'[^\s,;|"]', record[0]))
        sample = list(islice(filled, SAMPLE_ROWS))
        separator, width, rows = _layout([record[0] for record in sample])
        table.separator = _SEPARATORS[separator]
        titles, corner = 0, ""
        while titles < len(rows) - 1 and _is_title(rows[titles:], width, is_id):
            if _heads_row_names(sample[titles][0], rows[titles:], width):
                corner = '""' + separator
                break
            table.notes.append(f"title {brief(sample[titles][0])} skipped")
            titles += 1
        start, width = sample[titles].start(), max(map(len, rows[titles:]))
        lines = text.count("\n") + 1
        needed = 2 * len(text) + _CELL_BYTES * lines * width
        require_room(f"{lines:,} lines of {width:,} cells", needed, len(text), "even out its rows")
    first_line = text.count("\n", 0, start) + 1
    body = io.BytesIO((corner + text[start:]).encode())
    del text, filled, sample
    _fill(table, body, separator, width, first_line)
    return table


def read_matrix(path: Path) -> np.ndarray:
    table = read_table(path)
    matrix = table.numbers(list(range(table.width)))
    problem = "is not a number; a transition matrix holds only numbers, with no header"
    for column in range(table.width):
        table.refuse(np.isnan(matrix[:, column]), column, problem)
    return matrix


def _without_comments(text: str, table: Table, is_id: Callable[[str], bool]) -> str:
    """A line like `#tag,ann` is a row, if such a first cell is an id elsewhere too."""
    comments = list(_COMMENT.finditer(text)) if "#" in text or "%" in text else []
    if not comments:
        return text
    if '"' in text[: comments[-1].start()]:  # A quoted cell can run on into a line with a #.
        found = re.compile(f"({_COMMENT.pattern})|{_QUOTED}", re.MULTILINE).finditer
        comments = [c for c in found(text, 0, comments[-1].end() + _LONGEST_QUOTE) if c[1]]
    tags = {c: tag[1] for c in comments if (tag := re.match(r" *(#[^\s#,;|]+)[\s,;|]", c[0]))}
    some = list(dict.fromkeys(tags.values()))[:20]
    later_cell = rf'[,;\t| ]"?(?:{"|".join(map(re.escape, some))})(?![^\s,;|"])'
    if some and (re.search(later_cell, text) or any(map(is_id, some))):
        comments = [comment for comment in comments if comment not in tags]
    elif len(tags) > 1 or any(comment.start() for comment in tags):
        table.doubts.append(
            f"{len(tags):,} lines that start with #, such as {brief(next(reversed(tags))[0])}, "
            "were skipped as comments; if they are rows, put their ids in quotes"
        )
    if comments:
        example = brief(comments[0][0])
        table.notes.append(f"{len(comments)} comment lines skipped, such as {example}")
    starts, ends = [0, *(c.end() for c in comments)], [*(c.start() for c in comments), len(text)]
    return "".join(text[start:end] for start, end in zip(starts, ends, strict=True))


def _layout(lines: list[str]) -> tuple[str, int, list[list[str]]]:
    """The separator that gives the most lines the same number of cells, that number, the cells."""
    best_score, best = 0.0, None
    for separator in _SEPARATORS:
        rows = [_cells(line, separator) for line in lines]
        for width, count in Counter(len(row) for row in rows[::-1] if len(row) > 1).most_common(1):
            # Spaces also stand inside names, so they separate only where little else does.
            score = count / (2.01 if separator == " " else 1)
            if score > best_score:
                best_score, best = score, (separator, width, rows)
    if best is None:
        raise ValueError("found no rows with two or more columns")
    return best


def _cells(line: str, separator: str) -> list[str]:
    line = " ".join(line.split()) if separator == " " else line.replace("\n", " ")
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:  # A cell past that module's limit, which pandas does not have.
        return re.sub(_QUOTED, "cell", line).split(separator)


def _is_title(rows: list[list[str]], width: int, is_id: Callable[[str], bool]) -> bool:
    """Whether the first of `rows` is: it does not fill the columns, and names no node."""
    cells = [cell.strip() for cell in rows[0]]
    first = next(filter(None, cells), "")
    fits = len(cells) >= width and any(cells[1:width]) and not any(cells[width:])
    return not (fits or is_id(first) or any(first in row for row in rows[1:]))


def _heads_row_names(line: str, rows: list[list[str]], width: int) -> bool:
    """R's `write.table` gives the column of row names no cell in the header."""
    names = [row[0] for row in rows[1:]]
    if len(rows[0]) != width - 1 or width < 3 or any(map(_HEADING.fullmatch, rows[1])):
        return False
    is_header = line.startswith('"') or counts(names) or any(map(_HEADING.fullmatch, rows[0]))
    return is_header and len(set(names)) == len(names)


def _fill(table: Table, body: io.BytesIO, separator: str, width: int, first_line: int) -> None:
    try:
        chunks = pd.read_csv(
            body,
            sep=r"\s+" if separator == " " else separator,
            names=range(width + 1),  # One more, to catch a row that is too long.
            dtype=pd.ArrowDtype(pa.large_string()),  # Any other makes a Python string of each cell.
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
            chunksize=max(2000, _CHUNK_CELLS // width),
        )
        pieces = [[pa.array(cells.array) for _, cells in chunk.items()] for chunk in chunks]
    except pd.errors.ParserError as error:
        cause = re.sub(r"(?<=line )\d+", lambda n: str(int(n[0]) + first_line - 1), str(error))
        raise table.error(
            f"a row is too long, or a quote is not closed ({cause.strip()})"
        ) from error
    columns = [pc.utf8_trim_whitespace(pa.chunked_array(c)) for c in zip(*pieces, strict=True)]
    del pieces
    filled = np.array([pc.binary_length(column).to_numpy() > 0 for column in columns])
    if filled[width].any():
        line = first_line + int(filled[width].argmax())
        raise table.error(f"more than {width} cells; quote a cell that holds a separator", line)
    used, rows = np.flatnonzero(filled.any(axis=1)), filled.any(axis=0)
    table.columns = columns[used[0] : max(used[-1], used[0] + 1) + 1]
    table.lines = range(first_line, first_line + filled.shape[1])
    if not rows.all():
        table.lines = first_line + np.flatnonzero(rows)
        table.columns = pa.table(table.columns, [""] * table.width).filter(rows).columns
