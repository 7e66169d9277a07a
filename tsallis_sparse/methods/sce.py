"""Symmetric cross entropy (Wang et al. 2019): α CE + β RCE.

The reverse term swaps the label and the prediction, and takes log 0 to be A. It comes to
-A (1 - p), for the label's probability p. The constants are the paper's for CIFAR-10.
"""

import jax
import jax.numpy as jnp

from tsallis_sparse.data.dataset import Dataset
from tsallis_sparse.gcn.trainer import Fit, Trainer
from tsallis_sparse.losses import label_log_probability
from tsallis_sparse.methods import method

ALPHA, BETA, LOG_ZERO = 0.1, 1.0, -4.0


def symmetric_cross_entropy(logits: jax.Array, labels: jax.Array) -> jax.Array:
    log_p = label_log_probability(logits, labels)
    return -ALPHA * log_p + BETA * LOG_ZERO * jnp.expm1(log_p)


@method(q=1.0, takes_q=False, own_loss=True)
def sce(trainer: Trainer, data: Dataset) -> Fit:
    return trainer.train(data.train_mask, data.labels, loss=symmetric_cross_entropy)
