"""Trains the reference model with optax, with cross-entropy and with a lower q."""

import jax
import optax

import tsallis_sparse as ts

data = ts.corrupt(ts.sbm(600, seed=0), eta=0.4)
graph = ts.gcn.graph(data.adjacency)  # Â, as a jraph.GraphsTuple.
adam = optax.adam(0.01)


@jax.jit
def step(weights, moments, graph, features, labels, mask, q):
    gradients = jax.grad(ts.gcn.loss)(weights, graph, features, labels, mask, q)
    updates, moments = adam.update(gradients, moments)
    return optax.apply_updates(weights, updates), moments


for q in (1.0, 0.3):
    weights = ts.gcn.init(jax.random.key(0), [4, 32, 4])  # Features, hidden units, classes.
    moments = adam.init(weights)
    for _ in range(400):
        weights, moments = step(
            weights, moments, graph, data.features, data.labels, data.train_mask, q
        )
    predictions = ts.gcn.logits(weights, graph, data.features).argmax(axis=1)
    accuracy = (predictions == data.clean_labels)[data.test_mask].mean()
    print(f"q = {q}: test accuracy {accuracy:.1%}")
