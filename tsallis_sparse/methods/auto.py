"""Fits many cheap models to views of the graph, and mixes those that held-out labels favour."""

import numpy as np

from tsallis_sparse.data.dataset import Dataset
from tsallis_sparse.gcn.trainer import Fit, Trainer
from tsallis_sparse.methods import method
from tsallis_sparse.streams import Stream, random_stream
from tsallis_sparse.views.embedding import learn_embedding
from tsallis_sparse.views.folds import describe_folds, draw_folds
from tsallis_sparse.views.pool import Pool


@method(whole_graph=True)
def auto(
    trainer: Trainer, data: Dataset, relabelling: tuple[int, ...] = (3, 10), self_training: int = 3
) -> Fit:
    """The defaults are rounds, chosen on seeds that no reported result uses; see docs/auto.md."""
    random = random_stream(trainer.settings.seed, Stream.VALIDATION, 1)
    folds = draw_folds(data, random)
    embedding, z = learn_embedding(trainer.graph, data.features, data.has_features)
    pool = Pool(trainer.graph, z, data.labels, data.num_classes, folds, random)
    del z
    masks = (np.bincount(fold.train, minlength=data.num_nodes) > 0 for fold in folds)
    pool.add_gcn(trainer.train(mask, data.labels) for mask in masks)
    pool.learn_given()
    pool.learn_relabelled(relabelling)
    for _ in range(self_training):
        pool.self_train()
    chose = f"{pool.describe()}; by {describe_folds(folds)}"
    return trainer.apply(pool.predictor(embedding), chose=chose)
