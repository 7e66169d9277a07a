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
from tsallis_sparse.data.readers.words import ID, brief, is_number, is_range, matches

_SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}
_CHUNK_CELLS = 2_000_000
_CELL_BYTES = 30  # Measured, with its share of the graph that is built from it.
_LONGEST_QUOTE = 1_000_000
_QUOTED = r'(?<![^\n,;\t| ])"[^"]*+(?:""[^"]*+)*+"(?![^\n,;\t| ])'
_WAS_QUOTED = "\ufdd0"  # No text holds this character.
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
            line = error.object.count(b"\n", 0, error.start) + 1
            raise ValueError(f"line {line} is not UTF-8 text; save it as 'CSV UTF-8'") from error
        text = _without_comments(as_rows(text, table), table, is_id)
        filled = (record for record in _RECORD.finditer(text) if re.search(r'[^\s,;|"]', record[0]))
        sample = list(islice(filled, SAMPLE_ROWS))
        separator, width, rows = _layout([record[0] for record in sample], is_id)
        table.separator = _SEPARATORS[separator] if width > 1 else "one column"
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
    text = corner + text[start:]
    if '"' in text:
        text = _marking_quotes(text, table, separator, first_line)
    content = text.encode()
    del text, filled, sample
    _fill(table, content, separator, width, first_line)
    return table


def read_matrix(path: Path) -> np.ndarray:
    """A transition matrix, whose rows and columns may be numbered."""
    table = read_table(path)
    first = [cell.lstrip("VX") for cell in table.row(0)]  # R counts V1, V2 and so on.
    if is_range(first if first[0] else first[1:]) and len(table.lines) == sum(map(bool, first)) + 1:
        table.settle_header(True, "")
    has_row_numbers = table.width == len(table.lines) + 1 and table.is_row_index(0)
    columns = list(range(has_row_numbers, table.width))
    matrix = table.numbers(columns)
    problem = "is not a number; give only numbers, in the order in which inspect lists the classes"
    for column, values in zip(columns, matrix.T, strict=True):
        table.refuse(np.isnan(values), column, problem)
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
        # A row that was commented out has its id elsewhere too.
        last = next(reversed(tags))
        bare = tags[last][1:]
        is_comment = is_id(bare) or re.search(rf"(?<![#\w]){re.escape(bare)}\b", text)
        table.tagged = "" if is_comment else last[0]
    if comments:
        example = brief(comments[0][0])
        table.notes.append(f"{len(comments)} comment lines skipped, such as {example}")
    starts, ends = [0, *(c.end() for c in comments)], [*(c.start() for c in comments), len(text)]
    return "".join(text[start:end] for start, end in zip(starts, ends, strict=True))


def _layout(lines: list[str], is_id: Callable[[str], bool]) -> tuple[str, int, list[list[str]]]:
    """The separator that gives the most lines the same number of cells, that number, the cells."""
    if not lines:
        raise ValueError("found no rows")
    split = {separator: [_cells(line, separator) for line in lines] for separator in _SEPARATORS}
    one_column = "\t", 1, split["\t"]
    single = sum(max(map(len, rows)) == 1 for rows in zip(*split.values(), strict=True))
    best_score, best = (single / 2.02 if 2 * single > len(lines) else 0), one_column
    for separator, rows in split.items():
        for width, count in Counter(len(row) for row in rows[::-1] if len(row) > 1).most_common(1):
            # Spaces also stand inside names, so they separate only where little else does.
            score = count / (2.01 if separator == " " else 1)
            if score > best_score:
                best_score, best = score, (separator, width, rows)
    spaced = [line.strip() for line in lines if " " in line.strip()]
    return one_column if best[0] == " " and any(map(is_id, spaced[-3:])) else best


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
    if width == 1:  # Only a header below tells a title from a node without edges.
        return not is_id(first) and any(matches(ID, row[0].strip()) for row in rows[1:9])
    fits = len(cells) >= width and any(cells[1:width]) and not any(cells[width:])
    if "" in cells[1:width] and sum(bool(_HEADING.fullmatch(cell)) for cell in rows[1]) > 1:
        fits = False  # It names groups of columns.
    return not (fits or is_id(first) or any(first in row for row in rows[1:]))


