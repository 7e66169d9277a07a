"""Which column of a table holds the labels, and whether they can be right."""

import shlex
import unicodedata
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsallis_sparse.data.dataset import UNLABELLED
from tsallis_sparse.data.readers import words
from tsallis_sparse.data.readers.arrays import Parts, from_one_hot, is_one_a_node
from tsallis_sparse.data.readers.choices import Choices
from tsallis_sparse.data.readers.grid import Table, positions, whole
from tsallis_sparse.data.readers.words import BOOLEANS, MISSING, brief, is_number, matches

_SURE = "label|class|target"
_HINT = r"(.*[ _.-])?(class|category|community|group|cluster|type|subject|topic)([ _.-]?id)?"
_ONE_HOT = r"(class|target|category|y)([ _.-].+|\d+)|label.+"
_FEW_COLUMNS = 4  # More columns of few values are features, such as counts.
_FEW = 20  # So many classes are never too many, unless each node has its own.


def label_columns(
    nodes: Table, free: list[int], chosen: Choices, features: int | None = None
) -> list[int]:
    """One column, or a one-hot block. Names count first, then few values, then the position.

    Given the number of `features` that a model reads, the table may have no labels.
    """
    if chosen.label_column is not None and chosen.label_column != "none":
        return [nodes.column(chosen.label_column)]
    block = [c for c in nodes.named_like(_ONE_HOT) if _is_binary(nodes, c)]
    block = block if len(block) > 1 else []
    beside_x = nodes.named_like("x|y") if nodes.named_like("x") else []  # Coordinates.
    named = [*dict.fromkeys([*nodes.named_like(_SURE), *nodes.named_like(words.LABEL)])]
    named = [c for c in named if c in free and c not in block + beside_x]
    if features is not None and len(free) <= features:
        return named[:1]
    if chosen.label_column == "none":
        return named[:1] or block
    listed = set(nodes.select(chosen.feature_columns or ()))
    free = [c for c in free if c in named or not (c in listed and _is_text(nodes, c))]
    if not free:
        raise nodes.error("no column is left for the labels; without any, pass --label-column none")
    first, fits = free[0], _has_few_values(nodes, free[0])
    sure = [c for c in named if matches(_SURE, nodes.names[c])]
    # Gephi's "Label" is each node's own name.
    if sure := [c for c in sure if not is_one_a_node(len(nodes.values(c)), len(nodes.lines))]:
        _doubt_choice(nodes, sure[0], sure[1:])
        return sure[:1]
    if block and (first in block or not fits):
        return block
    others = [c for c in free if c not in listed and _has_few_values(nodes, c, 2)]
    if not named and _are_dummies(nodes, others):
        guess = f"{nodes.title(*others)} are taken for one-hot labels"
        nodes.doubts.append(f"{guess}; if they are not, pass --label-column")
        return others
    hinted = sorted({*nodes.named_like(_HINT)} & {*others})
    texts = [c for c in others if _is_text(nodes, c)]
    # The first of many columns of zeros and ones is a word's, as in the LINQS files.
    is_word = len(free) > 3 and all(_is_binary(nodes, c) for c in free[:-1][:50])
    last = [c for c in others[-1:] if is_word and c == free[-1] and not _is_binary(nodes, c)]
    likely = [c for c in named if c in others] or (last if len(free) > _FEW and not texts else [])
    if fits and (first in likely + hinted or _is_text(nodes, first)):
        found, alternatives = [first], [] if first in likely else likely
    elif likely and (not fits or likely[0] == free[-1] or len(nodes.names[likely[0]]) > 1):
        found, alternatives = likely[:1], [first] if fits else []
    elif fits and not (texts and (is_word or chosen.feature_columns is None)):
        found, alternatives = [first], named + hinted + block + texts + last
    else:
        found = [*texts, first] if fits and not is_word else hinted or texts or others
        alternatives = [] if hinted or texts else named or ([] if found == free[-1:] else [first])
    if features is not None:
        return found[:1]
    if not found:
        many = f"{len(nodes.values(first)):,} different values in {len(nodes.lines):,} rows"
        problem = f"no column has few values, as labels do: {nodes.title(first)} has {many}"
        raise nodes.error(f"{problem}; choose one with --label-column")
    if len(found) > 1:
        problem = f"the labels could be in any of {nodes.title(*found)}"
        nodes.ask(problem, f"--label-column {nodes.spelled(found[0])}")
    else:
        rest = [c for c in others if c not in found + beside_x and not _is_binary(nodes, c)]
        is_a_guess = nodes.names and found[0] not in named + hinted and len(rest) < _FEW_COLUMNS
        unsure = rest if is_a_guess else [c for c in rest if c in named]
        _doubt_choice(nodes, found[0], [c for c in alternatives or unsure if c not in listed])
    return found[:1]


def _doubt_choice(nodes: Table, taken: int, others: list[int]) -> None:
    if others:
        choice = f"the labels are taken from {nodes.title(taken)}, not {nodes.title(others[0])}"
        nodes.doubts.append(f"{choice}; --label-column settles it")


