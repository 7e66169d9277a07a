"""Runs an architecture other than the fused GCN: on every node, through its three functions."""

from collections.abc import Callable, Hashable, Sequence
from contextvars import copy_context
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp

from tsallis_sparse._util import memory
from tsallis_sparse._util.arrays import Array, Float, PyTree
from tsallis_sparse._util.functions import blaming_code
from tsallis_sparse.data.normalized import Normalized
from tsallis_sparse.engine.backends.dense import activate
from tsallis_sparse.engine.dropout import kept_share, random_bits, unit_bits
from tsallis_sparse.engine.inference import Placement
from tsallis_sparse.engine.plan import Plan, Sources, Use
from tsallis_sparse.engine.planner import ordered_targets
from tsallis_sparse.settings import RUN_BACKEND, Architecture, Settings

Masks = list[Array | None] | None
_STATIC = {"static": True}


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Bound:
    """An architecture with its graph. Leaves other than arrays, such as a size, are not traced."""

    arrays: list[Array | None]
    constants: tuple[Hashable, ...] = field(metadata=_STATIC)
    tree: jax.tree_util.PyTreeDef = field(metadata=_STATIC)
    architecture: Architecture = field(metadata=_STATIC)
    classes: int = field(metadata=_STATIC)

    @staticmethod
    def of(
        architecture: Architecture, adjacency: sp.csr_array, classes: int, placement: Placement
    ) -> "Bound":
        context, (device, *_) = copy_context(), placement.devices
        context.run(RUN_BACKEND.set, placement.backend.name)
        with jax.default_device(device):  # It may write to its copy.
            graph = context.run(_call, architecture, "graph", adjacency.astype(np.float32))
        leaves, tree = jax.tree.flatten(graph)
        arrays = [leaf if isinstance(leaf, Array) else None for leaf in leaves]
        constants = tuple(None if isinstance(leaf, Array) else leaf for leaf in leaves)
        if odd := [c for c in constants if sp.issparse(c) or not isinstance(c, Hashable)]:
            raise ValueError(
                f"architecture {architecture}: graph must return a pytree of arrays, and not a "
                f"{type(odd[0]).__name__}; ts.sparse makes one of a SciPy matrix"
            )
        arrays = jax.device_put(arrays, device, may_alias=True)
        return Bound(arrays, constants, tree, architecture, classes)

    def logits(
        self, weights: PyTree, features: Array, dropout: Masks = None
    ) -> Float[jax.Array, "nodes classes"]:
        leaves = [c if a is None else a for a, c in zip(self.arrays, self.constants, strict=True)]
        graph, shape = jax.tree.unflatten(self.tree, leaves), (len(features), self.classes)
        logits = _call(self.architecture, "logits", weights, graph, features, dropout)
        if (found := getattr(logits, "shape", f"a {type(logits).__name__}")) != shape:
            raise ValueError(
                f"architecture {self.architecture}: logits must return a row for each node and a "
                f"column for each class, shape {shape}, not {found}"
            )
        return jnp.asarray(logits, jnp.float32)

    def probabilities(self, weights: PyTree, features: np.ndarray) -> np.ndarray:
        leaves, tree = jax.tree.flatten((self, weights, features))
        shapes = tuple(
            jax.ShapeDtypeStruct(a.shape, a.dtype, sharding=getattr(a, "sharding", None))
            for a in leaves
        )
        with jax.disable_jit(False):  # JAX runs no program that was compiled ahead otherwise.
            program = _predicting(tree, shapes, jax.config.values["jax_enable_x64"])
            require_room(program, f"predicting with {self.architecture}")
            return np.array(program(self, weights, features))


@lru_cache(maxsize=32)  # jit would keep a program for every graph of a sweep.
def _predicting(tree: jax.tree_util.PyTreeDef, shapes: tuple, x64: bool) -> jax.stages.Compiled:
    predict = jax.jit(lambda *given: jax.nn.softmax(Bound.logits(*given)))
    return predict.lower(*jax.tree.unflatten(tree, shapes)).compile()


def require_room(program: jax.stages.Compiled, what: str) -> None:
    """Only the compiler knows what a model of any form holds at once."""
    if usage := program.memory_analysis():
        (device,) = jax.tree.leaves(program.output_shardings)[0].device_set
        stats = device.memory_stats() or {}
        free = stats["bytes_limit"] - stats["bytes_in_use"] if "bytes_limit" in stats else None
        memory.require(what, usage.temp_size_in_bytes + usage.output_size_in_bytes, free)


def first_weights(
    architecture: Architecture, widths: Sequence[int], bias: bool, seed: int = 0
) -> PyTree:
    """On the host, in float32."""

    def checked(path: jax.tree_util.KeyPath, leaf: Any) -> np.ndarray:
        if not jnp.issubdtype(kind := getattr(leaf, "dtype", type(leaf)), jnp.floating):
            raise ValueError(
                f"architecture {architecture}: init must return only arrays of floats, and "
                f"weights{jax.tree_util.keystr(path)} is of {getattr(kind, '__name__', kind)}"
            )
        return np.asarray(leaf, np.float32)

    weights = _call(architecture, "init", jax.random.key(seed), list(widths), bias=bias)
    if not jax.tree.leaves(weights):
        raise ValueError(f"architecture {architecture}: init returned no weights")
    return jax.tree.map_with_path(checked, weights)


def first_layer_leaves(architecture: Architecture, widths: list[int], bias: bool) -> list[int]:
    """A pytree has no order of layers, so these are the weights that one more feature resizes."""
    own, wider = (
        jax.tree.leaves(first_weights(architecture, [width, *widths[1:]], bias))
        for width in (widths[0], widths[0] + 1)
    )
    if found := [i for i, (a, b) in enumerate(zip(own, wider, strict=False)) if a.shape != b.shape]:
        return found
    raise ValueError(
        f"architecture {architecture}: this preset decays the first layer alone, so init must "
        "size that by widths[0]"
    )


def whole_graph_planner(graph: Normalized) -> Callable[[np.ndarray, np.ndarray, Use], list[Plan]]:
    """In place of `Planner.plan`. Its plans only pick their targets from all nodes' logits."""

    def plan(mask: np.ndarray, labels: np.ndarray, _: Use) -> list[Plan]:
        targets = ordered_targets(graph, mask, graph.rows)  # A loss may mind the order.
        scale = np.ones((len(targets), 1), np.float32)
        return [Plan(Sources(None, ()), scale, labels[targets].astype(np.int32), targets)]

    return plan


def dropout_masks(key: Array, features: Array, settings: Settings) -> Masks:
    """They drop the same hidden units as the fused GCN does."""
    rate, nodes = settings.dropout, jnp.arange(len(features))

    def mask(key: Array, layer: int, width: int) -> Array:
        kept = jnp.full((len(nodes), width), 1 / kept_share(rate), jnp.float32)
        return activate(kept, unit_bits(key, layer, nodes, width, rate))

    if not rate:
        return None
    first = mask(random_bits(key, 0), 0, features.shape[1]) if settings.input_dropout else None
    return [first, *(mask(key, layer, settings.hidden) for layer in range(settings.layers - 1))]


def _call(architecture: Architecture, name: str, *arguments: object, **keywords: object) -> Any:
    with blaming_code(f"architecture {architecture}: {name}", jax.errors.JaxRuntimeError):
        return getattr(architecture, name)(*arguments, **keywords)
