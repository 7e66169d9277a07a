"""An edge list and its node table: which row is a header, and which column is what."""

import logging
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tsallis_sparse.data.adjacency import edge_entries
from tsallis_sparse.data.dataset import UNLABELLED
from tsallis_sparse.data.readers.tables import Table, is_number, read_table
from tsallis_sparse.threads import threaded_map

Column = str | int

_ID = r"(node|vertex|user|paper)?[ _.-]?(id|name|key)|node|vertex"
_LABEL = r"(class[ _.-]?)?label|class|target|category|community|y"
_ENDPOINT = r"(source|src|from|target|dst|dest|destination|to|sender|receiver)([ _.-]?(node|id))*"
_EDGE_WORD = (
    rf"{_ENDPOINT}|({_ID}|user|paper)[ _.-]?[12ab]?|[uvijab]|head|tail|start|end|cit(ing|ed)"
)
_WEIGHT = r"(edge[ _.-]?)?weights?|w|value|strength"
_SPLITS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "": "",
}
_TOTAL = r"((grand |sub-?)?totals?|sum|average|mean):?"
_MISSING_MARKS = {"-1", "na", "n/a", "nan", "null", "none", "?", "-"}


@dataclass(frozen=True)
class Columns:
    """The user's choices; see `load`."""

    edge_columns: Sequence[Column] | None = None
    weight_column: Column | None = None
    id_column: Column | None = None
    label_column: Column | None = None
    feature_columns: Sequence[Column] | None = None
    split_column: Column | None = None
    unlabelled: Sequence[str] = ()
    edge_header: bool | None = None
    node_header: bool | None = None


def read_edge_list(path: Path, node_table: Path | None, chosen: Columns) -> dict[str, Any]:
    """The arguments of a Dataset. Without a node table, only its adjacency."""
    edges, parts, tables = read_table(path), {}, []
    ids = None
    if node_table is not None:
        nodes = read_table(node_table, lambda text: is_number(text) or _holds(edges.cells, text))
        parts = _read_nodes(nodes, edges, chosen)
        ids = pd.Index(parts["node_ids"], dtype="string[pyarrow]")
        tables = [nodes]
    parts["adjacency"] = _read_edges(edges, ids, node_table, chosen)
    for table in (edges, *tables):
        header = "a header" if table.names else "no header"
        logging.getLogger(__name__).warning(
            "%s: %s; %s", table.path, header, "; ".join(table.notes)
        )
    return parts


def read_label_table(
    path: Path, node_ids: Any, class_names: Sequence[str], unlabelled: Sequence[str]
) -> np.ndarray:
    known = pa.array(np.asarray(node_ids)).cast(pa.large_string())
    table = read_table(path, lambda text: pc.index(known, text).as_py() >= 0)
    if pc.index(known, table.first_row[0]).as_py() < 0 and table.first_row[1] not in class_names:
        table.take_header()
    ids, labels = (
        (table.named_like(pattern) or [default])[0] for pattern, default in ((_ID, 0), (_LABEL, 1))
    )
    nodes = _positions(known, table.cells[ids])
    table.refuse(pd.Series(nodes < 0, table.cells.index), ids, "is not a node of the graph")
    table.refuse(table.cells[ids].duplicated(), ids, "is a repeated id")
    given = pd.Index(class_names).get_indexer(table.cells[labels])
    blank = table.cells[labels].isin(["", *unlabelled])
    table.refuse(~blank & (given < 0), labels, "is not a class of the graph")
    result = np.full(len(known), UNLABELLED, np.int32)
    result[nodes] = np.where(blank, UNLABELLED, given)
    return result


def _holds(cells: pd.DataFrame, text: str) -> bool:
    return any((cells[column] == text).any() for column in cells)


def _matches(pattern: str, text: str) -> bool:
    return re.fullmatch(pattern, text, re.IGNORECASE) is not None


def _any_by_name(*choices: Column | None) -> bool:
    return any(c not in (None, "none") and not str(c).strip().isdecimal() for c in choices)


def _settle_header(table: Table, has_header: bool | None, flag: str) -> None:
    if has_header is None:
        row = ", ".join(table.first_row[:4])
        raise table.error(
            f"cannot tell whether '{row}' is a header; pass {flag} yes or no", table.cells.index[0]
        )
    if has_header:
        table.take_header()


