"""A step's loss and gradients from SciPy in float64, with no saving and no autodiff."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import expit, softmax

from bench.rivals.problem import Problem


def reference_step(problem: Problem) -> dict[str, Any]:
    """For preset `sbm`."""
    data = problem.data
    weights = {name: value.astype(np.float64) for name, value in problem.weights().items()}
    q_raw = weights.pop("q_raw")
    looped = data.adjacency.astype(np.float64) + sp.eye_array(data.num_nodes)
    scale = sp.diags_array(looped.sum(axis=1) ** -0.5)
    a_hat = scale @ looped @ scale
    inputs, hidden = {}, problem.dense_features
    for name, w in weights.items():
        inputs[name], logits = hidden, a_hat @ (hidden @ w)
        hidden = np.maximum(logits, 0)
    probabilities = softmax(logits, axis=1)
    is_label = np.eye(data.num_classes)[data.labels]
    p, share = (probabilities * is_label).sum(axis=1), data.train_mask / data.train_mask.sum()
    exponent = 0.7 - expit(q_raw)
    losses = (1 - p**exponent) / exponent
    q_gradient = share @ (losses + p**exponent * np.log(p)) / exponent
    outcome = {"loss": share @ losses, "q_raw": q_gradient * expit(q_raw) * expit(-q_raw)}
    gradient = (share * p**exponent)[:, None] * (probabilities - is_label)
    for name, w in reversed(weights.items()):
        gradient = a_hat @ gradient
        outcome[name] = inputs[name].T @ gradient
        gradient = gradient @ w.T * (inputs[name] > 0)
    return outcome
