"""An edge list: which columns hold the endpoints and the weights, and which nodes those are."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsallis_sparse._util.messages import warn
from tsallis_sparse._util.threads import threaded_map
from tsallis_sparse.data.adjacency import edge_entries
from tsallis_sparse.data.dataset import UNLABELLED
from tsallis_sparse.data.readers.arrays import Parts
from tsallis_sparse.data.readers.choices import OF_THE_EDGE_LIST, Choices, any_by_name
from tsallis_sparse.data.readers.grid import Table, as_ints, as_texts, joined, positions
from tsallis_sparse.data.readers.node_table import read_nodes
from tsallis_sparse.data.readers.tables import read_table
from tsallis_sparse.data.readers.words import (
    ADD_IDS,
    ID,
    ROW_NAMES,
    brief,
    is_number,
    is_range,
    matches,
    refusal,
)
from tsallis_sparse.data.reading import Reading

_ENDPOINT = r"(source|src|from|target|dst|dest|destination|to|sender|receiver)([ _.-]?(node|id))*"
_EDGE_WORD = (
    rf"{_ENDPOINT}|({ID}|user|paper)[ _.-]?[12ab]?|[uvijab]|head|tail|start|end|cit(ing|ed)"
)
_WEIGHT = r"(edge[ _.-]?)?weights?|w|value|strength"
_ROW_ID = rf"{ROW_NAMES}|(edge[ _.-]?)?id"
_NO_WEIGHTS = "--weight-column none"
_BIPARTITE = 0.9  # Of the edges, with exactly one end in the node table.
_UNIX_TIMES = 3e8  # From 1979 on.


def read_edge_list(path: Path, node_table: Path | None, chosen: Choices) -> Parts:
    """Without a node table it has no labels."""
    edges, nodes = read_table(path), None
    _refuse_other_shapes(edges)
    if node_table is not None:
        nodes = read_table(node_table, lambda text: is_number(text) or edges.holds(text))
    idle = [name for name in chosen.for_tables if name not in (*OF_THE_EDGE_LIST, "absent_nodes")]
    if nodes is None and idle:
        edges.warnings.append(f"--{idle[0].replace('_', '-')} does nothing without --node-table")
    tables = [edges] if nodes is None else [edges, nodes]
    for table in tables:
        if table.tagged and chosen.trained is None:
            raise table.error(
                f"lines such as {brief(table.tagged)} may be rows or comments; put such ids in "
                "quotes, or a space after a comment's #"
            )
    problems = []
    try:
        parts = _read_parts(edges, nodes, chosen)
    except ValueError as error:
        if not any(table.questions or table.guesses for table in tables):
            raise
        problems = [str(error)]
    questions = [question for table in tables for question in table.questions]
    guesses = [guess for table in tables for guess in table.guesses]
    is_format_1 = chosen.trained is not None and chosen.trained.weighted is None
    if questions or problems or (guesses and not is_format_1):
        raise ValueError(refusal([*guesses, *questions], *problems))
    for problem, flag in guesses:
        warn(f"{problem}; it is read as in training, and {flag.split()[0]} settles it")
    for table in tables:
        table.report()
    return parts


def _refuse_other_shapes(edges: Table) -> None:
    """With any flags, their first two columns would pass for a few edges."""
    rows, width = len(edges.lines), edges.width
    if width == 1:
        raise edges.error("it has one column; give each edge two endpoints, with a comma between")
    if width < 4 or any(matches(_EDGE_WORD, cell) and len(cell) > 1 for cell in edges.row(0)[1:]):
        return
    is_matrix = (width > 4 and rows - width in (0, 1)) or (width > 8 and rows == 2)
    if is_matrix and all(map(is_number, edges.row(-1)[1:])):
        kind = "an edge_index" if rows == 2 else "an adjacency matrix"
        pairs = "edge_index.T" if rows == 2 else "numpy.argwhere(matrix)"
        way_out = f"save an edge a row, as pandas.DataFrame({pairs}).to_csv('edges.csv') does"
        raise edges.error(f"{rows:,} rows of {width:,} cells look like {kind}; {way_out}")
    cells = np.array([edges.head(column) for column in range(min(width, 50))], object)
    filled = cells != ""
    is_ragged = len(set(filled.sum(axis=0))) > 2 and (filled[:-1] >= filled[1:]).all()
    if is_ragged and {*cells[3:].flat} & {*cells[:3].flat} - {""}:
        raise edges.error(
            "this looks like an adjacency list, with a node's neighbours on one line; end its "
            "name in .adjlist, or in .sif if the second cell is a type, and it is read so"
        )


def _has_header(
    edges: Table, nodes: Table | None, ids: pa.Array | None, chosen: Choices
) -> bool | None:
    if chosen.edge_header is not None:
        return chosen.edge_header
    if any_by_name(chosen.weight_column, *(chosen.edge_columns or ())):
        return True
    if edges.is_headed_by(chosen.earlier.endpoints):
        return True
    first = edges.row(0)
    ends = [first[column] for column in edges.select(chosen.edge_columns or (1, 2))]
    if edges.width > 2 and matches(ROW_NAMES, ends[0]):
        return True
    was_bare = any(place.name is None for place in chosen.earlier.endpoints)
    if first[0] == "0" and is_range(first) and not was_bare:  # As pandas names unnamed columns.
        if nodes is not None and nodes.names[:1] == ["0"]:
            return True
        like_nodes = nodes is not None and nodes.names and nodes.separator == edges.separator
        if like_nodes or (edges.separator == "commas" and (nodes is None or nodes.names)):
            a, b = (cells[1:] for cells in edges.columns[:2])
            # It makes no difference where the edge comes again, without a weight.
            again = pc.or_(*(pc.and_(pc.equal(a, x), pc.equal(b, y)) for x, y in ("01", "10")))
            if edges.width > 2 or not pc.any(again).as_py():
                problem = f"the first row, {','.join(first)}, may be an edge or pandas' header"
                edges.guess(f"{problem} (for a header, say yes)", "--edge-header no")
    if all(map(is_number, ends)):
        return False
    if any(edges.holds(e, start=1) if ids is None else pc.index(ids, e).as_py() >= 0 for e in ends):
        return False
    if all(matches(_EDGE_WORD, end) for end in ends) or edges.starts_with_text_over_numbers():
        return True
    if any(matches(_ENDPOINT, cell) for cell in first):
        return True
    return False if was_bare else None


def _endpoints(edges: Table, ids: pa.Array | None, chosen: Choices) -> list[int]:
    """The two columns named so, or the only two that hold nodes, or else the first two."""
    if chosen.edge_columns is not None:
        ends = edges.select(chosen.edge_columns)
        if len(ends) != 2 or ends[0] == ends[1]:
            raise edges.error("--edge-columns takes two different columns, such as source,target")
        return ends
    if ends := edges.find(chosen.earlier.endpoints):
        return ends
    named = edges.named_like(_ENDPOINT)
    if len(named) == 2:
        return named
    is_index = 0 in edges.named_like(ROW_NAMES)
    is_index |= 0 in edges.named_like(f"{_ROW_ID}|X") and edges.is_row_index(0)
    first = 1 if is_index and edges.width > 2 else 0
    if ids is not None and edges.width > 2:
        columns = [c for c in range(first, edges.width)[:20] if c not in edges.named_like(_WEIGHT)]
        values = {c: edges.columns[c][:100_000].unique() for c in columns}
        ends = [c for c in columns if np.mean(positions(ids, values[c]) >= 0) > 0.9]
        if len(ends) == 2:
            return ends
        worded = sorted({*ends} & {*edges.named_like(_EDGE_WORD)} - {*edges.named_like(_ROW_ID)})
        if len(worded) == 2:
            return worded
        sizes = [len(values[column]) for column in ends]
        is_small = len(ends) > 2 and 4 * sizes[0] < min(sizes[1:3])
        is_numbering = not edges.names and len(edges.lines) > 9 and edges.is_row_index(0)
        if is_small or (len(ends) == 3 and is_numbering):
            problem = f"{edges.title(ends[0])} may hold no endpoints (if it does, name it instead)"
            edges.guess(problem, f"--edge-columns {edges.as_option(*ends[1:3])}")
    if misplaced := sorted({*named} - {first, first + 1}):
        problem = f"{edges.title(*misplaced)} may hold endpoints, though not first or second"
        edges.ask(problem, f"--edge-columns {edges.as_option(first, first + 1)}")
    return [first, first + 1]


def _read_parts(edges: Table, nodes: Table | None, chosen: Choices) -> Parts:
    ids, parts = None, Parts()
    if nodes is not None:
        ids, parts = read_nodes(nodes, edges, chosen)
    elif chosen.trained is not None:  # They help to tell the header and the endpoints.
        ids = as_texts(chosen.trained.node_ids)
    edges.settle_header(_has_header(edges, nodes, ids, chosen), "--edge-header")
    ends = _endpoints(edges, ids, chosen)
    edges.notes.append("endpoints in {} and {}".format(*map(edges.title, ends)))
    endpoints = [edges.columns[column] for column in ends]
    for column, cells in zip(ends, endpoints, strict=True):
        edges.refuse(pc.equal(cells, ""), column, "is empty; an edge needs two endpoints")
    if nodes is None or ids is None:
        ids = _own_ids(edges, endpoints, ids, chosen)
    found = list(threaded_map(partial(positions, ids), endpoints))
    weight_column = _weight_column(edges, ends, chosen)
    weights = None if weight_column is None else _weights(edges, weight_column, chosen)
    absent_nodes = chosen.absent_nodes or chosen.earlier.absent_nodes
    lost = np.minimum(*found) < 0
    if nodes is not None and lost.any():
        absent = as_ints(joined(endpoints).filter(np.concatenate(found) < 0).unique()).unique()
        count = f"{len(absent):,} such ids, in {lost.sum():,} of {len(lost):,} edges"
        edges.notes.append(f"--absent-nodes {absent_nodes}: {count}")
        if absent_nodes is None:
            column = ends[0] if found[0][lost.argmax()] < 0 else ends[1]
            way_out, absent_nodes = _way_out(ids, absent, found)
            flag = absent_nodes and f"--absent-nodes {absent_nodes}"
            edges.refuse(lost, column, f"is not a node of {nodes.path}; {way_out} ({count})", flag)
        if absent_nodes == "add":
            ids = pa.concat_arrays([ids, absent])
            found = [positions(ids, cells) for cells in endpoints]
            _add_blank_nodes(parts, len(absent))
        else:
            found, weights = [f[~lost] for f in found], None if weights is None else weights[~lost]
    if not ((found[0] != found[1]) & (True if weights is None else weights != 0)).any():
        raise edges.error("no edge is left: every row is a self loop, has weight 0 or was dropped")
    parts["node_ids"] = ids.to_numpy(zero_copy_only=False)
    parts["adjacency"] = edge_entries(found[0], found[1], weights, len(ids))
    parts["reading"] = replace(
        parts.get("reading", Reading()),
        endpoints=tuple(map(edges.place, ends)),
        weight=None if weight_column is None else edges.place(weight_column),
        absent_nodes=absent_nodes,
    )
    return parts


def _own_ids(
    edges: Table, endpoints: list[pa.ChunkedArray], known: pa.Array | None, chosen: Choices
) -> pa.Array:
    """The nodes of an edge list alone. Those that a model knows come first, in its order."""
    ids = as_ints(joined(endpoints).unique()).unique()
    if known is None:
        return ids
    rows = positions(known, ids)
    if (rows < 0).any() and chosen.earlier.absent_nodes == "drop" and chosen.absent_nodes != "add":
        problem = f"{np.sum(rows < 0):,} nodes are new, and may be those that training dropped"
        edges.ask(f"{problem} (--node-table drops them again)", "--absent-nodes add")
    return ids.take(np.argsort(np.where(rows < 0, len(known), rows), kind="stable"))


def _way_out(ids: pa.Array, absent: pa.Array, found: list[np.ndarray]) -> tuple[str, str | None]:
    """Advice, and the choice for absent nodes that follows it.

    There is none where the files disagree, as when one counts from 0 and one from 1.
    """
    known_ends = np.sum(np.greater_equal(found, 0), axis=0)
    if np.mean(known_ends == 1) > _BIPARTITE:
        kinds = "the edges join listed nodes to unlisted ones, as in a graph of users and items"
        return f"{kinds}, so add those without labels", "add"
    unmatched = {("0",): str(len(ids)), (str(len(ids)),): "0"}.get(tuple(absent[:2].to_pylist()))
    node = -1 if unmatched is None else pc.index(ids, unmatched).as_py()
    if (known_ends < 2).all() or (node >= 0 and not np.isin(node, found)):
        examples = ", ".join(map(brief, ids[:3].to_pylist()))
        way_out = f"number and spell the ids alike in both, or {ADD_IDS}"
        return f"its ids are {examples} and so on; {way_out}", None
    return "add it there, or say add in place of drop to keep it unlabelled", "drop"


def _add_blank_nodes(parts: Parts, count: int) -> None:
    if "labels" in parts:
        parts["labels"] = np.pad(parts["labels"], (0, count), constant_values=UNLABELLED)
    if "features" in parts:
        parts["features"] = np.pad(parts["features"], ((0, count), (0, 0)))
    parts["masks"] = {part: np.pad(m, (0, count)) for part, m in parts.get("masks", {}).items()}


def _weight_column(edges: Table, ends: list[int], chosen: Choices) -> int | None:
    likely = edges.find([chosen.earlier.weight]) if chosen.earlier.weight else []
    if chosen.weight_column is not None:
        likely = [] if chosen.weight_column == "none" else [edges.column(chosen.weight_column)]
    elif not likely and (chosen.trained is None or chosen.trained.weighted is not False):
        likely = _likely_weights(edges, [c for c in range(edges.width) if c not in ends], chosen)
    if {*likely} & {*ends}:
        raise edges.error(f"{edges.title(*likely)} cannot hold both endpoints and weights")
    edges.notes += [f"weights in {edges.title(column)}" for column in likely]
    edges.note_unused([*ends, *likely])
    return likely[0] if likely else None


def _likely_weights(edges: Table, others: list[int], chosen: Choices) -> list[int]:
    """One column or none. Where that is a toss-up, it asks."""
    likely = [column for column in edges.named_like(_WEIGHT) if column in others]
    is_sure = len(likely) == 1
    if not likely:
        spare = [*edges.named_like(_ROW_ID), *([0] if edges.is_row_index(0) else [])]
        likely = [c for c in others if c not in spare and any(map(is_number, edges.sample(c)))]
        is_sure = not edges.names and len(others) == 1
    if is_sure or not likely:
        return likely
    problem = f"cannot tell whether {edges.title(likely[0])} holds weights"
    if chosen.trained is None:
        edges.ask(f"{problem}; if so, name it with --weight-column", _NO_WEIGHTS)
        return []
    # Weights that training had and predicting lacks would spoil the answers, so none is no advice.
    if chosen.trained.weighted:
        raise edges.error(f"{problem}; the model needs them, so name them with --weight-column")
    raise edges.error(f"{problem}; give --weight-column the value that it had in training")


def _weights(edges: Table, column: int, chosen: Choices) -> np.ndarray | None:
    weights = edges.numbers([column])[:, 0]
    flag = _NO_WEIGHTS if chosen.trained is None else None
    is_wrong = edges.refuse(np.isnan(weights), column, "is not a number, as a weight must be", flag)
    if is_wrong or edges.refuse(weights < 0, column, "is a negative weight", flag):
        return None
    if zeros := np.sum(weights == 0):
        edges.notes.append(f"{zeros} rows of weight 0 are not edges")
    is_a_guess = chosen.weight_column is None and chosen.trained is None
    if is_a_guess and not edges.names and weights.min() > _UNIX_TIMES:
        problem = f"{edges.title(column)} may hold times; if not, name it with --weight-column"
        edges.ask(problem, _NO_WEIGHTS)
    return weights