def _node_header(nodes: Table, edges: Table, chosen: Columns) -> bool | None:
    if chosen.node_header is not None:
        return chosen.node_header
    choices = chosen.id_column, chosen.label_column, chosen.split_column
    if _any_by_name(*choices, *(chosen.feature_columns or ())):
        return True
    label_column = nodes.column(2 if chosen.label_column == "none" else chosen.label_column or 2)
    node, label = (
        nodes.first_row[nodes.column(chosen.id_column or 1)],
        nodes.first_row[label_column],
    )
    if not node:
        return True
    if _holds(edges.cells.iloc[1:], node):
        return False
    label_recurs = bool((nodes.cells[label_column].iloc[1:] == label).any())
    if _matches(_ID, node) or (_matches(_LABEL, label) and not label_recurs):
        return True
    if nodes.starts_with_text_over_numbers():
        return True
    is_data = (
        label_recurs or not label or node in edges.first_row or any(map(is_number, nodes.first_row))
    )
    return False if is_data else None


def _column(table: Table, choice: Column | None, default: int, pattern: str, flag: str) -> int:
    """The default position stands, unless the header names another column for the role."""
    if choice is not None:
        return table.column(choice)
    if (named := table.named_like(pattern)) and default not in named:
        raise table.error(
            f"by position {table.title(default)} would be used, "
            f"but by name {table.title(named[0])}; "
            f"choose with {flag}"
        )
    return default


def _read_nodes(nodes: Table, edges: Table, chosen: Columns) -> dict[str, Any]:
    _settle_header(nodes, _node_header(nodes, edges, chosen), "--node-header")
    id_column = _column(nodes, chosen.id_column, 0, r"(node[ _.-]?)?id", "--id-column")
    label_column = -1
    if chosen.label_column != "none":
        label_column = _column(
            nodes, chosen.label_column, 1, "label|class|target", "--label-column"
        )
    if id_column == label_column:
        raise nodes.error(
            f"{nodes.title(id_column)} cannot be both id and label; "
            "pass --id-column and --label-column"
        )
    ids = nodes.cells[id_column]
    nodes.refuse(ids == "", id_column, "is empty; every node needs an id")
    nodes.refuse(ids.duplicated(), id_column, "is a repeated id; keep one row for each node")
    if len(ids) and _matches(_TOTAL, ids.iloc[-1]) and not _holds(edges.cells, ids.iloc[-1]):
        raise nodes.error(
            f"{ids.iloc[-1]!r} is in no edge, and looks like a row of totals; "
            "delete it, or move it up if it is a node",
            ids.index[-1],
        )
    nodes.notes.append(f"ids in {nodes.title(id_column)}")
    parts = {"node_ids": ids.to_numpy(object)}
    if label_column >= 0:
        nodes.notes.append(f"labels in {nodes.title(label_column)}")
        parts |= _labels(nodes, label_column, chosen.unlabelled)
    split_column = _split_column(nodes, chosen.split_column, (id_column, label_column))
    if split_column is not None:
        parts |= _masks(nodes, split_column)
    features = [c for c in range(nodes.width) if c not in (id_column, label_column, split_column)]
    if chosen.feature_columns is not None:
        features = [nodes.column(choice) for choice in chosen.feature_columns]
    if label_column in features:
        raise nodes.error(f"{nodes.title(label_column)} holds the labels, and cannot be a feature")
    way_out = "mend it, or list the numeric columns with --feature-columns"
    nodes.notes.append(f"{len(features)} feature columns")
    if nodes.names and features:
        parts["feature_names"] = [nodes.names[column] for column in features]
    return parts | {"features": nodes.numbers(features, way_out) if features else None}


def _labels(nodes: Table, column: int, unlabelled: Sequence[str]) -> dict[str, Any]:
    """Classes are sorted, numbers by value, so that their order does not depend on the rows'."""
    names = sorted(set(nodes.cells[column].unique()) - {"", *unlabelled})
    if not names:
        raise nodes.error(
            f"{nodes.title(column)} holds no label; choose another with --label-column"
        )
    if all(map(is_number, names)):
        names.sort(key=lambda name: float(name.replace(",", ".")))
    spellings: dict[str, str] = {}
    for name in names:
        plain = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        if plain in _MISSING_MARKS:
            nodes.notes.append(f"{name!r} is a class, because only an empty label is unlabelled")
        if (twin := spellings.setdefault(plain, name)) != name:
            nodes.notes.append(f"{twin!r} and {name!r} are different classes")
    labels = pd.Index(names).get_indexer(nodes.cells[column])
    return {"labels": np.where(labels < 0, UNLABELLED, labels), "class_names": names}


