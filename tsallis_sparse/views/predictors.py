"""The predictors that read views. Each changes the features, or combines others' answers."""

from dataclasses import dataclass

import numpy as np

from tsallis_sparse.predictors import Inputs, Predictor, Sizes, check_all, expect, saved_as
from tsallis_sparse.views.embedding import Embedding
from tsallis_sparse.views.noise import log_of, softmax
from tsallis_sparse.views.propagated import View


@saved_as("transformed")
@dataclass(frozen=True)
class Transformed:
    transform: Embedding | View
    inner: Predictor

    def probabilities(self, inputs: Inputs) -> np.ndarray:
        features = self.transform.apply(inputs.graph, inputs.features)
        return self.inner.probabilities(inputs._replace(features=features))

    def check(self, sizes: Sizes) -> None:
        self.inner.check(sizes._replace(features=self.transform.checked_width(sizes.features)))


@saved_as("softmax")
@dataclass(frozen=True)
class Softmax:
    """Of a linear function of the leading features."""

    weights: np.ndarray
    intercept: np.ndarray

    def probabilities(self, inputs: Inputs) -> np.ndarray:
        return softmax(inputs.features[:, : len(self.weights)] @ self.weights + self.intercept)

    def check(self, sizes: Sizes) -> None:
        expect(self.weights, min(len(self.weights), sizes.features), sizes.classes)
        expect(self.intercept, sizes.classes)


@saved_as("sharpened")
@dataclass(frozen=True)
class Sharpened:
    power: float
    inner: Predictor

    def probabilities(self, inputs: Inputs) -> np.ndarray:
        return softmax(self.power * log_of(self.inner.probabilities(inputs)))

    def check(self, sizes: Sizes) -> None:
        expect(np.array(self.power), above=0)
        self.inner.check(sizes)


@saved_as("mixture")
@dataclass(frozen=True)
class Mixture:
    weights: tuple[float, ...]
    members: tuple[Predictor, ...]

    def probabilities(self, inputs: Inputs) -> np.ndarray:
        shares = (weight / sum(self.weights) for weight in self.weights)
        parts = zip(shares, self.members, strict=True)
        return np.asarray(sum(share * member.probabilities(inputs) for share, member in parts))

    def check(self, sizes: Sizes) -> None:
        expect(np.array(self.weights), len(self.members), above=0)
        check_all(self.members, sizes)
