"""Which column of a table holds the labels, and whether they can be right."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsallis_sparse._util.messages import some
from tsallis_sparse.data.dataset import UNLABELLED
from tsallis_sparse.data.readers import words
from tsallis_sparse.data.readers.arrays import Parts, from_one_hot, look_like_ids
from tsallis_sparse.data.readers.choices import Choices
from tsallis_sparse.data.readers.classes import classes_of, find_classes
from tsallis_sparse.data.readers.grid import Table, as_ints, as_texts, positions
from tsallis_sparse.data.readers.tables import read_table
from tsallis_sparse.data.readers.words import BOOLEANS, MISSING, is_number, matches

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
    if sure := [c for c in sure if not look_like_ids(len(nodes.values(c)), len(nodes.lines))]:
        if features is None:
            _ask_which(nodes, sure)
        return sure[:1]
    if block and (first in block or not fits):
        return block
    others = [c for c in free if c not in listed and _has_few_values(nodes, c, 2)]
    if not named and _are_dummies(nodes, others):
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
        found, alternatives = likely[:1], [first] if fits and likely[0] not in named else []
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
    rest = [c for c in others if c not in found + beside_x and not _is_binary(nodes, c)]
    is_a_guess = nodes.names and found[0] not in named + hinted and len(rest) < _FEW_COLUMNS
    unsure = rest if is_a_guess else [c for c in rest if c in named]
    _ask_which(nodes, found + [c for c in alternatives or unsure if c not in {*listed, *found}])
    return found[:1]


def _ask_which(nodes: Table, columns: list[int]) -> None:
    if len(columns) > 1:
        problem = f"the labels could be in any of {nodes.title(*dict.fromkeys(columns))}"
        nodes.ask(problem, f"--label-column {nodes.as_option(columns[0])}")


def _are_dummies(nodes: Table, columns: list[int]) -> bool:
    """As pandas' get_dummies writes them: one prefix, and one column set in each row."""
    if len(columns) < 2 or not nodes.names or not all(_is_binary(nodes, c) for c in columns):
        return False
    prefixes = {nodes.names[column].partition("_")[0] for column in columns}
    return len(prefixes) == 1 and bool((nodes.numbers(columns).sum(axis=1) <= 1).all())


def _is_binary(nodes: Table, column: int) -> bool:
    binary = {"0", "1", "0.0", "1.0", *BOOLEANS}
    if not {cell.lower() for cell in nodes.sample(column)} <= binary:
        return False
    return {cell.lower() for cell in nodes.values(column)[:_FEW].to_pylist()} <= binary


def _is_text(nodes: Table, column: int) -> bool:
    cells = {cell.lower() for cell in nodes.sample(column)} - MISSING - BOOLEANS
    return bool(cells) and not any(map(is_number, cells))


def _has_few_values(nodes: Table, column: int, least: int = 1) -> bool:
    values, rows = nodes.values(column), len(nodes.lines)
    if len(values) <= _FEW:
        return len(values) >= least and not look_like_ids(len(values), rows)
    fractions = pc.match_substring_regex(as_ints(values), r"^-?\d*[.,]\d+([eE][+-]?\d+)?$")
    return len(values) <= rows / 2 and np.asarray(fractions).mean() < 0.5


def read_classes(nodes: Table, columns: list[int], chosen: Choices) -> Parts:
    if len(columns) > 1:
        hot = nodes.numbers(columns) == 1
        if (several := hot.sum(axis=1) > 1).any():
            problem = f"several of {nodes.title(*columns)} are set, and a node has one class"
            flag = f"--label-column {nodes.as_option(columns[0])}"
            nodes.ask(problem, flag, nodes.lines[several.argmax()])
        return {"labels": from_one_hot(hot), "class_names": [nodes.names[c] for c in columns]}
    (column,) = columns
    cells, title, rows = nodes.labels(column), nodes.title(column), len(nodes.lines)
    if column in nodes.missing:
        nodes.notes.append("R's bare NA read as no label")
        chosen = replace(chosen, kept=[*chosen.kept, "NA"])  # Any that are left had quotes.
    texts, counts = cells.value_counts().flatten()
    classes = classes_of(dict(zip(texts.to_pylist(), counts.to_pylist(), strict=True)), chosen)
    many = f"{title} has {(count := len(classes.names)):,} classes for {rows:,} nodes"
    if not count and not classes.questions:
        raise nodes.error(f"{title} holds no label; choose another with --label-column")
    if look_like_ids(count, rows):
        raise nodes.error(f"{many}, so it does not hold labels; choose another with --label-column")
    nodes.notes += classes.notes
    for problem, flag in classes.questions:
        nodes.ask(f"in {title}, {problem}", flag)
    if not classes.questions and not 1 < count <= max(_FEW, rows**0.5):
        is_named = chosen.label_column is not None or column in nodes.named_like(words.LABEL)
        if is_named or _is_text(nodes, column):  # Otherwise it may be an age or a count.
            nodes.warnings.append(many)
        else:
            nodes.ask(
                f"{many}, so it may hold no labels", f"--label-column {nodes.as_option(column)}"
            )
    numbers = np.array([classes.of_text[text] for text in texts.to_pylist()])
    return {"labels": numbers[positions(texts, cells)], "class_names": classes.names}


