"""A model in place of the fused GCN: its weights, and a function for every node's logits."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tsallis_sparse._util.arrays import Array, Float, PyTree
from tsallis_sparse.data.dataset import Features
from tsallis_sparse.data.normalized import Normalized
from tsallis_sparse.engine.backends.dense import activate
from tsallis_sparse.engine.dropout import kept_share, unit_bits
from tsallis_sparse.engine.layers import initial_weights
from tsallis_sparse.engine.plan import Plan, Sources, Use
from tsallis_sparse.engine.planner import Planner, ordered_targets
from tsallis_sparse.gcn import Masks
from tsallis_sparse.settings import Settings


class Architecture(NamedTuple):
    """The step picks its targets' rows from the logits, and adds the loss and the optimizer."""

    inputs: Callable[[Normalized, Features], PyTree]  # On the host, once.
    # Of the weights, those inputs, and for each layer any dropout mask on its input.
    logits: Callable[[PyTree, PyTree, Masks], Float[Array, "nodes classes"]]
    init: Callable[[int, int, Settings, np.random.RandomState], PyTree] = initial_weights

    def planner(self, fused: Planner) -> Callable[[np.ndarray, np.ndarray, Use], list[Plan]]:
        """In place of `fused.plan`. Its plans all read the whole graph."""
        graph, shards = fused.graph, fused.shards
        settings = fused.settings
        if shards.count > 1 or (settings.dropout and settings.input_dropout):
            raise ValueError("only the fused GCN runs on several shards, or drops features")
        inputs = self.inputs(graph, fused.features)
        inputs = jax.device_put(inputs, shards.devices[0], may_alias=True)

        def plan(mask: np.ndarray, labels: np.ndarray, use: Use) -> list[Plan]:
            targets = ordered_targets(graph, mask, graph.rows)  # A loss may mind the order.
            scale = np.ones((len(targets), 1), np.float32)
            drops = use is Use.TRAINING and settings.dropout
            node_ids = np.arange(graph.nodes, dtype=np.int32) if drops else None
            sources = Sources((inputs, node_ids), hops=())  # type: ignore[arg-type]
            return [Plan(sources, scale, labels[targets].astype(np.int32), targets)]

        return plan

    def target_logits(
        self, weights: PyTree, plan: PyTree, key: Array, settings: Settings
    ) -> Float[Array, "targets classes"]:
        """It drops the same units as the fused GCN does."""
        (inputs, node_ids), rate = plan.sources.inputs, settings.dropout
        masks: list[Array | None] = [None] * settings.layers
        for layer in range(0 if node_ids is None else settings.layers - 1):
            kept = jnp.full((len(node_ids), settings.hidden), 1 / kept_share(rate), jnp.float32)
            masks[layer + 1] = activate(
                kept, unit_bits(key, layer, node_ids, settings.hidden, rate)
            )
        return self.logits(weights, inputs, masks)[plan.nodes]
