"""A model in place of the fused GCN: its weights, and a function for every node's logits."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from tsallis_sparse._util.arrays import Array, Float, PyTree
from tsallis_sparse.data.dataset import Features
from tsallis_sparse.data.normalized import Normalized
from tsallis_sparse.engine.layers import initial_weights
from tsallis_sparse.engine.plan import Plan, Sources, Use
from tsallis_sparse.engine.planner import Planner, ordered_targets
from tsallis_sparse.settings import Settings


class Architecture(NamedTuple):
    """The step picks its targets' rows from the logits, and adds the loss and the optimizer."""

    inputs: Callable[[Normalized, Features], PyTree]  # On the host, once.
    logits: Callable[[PyTree, PyTree], Float[Array, "nodes classes"]]  # Of weights and inputs.
    init: Callable[[int, int, Settings, np.random.RandomState], PyTree] = initial_weights

    def planner(self, fused: Planner) -> Callable[[np.ndarray, np.ndarray, Use], list[Plan]]:
        """In place of `fused.plan`. Its plans all read the whole graph."""
        graph, shards = fused.graph, fused.shards
        if shards.count > 1 or fused.settings.dropout:
            raise ValueError("only the fused GCN has shards and dropout; use shards=1, dropout=0")
        inputs = self.inputs(graph, fused.features)
        sources = Sources(jax.device_put(inputs, shards.devices[0], may_alias=True), hops=())

        def plan(mask: np.ndarray, labels: np.ndarray, _: Use) -> list[Plan]:
            targets = ordered_targets(graph, mask, graph.rows)  # A loss may mind the order.
            scale = np.ones((len(targets), 1), np.float32)
            return [Plan(sources, scale, labels[targets].astype(np.int32), targets)]

        return plan
