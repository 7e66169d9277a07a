"""A node table: which columns hold the ids, the split and the features."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsallis_sparse._util.messages import some
from tsallis_sparse.data.dataset import Mask
from tsallis_sparse.data.readers import words
from tsallis_sparse.data.readers.arrays import Parts
from tsallis_sparse.data.readers.choices import Choices, any_by_name
from tsallis_sparse.data.readers.features import default_columns, read_features
from tsallis_sparse.data.readers.grid import Table, joined, positions
from tsallis_sparse.data.readers.labels import label_columns, leaks, read_classes
from tsallis_sparse.data.readers.words import MISSING, SPLITS, brief, is_number, is_range, matches
from tsallis_sparse.data.reading import Encoding, Reading

_LIKE_AN_ID = rf"{words.ID}|.*[ _.-]id|.*(?-i:[a-z]I[dD])|{words.ROW_NAMES}"
_TOTAL = r"((grand |sub-?)?totals?|sum|average|mean):?"
_MASK = r"(train|val|valid|test)[_.]masks?[_.]?\d*"
_MARKS = {*SPLITS, *MISSING}


def read_nodes(nodes: Table, edges: Table, chosen: Choices) -> tuple[pa.Array, Parts]:
    """The nodes' ids, and what the table says of them."""
    nodes.settle_header(_has_header(nodes, edges, chosen), "--node-header")
    taken = [] if chosen.labels_in is None else [nodes.column(chosen.labels_in)]
    ids = _id_column(nodes, edges, chosen)
    if ids in taken:
        raise nodes.error(
            f"{nodes.title(ids)} cannot be both id and label; pass --id-column and --label-column"
        )
    _check_ids(nodes, edges, ids, chosen)
    nodes.notes.append(f"ids in {nodes.title(ids)}")
    parts, earlier = Parts(), None
    used: list[int] = []
    if chosen.trained is not None:
        features, earlier = _trained_features(nodes, chosen, ids)
    else:
        split, parts["masks"] = _split(nodes, chosen, [ids, *taken])
        used, free = split if parts["masks"] else [], _free_columns(nodes, ids, split)
        labels = label_columns(nodes, free, chosen)
        if chosen.label_column != "none":
            nodes.notes.append(f"labels in {nodes.title(*labels)}")
            parts |= read_classes(nodes, labels, chosen)
            used = [*used, *labels]
        if chosen.feature_columns is None:
            features = default_columns(nodes, [column for column in free if column not in labels])
        else:
            features = nodes.select(chosen.feature_columns)
        if both := {*features} & {*labels} & {*used}:
            raise nodes.error(f"{nodes.title(*both)} holds the labels, and cannot be a feature")
    nodes.notes.append(f"{len(features)} feature columns")
    nodes.note_unused([ids, *used, *features])
    encodings: list[Encoding] = []
    if features:
        parts["features"], encodings = read_features(nodes, features, earlier)
        if "labels" in parts:
            _check_leaks(nodes, parts, encodings, chosen)
        if nodes.names:
            parts["feature_names"] = [name for each in encodings for name in each.feature_names]
    parts["reading"] = Reading(ids=nodes.place(ids), encodings=tuple(encodings))
    return nodes.columns[ids].combine_chunks(), parts


def _check_leaks(nodes: Table, parts: Parts, encodings: list[Encoding], chosen: Choices) -> None:
    sources = np.array([each.place.position for each in encodings for _ in each.feature_names])
    if leaking := sorted({*sources[leaks(parts["labels"], parts["features"])].tolist()}):
        problem = f"the labels follow from {nodes.title(*leaking)}, so accuracy would mean little"
        if chosen.feature_columns is None:
            others = nodes.as_option(*sorted({*sources.tolist()} - {*leaking}))
            nodes.ask(f"{problem} (a feature that you name is kept)", f"--feature-columns {others}")
        else:
            nodes.warnings.append(problem)


def _free_columns(nodes: Table, ids: int, split: list[int]) -> list[int]:
    """Those that could be labels or features: no split, no row numbers, and no further ids."""
    spare = {ids, *split, *nodes.named_like(_MASK)}
    may_number_rows = 0 in nodes.named_like(r"X|row|n[or]\.?") if nodes.names else ids == 1
    if may_number_rows and nodes.is_row_index(0):
        spare.add(0)
    for column in {*nodes.named_like(_LIKE_AN_ID)} - {ids}:
        is_named = nodes.names[column] or not column or nodes.is_row_index(column)
        if is_named and _is_unique(nodes, column):
            spare.add(column)
    return [column for column in range(nodes.width) if column not in spare]


