"""Forward loss correction (Patrini et al. 2017).

A first model learns the noisy labels. Its prediction for a node that surely has class i is row i
of the transition matrix T. A second model then learns p such that p T explains the labels.
"""

from functools import partial

import jax
import numpy as np

from tsallis_sparse.data.dataset import Dataset
from tsallis_sparse.engine.own_loss import row_wise
from tsallis_sparse.engine.predictors import Fit
from tsallis_sparse.engine.trainer import Trainer
from tsallis_sparse.losses import label_log_probability
from tsallis_sparse.methods import method
from tsallis_sparse.methods.fixed_q import fixed_q


def anchored_transitions(probabilities: np.ndarray) -> np.ndarray:
    """From each class's surest node. A percentile would miss any class that is rarer than it."""
    return probabilities[probabilities.argmax(axis=0)]


def corrected(transitions: np.ndarray, logits: jax.Array, labels: jax.Array) -> jax.Array:
    noisy = jax.numpy.dot(jax.nn.softmax(logits), transitions, precision="float32")
    return -label_log_probability(jax.numpy.log(noisy + 1e-12), labels)


@method(first_stage=fixed_q.first_stage, q=1.0, takes_q=False, own_loss=True, stages=2, revision=1)
def forward(trainer: Trainer, data: Dataset) -> Fit:
    first = trainer.train(data.train_mask, data.labels)
    surest = anchored_transitions(first.probabilities)  # Of this process's nodes.
    transitions = anchored_transitions(trainer.graph.partition.joined(surest))
    return trainer.train(
        data.train_mask, data.labels, loss=row_wise(partial(corrected, transitions))
    )
