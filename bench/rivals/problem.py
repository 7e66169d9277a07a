"""The task that every contender solves, and the algebra that the hand-written ones share.

asv's jraph benchmark runs against older commits too, so this asks little of the package's insides.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np
import scipy.sparse as sp

import tsallis_sparse as ts
from bench import workloads
from tsallis_sparse.streams import Stream, random_stream


class Contender(Protocol):
    count: int

    def __call__(self) -> None:
        """Take `count` steps, and wait for them."""

    def first_step(self) -> dict[str, Any]:
        """The loss, and the gradients as Adam received them, from the problem's weights."""


class Preset(NamedTuple):
    """What the rivals must know of one of ours."""

    steps: int
    learning_rate: float
    weight_decay: float
    dropout: float
    bias: bool


PRESETS = {"sbm": Preset(400, 0.01, 0, 0, False), "noisygl": Preset(200, 0.01, 5e-4, 0.5, True)}


class Slice(NamedTuple):
    """logits[targets] = scale * (pattern @ relu(inputs W1 + source_scale b1) W2) + b2."""

    pattern: Any  # (A + I)[targets, sources]
    scale: Any
    inputs: Any  # Scaled rows of Â X; or, for sparse features, the two factors of that.
    source_scale: Any
    sources: Any
    labels: Any


@dataclass
class Problem:
    """A `learned-q` step."""

    data: ts.Dataset
    preset_name: str = "sbm"
    hidden: int | None = None
    layers: int = 2

    @property
    def preset(self) -> Preset:
        return PRESETS[self.preset_name]

    @property
    def settings(self) -> dict[str, Any]:
        """For `ts.prepare`. The rivals have no warm-up."""
        chosen: dict[str, Any] = {"preset": self.preset_name, "hidden": self.hidden}
        chosen |= {"warmup": 0} if self.preset_name != "sbm" else {}
        return chosen | ({"layers": self.layers} if self.layers != 2 else {})

    @property
    def masks(self) -> list[np.ndarray]:
        """The training nodes, and the validation nodes where there are some."""
        return [m for m in (self.data.train_mask, self.data.val_mask) if m is not None]

    @property
    def count(self) -> int:
        return workloads.steps_a_scan(self.data.num_nodes)

    @property
    def dropout_key(self) -> np.ndarray:
        return random_stream(0, Stream.DROPOUT).randint(2**32, size=(), dtype=np.uint32)

    def weights(self) -> dict[str, np.ndarray]:
        """Our first weights, which depend on the widths and not on the graph."""
        small = ts.sbm(256, features=self.data.features.shape[1], classes=self.data.num_classes)
        return named_weights(workloads.prepare(small, "segment", **self.settings).state.params)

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

    @cached_property
    def slices(self) -> list[Slice]:
        return [self._slice(np.flatnonzero(mask)) for mask in self.masks]

    def _slice(self, targets: np.ndarray) -> Slice:
        """With the same savings and the same order of nodes as our own back ends."""
        targets = targets[np.argsort(self.scale[targets], kind="stable")]
        by_source = self.looped[targets].T.tocsr()
        counts = np.diff(by_source.indptr)
        sources = np.flatnonzero(counts)
        first_target = by_source.indices[by_source.indptr[sources]]
        sources = sources[np.lexsort((first_target, -counts[sources]))]
        features, source_scale = self.data.features, self.scale[sources, None]
        inputs: Any
        if sp.issparse(features):
            spread = sp.diags_array(self.scale[sources]) @ self.a_hat[sources]
            neighbours = np.unique(spread.indices)
            inputs = spread[:, neighbours], features[neighbours]
        else:
            inputs = source_scale * (self.a_hat @ features)[sources]
        pattern, labels = by_source[sources].T.tocsr(), self.data.labels[targets]
        return Slice(pattern, self.scale[targets, None], inputs, source_scale, sources, labels)


def named_weights(params: Any) -> dict[str, np.ndarray]:
    """Ours, under the names that the rivals use."""
    later = {f"w{number}": w for number, w in enumerate(jax.tree.leaves(params.w2), 2)}
    named = {"w1": params.w1, **later, "q_raw": params.q_raw}
    if params.b2 is not None:
        named |= {"w1": params.w1[:-1], "b1": params.w1[-1], "b2": params.b2}
    return {name: np.asarray(value) for name, value in named.items()}
