"""Whether a graph is what the block model takes it for.

The model holds that nothing but their classes links two nodes. Where more does, the messages
count the same evidence many times, and the classes drift from the labels to the graph's clusters.

It warns that the model does not fit when a sample of the graph has over 1.5 times the expected
triangles, when neighbours' features correlate above 0.05 once their classes are accounted for, or
when a node without its own label contradicts it over 0.8 times as often as guessing would. The
first two allow for sampling error, so they are rarer on a small graph.
"""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from tsallis_sparse.data.dataset import UNLABELLED
from tsallis_sparse.data.transitions import without_label
from tsallis_sparse.methods.belief_propagation.predictor import BlockBeliefs

_SAMPLE = 20_000  # Edges.
# Generated graphs, even with power-law degrees, reach about 1.1 and 0.02.
_MOST_TRIANGLES = 1.5
_MOST_LIKENESS = 0.05
_FEWEST_A_CLASS = 5
_NEAR_CHANCE = 0.8  # Of the share of the labels that guessing would contradict.


def misfits(
    adjacency: sp.csr_array, features: np.ndarray, beliefs: np.ndarray, model: BlockBeliefs
) -> list[str]:
    """What speaks against the model, in words."""
    found = _of_edges(adjacency, features, beliefs, model.affinity) if adjacency.nnz else []
    labelled = model.labels != UNLABELLED
    labels = model.labels[labelled]
    guesses = without_label(beliefs[labelled], labels, model.flips).argmax(axis=1)
    disputed = np.mean(guesses != labels)
    if disputed > _NEAR_CHANCE * (1 - np.sum((np.bincount(labels) / len(labels)) ** 2)):
        found.append(f"it contradicts {disputed:.0%} of the labels, nearly as guessing would")
    elif len(labels) < _FEWEST_A_CLASS * len(model.flips):  # They would agree with any model.
        found.append(f"{len(labels)} labels are too few to tell, for {len(model.flips)} classes")
    return found


def is_too_clustered(adjacency: sp.csr_array, classes: int) -> bool:
    """Whether it has more triangles than equal classes would close, were they never to mix."""
    return adjacency.nnz > 0 and _triangle_excess(adjacency, lambda a, b: classes) is not None


def _triangle_excess(
    adjacency: sp.csr_array, affinity: Callable[[np.ndarray, np.ndarray], np.ndarray | int]
) -> float | None:
    """How many times the expected triangles there are, unless chance can explain them."""
    _, first, second = _wedges(adjacency)
    a, b = first[first != second], second[first != second]
    degrees = np.diff(adjacency.indptr).astype(float)
    expected = np.minimum(affinity(a, b) * degrees[a] * degrees[b] / adjacency.nnz, 1).sum()
    closed = np.count_nonzero(adjacency[a, b]) if len(a) else 0
    is_excess = closed > _MOST_TRIANGLES * expected + 5 * np.sqrt(expected + 1)
    return closed / max(expected, 1) if is_excess else None


def _wedges(adjacency: sp.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A sample of nodes, each with two of its neighbours."""
    random = np.random.RandomState(0)
    entries = np.unique(random.randint(adjacency.nnz, size=_SAMPLE, dtype=np.int64))
    own = np.searchsorted(adjacency.indptr, entries, "right") - 1
    others = adjacency.indptr[own] + random.randint(np.diff(adjacency.indptr)[own])
    return own, adjacency.indices[entries], adjacency.indices[others]


def _of_edges(
    adjacency: sp.csr_array, features: np.ndarray, beliefs: np.ndarray, affinity: np.ndarray
) -> list[str]:
    excess = _triangle_excess(adjacency, lambda a, b: (beliefs[a] @ affinity * beliefs[b]).sum(1))
    found = [] if excess is None else [f"the graph has {excess:.1f} times the triangles expected"]
    own, first, _ = _wedges(adjacency)
    means = np.linalg.lstsq(beliefs[own], features[own])[0]
    here, there = (features[ends] - beliefs[ends] @ means for ends in (own, first))
    likeness = np.vdot(here, there) / max(np.vdot(here, here), np.finfo(np.float32).tiny)
    if likeness > _MOST_LIKENESS + 5 / np.sqrt(len(own)):
        found.append(f"neighbours' features correlate at {likeness:.2f} beyond their classes")
    return found
