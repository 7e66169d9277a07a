"""What a method leaves behind: something that predicts on a graph, and can be saved.

A predictor is a frozen dataclass of arrays, JSON values, other saved dataclasses, and tuples of
these. Its tag and its fields' names are part of the format of `model.npz`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, is_dataclass
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar

import numpy as np

from tsallis_sparse._util.arrays import Float, Int
from tsallis_sparse.data.dataset import Features
from tsallis_sparse.data.features import in_units
from tsallis_sparse.data.normalized import Normalized
from tsallis_sparse.engine.architecture import Bound
from tsallis_sparse.engine.inference import Placement

Class = TypeVar("Class", bound=type)
SAVED: dict[str, type] = {}


class Inputs(NamedTuple):
    graph: Normalized
    features: Features  # In the training graph's columns, also where they are its nodes' one-hots.
    known: Int[np.ndarray, " nodes"]  # Its row in the training graph, or -1 for a new node.
    placement: Placement | None = None  # Where it trained, if that was in this process.
    bound: Bound | None = None  # An architecture other than the GCN, with this graph.


class Sizes(NamedTuple):
    nodes: int  # Of the training graph.
    features: int
    classes: int


class Predictor(Protocol):
    def probabilities(self, inputs: Inputs) -> Float[np.ndarray, "nodes classes"]:
        """In float32."""

    def check(self, sizes: Sizes) -> None:
        """Raises ValueError unless its arrays fit these sizes, and one another."""


class Fit(NamedTuple):
    """What `Trainer.train` returns, and what a method may return.

    Attributes:
        probabilities: [nodes, K], for every node.
        predictor: What a saved model keeps. Without one it keeps only the probabilities.
        details: More fields for the result and the record, such as `estimated_noise`.
        portable: False if the predictor reads features that only its method can make.

    >>> def neighbours(trainer, data):
    ...     votes = (data.labels[:, None] == np.arange(data.num_classes)).astype(np.float32)
    ...     return ts.Fit(trainer.graph.smooth(votes, 5, 0.9), details={"rounds": 5})
    >>> ts.fit(ts.sbm(600), neighbours).details
    {'rounds': 5}
    """

    probabilities: Float[np.ndarray, "nodes classes"]
    predictor: Predictor | None = None
    details: Mapping[str, Any] = MappingProxyType({})
    portable: bool = True


def expect(array: np.ndarray, *shape: int, above: float = -np.inf, kinds: str = "f") -> None:
    if array.shape != shape or array.dtype.kind not in kinds:
        raise ValueError(f"an array of {array.dtype} has shape {array.shape}, where {shape} fits")
    if not np.all(np.isfinite(array) & (array > above)):
        raise ValueError(f"an array of shape {shape} holds a value that is out of range")


def check_all(members: tuple[Predictor, ...], sizes: Sizes) -> None:
    if not members:
        raise ValueError("an ensemble has no members")
    for member in members:
        member.check(sizes)


def reads_ids(part: object) -> bool:
    """Whether any part of a predictor holds something of each training node."""
    if isinstance(part, tuple):
        return any(map(reads_ids, part))
    if not is_dataclass(part):
        return False
    return getattr(part, "by_id", False) or reads_ids(tuple(vars(part).values()))


def saved_as(tag: str) -> Callable[[Class], Class]:
    def register(kind: Class) -> Class:
        SAVED[tag] = kind
        return kind

    return register


@saved_as("average")
@dataclass(frozen=True)
class Average:
    members: tuple[Predictor, ...]

    def probabilities(self, inputs: Inputs) -> np.ndarray:
        return np.mean([member.probabilities(inputs) for member in self.members], axis=0)

    def check(self, sizes: Sizes) -> None:
        check_all(self.members, sizes)


@saved_as("standardized")
@dataclass(frozen=True)
class Standardized:
    centre: np.ndarray
    unit: np.ndarray
    inner: Predictor

    def probabilities(self, inputs: Inputs) -> np.ndarray:
        features = in_units(inputs.features, self.centre, self.unit)
        return self.inner.probabilities(inputs._replace(features=features))

    def check(self, sizes: Sizes) -> None:
        expect(self.centre, sizes.features)
        expect(self.unit, sizes.features, above=0)
        self.inner.check(sizes)


@saved_as("answers")
@dataclass(frozen=True)
class Answers:
    """For a method that gives only probabilities, and so says nothing of other nodes."""

    by_node: Float[np.ndarray, "nodes classes"]
    by_id: ClassVar = True

    def probabilities(self, inputs: Inputs) -> np.ndarray:
        if new := np.sum(inputs.known < 0):
            raise ValueError(
                f"this model's method kept only its answers, and {new:,} nodes are new to it; "
                "train it again on this graph"
            )
        return self.by_node[inputs.known]

    def check(self, sizes: Sizes) -> None:
        expect(self.by_node, sizes.nodes, sizes.classes)


@saved_as("known")
@dataclass(frozen=True)
class Known:
    """Answers that a model holds for some nodes of its training graph."""

    nodes: np.ndarray  # Rows of the training graph, in rising order.
    answers: np.ndarray  # [those nodes, K]
    others: Predictor
    by_id: ClassVar = True

    def probabilities(self, inputs: Inputs) -> np.ndarray:
        probabilities = np.array(self.others.probabilities(inputs))
        held = np.isin(inputs.known, self.nodes)
        probabilities[held] = self.answers[np.searchsorted(self.nodes, inputs.known[held])]
        return probabilities

    def check(self, sizes: Sizes) -> None:
        expect(np.diff(self.nodes, prepend=-1), len(self.answers), above=0, kinds="i")
        expect(self.answers, len(self.nodes), sizes.classes)
        self.others.check(sizes)
