"""The graph, cut down to what the logits of some target nodes need. `planner.py` does the cutting.

This is the layered form, and `slices.py` has the other. With S = D^-1/2, and the sources being
the nodes next to a target, two layers give

    logits[targets] = S · (A + I)[targets, sources] · relu(S [Â X, 1] W1) W2 + b2.

The sources' S has moved inside the relu, which is exact because it is positive, and the first
bias is the last row of W1. A shard holds the sources and the targets among its own nodes.
Each further layer is one more hop, whose targets are the sources of the hop after it.
"""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from tsallis_sparse._util.arrays import Array, Float, Int, PyTree
from tsallis_sparse.engine.backends.interface import Slices
from tsallis_sparse.engine.exchange import Exchange
from tsallis_sparse.engine.joint import Joint
from tsallis_sparse.engine.operator import Operator


class Use(Enum):
    SCORES = auto()
    GRADIENT = auto()
    TRAINING = auto()  # A gradient, with dropout.
    SHARED_SCORES = auto()  # Scores without inputs, from a `FirstLayer`.


class SparseInputs(NamedTuple):
    """Â X in two factors, where X is sparse or changes with dropout."""

    spread: Operator | Exchange  # [sources, their neighbours]
    features: Operator  # [those neighbours, F]
    entry_ids: PyTree  # For dropout: laid out like the weights of `features` and of its transpose.
    scale: Float[Array, "sources 1"] | None = None  # On shards, which keep it and the bias apart.


class Hop(NamedTuple):
    """The rows of one hidden layer, and the way from them to the next layer's."""

    node_ids: Int[Array, " rows"] | None  # For dropout, so that no mask depends on the layout.
    scale: Float[Array, "rows 1"] | None  # The first hop's is already in the inputs.
    to_next: Operator | Exchange


class Sources(NamedTuple):
    inputs: Array | SparseInputs | None  # The array is S [Â X, 1], as the back end packs it.
    hops: tuple[Hop, ...]
    nodes: Int[np.ndarray, " sources"] | None = None  # The inputs'. Only on the host.


class FirstLayer(NamedTuple):
    """One shard's inputs for the sources of two plans, so that no row is computed twice."""

    inputs: Array | SparseInputs
    to_training: Operator  # Each picks a plan's rows.
    to_validation: Operator


class Plan(NamedTuple):
    """One shard's. Among several, or in slices, its targets are padded with rows of label -1."""

    sources: Sources
    scale: Float[Array, "targets 1"]
    labels: Int[Array, " targets"]
    nodes: Int[Array, " targets"] | None = None  # For a loss that may ask for them.
    joint: Joint | None = None  # Among several shards.
    # The rows that set the first q, or -1 for another shard's. None is `adaptation.sample_of`.
    sample: Int[Array, " sampled"] | None = None
    slices: Slices | None = None  # The one-pass form, which has no sources and a scale of 1.
