"""What a method leaves behind: something that predicts on a graph, and can be saved.

A predictor is a frozen dataclass of arrays, JSON values, other saved dataclasses, and tuples of
these. Its tag and its fields' names are part of the format of `model.npz`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from tsallis_sparse.data.dataset import Features
from tsallis_sparse.data.features import in_units
from tsallis_sparse.ops.normalized import Normalized

Class = TypeVar("Class", bound=type)
SAVED: dict[str, type] = {}


class Inputs(NamedTuple):
    graph: Normalized
    features: Features  # In the training graph's columns, also where they are its nodes' one-hots.
    known: np.ndarray  # Each node's row in the training graph, or -1 for a new node.


class Predictor(Protocol):
    def probabilities(self, inputs: Inputs) -> np.ndarray:
        """[nodes, K] in float32."""


def saved_as(tag: str) -> Callable[[Class], Class]:
    def register(kind: Any) -> Any:
        SAVED[tag] = kind
        return kind

    return register


@saved_as("average")
@dataclass(frozen=True)
class Average:
    members: tuple[Predictor, ...]

    def probabilities(self, inputs: Inputs) -> np.ndarray:
        return np.mean([member.probabilities(inputs) for member in self.members], axis=0)


@saved_as("standardized")
@dataclass(frozen=True)
class Standardized:
    centre: np.ndarray
    unit: np.ndarray
    inner: Predictor

    def probabilities(self, inputs: Inputs) -> np.ndarray:
        features = in_units(inputs.features, self.centre, self.unit)
        return self.inner.probabilities(inputs._replace(features=features))


@saved_as("answers")
@dataclass(frozen=True)
class Answers:
    """For a method that gives only probabilities, and so says nothing of other nodes."""

    by_node: np.ndarray

    def probabilities(self, inputs: Inputs) -> np.ndarray:
        if new := np.sum(inputs.known < 0):
            raise ValueError(
                f"this model's method kept only its answers, and {new:,} nodes are new to it; "
                "train it again on this graph"
            )
        return self.by_node[inputs.known]
