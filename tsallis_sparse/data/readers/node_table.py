"""A node table: which columns hold the ids, the split and the features."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsallis_sparse.data.dataset import UNLABELLED
from tsallis_sparse.data.readers import words
from tsallis_sparse.data.readers.choices import Choices, any_by_name
from tsallis_sparse.data.readers.grid import Table, joined, positions
from tsallis_sparse.data.readers.labels import doubt_leaks, label_columns, read_classes
from tsallis_sparse.data.readers.tables import read_table
from tsallis_sparse.data.readers.words import MISSING, SPLITS, brief, counts, is_number, matches

_LIKE_AN_ID = rf"{words.ID}|.*[ _.-]id|.*(?-i:[a-z]I[dD])|{words.ROW_NAMES}"
_TOTAL = r"((grand |sub-?)?totals?|sum|average|mean):?"
_PACKED = r"\[.*\d.*\]|([-+.\de]+[,; ]+){4,}[-+.\de]+"
_MASK = r"(train|val|valid|test)[_.]masks?[_.]?\d*"
_MARKS = {*SPLITS, *MISSING}


def read_nodes(nodes: Table, edges: Table, chosen: Choices) -> dict[str, Any]:
    """The arguments of a Dataset, with `node_ids` still a column of text."""
    nodes.settle_header(_has_header(nodes, edges, chosen), "--node-header")
    taken = nodes.select([] if chosen.label_column in (None, "none") else [chosen.label_column])
    ids = _id_column(nodes, edges) if chosen.id_column is None else nodes.column(chosen.id_column)
    if ids in taken:
        raise nodes.error(
            f"{nodes.title(ids)} cannot be both id and label; pass --id-column and --label-column"
        )
    _check_ids(nodes, edges, ids)
    nodes.notes.append(f"ids in {nodes.title(ids)}")
    split, parts = _split(nodes, chosen, [c for c in range(nodes.width) if c not in (ids, *taken)])
    used, spare = {ids, *(split if parts else ())}, {ids, *split, *nodes.named_like(_MASK)}
    spare |= {0} if ids == 1 and not nodes.names and nodes.numbers_rows(0) else set()
    spare |= {0} if 0 in nodes.named_like("X|row|n[or]\\.?") and nodes.numbers_rows(0) else set()
    for column in {*nodes.named_like(_LIKE_AN_ID)} - {ids}:
        is_named = nodes.names[column] or not column or nodes.numbers_rows(column)
        spare |= {column} if is_named and _is_unique(nodes, column) else set()
    free = [column for column in range(nodes.width) if column not in spare]
    labels = label_columns(nodes, free, chosen)
    if chosen.label_column != "none" and chosen.model_width is None:
        nodes.notes.append(f"labels in {nodes.title(*labels)}")
        parts |= read_classes(nodes, labels, chosen.marks)
        used |= {*labels}
    if chosen.feature_columns is None:
        features = _numeric(nodes, [column for column in free if column not in labels])
    elif both := {*(features := nodes.select(chosen.feature_columns))} & {*labels} & used:
        raise nodes.error(f"{nodes.title(*both)} holds the labels, and cannot be a feature")
    nodes.notes.append(f"{len(features)} feature columns")
    nodes.note_unused(sorted(set(range(nodes.width)) - used - {*features}))
    parts["features"] = _features(nodes, features) if features else None
    if features and "labels" in parts:
        doubt_leaks(nodes, parts["labels"], parts["features"], features)
    if features and nodes.names:
        parts["feature_names"] = [nodes.names[column] for column in features]
    return parts | {"node_ids": nodes.columns[ids]}


def _has_header(nodes: Table, edges: Table, chosen: Choices) -> bool | None:
    if chosen.node_header is not None:
        return chosen.node_header
    choices = chosen.id_column, chosen.label_column, chosen.split_column
    if any_by_name(*choices, *(chosen.feature_columns or ())):
        return True
    first, ids = nodes.row(0), nodes.column(chosen.id_column or 1)
    labels = nodes.column(2 if chosen.label_column == "none" else chosen.label_column or 2)
    node, label, numbers = first[ids], first[labels], list(filter(is_number, first))
    if not node or (counts(first) and nodes.holds(node, [ids], start=1)):  # pandas' 0, 1, 2.
        return True
    if edges.holds(node, start=1):
        return False
    is_named = any(
        matches(words.LABEL, n) and not nodes.holds(n, [c], 1) for c, n in enumerate(first)
    )
    if is_named or matches(words.ID, node) or (len(numbers) > 3 and counts(numbers)):
        return True
    if nodes.starts_with_text_over_numbers():
        return True
    is_data = numbers or not label or nodes.holds(label, [labels], start=1) or node in edges.row(0)
    return False if is_data else None


def _is_unique(nodes: Table, column: int) -> bool:
    cells = nodes.columns[column]
    return all(len(part.unique()) == len(part) for part in (cells[:10_000], cells))


def _id_column(nodes: Table, edges: Table) -> int:
    """The column that the endpoints match best. Among equals, one named id, or else the first."""
    starts = range(int(len(edges.lines) > 1), len(edges.lines), max(100, len(edges.lines) // 20))
    ends = [joined([cells[at : at + 100] for at in starts]).unique() for cells in edges.columns[:8]]

    def match(column: int) -> float:
        return sum(sorted((positions(nodes.columns[column], e) >= 0).mean() for e in ends)[-2:])

    index, named = nodes.named_like(words.ROW_NAMES), nodes.named_like(r"(node[ _.-]?)?id")
    # Row numbers match whenever the ids run from 0, so the column after them comes first.
    index += [0] if not nodes.names and nodes.width > 2 and nodes.numbers_rows(0) else []
    after = [1] if 0 in index and len(nodes.lines) > 4 and _is_unique(nodes, 1) else []
    scores = {column: match(column) for column in dict.fromkeys([*named, *after, 0])}
    others = nodes.named_like(_LIKE_AN_ID)
    others += [*range(min(nodes.width, 20)), nodes.width - 1] if max(scores.values()) < 2 else []
    scores |= {c: match(c) for c in others if c not in scores and _is_unique(nodes, c)}
    # Where some nodes are absent, row numbers or a feature can match a little better by chance.
    close = [column for column, score in scores.items() if score >= max(scores.values()) - 0.5]
    exact = [c for c in close if scores[c] == 2 and not (c in index and close[0] in named)]
    best = (exact or close)[0]
    if scores[best] < 1 and not _is_unique(nodes, best):
        raise nodes.error(f"no column holds the ids that {edges.path} uses; add one")
    is_a_guess = nodes.names and best not in nodes.named_like(_LIKE_AN_ID)
    rivals = [c for c in close if (is_a_guess or c not in index) and (c in exact or c in named)]
    if rivals := [c for c in rivals if nodes.columns[c] != nodes.columns[best]]:
        taken = f"the ids are taken from {nodes.title(best)}, not {nodes.title(*rivals)}"
        nodes.doubts.append(f"{taken}, which the edges match too; --id-column settles it")
    return best


def _check_ids(nodes: Table, edges: Table, column: int) -> None:
    ids = nodes.columns[column]
    nodes.refuse(pc.equal(ids, ""), column, "is empty; every node needs an id")
    nodes.refuse_repeats(ids.combine_chunks().dictionary_encode().indices.to_numpy(), column)
    if matches(_TOTAL, last := ids[-1].as_py()) and not edges.holds(last):
        problem = f"{last!r} is in no edge, and looks like a row of totals"
        raise nodes.error(f"{problem}; delete it, or move it up if it is a node", nodes.lines[-1])


def _split(nodes: Table, chosen: Choices, free: list[int]) -> tuple[list[int], dict[str, Any]]:
    """Its columns and its masks: from one column of marks, or from a column for each part."""
    marked = [column for column in nodes.named_like("split") if column in free]
    marked += [column for column in free if column not in marked and _holds_marks(nodes, column)]
    parts = {part: c for c in free if nodes.names and (part := words.split_named(nodes.names[c]))}
    if chosen.split_column == "none":
        return [*marked, *parts.values()], {}
    if read := marked[:1] if chosen.split_column is None else [nodes.column(chosen.split_column)]:
        if read[0] not in free:
            raise nodes.error(f"{nodes.title(*read)} cannot hold both the split and another role")
        marks = nodes.columns[read[0]].to_pandas().str.lower()
        problem = "is not train, val, test or empty"
        if nodes.refuse(~marks.isin(_MARKS), read[0], problem, "--split-column none"):
            return marked + read, {}
        marks = marks.map(SPLITS)
        masks = {part: (marks == part).to_numpy(bool) for part in marks.dropna().unique()}
    elif "train" in parts:
        read = [*parts.values()]
        values = np.nan_to_num(nodes.numbers(read))
        is_bare = nodes.names[parts["train"]].lower() in SPLITS  # It may be a word's count.
        if not np.isin(values, (0, 1)).all() or (is_bare and values.sum(axis=1).mean() < 0.25):
            return [], {}
        masks = dict(zip(parts, values.T == 1, strict=True))
    else:
        if stray := [c for c in parts.values() if nodes.names[c].lower() not in SPLITS]:
            problem = f"{nodes.title(*stray)} may be part of a split, but no column says train"
            nodes.doubts.append(f"{problem}; add one, or pass --split-column none")
        return [], {}
    if not np.any(masks.get("train", False)):
        problem = f"the training set is empty: no row of {nodes.title(*read)} says train"
        raise nodes.error(f"{problem}, 1 or True; mend that, or pass --split-column none")
    nodes.notes.append(f"the split in {nodes.title(*read)}")
    return read, {f"{part}_mask": mask for part, mask in masks.items()}


def _holds_marks(nodes: Table, column: int) -> bool:
    if nodes.columns[column][0].as_py().lower() not in _MARKS:
        return False
    marks = {mark.lower() for mark in nodes.columns[column].unique()[:20].to_pylist()}
    return bool(marks & {"train", "training"}) and marks <= _MARKS


def _numeric(nodes: Table, columns: list[int]) -> list[int]:
    """Without those that hold words, or nothing. A stray word among numbers is for the user."""

    def holds_numbers(column: int) -> bool:
        cells = {cell.lower() for cell in nodes.sample(column)[:20]} - MISSING
        worded = [c for c in cells - words.BOOLEANS if re.search(r"(?<![\d.])[^\W\d]", c)]
        return 2 * len(worded) <= len(cells) > 0

    kept = list(filter(holds_numbers, columns))
    if left := sorted({*columns} - {*kept}):
        problem = f"no features are made of {nodes.title(*left)}, for want of numbers"
        nodes.doubts.append(f"{problem}; --feature-columns settles it")
    return kept


def _features(nodes: Table, columns: list[int]) -> np.ndarray:
    values = nodes.numbers(columns)
    if len(faulty := np.flatnonzero(np.isnan(values).any(axis=0))):
        if nodes.notes[0] == "spaces":  # No flag would help: the row's cells have moved left.
            short = 'is missing; between spaces, write an empty cell as ""'
            nodes.refuse(pc.equal(nodes.columns[-1], ""), nodes.width - 1, short)
        problem, column = "is not a number (mend it, to keep the column)", columns[faulty[0]]
        if matches(_PACKED, nodes.sample(column)[0] if nodes.sample(column) else ""):
            problem = "packs many numbers (to keep them, give each a column: pandas' str.split can)"
        problem += f", and {len(faulty) - 1:,} more columns have such cells" * (len(faulty) > 1)
        flag = f"--feature-columns {nodes.spelled(*np.delete(columns, faulty))}"
        nodes.refuse(np.isnan(values[:, faulty[0]]), column, problem, flag)
    return values


def read_label_table(path: Path, node_ids: Any, names: Sequence[str], marks: list[str]) -> Any:
    known, classes, blanks = (
        pa.array(np.asarray(values)).cast(pa.large_string())
        for values in (node_ids, names, ["", *marks])
    )
    table = read_table(path, lambda text: pc.index(known, text).as_py() >= 0)
    node, label = (cells[:1] for cells in table.columns[:2])
    table.settle_header(bool(max(*positions(known, node), *positions(classes, label)) < 0), "")
    index = table.named_like(words.ROW_NAMES) if table.width > 2 else []
    ids = (table.named_like(words.ID) or [int(0 in index)])[0]
    rest = [column for column in range(table.width) if column not in (ids, *index)]
    if len(labels := table.named_like("label") or table.named_like(words.LABEL) or rest) != 1:
        raise table.error("cannot tell which column holds the labels; name it label")
    nodes, cells = positions(known, table.columns[ids]), table.columns[labels[0]]
    table.refuse(nodes < 0, ids, "is not a node of the graph")
    table.refuse_repeats(nodes, ids)
    given, blank = positions(classes, cells), positions(blanks, cells) >= 0
    if blank.all():
        raise table.error(f"{table.title(*labels)} holds no label")
    problem = f"is not a class of the graph, such as {', '.join(map(brief, names[:8]))}"
    table.refuse(~blank & (given < 0), labels[0], f"{problem}; --unlabelled can make it no label")
    table.notes += [f"ids in {table.title(ids)}", f"labels in {table.title(*labels)}"]
    table.note_unused([column for column in range(table.width) if column not in (ids, *labels)])
    table.tell()
    result = np.full(len(known), UNLABELLED, np.int32)
    result[nodes] = np.where(blank, UNLABELLED, given)
    return result
