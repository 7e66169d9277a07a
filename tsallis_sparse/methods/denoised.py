"""The GCN on a few principal components of the propagated features: too few to memorize with."""

from dataclasses import replace

import numpy as np

from tsallis_sparse.data.dataset import Dataset
from tsallis_sparse.engine.trainer import Fit, Trainer
from tsallis_sparse.methods import method
from tsallis_sparse.methods.features.embedding import learn_embedding
from tsallis_sparse.methods.features.propagated import Transformed, learn_propagation


@method(q=0.3, whole_graph=True)
def denoised(trainer: Trainer, data: Dataset, columns_a_class: int = 2) -> Fit:
    embedding, z = learn_embedding(trainer.graph, data.features, data.has_features)
    pagerank = learn_propagation("PageRank", trainer.graph, z)[0]
    columns = columns_a_class * data.num_classes
    pagerank = replace(pagerank, rotation=np.ascontiguousarray(pagerank.rotation[:, :columns]))
    fit = trainer.train(data.train_mask, data.labels, features=pagerank.apply(trainer.graph, z))
    assert fit.predictor is not None
    return Fit(fit.probabilities, Transformed(embedding, Transformed(pagerank, fit.predictor)))
