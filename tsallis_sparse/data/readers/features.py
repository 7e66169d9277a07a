"""A node table's columns as features: numbers with their gaps filled, and text as one-hots."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tsallis_sparse._util.memory import require
from tsallis_sparse.data.readers.grid import Table
from tsallis_sparse.data.readers.words import BOOLEANS, MISSING, brief, matches
from tsallis_sparse.data.reading import Encoding

MAX_CATEGORIES = 300  # Every country fits.
_ALWAYS_FEW = 20  # More categories than this must have two rows each, on average.
_MANY_GAPS = 0.2
_PACKED = r"\[.*\d.*\]|([-+.\de]+[,; ]+){4,}[-+.\de]+"


def default_columns(nodes: Table, columns: list[int]) -> list[int]:
    """Without those that hold words, or nothing. A stray word among numbers is for the user."""
    kept = [column for column in columns if _holds_numbers(nodes, column)]
    if left := sorted({*columns} - {*kept}):
        problem = f"no features are made of {nodes.title(*left)}, for want of numbers"
        way_out = "--feature-columns settles it"
        if few := [column for column in left if _categories(nodes, column)]:
            way_out += f": name {nodes.as_option(*sorted(kept + few))} to one-hot encode the text"
        nodes.warnings.append(f"{problem}; {way_out}")
    return kept


def read_features(
    nodes: Table, columns: list[int], earlier: list[Encoding] | None
) -> tuple[np.ndarray, list[Encoding]]:
    """[rows, features], and each column's encoding. A model brings its `earlier` ones."""
    given = earlier or [_encoding(nodes, column) for column in columns]
    numeric = [i for i, encoding in enumerate(given) if encoding.categories is None]
    starts = np.cumsum([0, *(len(encoding.feature_names) for encoding in given)]).tolist()
    require(f"reading {starts[-1]:,} features", 8 * len(nodes.lines) * starts[-1])
    features = np.empty((len(nodes.lines), starts[-1]), np.float32)
    fills: dict[int, float] = {}
    if numeric:
        numbers = _numbers(nodes, [columns[i] for i in numeric], columns)
        stored = np.array([given[i].fill for i in numeric], float)  # None turns NaN.
        filled, used = _filled(nodes, [columns[i] for i in numeric], numbers, stored)
        features[:, [starts[i] for i in numeric]] = filled
        fills = dict(zip(numeric, used.tolist(), strict=True))
    for i, column in enumerate(columns):
        if (categories := given[i].categories) is not None:
            features[:, starts[i] : starts[i + 1]] = _one_hot(nodes, column, categories)
    places = map(nodes.place, columns)
    return features, [Encoding(p, fills.get(i), given[i].categories) for i, p in enumerate(places)]


def _holds_numbers(nodes: Table, column: int) -> bool:
    cells = {cell.lower() for cell in nodes.sample(column)[:20]} - MISSING
    worded = [cell for cell in cells - BOOLEANS if re.search(r"(?<![\d.])[^\W\d]", cell)]
    return 2 * len(worded) <= len(cells) > 0


def _categories(nodes: Table, column: int) -> tuple[str, ...]:
    """None at all, unless they are few. Only an empty cell is a gap, since NA is also Namibia."""
    values = nodes.values(column)
    if len(values) > min(MAX_CATEGORIES, max(_ALWAYS_FEW, len(nodes.lines) / 2)):
        return ()
    texts = sorted(values.to_pylist())
    return () if {text.lower() for text in texts} <= MISSING else tuple(texts)


def _encoding(nodes: Table, column: int) -> Encoding:
    if _holds_numbers(nodes, column):
        return Encoding(nodes.place(column))
    if categories := _categories(nodes, column):
        return Encoding(nodes.place(column), categories=categories)
    if (count := len(nodes.columns[column].unique())) > _ALWAYS_FEW:
        raise nodes.error(
            f"{nodes.title(column)} has {count:,} different texts in {len(nodes.lines):,} rows, "
            f"too many to one-hot encode (at most {MAX_CATEGORIES}, and half the rows); "
            "group them, or leave the column out of --feature-columns"
        )
    return Encoding(nodes.place(column))


