"""What the user says about a graph's files."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tsallis_sparse.checks import check_name

Column = str | int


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
    unlabelled: Any = ()
    model_width: int | None = None  # To predict: so many features, and labels are not needed.

    def __post_init__(self) -> None:
        if self.absent_nodes is not None:
            check_name("choice for absent nodes", self.absent_nodes, ("drop", "add"))

    @property
    def marks(self) -> list[str]:
        """`unlabelled`, which in Python may be a single mark, or numbers."""
        given = [self.unlabelled] if isinstance(self.unlabelled, str | int) else self.unlabelled
        return [str(mark).strip() for mark in given or ()]


def any_by_name(*choices: Column | None) -> bool:
    return any(c and not re.fullmatch(r"none|\d+(-\d+)?", str(c).strip()) for c in choices)