def _heads_row_names(line: str, rows: list[list[str]], width: int) -> bool:
    """R's `write.table` gives the column of row names no cell in the header."""
    names = [row[0] for row in rows[1:]]
    if len(rows[0]) != width - 1 or any(map(_HEADING.fullmatch, rows[1])):
        return False
    is_header = width > 2 and (line.startswith('"') or is_range(names))
    is_header |= any(map(_HEADING.fullmatch, rows[0]))
    return is_header and len(set(names)) == len(names)


def _marking_quotes(text: str, table: Table, separator: str, first_line: int) -> str:
    """Refuses a quote that would swallow rows. Where there is a bare NA, marks the quoted cells."""
    gap = re.escape(separator)
    opening = rf'(?<![^\n{gap}]) *+"'
    inside = r'[^"]*+(?:""[^"]*+)*+"'
    # A cell may run over several lines only if its closing quote ends it.
    cell = rf'{opening}(?:[^"\n]*+(?:""[^"\n]*+)*+"|{inside}(?= *(?:[\n{gap}]|\Z)))'
    sound = re.match(rf'(?:{cell}|[^" ]++|(?!{opening})[" ])*+', text)
    if sound and sound.end() < len(text):
        line = first_line + text.count("\n", 0, sound.end())
        raise table.error("a quote opens a cell, and is not closed", line)
    if not re.search(rf"(?<![^\n{gap}])NA(?![^\n{gap}])", text):
        return text
    return re.sub(rf"({opening})({inside})", rf"\1{_WAS_QUOTED}\2", text)


def _lines_of_missing(cells: pa.ChunkedArray, quoted: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """R's NA is bare, where it quotes the other texts or at least the text NA."""
    is_na, is_empty = np.asarray(pc.equal(cells, "NA")), np.asarray(pc.equal(cells, ""))
    names = quoted[1:][~(is_na | is_empty)[1:]]
    return lines[is_na & ~quoted & (names.all() or (is_na & quoted).any())]


def _fill(table: Table, content: bytes, separator: str, width: int, first_line: int) -> None:
    too_long = f"more than {width} cells; quote a cell that holds a separator"
    try:
        chunks = pd.read_csv(
            io.BytesIO(content),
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
        if row := re.search(r"fields in line (\d+)", str(error)):
            raise table.error(too_long, int(row[1]) + first_line - 1) from error
        raise table.error(str(error)) from error
    columns = [pa.chunked_array(cells) for cells in zip(*pieces, strict=True)]
    del pieces
    lines = first_line + np.arange(len(columns[0]))
    if b'"' in content:  # A quoted cell can hold line breaks.
        breaks = sum(pc.count_substring(column, "\n").to_numpy() for column in columns)
        lines += np.cumsum(breaks) - breaks
    quoted = []
    if _WAS_QUOTED.encode() in content:
        quoted = [np.asarray(pc.starts_with(column, _WAS_QUOTED)) for column in columns]
        columns = [pc.utf8_ltrim(column, _WAS_QUOTED) for column in columns]
    columns = [pc.utf8_trim_whitespace(column) for column in columns]
    filled = np.array([pc.binary_length(column).to_numpy() > 0 for column in columns])
    if filled[width].any():
        raise table.error(too_long, lines[filled[width].argmax()])
    if width > 1 and (alone := filled[0] & ~filled[1:].any(axis=0)).any():
        for other, name in _SEPARATORS.items():
            is_split = alone & (pc.count_substring(columns[0], other).to_numpy() == width - 1)
            if other not in (" ", separator) and is_split.any():
                problem = f"this row is separated by {name}, and the first by {table.separator}"
                raise table.error(f"{problem}; use one separator", lines[is_split.argmax()])
    used, rows = np.flatnonzero(filled.any(axis=1)), filled.any(axis=0)
    table.columns, table.lines = columns[used[0] : used[-1] + 1], lines[rows]
    for column, (cells, marks) in enumerate(zip(table.columns, quoted[used[0] :], strict=False)):
        if len(missing := _lines_of_missing(cells, marks, lines)):
            table.missing[column] = missing
    if not rows.all():
        table.columns = pa.table(table.columns, [""] * table.width).filter(rows).columns
