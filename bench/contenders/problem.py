"""A contender's task, with what the hand-written ones derive from it."""

import os
from collections.abc import Collection
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from tsallis_sparse.data.features import dense
from tsallis_sparse.measure.rivals import Task

INPUTS_VARIABLE = "TSALLIS_BENCH_INPUTS"  # It overrides `Problem.inputs`.
_SPARSE_SHARE = 0.1


class Problem(Task):
    """A `learned-q` step, of one of the architectures that the contender has."""

    def __init__(self, task: Task, architectures: Collection[str] = ("gcn",)) -> None:
        super().__init__(**vars(task))
        settings, self.architecture = self.settings, self.settings.architecture.name
        if self.architecture not in architectures:
            raise NotImplementedError(f"it has no {self.architecture}")
        if settings.method.name != "learned-q" or settings.warmup:
            raise NotImplementedError("it has only the step of learned-q, without a warm-up")
        if settings.dropout not in (0, 0.5):
            raise NotImplementedError("it draws one bit a unit, so its dropout is 0 or 0.5")
        self.widths = [settings.hidden] * (settings.layers - 1) + [self.data.num_classes]
        # The training nodes, and the validation nodes where there are some.
        self.masks = [m for m in (self.data.train_mask, self.data.val_mask) if m is not None]
        self.is_plain = not (settings.bias or settings.dropout or self.masks[1:])
        if self.architecture != "gcn" and not self.is_plain:
            raise NotImplementedError("only its GCN has biases, dropout and validation")

    @cached_property
    def inputs(self) -> str:
        """The fastest of `slices.INPUTS` on the named workloads."""
        x = self.data.features
        is_sparse = sp.issparse(x) and x.size < _SPARSE_SHARE * np.prod(x.shape)
        return os.environ.get(INPUTS_VARIABLE) or ("sparse-A(XW)" if is_sparse else "(AX)W")

    @property
    def dense_features(self) -> np.ndarray:
        return dense(self.data.features)

    @cached_property
    def looped(self) -> sp.csr_array:
        identity = sp.eye_array(self.data.num_nodes, dtype=np.float32, format="csr")
        return self.data.adjacency + identity

    @cached_property
    def scale(self) -> np.ndarray:
        return (np.diff(self.looped.indptr) ** -0.5).astype(np.float32)

    @cached_property
    def a_hat(self) -> sp.csr_array:
        a_hat = self.looped.copy()
        a_hat.data *= np.repeat(self.scale, np.diff(a_hat.indptr)) * self.scale[a_hat.indices]
        return a_hat
