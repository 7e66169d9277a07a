"""A step's loss and gradients from SciPy in float64, with no saving and no autodiff."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import expit, softmax

from bench.rivals.problem import Problem


def reference_step(problem: Problem) -> dict[str, Any]:
    """For preset `sbm`."""
    data = problem.data
    w1, w2, q_raw = (problem.weights()[name].astype(np.float64) for name in ("w1", "w2", "q_raw"))
    looped = data.adjacency.astype(np.float64) + sp.eye_array(data.num_nodes)
    scale = sp.diags_array(looped.sum(axis=1) ** -0.5)
    a_hat = scale @ looped @ scale
    inputs = a_hat @ problem.dense_features
    hidden = np.maximum(inputs @ w1, 0)
    probabilities = softmax(a_hat @ (hidden @ w2), axis=1)
    is_label = np.eye(data.num_classes)[data.labels]
    p, share = (probabilities * is_label).sum(axis=1), data.train_mask / data.train_mask.sum()
    exponent = 0.7 - expit(q_raw)
    losses = (1 - p**exponent) / exponent
    z_gradient = a_hat @ ((share * p**exponent)[:, None] * (probabilities - is_label))
    q_gradient = share @ (losses + p**exponent * np.log(p)) / exponent
    return {
        "loss": share @ losses,
        "w1": inputs.T @ (z_gradient @ w2.T * (hidden > 0)),
        "w2": hidden.T @ z_gradient,
        "q_raw": q_gradient * expit(q_raw) * expit(-q_raw),
    }