def _trained_features(
    nodes: Table, chosen: Choices, ids: int
) -> tuple[list[int], list[Encoding] | None]:
    """The columns that a model reads, and their encodings where it has them."""
    encodings = list(chosen.earlier.encodings)
    places = [encoding.place for encoding in encodings]
    named = None if chosen.feature_columns is None else nodes.select(chosen.feature_columns)
    found = nodes.find(places)
    if chosen.trained is None or not chosen.trained.num_features:
        return [], None
    if found and (named is None or (nodes.names and {*named} == {*found})):
        return found, encodings
    if named is None and nodes.names and places and places[0].name is not None:
        lacked = [place.name for place in places if nodes.names.count(str(place.name)) != 1]
        raise nodes.error(
            f"the model reads feature columns that this table lacks or repeats: {some(lacked)}; "
            "give it one of each, named as in training"
        )
    count = len(places) or chosen.trained.num_features
    if named is None:  # Without names to go by, they are what the other roles leave.
        split, _ = _split(nodes, chosen, [ids])
        named = _free_columns(nodes, ids, split)
        labels = label_columns(nodes, named, chosen, features=count)
        named = [column for column in named if column not in labels]
        named = named if len(named) == count else default_columns(nodes, named)
    is_in_order = len(named) == len(places) and not (nodes.names and places[0].name)
    return named, encodings if is_in_order else None


def _has_header(nodes: Table, edges: Table, chosen: Choices) -> bool | None:
    if chosen.node_header is not None:
        return chosen.node_header
    choices = chosen.id_column, chosen.label_column, chosen.split_column
    if any_by_name(*choices, *(chosen.feature_columns or ())):
        return True
    earlier, places = chosen.earlier.ids, [each.place for each in chosen.earlier.encodings]
    if earlier is not None and nodes.is_headed_by([earlier, *places]):
        return True
    if nodes.width == 1:
        return _is_heading(nodes, edges, chosen)
    guess = _guess_header(nodes, edges, chosen)
    return earlier.name is not None if guess is None and earlier is not None else guess


def _is_heading(nodes: Table, edges: Table, chosen: Choices) -> bool | None:
    """Of a single column. Its first cell may also be a node without edges."""
    (cell,) = nodes.row(0)
    if cell == "0" and nodes.holds(cell, start=1):  # As pandas names it.
        return True
    is_known = chosen.trained is not None and cell in chosen.trained.node_ids.astype(str)
    if is_known or is_number(cell) or edges.holds(cell, start=1) or nodes.holds(cell, start=1):
        return False
    return matches(f"{words.ID}|{words.LABEL}|x|V1", cell) or None


def _guess_header(nodes: Table, edges: Table, chosen: Choices) -> bool | None:
    first, ids = nodes.row(0), nodes.column(chosen.id_column or 1)
    labels = nodes.column(chosen.labels_in or 2)
    node, label, numbers = first[ids], first[labels], list(filter(is_number, first))
    if not node or (is_range(first) and nodes.holds(node, [ids], start=1)):  # pandas' 0, 1, 2.
        return True
    if edges.holds(node, start=1):
        return False
    is_named = any(
        matches(words.LABEL, n) and not nodes.holds(n, [c], 1) for c, n in enumerate(first)
    )
    is_numbered = len(numbers) > 3 and is_range(numbers)
    if is_named or is_numbered or matches(words.ID, node) or nodes.starts_with_text_over_numbers():
        return True
    is_data = numbers or not label or nodes.holds(label, [labels], start=1) or node in edges.row(0)
    return False if is_data else None


def _is_unique(nodes: Table, column: int) -> bool:
    cells = nodes.columns[column]
    return all(len(part.unique()) == len(part) for part in (cells[:10_000], cells))


