"""An architecture of your own. Run this file, or name it to a command:

tsallis-sparse scale --architecture gcn,own_architecture.py --nodes 1000,3000 --seeds 3
"""

from itertools import pairwise

import jax
import jax.numpy as jnp

import tsallis_sparse as ts


def graph(adjacency):
    return ts.propagator(adjacency)


def init(key, widths, *, bias=False):
    draw, layers = jax.nn.initializers.he_normal(), []
    for number, shape in enumerate(pairwise(widths)):
        matrix = draw(jax.random.fold_in(key, number), shape)
        layers.append((matrix, jnp.zeros(shape[1]) if bias else None))
    return {"layers": layers, "hops": jnp.zeros(4)}


def logits(weights, graph, features, dropout=None):
    """A perceptron, and then a learned mix of its output after 1 to 4 hops."""
    h = features
    for number, (matrix, bias) in enumerate(weights["layers"]):
        h = jax.nn.relu(h) if number else h
        if dropout is not None and dropout[number] is not None:
            h = h * dropout[number]
        h = h @ matrix if bias is None else h @ matrix + bias
    mixed = 0
    for share in jax.nn.softmax(weights["hops"]):
        h = graph @ h
        mixed += share * h
    return mixed


if __name__ == "__main__":
    noisy = ts.corrupt(ts.sbm(600), eta=0.4)
    for method in ("shannon", "adaptive-q"):
        print(f"{method}: {ts.fit(noisy, method, architecture=__file__).test_accuracy:.1%}")
