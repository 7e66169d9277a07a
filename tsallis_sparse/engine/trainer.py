"""What a method is written against: it trains the run's architecture on one graph."""

from collections.abc import Callable
from operator import itemgetter
from typing import TypeVar

import jax
import numpy as np
from numpy.typing import ArrayLike

from tsallis_sparse._util import memory
from tsallis_sparse._util.arrays import PyTree
from tsallis_sparse.data.dataset import Features
from tsallis_sparse.engine.build import Setup, Stage, build_step
from tsallis_sparse.engine.checkpoint import Checkpoint
from tsallis_sparse.engine.comparing import held_out_hits, paired_lead
from tsallis_sparse.engine.inference import Placement
from tsallis_sparse.engine.loop import Loop, Progress, Snapshot
from tsallis_sparse.engine.network import Leaves, Network
from tsallis_sparse.engine.predictors import Average, Fit, Inputs, Predictor
from tsallis_sparse.settings import Settings

Found = TypeVar("Found")


class Trainer:
    """What `fit` hands to a method, with a Dataset that holds no test label and no clean one.

    `fit` makes it. Only `train` and these attributes are public.

    Attributes:
        settings: The run's, such as `settings.seed`.
        graph: Â on the host. For [nodes, width] arrays, `graph.propagate(x)` is Â x, and
            `graph.smooth(p, rounds, weight)` repeats S <- weight Â S + (1 - weight) p.

    >>> def twice(trainer: ts.Trainer, data: ts.Dataset) -> ts.Fit:
    ...     first = trainer.train(data.train_mask, data.labels, q=0.3)
    ...     return trainer.train(np.ones(data.num_nodes, bool), first.probabilities.argmax(axis=1))
    >>> len(ts.fit(ts.sbm(600), twice, steps=10).loss_history)
    20
    """

    def __init__(
        self, setup: Setup, progress: Progress | None = None, checkpoint: Checkpoint | None = None
    ) -> None:
        self.setup, self.settings, self.graph = setup, setup.settings, setup.graph
        self._loop = Loop(setup, progress, checkpoint)
        self.log, self._placement = self._loop.log, Placement(setup.backend, setup.shards.devices)

    def train(
        self,
        mask: ArrayLike,
        labels: ArrayLike,
        *,
        features: Features | None = None,
        models: int = 1,
        adapt_q_on: ArrayLike | None = None,
        **settings: object,
    ) -> Fit:
        """Train a fresh model on `labels[mask]`, and predict every node.

        Args:
            mask: [nodes] booleans.
            labels: [nodes] integers, each a class wherever the mask is set.
            features: [nodes, width], in place of the graph's own.
            models: How many to train side by side, from different weights. Their `loss` gets
                logits of [models, rows, K], and their predictions are averaged.
            adapt_q_on: [nodes] booleans, for labels outside `mask`. They then set q as in
                `adaptive-q`, from the stage's own, and the loss is balanced.
            settings: Replace the run's own for this stage, as in `q=0.3` or `loss=mine`.

        Returns:
            The [nodes, K] probabilities, and what a saved model needs to give them again.
        """
        return self.run(Stage(mask, labels, features, models, adapt_q_on, settings))

    def run(self, stage: Stage) -> Fit:
        """`train`, for a stage that is given as data."""
        built = build_step(self.setup, stage)
        (last, best), settings, features = self._loop.run(built), built.settings, built.features
        del built  # Its operands would add to the peak of predicting.
        self.setup.release_memory()
        data = self.setup.data
        inputs = self._inputs(features, np.empty(0, np.int32))  # No ids.
        widths = settings.widths(features.shape[1], data.num_classes)

        def hits(snapshot: Snapshot) -> np.ndarray:
            predictor = _predictor(snapshot.weights, settings, widths, stage.models)
            return held_out_hits(predictor.probabilities(inputs), data.labels, data.val_mask)

        kept = best or last
        if settings.keep_margin and kept.step != last.step:
            lead = paired_lead(hits(kept), hits(last), self.setup.partition)
            kept = kept if lead > settings.keep_margin else last
        self.log.best_step, self.log.kept_q = None if best is None else kept.step, kept.q
        predictor = _predictor(kept.weights, settings, widths, stage.models)
        return Fit(predictor.probabilities(inputs), predictor, portable=stage.features is None)

    def apply(self, predictor: Predictor, **details: object) -> Fit:
        """The answer that `predictor` will give again once it is saved and opened."""
        known = np.arange(self.setup.data.num_nodes, dtype=np.int32)
        inputs = self._inputs(self.setup.data.features, known)
        return Fit(predictor.probabilities(inputs), predictor, details)

    def if_it_fits(self, name: str, attempt: Callable[[], Found]) -> Found | None:
        """None where the memory is too small. A resumed run keeps the answer that it had."""
        checkpoint = self._loop.checkpoint
        fitted = None if checkpoint is None else checkpoint.choice(name)
        if fitted is False:
            return None
        try:
            if checkpoint is not None:
                checkpoint.choose(name, True)
            return attempt()
        except memory.TooLargeError:
            if fitted:
                raise
            if checkpoint is not None:
                checkpoint.choose(name, False)
            return None

    def _inputs(self, features: Features, known: np.ndarray) -> Inputs:
        return Inputs(self.graph, features, known, self._placement, self.setup.bound)


def _predictor(weights: PyTree, settings: Settings, widths: list[int], models: int) -> Predictor:
    if models > 1:
        members = (jax.tree.map(itemgetter(i), weights) for i in range(models))
        return Average(tuple(_predictor(member, settings, widths, 1) for member in members))
    if settings.is_fused:
        return Network.of(weights, settings)
    return Leaves.of(weights, settings, widths)
