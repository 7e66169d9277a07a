"""The GCN on a few principal components of the propagated features: too few to memorize with."""

from dataclasses import replace
from functools import partial

import numpy as np

from tsallis_sparse.data.dataset import Dataset, has_validation
from tsallis_sparse.engine.trainer import Fit, Trainer
from tsallis_sparse.methods import method
from tsallis_sparse.methods.adaptive_q import adaptive_q
from tsallis_sparse.methods.features.embedding import learn_embedding
from tsallis_sparse.methods.features.propagated import Transformed, learn_propagation


@method(takes_q=True, whole_graph=True, revision=1)
def denoised(trainer: Trainer, data: Dataset, columns_a_class: int = 2) -> Fit:
    """Validation labels set q, as in `adaptive-q`. Without any it is 0.3, unless one is given."""
    embedding, z = learn_embedding(trainer.graph, data.features, data.has_features)
    pagerank = learn_propagation("PageRank", trainer.graph, z)[0]
    columns = columns_a_class * data.num_classes
    pagerank = replace(pagerank, rotation=np.ascontiguousarray(pagerank.rotation[:, :columns]))
    features, settings = pagerank.apply(trainer.graph, z), trainer.settings
    train = partial(trainer.train, data.train_mask, data.labels, features=features)
    if settings.q is None and settings.loss is None and has_validation(data):
        fit = train(q=adaptive_q.q, adapt_q_on=data.val_mask)
    else:
        fit = train(q=0.3 if settings.q is None else settings.q)
    assert fit.predictor is not None
    return Fit(fit.probabilities, Transformed(embedding, Transformed(pagerank, fit.predictor)))
