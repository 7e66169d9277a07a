"""Symmetric cross entropy (Wang et al. 2019): α CE + β RCE.

The reverse term swaps the label and the prediction, and takes log 0 to be A. It comes to
-A (1 - p), for the label's probability p. α and β are the paper's for CIFAR-10. A is that of
the authors' code, which clips the one-hot label at 1e-4.
"""

import math

import jax
import jax.numpy as jnp

from tsallis_sparse.data.dataset import Dataset
from tsallis_sparse.engine.build import Stage
from tsallis_sparse.engine.own_loss import row_wise
from tsallis_sparse.engine.trainer import Trainer
from tsallis_sparse.losses import label_log_probability
from tsallis_sparse.methods import one_stage

ALPHA, BETA, LOG_ZERO = 0.1, 1.0, math.log(1e-4)
NOISYGL_STEPS = 500


def matched_decay(trainer: Trainer, pull: float) -> float:
    """The weight decay that holds a loss back no more than the run's does cross-entropy.

    `pull` is the loss's gradient over cross-entropy's, at a uniform prediction. That of the reverse
    term is -A / K, so with many classes the run's own decay would swamp it.
    """
    return trainer.settings.weight_decay * min(pull, 1)


@row_wise
def symmetric_cross_entropy(logits: jax.Array, labels: jax.Array) -> jax.Array:
    log_p = label_log_probability(logits, labels)
    return -ALPHA * log_p + BETA * LOG_ZERO * jnp.expm1(log_p)


@one_stage(q=1.0, takes_q=False, own_loss=True, noisygl_steps=NOISYGL_STEPS, revision=1)
def sce(trainer: Trainer, data: Dataset) -> Stage:
    decay = matched_decay(trainer, ALPHA - BETA * LOG_ZERO / data.num_classes)
    settings = {"loss": symmetric_cross_entropy, "weight_decay": decay}
    return Stage(data.train_mask, data.labels, settings=settings)
