"""Which nodes this process holds, and how it learns of the others'. Alone, it holds them all."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike


class ProcessGroup(Protocol):
    """Every process must make the same calls. Their arrays may differ in length alone."""

    index: int
    count: int

    def gather(self, own: np.ndarray) -> list[np.ndarray]:
        """Each process's array."""

    def gather_at_first(self, own: np.ndarray) -> list[np.ndarray]:
        """Each process's array for process 0, and nothing for the others."""

    def exchange(self, outgoing: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Sends an array to each process, and returns the one from each."""


class Alone:
    index, count = 0, 1

    def gather(self, own: np.ndarray) -> list[np.ndarray]:
        return [own]

    gather_at_first = gather

    def exchange(self, outgoing: Sequence[np.ndarray]) -> list[np.ndarray]:
        return list(outgoing)


@dataclass(frozen=True)
class Partition:
    nodes: int  # Of the whole graph.
    processes: ProcessGroup = Alone()  # noqa: RUF009

    @property
    def is_whole(self) -> bool:
        return self.processes.count == 1

    @property
    def rows(self) -> range:
        return span_of(self.processes.index, self.processes.count, self.nodes)

    def stacked(self, own: ArrayLike) -> np.ndarray:
        """Each process's value, along a new first axis."""
        return np.concatenate(self.processes.gather(np.asarray(own)[None]))

    def total(self, own: ArrayLike) -> np.ndarray:
        return np.asarray(own) if self.is_whole else self.stacked(own).sum(axis=0)

    def count(self, mask: np.ndarray | None) -> int:
        """Of the true values in every process's mask."""
        return 0 if mask is None else int(self.total(np.count_nonzero(mask)))

    def before(self, count: int) -> int:
        """The sum of the earlier processes' counts."""
        return int(self.stacked(count)[: self.processes.index].sum())

    def joined(self, own: np.ndarray) -> np.ndarray:
        return own if self.is_whole else np.concatenate(self.processes.gather(own))

    def rows_at(self, own: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """The rows of any nodes, from an array of which each process holds its own."""
        count = self.processes.count
        starts = [span_of(i, count, self.nodes).start for i in range(1, count)]
        owners = np.searchsorted(np.array(starts, nodes.dtype), nodes, "right").astype(np.uint16)
        order = np.argsort(owners, kind="stable")
        asked = np.split(nodes[order], np.bincount(owners, minlength=count).cumsum()[:-1])
        answers = [
            own.take(each - self.rows.start, axis=0) for each in self.processes.exchange(asked)
        ]
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        return np.concatenate(self.processes.exchange(answers)).take(places, axis=0)


def span_of(index: int, count: int, nodes: int) -> range:
    """The nodes of one of so many processes or shards."""
    return range(nodes * index // count, nodes * (index + 1) // count)
