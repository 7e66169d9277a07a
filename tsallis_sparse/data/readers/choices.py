"""What the user, or a saved model, says about a graph's files."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from tsallis_sparse._util.checks import check_name, flag
from tsallis_sparse.data.reading import Reading

Column = str | int
OF_THE_EDGE_LIST = ("edge_columns", "weight_column", "edge_header")


@dataclass(frozen=True)
class Trained:
    """What a model expects of the graph that it is to predict on. It needs no labels."""

    reading: Reading
    num_features: int
    node_ids: np.ndarray
    weighted: bool | None  # A model of format 1 does not know.


@dataclass(frozen=True)
class Choices:
    """The reading flags; see docs/reference/files.md."""

    edge_columns: Sequence[Column] | None = None
    weight_column: Column | None = None
    id_column: Column | None = None
    label_column: Column | None = None
    feature_columns: Sequence[Column] | None = None
    split_column: Column | None = None
    edge_header: bool | None = None
    node_header: bool | None = None
    absent_nodes: str | None = None
    marks: Sequence[str] = ()  # `unlabelled`, as text.
    kept: Sequence[str] = ()  # `keep_classes`, as text.
    trained: Trained | None = None

    @staticmethod
    def of(options: Mapping[str, Any], trained: Trained | None = None) -> "Choices":
        """Checked. None stands for an option's default."""
        if unknown := [name for name in options if name not in _OPTIONS]:
            raise TypeError(f"load has no option {unknown[0]!r}; it has {', '.join(_OPTIONS)}")
        given = {name: value for name, value in options.items() if value is not None}
        marks, kept = (_texts(given.pop(name, ())) for name in _OF_LABELS)
        for name, value in given.items():
            if name.endswith("header"):
                given[name] = flag(name, value)
            elif name.endswith("columns") and isinstance(value, Column):
                given[name] = [] if value == "none" else str(value).split(",")
            elif name.endswith("columns"):
                given[name] = list(value)
            elif name == "absent_nodes":
                check_name("choice for absent nodes", value, ("drop", "add"))
        return Choices(**given, marks=marks, kept=kept, trained=trained)

    @property
    def for_tables(self) -> list[str]:
        """The options that were given, and that only tables have a use for."""
        return [name for name in _FOR_TABLES if getattr(self, name) is not None]

    @property
    def labels_in(self) -> Column | None:
        """The column that was named for the labels, unless there are none to read."""
        return None if self.label_column == "none" or self.trained else self.label_column

    @property
    def earlier(self) -> Reading:
        """How the training graph was read."""
        return Reading() if self.trained is None else self.trained.reading


_OF_LABELS = "unlabelled", "keep_classes"
_FOR_TABLES = [f.name for f in fields(Choices) if f.name not in ("marks", "kept", "trained")]
_OPTIONS = [*_FOR_TABLES, *_OF_LABELS]


def _texts(values: Any) -> list[str]:
    """In Python they may be one value, or numbers."""
    return [str(value).strip() for value in ([values] if np.isscalar(values) else values)]


def any_by_name(*choices: Column | None) -> bool:
    return any(c and not re.fullmatch(r"none|\d+(-\d+)?", str(c).strip()) for c in choices)
