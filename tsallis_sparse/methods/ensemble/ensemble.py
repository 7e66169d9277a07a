"""Candidate models, each fitted once a fold, and the mixture that held-out labels choose."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from tsallis_sparse._util import memory
from tsallis_sparse.data.normalized import Normalized
from tsallis_sparse.engine.predictors import Fit, Predictor
from tsallis_sparse.methods.ensemble import calibration
from tsallis_sparse.methods.ensemble.folds import Fold, clearly_beats
from tsallis_sparse.methods.ensemble.linear import Linear, as_targets, fit_discriminant, fit_ridge
from tsallis_sparse.methods.ensemble.predictors import Mixture, Sharpened, Softmax
from tsallis_sparse.methods.ensemble.stacking import stack
from tsallis_sparse.methods.features.embedding import RANK, Embedding
from tsallis_sparse.methods.features.propagated import (
    KINDS,
    Propagation,
    Transformed,
    learn_propagation,
)

GCN = "GCN"
_GCN_PRIOR = 1 / 3  # Until held-out labels say otherwise, the usual model has a large say.
_MOST_FITTED = 20_000  # Labels; more add little to a linear model of RANK columns.
_PSEUDO_LABELS = 5_000  # Nodes that self-training labels, or 100 a class if that is more.
_LEADERS = 5  # The candidates whose mean scores the transitions are estimated from.
_HELD_ARRAYS = 250  # Of held-out scores: one a candidate, and temporaries.

TrainingSet = tuple[np.ndarray, np.ndarray]  # Nodes, and their [nodes, K] targets.
Scorer = Callable[[int, np.ndarray], np.ndarray]  # The scores of a fold's model, for some nodes.


class Candidate(NamedTuple):
    source: str  # A kind of propagation, or GCN.
    stage: str
    columns: int
    scores: Scorer
    last: Linear | Predictor  # The last fold's model.
    held_out: np.ndarray  # Scores, fold after fold.


class Member(NamedTuple):
    candidate: Candidate
    weight: float
    sharpness: float


class Ensemble:
    """It holds only the rows of a sample of the nodes, so its cost does not grow with the graph.

    Held-out labels set the mixture's weights and each candidate's sharpness, and nothing else.
    """

    def __init__(
        self,
        graph: Normalized,
        z: np.ndarray,
        labels: np.ndarray,
        classes: int,
        folds: list[Fold],
        random: np.random.RandomState,
    ) -> None:
        self._labels, self._classes = labels, classes
        self._folds = [Fold(train[:_MOST_FITTED], held_out) for train, held_out in folds]
        shuffled = random.permutation(graph.nodes)
        self._pseudo_labelled = shuffled[: max(_PSEUDO_LABELS, 100 * classes)]
        self._sample = np.unique(np.concatenate([self._pseudo_labelled, *chain(*self._folds)]))
        self.held_out = np.concatenate([fold.held_out for fold in folds])
        floats = _HELD_ARRAYS * (len(self.held_out) + RANK) + 8 * len(folds) * len(self._sample)
        memory.require(f"choosing among models of {classes:,} classes", 4 * classes * floats)
        self._propagations: dict[str, Propagation] = {}
        self._features: dict[str, np.ndarray] = {}
        for kind in KINDS:
            self._propagations[kind], rows = learn_propagation(kind, graph, z)
            self._features[kind] = rows[self._sample]
        self._candidates: list[Candidate] = []
        self._chosen: list[Member] = []

    def add_gcn(self, fits: Iterable[Fit]) -> None:
        """One for each fold."""
        scores = []
        for fit in fits:
            scores.append(calibration.log_of(fit.probabilities[self._sample]))
        assert fit.predictor is not None
        self._add(GCN, "given", 0, lambda fold, at: scores[fold][self._rows(at)], fit.predictor)

    def learn_given(self) -> None:
        targets = (as_targets(self._labels[train], self._classes) for train, _ in self._folds)
        self._fit_linear("given", [(f.train, t) for f, t in zip(self._folds, targets, strict=True)])
        self._choose()

    def learn_relabelled(self, rounds: Sequence[int]) -> None:
        """From the training labels as the best linear model so far corrects them."""
        linear = (each for each in self._candidates if each.source != GCN)
        weights = {id(candidate): weight for candidate, weight, _ in self._chosen}
        best = max(linear, key=lambda candidate: weights.get(id(candidate), 0))
        rows = self._features[best.source][:, : best.columns]

        def corrected(nodes: np.ndarray, count: int) -> TrainingSet:
            own = rows[self._rows(nodes)], self._labels[nodes]
            return nodes, calibration.relabelled(*own, self._classes, count)

        for count in rounds:
            self._fit_linear("relabelled", [corrected(train, count) for train, _ in self._folds])
        self._choose()

    def self_train(self) -> None:
        """Learn from the mixture's guesses."""
        self._fit_linear("self-trained", [self._guesses(fold) for fold in range(len(self._folds))])
        self._choose()

    def fall_back(self) -> None:
        """To the GCN alone, where it holds most of the weight or does better than the mixture."""
        labels, mixed = self._labels[self.held_out], self.held_out_guesses()
        for candidate, weight, sharpness in self._chosen:
            if candidate.source == GCN:
                own = candidate.held_out.argmax(axis=1)
                leads = weight > 0.5 and not clearly_beats(mixed, own, labels)
                if leads or clearly_beats(own, mixed, labels):
                    self._chosen = [Member(candidate, 1.0, sharpness)]

    def held_out_probabilities(self) -> np.ndarray:
        return np.concatenate([self._mixed(i, fold.held_out) for i, fold in enumerate(self._folds)])

    def held_out_guesses(self) -> np.ndarray:
        return self.held_out_probabilities().argmax(axis=1)

    def predictor(self, embedding: Embedding) -> Predictor:
        """The mixture, arranged so that the embedding and each propagation are worked out once."""
        networks: list[tuple[float, Predictor]] = []
        heads: dict[str, list[tuple[float, Predictor]]] = {}
        for candidate, weight, sharpness in self._chosen:
            if isinstance(model := candidate.last, Linear):
                head = Softmax(sharpness * model.weights, sharpness * model.intercept)
                heads.setdefault(candidate.source, []).append((weight, head))
            else:
                networks.append((weight, Sharpened(sharpness, model)))
        propagated = [_through(self._propagations[kind], parts) for kind, parts in heads.items()]
        return _mixture(networks + ([_through(embedding, propagated)] if propagated else []))

    def describe(self) -> str:
        sources: Counter[str] = Counter()
        stages: Counter[str] = Counter()
        for candidate, weight, _ in self._chosen:
            sources[candidate.source] += round(1000 * weight)
            stages[candidate.stage] += round(1000 * weight)
        models, labels = (
            ", ".join(f"{name} {share / 1000:.0%}" for name, share in c.most_common() if share > 5)
            for c in (sources, stages)
        )
        return f"{models}; on labels {labels}"

    def _rows(self, nodes: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._sample, nodes)

    def _add(
        self, source: str, stage: str, columns: int, scores: Scorer, last: Linear | Predictor
    ) -> None:
        held_out = np.concatenate([scores(i, f.held_out) for i, f in enumerate(self._folds)])
        self._candidates.append(Candidate(source, stage, columns, scores, last, held_out))

    def _fit_linear(self, stage: str, training_sets: list[TrainingSet]) -> None:
        """Adds a ridge and a discriminant for each propagation, at each of three widths."""
        for kind, features in self._features.items():
            inputs = [(features[self._rows(nodes)], targets) for nodes, targets in training_sets]
            widths = {min(width, features.shape[1]) for width in (2 * self._classes, 32, RANK)}
            for columns in sorted(widths):
                for fit in (lambda x, y: fit_ridge(x, y, self._classes), fit_discriminant):
                    models = [fit(rows[:, :columns], targets) for rows, targets in inputs]
                    self._add(kind, stage, columns, self._scorer(features, models), models[-1])

    def _scorer(self, features: np.ndarray, models: list[Linear]) -> Scorer:
        leading = features[:, : len(models[0].weights)]
        return lambda fold, nodes: models[fold].scores(leading[self._rows(nodes)])

    def _choose(self) -> None:
        candidates, labels = self._candidates, self._labels[self.held_out]
        ranked = sorted(candidates, key=lambda c: -np.sum(c.held_out.argmax(axis=1) == labels))
        leaders = [
            each.held_out / calibration.spread_of(each.held_out) for each in ranked[:_LEADERS]
        ]
        transitions = calibration.fit_transitions(np.mean(leaders, axis=0), labels)
        sharpened = [calibration.sharpen(each.held_out, labels, transitions) for each in candidates]
        is_gcn = np.array([each.source == GCN for each in candidates])
        prior = np.where(is_gcn, _GCN_PRIOR, (1 - _GCN_PRIOR) / np.sum(~is_gcn))
        weights = stack(np.array([likelihoods for _, likelihoods in sharpened]), prior)
        self._chosen = [
            Member(candidates[i], float(weights[i]), sharpened[i][0])
            for i in np.flatnonzero(weights)
        ]

    def _mixed(self, fold: int, nodes: np.ndarray) -> np.ndarray:
        parts = (
            w * calibration.softmax(s * each.scores(fold, nodes)) for each, w, s in self._chosen
        )
        return np.asarray(sum(parts))

    def _guesses(self, fold: int) -> TrainingSet:
        """All of them: keeping only the surest did no better."""
        guesses = self._mixed(fold, self._pseudo_labelled).argmax(axis=1)
        return self._pseudo_labelled, as_targets(guesses, self._classes)


def _mixture(parts: list[tuple[float, Predictor]]) -> Mixture:
    return Mixture(tuple(weight for weight, _ in parts), tuple(member for _, member in parts))


def _through(
    transform: Embedding | Propagation, parts: list[tuple[float, Predictor]]
) -> tuple[float, Predictor]:
    return sum(weight for weight, _ in parts), Transformed(transform, _mixture(parts))
