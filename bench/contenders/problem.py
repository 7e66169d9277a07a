"""The task that every contender solves. asv runs it on older commits, by the public interface."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Protocol

import jax
import numpy as np
import scipy.sparse as sp

import tsallis_sparse as ts
from bench import workloads
from bench.worker import Record

if TYPE_CHECKING:
    from tsallis_sparse._util.arrays import Array
    from tsallis_sparse.engine.step import Params

FirstStep = dict[str, np.ndarray | float]  # The loss, and each weight's gradient.


class Contender(Protocol):
    count: int

    def __call__(self) -> None:
        """Take `count` steps, and wait for them."""

    def first_step(self) -> FirstStep:
        """The loss, and the gradients as Adam received them, from the problem's weights."""


class Recipe(NamedTuple):
    """What the first weights do not tell of a preset."""

    steps: int
    learning_rate: float
    weight_decay: float
    dropout: float


RECIPES = {"sbm": Recipe(400, 0.01, 0, 0), "noisygl": Recipe(200, 0.01, 5e-4, 0.5)}


@dataclass
class Problem:
    """A `learned-q` step."""

    data: ts.Dataset
    preset: str = "sbm"
    settings: Record = field(default_factory=dict)  # Of layers, hidden and dropout.
    inputs: str = "(AX)W"  # For the hand-written contenders: one of `slices.INPUTS`.
    steps_a_scan: int | None = None

    @property
    def recipe(self) -> Recipe:
        recipe = RECIPES[self.preset]
        if (dropout := self.settings.get("dropout", recipe.dropout)) not in (0, 0.5):
            raise ValueError("the peers draw one bit a unit, so their dropout is 0 or 0.5")
        return recipe._replace(dropout=dropout)

    @property
    def masks(self) -> list[np.ndarray]:
        """The training nodes, and the validation nodes where there are some."""
        return [m for m in (self.data.train_mask, self.data.val_mask) if m is not None]

    @property
    def count(self) -> int:
        return self.steps_a_scan or workloads.steps_a_scan(self.data.num_nodes)

    @cached_property
    def _ours(self) -> ts.Training:
        """On a tiny graph of the same widths, which starts from the same weights."""
        classes = self.data.num_classes
        tiny = ts.sbm(64 * classes, classes=classes, features=self.data.features.shape[1])
        return workloads.prepare(tiny, "segment", preset=self.preset, **self.settings)

    @property
    def dropout_key(self) -> np.ndarray:
        return np.asarray(self._ours.operands.dropout_key)

    def weights(self) -> dict[str, np.ndarray]:
        return named_weights(jax.device_get(self._ours.state.params))

    @cached_property
    def widths(self) -> list[int]:
        """Of each layer's output."""
        return [w.shape[1] for name, w in self.weights().items() if name.startswith("w")]

    @cached_property
    def first_bits(self) -> list[np.ndarray]:
        """The first step's dropout: for each hidden layer, [nodes, bytes], lowest bit first."""
        nodes = np.arange(self.data.num_nodes)
        return [
            np.array(dropout_bits(self.dropout_key, 0, layer, nodes, width).T, order="C").view("u1")
            for layer, width in enumerate(self.widths[:-1] if self.recipe.dropout else [])
        ]

    @property
    def dense_features(self) -> np.ndarray:
        features = self.data.features
        return features if isinstance(features, np.ndarray) else features.toarray()

    @cached_property
    def looped(self) -> sp.csr_array:
        return self.data.adjacency + sp.eye_array(
            self.data.num_nodes, dtype=np.float32, format="csr"
        )

    @cached_property
    def scale(self) -> np.ndarray:
        return (np.diff(self.looped.indptr) ** -0.5).astype(np.float32)

    @cached_property
    def a_hat(self) -> sp.csr_array:
        a_hat = self.looped.copy()
        a_hat.data *= np.repeat(self.scale, np.diff(a_hat.indptr)) * self.scale[a_hat.indices]
        return a_hat


def dropout_bits(
    key: "Array", step: "Array | int", layer: int, nodes: "Array", width: int
) -> jax.Array:
    """Our own, which are also much faster than `jax.random.bernoulli`."""
    from tsallis_sparse.engine.dropout import random_bits, unit_bits  # Older commits lack these.

    return unit_bits(random_bits(key, step), layer, nodes, width, 0.5)


def named_weights(params: "Params") -> dict[str, np.ndarray]:
    """Ours, under the names that the peers use: w1, w2 and so on, b1 and so on, and q_raw."""
    leaves = jax.tree.leaves(params)  # Their order is the same in every release.
    weights, biases = ([leaf for leaf in leaves if leaf.ndim == rank] for rank in (2, 1))
    if biases:
        weights[0], biases = params.w1[:-1], [params.w1[-1], *biases]
    named = {f"w{n}": w for n, w in enumerate(weights, 1)}
    named |= {f"b{n}": b for n, b in enumerate(biases, 1)} | {"q_raw": params.q_raw}
    return {name: np.asarray(value) for name, value in named.items()}
