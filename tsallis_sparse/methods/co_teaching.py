"""Co-teaching (Han et al. 2018): each of two models learns from the labels the other finds easiest.

The share of labels left out grows from 0 to the forget rate. The paper sets that to the true noise
rate, which nobody knows in practice, so here it is a constant. The two predictions are averaged.
"""

from functools import partial

import jax
import jax.numpy as jnp

from tsallis_sparse.data.dataset import Dataset
from tsallis_sparse.engine.build import Stage
from tsallis_sparse.engine.trainer import Trainer
from tsallis_sparse.losses import label_log_probability
from tsallis_sparse.methods import one_stage

FORGET_RATE = 0.3
RAMP = 10 / 200  # Of the steps, as the paper's 10 epochs of 200.


def exchanged(ramp: float, logits: jax.Array, labels: jax.Array, step: jax.Array) -> jax.Array:
    losses = -label_log_probability(logits, labels)  # [2, rows]
    forgotten = FORGET_RATE * jnp.minimum(step.astype(losses.dtype) / ramp, 1)
    kept = jnp.ceil(len(labels) * (1 - forgotten)).astype(step.dtype)
    easiest = losses <= jax.lax.stop_gradient(jnp.sort(losses)[:, kept - 1, None])
    return jnp.where(easiest[::-1], losses, 0) / easiest[::-1].mean(axis=1, keepdims=True)


@one_stage(q=1.0, takes_q=False, own_loss=True)
def co_teaching(trainer: Trainer, data: Dataset) -> Stage:
    loss = partial(exchanged, max(1, RAMP * trainer.settings.steps))
    return Stage(data.train_mask, data.labels, models=2, settings={"loss": loss})