def _numbers(nodes: Table, columns: list[int], all_features: list[int]) -> np.ndarray:
    """With NaN for a gap. Any other cell that is no number is refused."""
    values, marks = nodes.numbers(columns), pa.array(sorted(MISSING), pa.large_string())
    strays = {}
    for i in np.flatnonzero(np.isnan(values).any(axis=0)):
        if nodes.separator == "spaces":  # No flag would help: the row's cells have moved left.
            short = 'is missing; between spaces, write an empty cell as ""'
            nodes.refuse(pc.equal(nodes.columns[-1], ""), nodes.width - 1, short)
        is_gap = np.asarray(pc.is_in(pc.utf8_lower(nodes.columns[columns[i]]), marks))
        if (wrong := np.isnan(values[:, i]) & ~is_gap).any():
            strays[columns[i]] = wrong
    if strays:
        column, wrong = next(iter(strays.items()))
        problem = "is not a number (mend it or empty it, to keep the column)"
        if matches(_PACKED, nodes.sample(column)[0]):
            problem = "packs many numbers (to keep them, give each a column: pandas' str.split can)"
        if len(strays) > 1:
            problem += f", and {len(strays) - 1:,} more columns have such cells"
        others = nodes.as_option(*(c for c in all_features if c not in strays))
        nodes.refuse(wrong, column, problem, f"--feature-columns {others}")
    return values


def _filled(
    nodes: Table, columns: list[int], values: np.ndarray, stored: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The values without gaps, and each column's fill: the stored one, or else its median."""
    gaps = np.isnan(values)
    usual = pd.DataFrame(values, copy=False).median().to_numpy()
    # Beside nothing but ones, a gap is a box that was not ticked.
    are_ticks = ((values == 1) | gaps).all(axis=0) & gaps.any(axis=0) & (usual == 1)
    fills = np.where(np.isnan(stored), np.where(are_ticks, 0, usual), stored)
    if (are_ticks := are_ticks & (fills == 0)).any():
        ticked = nodes.title(*np.compress(are_ticks, columns))
        nodes.notes.append(f"the gaps among the ones of {ticked} filled with 0")
        values, gaps = np.where(gaps & are_ticks, 0, values), gaps & ~are_ticks
    if nodes.questions or not gaps.any():
        return values, fills
    if np.isnan(fills).any():
        empty = nodes.title(columns[np.isnan(fills).argmax()])
        raise nodes.error(f"{empty} holds no number; leave it out of --feature-columns")
    shares = dict(zip(columns, gaps.mean(axis=0), strict=True))
    where = nodes.title(*(column for column in columns if shares[column]))
    source = "the column's median" if np.isnan(stored).all() else "the median in training"
    first = nodes.lines[gaps.any(axis=1).argmax()]
    nodes.notes.append(f"{gaps.sum():,} gaps in {where} filled with {source}, from line {first}")
    if sparse := [column for column in columns if shares[column] > _MANY_GAPS]:
        nodes.warnings.append(
            f"up to {max(shares.values()):.0%} of {nodes.title(*sparse)} is gaps, filled with "
            f"{source}; if a gap means 0, write 0"
        )
    if len(columns) > 1 and (bare := gaps.all(axis=1)).any():
        nodes.warnings.append(
            f"{bare.sum():,} rows have no number at all, such as line {nodes.lines[bare.argmax()]}"
            "; delete any that is no node"
        )
    return np.where(gaps, fills, values), fills


def _one_hot(nodes: Table, column: int, categories: tuple[str, ...]) -> np.ndarray:
    cells = nodes.columns[column].to_pandas()
    is_known = cells.isin(categories)
    nodes.notes.append(f"{nodes.title(column)} one-hot encoded as {len(categories)} features")
    if len(unseen := cells[~is_known & (cells != "")]):
        nodes.warnings.append(
            f"{len(unseen):,} cells of {nodes.title(column)}, such as {brief(unseen.iloc[0])}, "
            "hold a value that training never saw, and count as empty; spell them as in training, "
            "or train again"
        )
    return pd.get_dummies(pd.Categorical(cells.where(is_known), categories)).to_numpy()
