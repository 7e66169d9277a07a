"""The GCN on a few principal components of the propagated features: too few to memorize with."""

from dataclasses import replace

import numpy as np

from tsallis_sparse.data.dataset import Dataset
from tsallis_sparse.gcn.trainer import Fit, Trainer
from tsallis_sparse.methods import method
from tsallis_sparse.views.embedding import learn_embedding
from tsallis_sparse.views.predictors import Transformed
from tsallis_sparse.views.propagated import learn_view


@method(q=0.3, whole_graph=True)
def denoised(trainer: Trainer, data: Dataset, columns_a_class: int = 2) -> Fit:
    embedding, z = learn_embedding(trainer.graph, data.features, data.has_features)
    view = learn_view("PageRank", trainer.graph, z)[0]
    columns = columns_a_class * data.num_classes
    view = replace(view, rotation=np.ascontiguousarray(view.rotation[:, :columns]))
    fit = trainer.train(data.train_mask, data.labels, features=view.apply(trainer.graph, z))
    assert fit.predictor is not None
    return Fit(fit.probabilities, Transformed(embedding, Transformed(view, fit.predictor)))
