"""A filled-in `to_check.csv`, or a plain table of ids and their verified classes."""

import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsallis_sparse._util.messages import some
from tsallis_sparse.data.dataset import UNLABELLED, Dataset
from tsallis_sparse.data.readers import words
from tsallis_sparse.data.readers.classes import find_classes
from tsallis_sparse.data.readers.grid import Cells, Table, as_texts, positions
from tsallis_sparse.data.readers.labels import ids_and_labels, known_classes, read_label_table
from tsallis_sparse.data.readers.tables import read_table
from tsallis_sparse.data.verified import DESIGN, Checks, Verified

_WAY_OUT = "give one, or leave the cell empty"
_GROUPED = r"[,.'\x{2019}\s\pZ](\d{3})\b"  # Thousands, as a spreadsheet may show a count.


def read_checks(data: Dataset, verified: Verified) -> Checks:
    ids, names = as_texts(data.node_ids), data.class_names
    if isinstance(verified, Mapping):
        source, checks = "verified", _from_mapping(verified, ids, names)
    else:
        files = [verified] if isinstance(verified, str | PathLike) else verified
        if not (isinstance(files, Sequence) and files):
            raise ValueError("verified must be a file, a list of files, or a dict of id and class")
        source = ", ".join(map(str, files))
        checks = Checks.joined([_read(Path(file), ids, names) for file in files])
    if not checks.filled.any():
        raise ValueError(
            f"{source}: no row is filled in; put each node's true class under verified, "
            "also where its label is right"
        )
    drawn = checks.rows(checks.stratum > 0)
    if len({*zip(drawn.stratum, drawn.stratum_size, strict=True)}) > len({*drawn.stratum}):
        raise ValueError(
            f"{source}: a stratum has two sizes, so the rows come from draws on different labels, "
            "or were edited; give one draw's rows, and the others as a table of id and label"
        )
    return _one_row_a_node(checks, data, source)


def _from_mapping(verified: Mapping[object, object], ids: pa.Array, names: Sequence[str]) -> Checks:
    keys, texts = list(map(str, verified)), list(map(str, verified.values()))
    nodes, classes = positions(ids, as_texts(keys)), find_classes({*texts}, names)
    if unknown := [keys[row] for row in np.flatnonzero(nodes < 0)]:
        raise ValueError(f"verified names nodes that the graph lacks: {some(unknown)}")
    if unknown := [text for text in texts if text not in classes]:
        raise ValueError(f"verified names classes that the graph lacks: {some(unknown)}")
    return Checks.picked(nodes, np.array([classes[text] for text in texts], int))


def _read(path: Path, ids: pa.Array, names: Sequence[str]) -> Checks:
    table = read_label_table(path, ids)
    node, label = (cells[:1] for cells in table.columns[:2])
    is_named = any(words.matches(words.ID, cell) for cell in table.row(0))
    is_row = positions(ids, node)[0] >= 0 or (
        not is_named and _find(as_texts(names), label)[0] >= 0
    )
    table.settle_header(not is_row, "")
    table.names = [name.replace(" ", "_") for name in table.names]
    id_column, verified, given = _roles(table)
    nodes = _find(ids, table.columns[id_column])
    table.refuse(nodes < 0, id_column, "is not a node of the graph")
    checks = Checks.picked(nodes, known_classes(table, verified, names, _WAY_OUT))
    if given is not None:
        checks = checks._replace(given=known_classes(table, given, names, _WAY_OUT))
    if all(map(table.named_like, DESIGN)):
        checks = _with_design(table, checks)
    elif any(map(table.named_like, DESIGN)):
        lacked = some([name for name in DESIGN if not table.named_like(name)])
        table.warnings.append(f"it lacks {lacked}, so its rows count as checks that you chose")
    table.notes.append(f"{checks.filled.sum():,} verified classes in {table.title(verified)}")
    table.report()
    return checks


