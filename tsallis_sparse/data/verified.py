"""Labels that somebody has checked."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from tsallis_sparse.data.dataset import UNLABELLED

File = str | PathLike[str]
Verified = File | Sequence[File] | Mapping[Any, Any]  # Files, or classes by the nodes' ids.
DESIGN = "draw", "stratum", "stratum_size"  # The columns of `to_check.csv` that the estimate needs.


class Checks(NamedTuple):
    """The rows of `to_check.csv`, one a node. The design is 0 in a row that was never drawn."""

    nodes: np.ndarray
    given: np.ndarray  # The label that was checked, or -1 where the table does not say.
    classes: np.ndarray  # The verified class, or -1 in a row that is not filled in.
    draw: np.ndarray  # Its turn within its stratum, from 1.
    stratum: np.ndarray  # From 1, the most suspect labels.
    stratum_size: np.ndarray
    chosen: np.ndarray  # Whether the user picked the node, even if a draw hit it later.

    @staticmethod
    def picked(nodes: np.ndarray, classes: np.ndarray) -> "Checks":
        given, zeros = np.full(len(nodes), UNLABELLED), np.zeros(len(nodes), int)
        return Checks(nodes, given, classes, zeros, zeros, zeros, chosen=zeros == 0)

    @staticmethod
    def joined(parts: Sequence["Checks"]) -> "Checks":
        return Checks(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def filled(self) -> np.ndarray:
        return self.classes != UNLABELLED

    def rows(self, which: np.ndarray) -> "Checks":
        return Checks(*(column[which] for column in self))

    def or_given(self, labels: np.ndarray) -> "Checks":
        """With these [nodes] labels where the table names none."""
        unsaid = self.given == UNLABELLED
        return self._replace(given=np.where(unsaid, labels[self.nodes], self.given))

    def labels_before(self, labels: np.ndarray) -> np.ndarray:
        """The [nodes] labels as they were when they were checked."""
        before = labels.copy()
        before[self.nodes] = self.given
        return before