def _are_dummies(nodes: Table, columns: list[int]) -> bool:
    """As pandas' get_dummies writes them: one prefix, and one column set in each row."""
    if len(columns) < 2 or not nodes.names or not all(_is_binary(nodes, c) for c in columns):
        return False
    prefixes = {nodes.names[column].partition("_")[0] for column in columns}
    return len(prefixes) == 1 and bool((nodes.numbers(columns).sum(axis=1) <= 1).all())


def _is_binary(nodes: Table, column: int) -> bool:
    return {cell.lower() for cell in nodes.sample(column)} <= {"0", "1", "0.0", "1.0", *BOOLEANS}


def _is_text(nodes: Table, column: int) -> bool:
    cells = {cell.lower() for cell in nodes.sample(column)} - MISSING - BOOLEANS
    return bool(cells) and not any(map(is_number, cells))


def _has_few_values(nodes: Table, column: int, least: int = 1) -> bool:
    values, rows = nodes.values(column), len(nodes.lines)
    if len(values) <= _FEW:
        return len(values) >= least and not is_one_a_node(len(values), rows)
    fractions = pc.match_substring_regex(whole(values), r"^-?\d*[.,]\d+([eE][+-]?\d+)?$")
    return len(values) <= rows / 2 and np.asarray(fractions).mean() < 0.5


def read_classes(nodes: Table, columns: list[int], unlabelled: Sequence[str]) -> Parts:
    """Classes are sorted, numbers by value, so that their order does not depend on the rows'."""
    if len(columns) > 1:
        hot = nodes.numbers(columns) == 1
        if (several := hot.sum(axis=1) > 1).any():
            problem = f"several of {nodes.title(*columns)} are set, and a node has one class"
            flag = f"--label-column {nodes.spelled(columns[0])}"
            nodes.ask(problem, flag, nodes.lines[several.argmax()])
        return {"labels": from_one_hot(hot), "class_names": [nodes.names[c] for c in columns]}
    values, title = nodes.values(columns[0]), nodes.title(*columns)
    values = values.filter(positions(pa.array(unlabelled, values.type), values) < 0)
    if not len(values):
        raise nodes.error(f"{title} holds no label; choose another with --label-column")
    many = f"{title} has {len(values):,} classes for {len(nodes.lines):,} nodes"
    if is_one_a_node(len(values), len(nodes.lines)):
        raise nodes.error(f"{many}, so it does not hold labels; choose another with --label-column")
    if not 1 < len(values) <= max(_FEW, len(nodes.lines) ** 0.5):
        nodes.doubts.append(f"{many}; if it does not hold the labels, pass --label-column")
    cells = nodes.columns[columns[0]]
    if len(merged := whole(values).unique()) < len(values):
        nodes.doubts.append(f"{title} has spellings such as 1 and 1.0, which are read as one class")
        values = merged
    names = sorted(values.to_pylist())
    if all(map(is_number, names)):
        names.sort(key=lambda name: float(name.replace(",", ".")))
    _doubt_spellings(nodes, names, unlabelled)
    return {"labels": positions(pa.array(names, cells.type), cells), "class_names": names}


def _doubt_spellings(nodes: Table, names: list[str], unlabelled: Sequence[str]) -> None:
    spellings: dict[object, str] = {}
    marks = []
    for name in names:
        plain = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        key = float(plain.replace(",", ".")) if is_number(plain) else plain
        if plain in MISSING or key in (-1, -99, -100, -999):
            marks.append(name)
        elif (twin := spellings.setdefault(key, name)) != name:
            nodes.doubts.append(f"{brief(twin)} and {brief(name)} are different classes")
    if marks:
        flag = f"--unlabelled={shlex.quote(','.join([*unlabelled, *marks]))}"
        nodes.doubts.append(f"{brief(marks[0])} is a class; if it means no label, pass {flag}")


def doubt_leaks(nodes: Table, labels: np.ndarray, features: np.ndarray, columns: list[int]) -> None:
    """Features that are the labels over again: a numbered copy, or the rest of a one-hot block."""
    rows = np.flatnonzero(labels != UNLABELLED)
    rows = rows[:: max(1, len(rows) // 2000)]
    _, first, classes = np.unique(labels[rows], return_index=True, return_inverse=True)
    if len(first) < 2 or len(rows) < 5 * len(first):
        return
    x = features[rows]
    varies = (x != np.median(x, axis=0)).sum(axis=0) >= 5
    leaks = np.flatnonzero(varies & (x == x[first][classes]).all(axis=0))
    if len(first) == 2 and (rest := (x.cumsum(axis=1) == 1 - classes[:, None]).all(axis=0)).any():
        leaks = np.arange(rest.argmax() + 1)
    if len(leaks):
        named = nodes.title(*sorted({columns[i] for i in leaks}))
        nodes.doubts.append(
            f"the labels follow from {named}, among the features, so accuracy will mean little; "
            "leave such columns out with --feature-columns"
        )