def _id_column(nodes: Table, edges: Table, chosen: Choices) -> int:
    """The column that the endpoints match best. Among equals, one named id, or else the first."""
    if chosen.id_column is not None:
        return nodes.column(chosen.id_column)
    if chosen.earlier.ids is not None and (found := nodes.find([chosen.earlier.ids])):
        return found[0]
    rows = len(edges.lines)
    starts = range(min(1, rows - 1), rows, max(100, rows // 20))  # The first may be a header.
    ends = [joined([cells[at : at + 100] for at in starts]).unique() for cells in edges.columns[:8]]

    def match(column: int) -> float:
        return sum(sorted((positions(nodes.columns[column], e) >= 0).mean() for e in ends)[-2:])

    index, named = nodes.named_like(words.ROW_NAMES), nodes.named_like(r"(node[ _.-]?)?id")
    # Row numbers match whenever the ids run from 0, so the column after them comes first.
    index += [0] if not nodes.names and nodes.width > 2 and nodes.is_row_index(0) else []
    after = [1] if 0 in index and len(nodes.lines) > 4 and _is_unique(nodes, 1) else []
    scores = {column: match(column) for column in dict.fromkeys([*named, *after, 0])}
    others = nodes.named_like(_LIKE_AN_ID)
    others += [*range(min(nodes.width, 20)), nodes.width - 1] if max(scores.values()) < 2 else []
    scores |= {c: match(c) for c in others if c not in scores and _is_unique(nodes, c)}
    # Where some nodes are absent, row numbers or a feature can match a little better by chance.
    close = [column for column, score in scores.items() if score >= max(scores.values()) - 0.5]
    exact = [c for c in close if scores[c] == 2 and not (c in index and close[0] in named)]
    best = (exact or close)[0]
    is_unnamed = best not in nodes.named_like(_LIKE_AN_ID)
    if is_unnamed and (scores[best] < 1 or nodes.width == 1):
        are_measured = any(matches(r"-?\d*[.,]\d*[1-9]\d*", cell) for cell in nodes.sample(best))
        if are_measured or not _is_unique(nodes, best):
            raise nodes.error(f"no column holds the ids that {edges.path} uses; {words.ADD_IDS}")
    is_a_guess = nodes.names and is_unnamed
    alike = [c for c in close if (is_a_guess or c not in index) and (c in exact or c in named)]
    if alike := [c for c in alike if nodes.columns[c] != nodes.columns[best]]:
        problem = f"the edges match the ids in each of {nodes.title(best, *alike)}"
        nodes.guess(problem, f"--id-column {nodes.as_option(best)}")
    return best


def _check_ids(nodes: Table, edges: Table, column: int, chosen: Choices) -> None:
    ids = nodes.columns[column]
    nodes.refuse(pc.equal(ids, ""), column, "is empty; every node needs an id")
    is_named = column in nodes.named_like(_LIKE_AN_ID)
    codes = ids.combine_chunks().dictionary_encode().indices.to_numpy()
    nodes.refuse_repeats(codes, column, "" if is_named else f", or {words.ADD_IDS}")
    last = ids[-1].as_py()
    is_alone = chosen.trained is None and nodes.width > 2 and sum(map(bool, nodes.row(-1))) == 1
    if (matches(_TOTAL, last) or is_alone) and not edges.holds(last) and not is_number(last):
        problem = f"{brief(last)} is in no edge, and looks like a row of totals or a footnote"
        raise nodes.error(f"{problem}; delete it, or move it up if it is a node", nodes.lines[-1])


def _split(nodes: Table, chosen: Choices, taken: list[int]) -> tuple[list[int], dict[str, Mask]]:
    """Its columns and its masks: from one column of marks, or from a column for each part."""
    free = [column for column in range(nodes.width) if column not in taken]
    marked = [column for column in nodes.named_like("split") if column in free]
    marked += [column for column in free if column not in marked and _holds_marks(nodes, column)]
    parts = {part: c for c in free if nodes.names and (part := words.split_named(nodes.names[c]))}
    if chosen.split_column == "none":
        return [*marked, *parts.values()], {}
    read = marked[:1] if chosen.split_column is None else [nodes.column(chosen.split_column)]
    if read:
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
            nodes.guess(f"{problem} (add one, to use that split)", "--split-column none")
        return [], {}
    if not np.any(masks.get("train", False)):
        problem = f"the training set is empty: no row of {nodes.title(*read)} says train"
        raise nodes.error(f"{problem}, 1 or True; mend that, or pass --split-column none")
    nodes.notes.append(f"the split in {nodes.title(*read)}")
    return read, masks


def _holds_marks(nodes: Table, column: int) -> bool:
    if nodes.columns[column][0].as_py().lower() not in _MARKS:
        return False
    marks = {mark.lower() for mark in nodes.columns[column].unique()[:20].to_pylist()}
    return bool(marks & {"train", "training"}) and marks <= _MARKS
