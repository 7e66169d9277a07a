"""A growing pool of candidate models, each fitted once a fold, and the mixture chosen from it."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from tsallis_sparse import memory
from tsallis_sparse.gcn.trainer import Fit
from tsallis_sparse.ops.normalized import Normalized
from tsallis_sparse.predictors import Predictor
from tsallis_sparse.views import noise
from tsallis_sparse.views.embedding import RANK, Embedding
from tsallis_sparse.views.folds import Fold, clearly_beats
from tsallis_sparse.views.predictors import Mixture, Sharpened, Softmax, Transformed
from tsallis_sparse.views.propagated import View, learn_views
from tsallis_sparse.views.ridge import Ridge, as_targets, fit_discriminant, fit_ridge
from tsallis_sparse.views.stacking import stack

GCN = "GCN"
_GCN_PRIOR = 1 / 3  # Until held-out labels say otherwise, the usual model has a large say.
_MOST_FITTED = 20_000  # Labels; more add little to a linear model of RANK columns.
_PUPILS = 5_000  # Nodes that self-training labels, or 100 a class if that is more.
_LEADERS = 5  # The candidates whose mean scores the flips are estimated from.
_HELD_ARRAYS = 250  # Of held-out scores: one a candidate, and temporaries.

Lesson = tuple[np.ndarray, np.ndarray]  # Nodes, and their [nodes, K] targets.


class Candidate(NamedTuple):
    source: str  # A view's kind, or GCN.
    stage: str
    columns: int
    scores: Callable[[int, np.ndarray], np.ndarray]  # Of a fold's model, for some nodes.
    last: Ridge | Predictor  # The last fold's model.
    held_out: np.ndarray  # Scores, fold after fold.


class Pool:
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
        self._pupils = random.permutation(graph.nodes)[: max(_PUPILS, 100 * classes)]
        self._sample = np.unique(np.concatenate([self._pupils, *chain(*self._folds)]))
        self.held_out = np.concatenate([fold.held_out for fold in folds])
        floats = _HELD_ARRAYS * (len(self.held_out) + RANK) + 8 * len(folds) * len(self._sample)
        memory.require(f"choosing among models of {classes:,} classes", 4 * classes * floats)
        self._views = {v.kind: (v, rows[self._sample]) for v, rows in learn_views(graph, z)}
        self._candidates: list[Candidate] = []
        self._chosen: list[tuple[Candidate, float, float]] = []  # With a weight and a sharpness.

    def add_gcn(self, fits: Iterable[Fit]) -> None:
        """One for each fold."""
        scores = []
        for fit in fits:
            scores.append(noise.log_of(fit.probabilities[self._sample]))
        assert fit.predictor is not None
        self._add(GCN, "given", 0, lambda fold, at: scores[fold][self._rows(at)], fit.predictor)

    def learn_given(self) -> None:
        targets = (as_targets(self._labels[train], self._classes) for train, _ in self._folds)
        self._teach("given", [(f.train, t) for f, t in zip(self._folds, targets, strict=True)])
        self._choose()

    def learn_relabelled(self, rounds: Sequence[int]) -> None:
        """From the training labels as the best linear model so far corrects them."""
        linear = (each for each in self._candidates if each.source != GCN)
        weights = {id(candidate): weight for candidate, weight, _ in self._chosen}
        best = max(linear, key=lambda candidate: weights.get(id(candidate), 0))
        rows = self._views[best.source][1][:, : best.columns]

        def lesson(nodes: np.ndarray, count: int) -> Lesson:
            own = rows[self._rows(nodes)], self._labels[nodes]
            return nodes, noise.relabelled(*own, self._classes, count)

        for count in rounds:
            self._teach("relabelled", [lesson(train, count) for train, _ in self._folds])
        self._choose()

    def self_train(self) -> None:
        """Learn from the mixture's guesses."""
        self._teach("self-trained", [self._guesses(fold) for fold in range(len(self._folds))])
        self._choose()

    def fall_back(self) -> None:
        """To the GCN alone, where it holds most of the weight or does better than the mixture."""
        labels, mixed = self._labels[self.held_out], self.held_out_guesses()
        for candidate, weight, sharpness in self._chosen:
            if candidate.source == GCN:
                own = candidate.held_out.argmax(axis=1)
                leads = weight > 0.5 and not clearly_beats(mixed, own, labels)
                if leads or clearly_beats(own, mixed, labels):
                    self._chosen = [(candidate, 1.0, sharpness)]

    def held_out_guesses(self) -> np.ndarray:
        mixed = (self._mixed(i, fold.held_out) for i, fold in enumerate(self._folds))
        return np.concatenate([probabilities.argmax(axis=1) for probabilities in mixed])

    def predictor(self, embedding: Embedding) -> Predictor:
        """The mixture, arranged so that the embedding and each view are worked out once."""
        networks: list[tuple[float, Predictor]] = []
        heads: dict[str, list[tuple[float, Predictor]]] = {}
        for candidate, weight, sharpness in self._chosen:
            if isinstance(model := candidate.last, Ridge):
                head = Softmax(sharpness * model.weights, sharpness * model.intercept)
                heads.setdefault(candidate.source, []).append((weight, head))
            else:
                networks.append((weight, Sharpened(sharpness, model)))
        views = [_through(self._views[kind][0], parts) for kind, parts in heads.items()]
        return _mixture(networks + ([_through(embedding, views)] if views else []))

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
        self,
        source: str,
        stage: str,
        columns: int,
        scores: Callable[[int, np.ndarray], np.ndarray],
        last: Ridge | Predictor,
    ) -> None:
        held_out = np.concatenate([scores(i, f.held_out) for i, f in enumerate(self._folds)])
        self._candidates.append(Candidate(source, stage, columns, scores, last, held_out))

    def _teach(self, stage: str, lessons: list[Lesson]) -> None:
        """Adds a ridge and a discriminant for each view, and each of three numbers of columns."""
        for kind, (_, view) in self._views.items():
            taught = [(view[self._rows(nodes)], targets) for nodes, targets in lessons]
            for columns in sorted({min(c, view.shape[1]) for c in (2 * self._classes, 32, RANK)}):
                for fit in (lambda x, y: fit_ridge(x, y, self._classes), fit_discriminant):
                    models = [fit(rows[:, :columns], targets) for rows, targets in taught]
                    self._add(kind, stage, columns, self._scorer(view, models), models[-1])

    def _scorer(
        self, view: np.ndarray, models: list[Ridge]
    ) -> Callable[[int, np.ndarray], np.ndarray]:
        leading = view[:, : len(models[0].weights)]
        return lambda fold, nodes: models[fold].scores(leading[self._rows(nodes)])

    def _choose(self) -> None:
        candidates, labels = self._candidates, self._labels[self.held_out]
        ranked = sorted(candidates, key=lambda c: -np.sum(c.held_out.argmax(axis=1) == labels))
        leaders = [each.held_out / noise.spread_of(each.held_out) for each in ranked[:_LEADERS]]
        flips = noise.fit_flips(np.mean(leaders, axis=0), labels)
        sharpened = [noise.sharpen(each.held_out, labels, flips) for each in candidates]
        is_gcn = np.array([each.source == GCN for each in candidates])
        prior = np.where(is_gcn, _GCN_PRIOR, (1 - _GCN_PRIOR) / np.sum(~is_gcn))
        weights = stack(np.array([likelihoods for _, likelihoods in sharpened]), prior)
        self._chosen = [
            (candidates[i], float(weights[i]), sharpened[i][0]) for i in np.flatnonzero(weights)
        ]

    def _mixed(self, fold: int, nodes: np.ndarray) -> np.ndarray:
        parts = (w * noise.softmax(s * each.scores(fold, nodes)) for each, w, s in self._chosen)
        return np.asarray(sum(parts))

    def _guesses(self, fold: int) -> Lesson:
        """All of them: keeping only the surest did no better."""
        guesses = self._mixed(fold, self._pupils).argmax(axis=1)
        return self._pupils, as_targets(guesses, self._classes)


def _mixture(parts: list[tuple[float, Predictor]]) -> Mixture:
    return Mixture(tuple(weight for weight, _ in parts), tuple(member for _, member in parts))


def _through(
    transform: Embedding | View, parts: list[tuple[float, Predictor]]
) -> tuple[float, Predictor]:
    return sum(weight for weight, _ in parts), Transformed(transform, _mixture(parts))
