"""The active passive loss NCE + RCE (Ma et al. 2020), with the paper's weights for CIFAR-10.

Normalized cross entropy is the label's log probability over the sum of every class's. Reverse
cross entropy is -A (1 - p), where A stands for log 0.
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
from tsallis_sparse.methods.sce import LOG_ZERO, NOISYGL_STEPS, matched_decay

ALPHA, BETA = 1.0, 1.0


@row_wise
def active_passive(logits: jax.Array, labels: jax.Array) -> jax.Array:
    log_p = label_log_probability(logits, labels)
    total = jnp.minimum(jax.nn.log_softmax(logits).sum(axis=-1), -1e-30)  # It is 0 for one class.
    return ALPHA * log_p / total + BETA * LOG_ZERO * jnp.expm1(log_p)


@one_stage(q=1.0, takes_q=False, own_loss=True, noisygl_steps=NOISYGL_STEPS, revision=1)
def apl(trainer: Trainer, data: Dataset) -> Stage:
    classes = max(data.num_classes, 2)
    decay = matched_decay(trainer, (ALPHA / math.log(classes) - BETA * LOG_ZERO) / classes)
    settings = {"loss": active_passive, "weight_decay": decay}
    return Stage(data.train_mask, data.labels, settings=settings)
