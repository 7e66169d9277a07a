"""Label noise that depends on the graph. Run this file, or name its function to a command:

tsallis-sparse scale --noise own_noise.py:at_borders --eta 0.2,0.4
"""

import numpy as np


def at_borders(data, eta, random):
    """A label copies a neighbour's of another class. That is likelier the more there are."""
    edges = data.adjacency.tocoo()
    crosses = data.labels[edges.row] != data.labels[edges.col]
    order = random.permutation(crosses.sum())
    nodes, neighbours = edges.row[crosses][order], edges.col[crosses][order]
    copied = data.labels.copy()
    copied[nodes] = data.labels[neighbours]
    borders = np.bincount(nodes, minlength=data.num_nodes)
    is_hit = random.random(data.num_nodes) < eta * borders / borders.mean()
    return np.where(is_hit, copied, data.labels)


if __name__ == "__main__":
    import tsallis_sparse as ts

    methods = ["shannon", "adaptive-q"]
    for run in ts.sweep("runs/own-noise", noise=at_borders, eta=0.4, method=methods, seeds=1):
        print(f"{run['method']}: {run['changed_share']:.0%} wrong, {run['test_accuracy']:.1%}")
