"""The layout with no gather: D^-1/2 Â X, copied to each entry of the training rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bench.contenders.problem import Problem

_MOST_FEATURES = 8  # The work for each entry grows with them.


class Slice(NamedTuple):
    """Targets of about one degree."""

    x: np.ndarray  # [targets, neighbours, features], padded with zeros.
    scale: np.ndarray  # [targets, 1]
    labels: np.ndarray


def slices_of(problem: Problem, entries: int) -> Iterator[Slice]:
    """Each has up to so many entries, or else a single target."""
    if not problem.is_plain or problem.settings.layers != 2:
        raise NotImplementedError("it takes two layers, without biases, dropout or validation")
    if problem.data.features.shape[1] > _MOST_FEATURES:
        raise NotImplementedError(f"it takes up to {_MOST_FEATURES} features")
    scale, targets = problem.scale[:, None], np.flatnonzero(problem.data.train_mask)
    x = scale * (problem.a_hat @ problem.dense_features)
    targets = targets[np.argsort(scale[targets, 0], kind="stable")]
    degrees = np.diff(problem.looped.indptr)
    while len(targets):
        width = int(degrees[targets[0]])
        if width > 16:  # Such degrees are rare, and JAX compiles each width.
            width += -width % 2 ** (width.bit_length() - 2)
        own, targets = np.split(targets, [max(1, entries // width)])
        copies = np.zeros((len(own), width, x.shape[1]), np.float32)
        copies[np.arange(width) < degrees[own, None]] = x[problem.looped[own].indices]
        yield Slice(copies, scale[own], problem.data.labels[own])
