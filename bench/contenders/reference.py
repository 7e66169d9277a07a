"""A step's loss and gradients from SciPy in float64, with no saving and no autodiff."""

import numpy as np
import scipy.sparse as sp
from scipy.special import expit, softmax

from bench.contenders.problem import Problem
from tsallis_sparse.measure.rivals import Task


def reference_step(task: Task) -> dict[str, np.ndarray]:
    """With the weight decay in the gradients, as Adam receives them."""
    problem = Problem(task)
    data, settings, depth = problem.data, problem.settings, len(problem.widths)
    weights = {name: value.astype(np.float64) for name, value in problem.weights.items()}
    q_raw = weights.pop("q_raw")
    looped = data.adjacency.astype(np.float64) + sp.eye_array(data.num_nodes)
    scale = sp.diags_array(looped.sum(axis=1) ** -0.5)
    a_hat = scale @ looped @ scale
    inputs, slopes = [problem.dense_features], []
    for n, width in enumerate(problem.widths, 1):
        z = a_hat @ (inputs[-1] @ weights[f"w{n}"]) + weights.get(f"b{n}", 0)
        if n < depth:
            slope = z > 0
            if settings.dropout:
                slope = slope * 2 * np.unpackbits(problem.dropout_bits[n - 1], 1, width, "little")
            slopes.append(slope)
            inputs.append(z * slope)
    probabilities = softmax(z, axis=1)
    is_label = np.eye(data.num_classes)[data.labels]
    p, share = (probabilities * is_label).sum(axis=1), data.train_mask / data.train_mask.sum()
    exponent = 0.7 - expit(q_raw)
    losses = (1 - p**exponent) / exponent
    z_gradient = (share * p**exponent)[:, None] * (probabilities - is_label)
    gradients: dict[str, np.ndarray] = {}
    for n in range(depth, 0, -1):
        spread = a_hat @ z_gradient
        gradients |= {f"w{n}": inputs.pop().T @ spread, f"b{n}": z_gradient.sum(axis=0)}
        if slopes:
            z_gradient = spread @ weights[f"w{n}"].T * slopes.pop()
    q_gradient = share @ (losses + p**exponent * np.log(p)) / exponent
    return {
        "loss": share @ losses,
        "q_raw": q_gradient * expit(q_raw) * expit(-q_raw),
        **{name: gradients[name] + settings.weight_decay * w for name, w in weights.items()},
    }
