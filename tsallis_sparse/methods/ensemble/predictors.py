"""The ensemble's predictors: a linear model, a temperature, a mixture and a product."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tsallis_sparse.engine.predictors import Inputs, Predictor, Sizes, check_all, expect, saved_as
from tsallis_sparse.methods.ensemble.calibration import log_of, softmax
from tsallis_sparse.methods.ensemble.linear import Linear


@saved_as("softmax")
@dataclass(frozen=True)
class Softmax(Linear):
    """Of a linear function of the leading features."""

    def probabilities(self, inputs: Inputs) -> np.ndarray:
        return softmax(self.scores(inputs.features))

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


@saved_as("product")
@dataclass(frozen=True)
class Product:
    """Of its members' probabilities, each to a power."""

    powers: np.ndarray
    bias: np.ndarray
    members: tuple[Predictor, ...]

    def probabilities(self, inputs: Inputs) -> np.ndarray:
        answers = (member.probabilities(inputs) for member in self.members)
        return product_of(self.powers, self.bias, answers)

    def check(self, sizes: Sizes) -> None:
        expect(self.powers, len(self.members))
        expect(self.bias, sizes.classes)
        check_all(self.members, sizes)


def product_of(powers: np.ndarray, bias: np.ndarray, answers: Iterable[np.ndarray]) -> np.ndarray:
    return softmax(bias + sum(w * log_of(each) for w, each in zip(powers, answers, strict=True)))
