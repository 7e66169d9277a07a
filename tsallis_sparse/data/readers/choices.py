"""What the user, or a saved model, says about a graph's files."""

import re
from collections.abc import Sequence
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
    """The reading flags; see docs/files.md."""

    edge_columns: Sequence[Column] | None = None
    weight_column: Column | None = None
    id_column: Column | None = None
    label_column: Column | None = None
    feature_columns: Sequence[Column] | None = None
    split_column: Column | None = None
    edge_header: bool | None = None
    node_header: bool | None = None
    absent_nodes: str | None = None
    unlabelled: Any = None
    trained: Trained | None = None

    @staticmethod
    def of(options: dict[str, Any], trained: Trained | None = None) -> "Choices":
        """Checked. None stands for an option's default."""
        if unknown := [name for name in options if name not in _OPTIONS]:
            raise TypeError(f"load has no option {unknown[0]!r}; it has {', '.join(_OPTIONS)}")
        given = {name: value for name, value in options.items() if value is not None}
        for name, value in given.items():
            if name.endswith("header"):
                given[name] = flag(name, value)
            elif name.endswith("columns") and isinstance(value, Column):
                given[name] = [] if value == "none" else str(value).split(",")
            elif name.endswith("columns"):
                given[name] = list(value)
            elif name == "absent_nodes":
                check_name("choice for absent nodes", value, ("drop", "add"))
        return Choices(**given, trained=trained)

    @property
    def for_tables(self) -> list[str]:
        """The options that were given, and that only tables have a use for."""
        return [n for n in _OPTIONS if n != "unlabelled" and getattr(self, n) is not None]

    @property
    def marks(self) -> list[str]:
        """`unlabelled`, which in Python may be a single mark, or numbers."""
        if self.unlabelled is None:
            return []
        given = [self.unlabelled] if np.isscalar(self.unlabelled) else self.unlabelled
        return [str(mark).strip() for mark in given]

    @property
    def earlier(self) -> Reading:
        """How the training graph was read."""
        return Reading() if self.trained is None else self.trained.reading


_OPTIONS = [field.name for field in fields(Choices) if field.name != "trained"]


def any_by_name(*choices: Column | None) -> bool:
    return any(c and not re.fullmatch(r"none|\d+(-\d+)?", str(c).strip()) for c in choices)
