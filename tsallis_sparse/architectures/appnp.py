"""APPNP: a perceptron predicts, and personalized PageRank spreads its predictions.

The perceptron gives Z₀, with a relu between layers. Then come 10 rounds of Z = 0.9 Â Z + 0.1 Z₀,
where Â = D^-1/2 (A + I) D^-1/2.

Gasteiger, Bojchevski and Günnemann (2019), "Predict then Propagate: Graph Neural Networks meet
Personalized PageRank".
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

import tsallis_sparse as ts

ROUNDS = 10
TELEPORT = 0.1

graph = ts.propagator
init = ts.gcn.init  # For each layer, a matrix and a bias or None.


def logits(
    weights: Sequence[tuple[jax.Array, jax.Array | None]],
    graph: Any,
    features: jax.Array,
    dropout: Sequence[jax.Array | None] | None = None,
) -> jax.Array:
    """[nodes, classes]. `dropout` has None or a mask for each layer's input."""
    h, masks = features, [None] * len(weights) if dropout is None else dropout
    for number, ((matrix, bias), mask) in enumerate(zip(weights, masks, strict=True)):
        if number > 0:
            h = jax.nn.relu(h)
        if mask is not None:
            h = h * mask
        h = jnp.dot(h, matrix, precision="highest")  # A GPU's default would round to TF32.
        if bias is not None:
            h = h + bias[None]
    z = h
    for _ in range(ROUNDS):
        z = (1 - TELEPORT) * (graph @ z) + TELEPORT * h
    return z
