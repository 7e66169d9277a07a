"""Which of two models the held-out labels prefer, and how clearly."""

import math

import numpy as np

from tsallis_sparse.data.partition import Partition


def held_out_hits(scores: np.ndarray, labels: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    """For each node of the mask, whether its label has the highest of its [nodes, K] scores."""
    return scores[mask].argmax(axis=1) == labels[mask]


def paired_lead(hits: np.ndarray, other_hits: np.ndarray, partition: Partition) -> float:
    """In standard errors, as in McNemar's test: only the labels that one alone hits count."""
    wins, losses = partition.count(hits & ~other_hits), partition.count(other_hits & ~hits)
    return (wins - losses) / math.sqrt(max(wins + losses, 1))