def _roles(table: Table) -> tuple[int, int, int | None]:
    """The columns of the ids, of the verified classes, and of the labels that were checked."""
    ids, found = ids_and_labels(table, table.named_like("id"))
    labels, verified = table.named_like("label"), table.named_like("verified")
    if len(verified) == 1:
        return ids, verified[0], labels[0] if labels else None
    # The audit's own tables have a column `label` too, which nobody has checked.
    is_ours = table.named_like("|".join([*DESIGN, "suspicion", "predicted"]))
    if verified or is_ours or len(found) != 1:
        raise table.error("cannot tell which column holds the true classes; name just one verified")
    return ids, found[0], None


def _with_design(table: Table, checks: Checks) -> Checks:
    """Rows that the user has added are empty in these columns."""
    columns = [table.named_like(name)[0] for name in DESIGN]
    drawn = np.any([_filled(table, c) for c in columns], axis=0)
    problem, counts = "is not what the audit wrote there; undo the change", []
    for column in columns:
        digits = pc.replace_substring_regex(table.columns[column], _GROUPED, r"\1")
        values = replace(table, columns=[digits], names=[table.names[column]]).numbers([0])[:, 0]
        is_count = (values >= 1) & (values < 1e12) & (values == values.round())
        table.refuse(drawn & ~is_count, column, problem)
        counts.append(np.where(is_count, values, 0).astype(int))
    draw, stratum, size = counts
    table.refuse(draw > size, columns[0], problem)
    chosen = ~drawn
    for column in table.named_like("chosen"):
        chosen |= _filled(table, column)
    return checks._replace(draw=draw, stratum=stratum, stratum_size=size, chosen=chosen)


def _filled(table: Table, column: int) -> np.ndarray:
    """R saves an empty cell as NA."""
    cells = table.columns[column].to_pylist()
    return np.array([cell.lower() not in words.MISSING for cell in cells])


def _find(known: pa.Array, cells: Cells) -> np.ndarray:
    """Where each cell is in `known`, or -1. One that a spreadsheet has respelled is found too."""
    found = positions(known, cells).copy()
    texts = cells.to_pylist()
    if lost := [row for row in np.flatnonzero(found < 0) if texts[row]]:
        keys = list(map(_plain, known.to_pylist()))
        uses = Counter(keys)
        place = {key: at for at, key in enumerate(keys) if uses[key] == 1}
        bare = positions(known, as_texts([texts[row].removeprefix("'") for row in lost]))
        found[lost] = np.where(bare < 0, [place.get(_plain(texts[r]), -1) for r in lost], bare)
    return found


def _plain(text: str) -> str:
    """Without what a spreadsheet changes: our apostrophe, capitals, and a number's zeros."""
    text = unicodedata.normalize("NFC", text).removeprefix("'").strip().casefold()
    return text.lstrip("0") or "0" if text.isdecimal() else text


def _one_row_a_node(checks: Checks, data: Dataset, source: str) -> Checks:
    """A node may be in several rounds' files. Its drawn row stays, with its verified class."""
    done = checks.rows(checks.filled)
    classes = np.full(data.num_nodes, UNLABELLED)
    classes[done.nodes] = done.classes
    if len(torn := np.unique(done.nodes[classes[done.nodes] != done.classes])):
        ids = some(data.node_ids[torn].tolist())
        raise ValueError(f"{source}: different classes are given for {ids}; keep one for each node")
    checks = checks.rows(np.lexsort((~checks.filled, checks.stratum == 0)))
    checks = checks.rows(np.unique(checks.nodes, return_index=True)[1])
    answers = classes[checks.nodes]
    return checks._replace(classes=answers, chosen=checks.chosen | (answers != checks.classes))


def holds_work(path: Path) -> bool:
    """Whether replacing this `to_check.csv` could lose something that the user has entered."""
    try:
        table = read_table(path)
    except ValueError:
        return True
    header = table.row(0)
    if header != ["id", "label", "verified", *DESIGN, "chosen"]:
        return True
    return table.values(header.index("verified")).to_pylist() != ["verified"]
