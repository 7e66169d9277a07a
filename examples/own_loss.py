"""Sweeps a loss of one's own beside cross-entropy and adaptive-q, over three weight decays.

Then `tsallis-sparse report runs/own-loss --tune weight-decay` compares each at its best.
"""

import jax
import jax.numpy as jnp

import tsallis_sparse as ts


def brier(logits, labels):
    """The squared error of the probabilities, one value for each training node."""
    targets = jax.nn.one_hot(labels, logits.shape[-1])
    return jnp.sum((jax.nn.softmax(logits) - targets) ** 2, axis=-1)


grid = {"eta": 0.4, "val_share": 0.2, "weight_decay": [0, 5e-4, 5e-3], "seeds": 5}
records = ts.sweep("runs/own-loss", method=["shannon", "adaptive-q"], **grid)
records += ts.sweep("runs/own-loss", method="shannon", loss=brier, **grid)
print(len(records), "runs in runs/own-loss")
