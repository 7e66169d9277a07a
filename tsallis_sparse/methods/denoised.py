"""The GCN on a few principal components of the propagated features: too few to memorize with."""

from dataclasses import replace

import numpy as np

from tsallis_sparse.data.dataset import Dataset, has_validation
from tsallis_sparse.engine.build import Stage
from tsallis_sparse.engine.predictors import Fit
from tsallis_sparse.engine.trainer import Trainer
from tsallis_sparse.methods import method
from tsallis_sparse.methods.adaptive_q import adaptive_q
from tsallis_sparse.methods.features.embedding import Embedding, learn_embedding
from tsallis_sparse.methods.features.propagated import Propagation, Transformed, learn_propagation

COLUMNS_A_CLASS = 2


def _stage(trainer: Trainer, data: Dataset) -> tuple[Stage, Embedding, Propagation]:
    """With the two steps that make its features."""
    embedding, z = learn_embedding(trainer.graph, data.features, data.has_features)
    pagerank = learn_propagation("PageRank", trainer.graph, z)[0]
    columns = COLUMNS_A_CLASS * data.num_classes
    pagerank = replace(pagerank, rotation=np.ascontiguousarray(pagerank.rotation[:, :columns]))
    features, q = pagerank.apply(trainer.graph, z), trainer.settings.q
    stage = Stage(data.train_mask, data.labels, features)
    if q is None and trainer.settings.loss is None and has_validation(data):
        stage, q = stage._replace(adapt_q_on=data.val_mask), adaptive_q.q
    return stage._replace(settings={"q": 0.3 if q is None else q}), embedding, pagerank


@method(first_stage=lambda *given: _stage(*given)[0], takes_q=True, whole_graph=True, revision=1)
def denoised(trainer: Trainer, data: Dataset) -> Fit:
    """Validation labels set q, as in `adaptive-q`. Without any it is 0.3, unless one is given."""
    stage, embedding, pagerank = _stage(trainer, data)
    fit = trainer.run(stage)
    assert fit.predictor is not None
    return Fit(fit.probabilities, Transformed(embedding, Transformed(pagerank, fit.predictor)))