def leaks(labels: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Features that are the labels over again: a numbered copy, or the rest of a one-hot block."""
    rows = np.flatnonzero(labels != UNLABELLED)
    rows = rows[:: max(1, len(rows) // 2000)]
    _, first, classes = np.unique(labels[rows], return_index=True, return_inverse=True)
    if len(first) < 2 or len(rows) < 5 * len(first):
        return np.arange(0)
    x = features[rows]
    varies = (x != np.median(x, axis=0)).sum(axis=0) >= 5
    if len(first) == 2 and (rest := (x.cumsum(axis=1) == 1 - classes[:, None]).all(axis=0)).any():
        return np.arange(rest.argmax() + 1)
    return np.flatnonzero(varies & (x == x[first][classes]).all(axis=0))


def read_labels(
    path: Path, node_ids: np.ndarray, names: Sequence[str], marks: Sequence[str] = ()
) -> np.ndarray:
    """Each node's class in a table of ids and labels, or -1 where it gives none."""
    known, classes = as_texts(node_ids), as_texts(names)
    table = read_label_table(path, known)
    node, label = (cells[:1] for cells in table.columns[:2])
    table.settle_header(bool(max(*positions(known, node), *positions(classes, label)) < 0), "")
    ids, labels = ids_and_labels(table)
    if len(labels) != 1:
        raise table.error("cannot tell which column holds the labels; name it label")
    nodes = positions(known, table.columns[ids])
    table.refuse(nodes < 0, ids, "is not a node of the graph")
    table.refuse_repeats(nodes, ids)
    given = known_classes(table, labels[0], names, "--unlabelled can make it no label", marks)
    if (given == UNLABELLED).all():
        raise table.error(f"{table.title(*labels)} holds no label")
    table.notes += [f"ids in {table.title(ids)}", f"labels in {table.title(*labels)}"]
    table.note_unused([ids, *labels])
    table.report()
    result = np.full(len(known), UNLABELLED, np.int32)
    result[nodes] = given
    return result


def read_label_table(path: Path, ids: pa.Array) -> Table:
    """A table of ids and labels, for a graph that is already loaded."""
    table = read_table(path, lambda text: pc.index(ids, text).as_py() >= 0)
    if table.width == 1:
        raise table.error(f"it has one column, and needs ids and labels; {words.ADD_IDS}")
    # With a row for every node, the first can only be node 0's.
    may_be_header = table.separator != "spaces" and len(table.lines) != len(ids)
    if may_be_header and table.row(0) == ["0", "1"] and pc.index(ids, "0").as_py() >= 0:
        problem = "the first row, 0,1, may be node 0's label or pandas' header"
        raise table.error(f"{problem}; name the columns id and label, above it or in its place")
    return table


def ids_and_labels(table: Table, preferred: Sequence[int] = ()) -> tuple[int, list[int]]:
    """The column of the ids, and the columns that may hold the labels."""
    index = table.named_like(words.ROW_NAMES) if table.width > 2 else []
    ids = (preferred or table.named_like(words.ID) or [1 if 0 in index else 0])[0]
    rest = [column for column in range(table.width) if column not in (ids, *index)]
    return ids, table.named_like("label") or table.named_like(words.LABEL) or rest


def known_classes(
    table: Table, column: int, names: Sequence[str], way_out: str, marks: Sequence[str] = ()
) -> np.ndarray:
    """Each row's place among a graph's classes, or -1 for no label."""
    cells = table.labels(column)
    texts = cells.unique()
    told = positions(pa.array(marks, texts.type), texts) >= 0
    found = dict.fromkeys(texts.filter(told).to_pylist(), UNLABELLED)
    found |= find_classes(texts.filter(~told).to_pylist(), names)
    if blanks := [text for text, number in found.items() if text and number == UNLABELLED]:
        table.notes.append(f"{some(blanks)} read as no label")
    unknown = UNLABELLED - 1
    classes = np.array([found.get(t, unknown) for t in texts.to_pylist()])[positions(texts, cells)]
    problem = f"is not a class of the graph, which has {some(names)}; {way_out}"
    table.refuse(classes == unknown, column, problem)
    return classes
