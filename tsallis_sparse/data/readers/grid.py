"""A grid of text cells, its columns as numbers, and what there is to say about reading it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from tsallis_sparse._util.messages import note, warn
from tsallis_sparse.data.readers.choices import Column
from tsallis_sparse.data.readers.words import MISSING, NUMBER, brief, is_number, is_range, matches
from tsallis_sparse.data.reading import Place

SAMPLE_ROWS = 200
_GROUPED = r"^[+-]?[1-9]\d{{0,2}}({mark}\d{{3}})+({point}\d+)?$"
Cells: TypeAlias = pa.Array | pa.ChunkedArray


def joined(columns: Sequence[pa.ChunkedArray]) -> pa.ChunkedArray:
    return pa.chunked_array([c for column in columns for c in column.chunks], pa.large_string())


def as_texts(values: Sequence[object] | np.ndarray) -> pa.Array:
    """Ids or names of any type, as a table spells them."""
    return pa.array(map(str, np.asarray(values).tolist()), pa.large_string())


def as_ints(cells: Cells) -> Cells:
    """With 7.0 and 7.000e+00 spelled 7, as beside a gap or a weight, and R's 1e+05 in full."""
    is_float = pc.match_substring_regex(cells, r"^-?\d+(\.0+|(\.\d+)?e\+\d\d)$")
    if not pc.any(is_float).as_py():
        return cells
    values = pc.if_else(is_float, cells, "0.5").cast(pa.float64())
    exact = pc.and_(pc.equal(values, pc.floor(values)), pc.less(pc.abs(values), 2.0**53))
    return pc.if_else(exact, values.cast(pa.int64(), safe=False).cast(cells.type), cells)


def positions(known: Cells, cells: Cells) -> np.ndarray:
    """Where each cell is in `known`, or -1."""
    found = pc.index_in(cells, known)
    if found.null_count:
        found = pc.coalesce(found, pc.index_in(as_ints(cells), as_ints(known)))
    return found.fill_null(-1).to_numpy()