def _split_column(nodes: Table, choice: Column | None, taken: tuple[int, int]) -> int | None:
    if choice is not None:
        return nodes.column(choice)
    for column in (*nodes.named_like("split"), nodes.width - 1):
        marks = set(nodes.cells[column].str.lower().unique())
        is_split = column in nodes.named_like("split") or (
            "train" in marks and marks <= set(_SPLITS)
        )
        if is_split and column not in taken:
            return column
    return None


def _masks(nodes: Table, column: int) -> dict[str, np.ndarray]:
    marks = nodes.cells[column].str.lower().map(_SPLITS)
    nodes.refuse(marks.isna(), column, "is not train, val, test or empty")
    if not (marks == "train").any():
        raise nodes.error(f"the training set is empty: no row of {nodes.title(column)} says train")
    nodes.notes.append(f"the split in {nodes.title(column)}")
    return {f"{mark}_mask": (marks == mark).to_numpy(bool) for mark in set(marks) - {""}}


def _edge_header(edges: Table, ids: pd.Index | None, chosen: Columns) -> bool | None:
    if chosen.edge_header is not None:
        return chosen.edge_header
    if _any_by_name(chosen.weight_column, *(chosen.edge_columns or ())):
        return True
    ends = [edges.first_row[edges.column(choice)] for choice in chosen.edge_columns or (1, 2)]
    known = [_holds(edges.cells.iloc[1:], end) if ids is None else end in ids for end in ends]
    if any(known) or all(map(is_number, ends)):
        return False
    if all(_matches(_EDGE_WORD, end) for end in ends) or edges.starts_with_text_over_numbers():
        return True
    return True if any(_matches(_ENDPOINT, cell) for cell in edges.first_row) else None


def _read_edges(
    edges: Table, ids: pd.Index | None, node_table: Path | None, chosen: Columns
) -> Any:
    if chosen.edge_columns is not None and len(chosen.edge_columns) != 2:
        raise edges.error("--edge-columns takes two columns, such as source,target")
    _settle_header(edges, _edge_header(edges, ids, chosen), "--edge-header")
    ends = [edges.column(choice) for choice in chosen.edge_columns or (1, 2)]
    if chosen.edge_columns is None and (named := set(edges.named_like(_ENDPOINT)) - {0, 1}):
        raise edges.error(
            f"{edges.title(min(named))} is named like an endpoint, but is not first or second; "
            "choose with --edge-columns"
        )
    edges.notes.append("endpoints in {} and {}".format(*map(edges.title, ends)))
    for column in ends:
        edges.refuse(edges.cells[column] == "", column, "is empty; an edge needs two endpoints")
    endpoints = [edges.cells[column] for column in ends]
    known = pa.array(pd.concat(endpoints).unique() if ids is None else ids.array)
    positions = list(threaded_map(partial(_positions, known), endpoints))
    for column, found in zip(ends, positions, strict=True):
        problem = f"is not a node of {node_table}; add it there, with an empty label if it has none"
        edges.refuse(pd.Series(found < 0, edges.cells.index), column, problem)
    return edge_entries(
        positions[0], positions[1], _weights(edges, ends, chosen.weight_column), len(known)
    )


def _positions(known: pa.Array, ids: pd.Series) -> np.ndarray:
    """-1 for an unknown id. `get_indexer` would make a Python string of each."""
    return pc.index_in(pa.array(ids), known).fill_null(-1).to_numpy()


def _weights(edges: Table, ends: list[int], choice: Column | None) -> np.ndarray | None:
    others = [column for column in range(edges.width) if column not in ends]
    way_out = "choose the weights with --weight-column, or pass --weight-column none"
    if choice == "none" or (choice is None and not others):
        return None
    if choice is not None:
        column = edges.column(choice)
    else:
        likely = [c for c in others if not edges.names or c in edges.named_like(_WEIGHT)]
        if len(likely) != 1:
            raise edges.error(
                f"cannot tell whether {edges.title(others[0])} holds weights; {way_out}"
            )
        (column,) = likely
    weights = edges.numbers([column], way_out)[:, 0]
    edges.refuse(
        pd.Series(weights < 0, edges.cells.index), column, f"is a negative weight; {way_out}"
    )
    edges.notes.append(f"weights in {edges.title(column)}")
    edges.notes += [f"{edges.title(other)} unused" for other in others if other != column]
    if zeros := np.sum(weights == 0):
        edges.notes.append(f"{zeros} rows of weight 0 are not edges")
    return weights
