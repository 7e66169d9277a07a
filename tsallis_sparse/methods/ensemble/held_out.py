"""Scores for every node's class, from models that never saw that node's label."""

from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np

from tsallis_sparse._util import memory
from tsallis_sparse.data.dataset import UNLABELLED, Dataset, Features
from tsallis_sparse.data.normalized import Normalized
from tsallis_sparse.methods.ensemble.folds import cross_validation
from tsallis_sparse.methods.ensemble.linear import fit_ridge, left_out_scores
from tsallis_sparse.methods.features.embedding import RANK, learn_embedding
from tsallis_sparse.methods.features.propagated import KINDS, learn_propagation

COUNT = 2 * len(KINDS) + 4
COARSE = "PageRank, few components"  # The predictor least able to learn a labeller's habits.
_FOLDS = 10
NamedScores = Iterator[tuple[str, np.ndarray]]  # Names, and [nodes, K] scores.


def held_out_scores(
    data: Dataset, progress: Callable[[int, int], None] | None
) -> tuple[list[str], np.ndarray]:
    """The predictors' names, and [predictors, nodes, K] scores with a common spread."""
    nodes, classes, width = data.num_nodes, data.num_classes, min(data.features.shape[1], RANK)
    floats = nodes * ((COUNT + 16) * classes + 10 * width) + 24 * classes**2
    memory.require(f"an audit of {nodes:,} nodes in {classes:,} classes", 4 * floats)
    graph = Normalized(data.adjacency)
    scores = np.empty((COUNT, nodes, classes), np.float32)
    names: list[str] = []
    for name, said in chain(
        by_features(graph, data.features, data.has_features, data.labels, classes),
        by_neighbours(graph, data.labels, classes),
    ):
        said = said - said.mean(axis=1, keepdims=True)
        scores[len(names)] = said / max(said.std(), 1e-6)
        names.append(name)
        if progress is not None:
            progress(len(names), COUNT)
    return names, scores[: len(names)]


def by_features(
    graph: Normalized, features: Features, has_features: bool, labels: np.ndarray, classes: int
) -> NamedScores:
    """Ridge regressions on propagated features, each label left out exactly."""
    labelled = labels != UNLABELLED
    _, embedded = learn_embedding(graph, features, has_features)
    for kind in KINDS:
        _, rows = learn_propagation(kind, graph, embedded)
        for size, width in (("few", 2 * classes), ("all", RANK)):
            if size == "few" or rows.shape[1] > 2 * classes:
                seen = rows[labelled, :width]
                scores = fit_ridge(seen, labels[labelled], classes).scores(rows)
                scores[labelled] = left_out_scores(seen, labels[labelled], classes)
                yield f"{kind}, {size} components", scores


def by_neighbours(graph: Normalized, labels: np.ndarray, classes: int) -> NamedScores:
    """The labels one and two steps away, never counting the walk that returns."""
    steps = graph.explicit(range(graph.nodes))
    steps.setdiag(0)
    returning = steps.power(2).sum(axis=1)[:, None]

    def around(votes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        near = steps @ votes
        return near, np.maximum(steps @ near - returning * votes, 0)

    votes = (labels[:, None] == np.arange(classes)).astype(np.float32)
    yield from zip(("labels 1 step away", "labels 2 steps away"), around(votes), strict=True)
    yield "count of neighbours' labels", np.log(steps.sign() @ votes + 0.5)

    # Where unlike nodes link, what a neighbour's label means must be learned, and so in folds.
    shuffled = np.random.RandomState(0).permutation(graph.nodes)
    learned = np.zeros_like(votes)
    for train, held_out in cross_validation(shuffled, _FOLDS, graph.nodes):
        others = votes.copy()
        others[held_out] = 0
        shares = [near / (near.sum(axis=1, keepdims=True) + 0.1) for near in around(others)]
        rows = np.hstack(shares)
        seen = train[labels[train] != UNLABELLED]
        learned[held_out] = fit_ridge(rows[seen], labels[seen], classes).scores(rows[held_out])
    yield "what neighbours' labels mean", learned