def _ungrouped(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Without thousands separators, where other cells show that the mark is no decimal one."""
    for mark, point in (("[\xa0\u202f']", "[.,]"), (",", r"\."), (r"\.", ",")):
        grouped = pc.match_substring_regex(cells, _GROUPED.format(mark=mark, point=point))
        if not pc.any(grouped).as_py():
            continue
        # 1,234 and 1.234 prove nothing, unlike 1,234,567, 1,234.5 and 0.25. One may be a typo.
        proof = rf"^-?(\d+({mark}\d+)+[.,]\d+|0{point}\d+|\d+{point}(\d\d?|\d{{4,}}))$"
        strays = pc.match_substring_regex(cells.filter(pc.invert(grouped)), rf"^-?\d+{mark}\d+$")
        is_proven = point == "[.,]" or pc.sum(pc.match_substring_regex(cells, proof)).as_py() > 1
        if is_proven and not pc.any(strays).as_py():
            cells = pc.if_else(grouped, pc.replace_substring_regex(cells, mark, ""), cells)
    return cells


@dataclass
class Table:
    """Columns of stripped text. `notes` say how it was read, and `warnings` what may be wrong.

    `questions` are what only a flag can settle. Reading goes on as if each flag had been given,
    so that one refusal can list them all.
    """

    path: Path
    columns: list[pa.ChunkedArray] = field(default_factory=list)
    lines: np.ndarray = field(default_factory=lambda: np.arange(0))
    names: list[str] = field(default_factory=list)
    separator: str = ""  # In words, such as "commas".
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    questions: list[tuple[str, str]] = field(default_factory=list)
    guesses: list[tuple[str, str]] = field(default_factory=list)  # See `guess`.
    missing: dict[int, np.ndarray] = field(default_factory=dict)  # By column, the lines of R's NA.
    tagged: str = ""  # A line that was skipped as a comment, though it looks like a row.

    @property
    def width(self) -> int:
        return len(self.columns)

    def row(self, index: int) -> list[str]:
        return [column[index].as_py() for column in self.columns]

    def head(self, column: int) -> list[str]:
        return self.columns[column][:SAMPLE_ROWS].to_pylist()

    def sample(self, column: int) -> list[str]:
        """Some of its filled cells."""
        cells = self.columns[column]
        start = cells[:SAMPLE_ROWS].unique().to_pylist()
        if all(cell.lower() in MISSING for cell in start):
            start = cells.unique()[:SAMPLE_ROWS].to_pylist()
        return list(filter(None, start))

    def labels(self, column: int) -> pa.ChunkedArray:
        """Its cells, empty where R wrote a missing value."""
        is_missing = np.isin(self.lines, self.missing[column]) if column in self.missing else False
        return pc.if_else(is_missing, "", self.columns[column])

    def values(self, column: int) -> pa.Array:
        """Its different filled cells."""
        values = self.columns[column].unique()
        return values.filter(pc.not_equal(values, ""))

    def is_row_index(self, column: int) -> bool:
        return is_range(self.head(column))

    def holds(self, text: str, columns: Sequence[int] | None = None, start: int = 0) -> bool:
        chosen = self.columns if columns is None else [self.columns[c] for c in columns]
        return any(pc.index(cells[start:], text).as_py() >= 0 for cells in chosen)

    def error(self, problem: str, line: int | None = None) -> ValueError:
        return ValueError(f"{self.path}{'' if line is None else f', line {line}'}: {problem}")

    def ask(self, problem: str, flag: str, line: int | None = None) -> None:
        self.questions.append((str(self.error(problem, line)), flag))

    def guess(self, problem: str, flag: str) -> None:
        """A question, except for a model whose training guessed alike and kept no record of it."""
        self.guesses.append((str(self.error(problem)), flag))

    def settle_header(self, has_header: bool | None, flag: str) -> None:
        if has_header is None:
            row = brief(", ".join(self.row(0)))
            self.ask(f"cannot tell whether {row} is a header", f"{flag} yes", self.lines[0])
        if has_header is not False:
            self.names, self.lines = self.row(0), self.lines[1:]
            self.columns = [column[1:] for column in self.columns]
            self._drop_repeated_headers()
        if not len(self.lines):
            raise self.error("it has a header, and no rows")

    def _drop_repeated_headers(self) -> None:
        """One export may have been pasted under another. But 0,1 and a,b can be edges too."""
        if max(map(len, self.names)) > 2 and self.holds(self.names[0], [0]):
            same = [pc.equal(c, name) for c, name in zip(self.columns, self.names, strict=True)]
            rows = ~np.all([np.asarray(each) for each in same], axis=0)
            self.columns = [cells.filter(rows) for cells in self.columns]
            self.lines = self.lines[rows]

    def starts_with_text_over_numbers(self) -> bool:
        return any(
            first and not is_number(first) and any(rest) and all(map(is_number, filter(None, rest)))
            for first, *rest in map(self.head, range(self.width))
        )

    def select(self, choices: Sequence[Column]) -> list[int]:
        """The positions of columns given by name, by number from 1, or by a range such as 3-9."""
        named: dict[str, list[int]] = {}
        for column, name in enumerate(self.names):
            named.setdefault(name, []).append(column)
        chosen: list[int] = []
        for choice in (str(choice).strip() for choice in choices):
            span = re.fullmatch(r"(\d+)(?:-(\d+))?", choice)
            if len(named.get(choice, ())) > 1:
                raise self.error(f"several columns are named {choice!r}; give its number, from 1")
            if choice in named:
                chosen += named[choice]
            elif span and 1 <= int(span[1]) <= int(span[2] or span[1]) <= self.width:
                chosen += range(int(span[1]) - 1, int(span[2] or span[1]))
            else:
                known = ", ".join(self.names[:12]) or f"1 to {self.width}"
                raise self.error(f"there is no column {choice!r}; the columns are {known}")
        return chosen

    def column(self, choice: Column) -> int:
        return self.select([choice])[0]

    def place(self, column: int) -> Place:
        return Place(self.names[column] if self.names else None, column, self.width)

    def find(self, places: Sequence[Place]) -> list[int]:
        """The columns that stood at these places in training. It is empty unless all are here."""
        uses = Counter(self.names)
        by_name = {name: column for column, name in enumerate(self.names) if uses[name] == 1}
        found = []
        for place in places:
            is_named = place.name is not None and bool(self.names)
            fits = place.table_width == self.width
            if fits and (not is_named or self.names[place.position] == place.name):
                found.append(place.position)
            elif place.name is not None and place.name in by_name:
                found.append(by_name[place.name])
        return found if len(found) == len(places) else []

    def is_headed_by(self, places: Sequence[Place]) -> bool:
        return bool(places) and {place.name for place in places} <= {*self.row(0)}

    def as_option(self, *columns: int) -> str:
        """The inverse of `select`, with nothing in it that a shell would act on."""
        names = [self.names[column] for column in columns] if self.names else [""]
        if len(names) < 9 and all(matches(r"\w+", n) and self.names.count(n) == 1 for n in names):
            return ",".join(names) or "none"
        runs = np.split(np.add(columns, 1), np.flatnonzero(np.diff(columns) != 1) + 1)
        spans = [f"{run[0]}-{run[-1]}" for run in runs if len(run)]
        if not self.names:  # Otherwise a bare number could be a column's name.
            spans = [re.sub(r"^(\d+)-\1$", r"\1", span) for span in spans]
        return ",".join(spans) or "none"

    def named_like(self, pattern: str) -> list[int]:
        return [column for column, name in enumerate(self.names) if matches(pattern, name)]

    def title(self, *columns: int) -> str:
        shown = [brief(n) if self.names and (n := self.names[c]) else c + 1 for c in columns[:6]]
        more = f" and {len(columns) - 6:,} more" if len(columns) > 6 else ""
        return f"{'columns' if len(columns) > 1 else 'column'} {', '.join(map(str, shown))}{more}"

    def refuse(self, wrong: ArrayLike, column: int, problem: str, flag: str | None = None) -> bool:
        """Name the first cell of `column` where `wrong` holds. With a `flag`, as a question."""
        wrong = np.asarray(wrong)
        if not wrong.any():
            return False
        row = int(wrong.argmax())
        problem = f"{brief(self.columns[column][row].as_py())} in {self.title(column)} {problem}"
        if flag is None:
            raise self.error(problem, self.lines[row])
        self.ask(problem, flag, self.lines[row])
        return True

    def refuse_repeats(self, codes: np.ndarray, column: int, or_else: str = "") -> None:
        repeated = np.ones(len(codes), bool)
        repeated[np.unique(codes, return_index=True)[1]] = False
        self.refuse(repeated, column, f"is a repeated id; keep one row for each node{or_else}")

    def note_unused(self, used: Sequence[int]) -> None:
        if unused := sorted({*range(self.width)} - {*used}):
            self.notes.append(f"{self.title(*unused)} unused")

    def report(self) -> None:
        header = "a header" if self.names else "no header"
        note(f"{self.path}: {header}; {'; '.join(dict.fromkeys([self.separator, *self.notes]))}")
        for text in self.warnings[:10]:
            warn(f"{self.path}: {text}")

    def numbers(self, columns: list[int]) -> np.ndarray:
        """[rows, columns], with NaN for a cell that is no number. True is 1 and false is 0.

        A decimal comma is taken where it cannot be a thousands separator.
        """
        text = joined([self.columns[column] for column in columns])
        if pc.any(pc.match_substring_regex(text, r"[^0-9.eE+-]")).as_py():
            text = _ungrouped(pc.replace_substring(text, "\N{MINUS SIGN}", "-"))

        def refuse(wrong: np.ndarray, problem: str) -> None:
            for column, rows in zip(columns, wrong.reshape(len(columns), -1), strict=True):
                self.refuse(rows, column, problem)

        if not pc.all(valid := pc.match_substring_regex(text, f"^{NUMBER}$")).as_py():
            truth = pc.index_in(pc.utf8_lower(text), pa.array(["false", "true"], text.type))
            text = pc.if_else(valid, text, truth.cast(text.type).fill_null("nan"))
        if pc.any(commas := pc.match_substring(text, ",")).as_py():
            grouped = pc.match_substring_regex(text.filter(commas), r"^[+-]?[1-9]\d{0,2},\d{3}$")
            points = pc.match_substring(text, ".")
            if pc.all(grouped).as_py() or pc.any(points).as_py():
                doubt = "may have a decimal comma or a thousands separator"
                # The odd cell is of the rarer kind.
                if 0 < pc.sum(points).as_py() < pc.sum(commas).as_py():
                    refuse(np.asarray(points), "has a point among decimal commas; use one kind")
                refuse(np.asarray(commas), f"{doubt}; use plain decimal points")
            text = pc.replace_substring(text, ",", ".")
            self.notes.append("decimal commas")
        values = text.cast(pa.float64()).to_numpy()
        refuse(abs(values) > np.finfo(np.float32).max, "is too large for float32")
        return values.reshape(len(columns), -1).T
