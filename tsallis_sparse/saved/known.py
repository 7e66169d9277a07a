"""Answers that a model holds for some nodes of its training graph."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from tsallis_sparse.data.dataset import Dataset
from tsallis_sparse.saved.predictors import Inputs, Predictor, Sizes, expect, saved_as

if TYPE_CHECKING:
    from tsallis_sparse.engine.fit import Fit


@saved_as("known")
@dataclass(frozen=True)
class Known:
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


def with_verified_answers(fit: "Fit", data: Dataset) -> "Fit":
    """Whatever the method, a verified node is answered with its verified class."""
    if data.checks is None:
        return fit
    nodes, probabilities = data.checks.nodes, fit.probabilities.copy()
    probabilities[nodes] = data.checks.classes[:, None] == np.arange(data.num_classes)
    predictor = fit.predictor and Known(nodes, probabilities[nodes], fit.predictor)
    return fit._replace(probabilities=probabilities, predictor=predictor)
