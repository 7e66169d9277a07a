"""How a contender enters the step that `fit` runs. The loss and the optimizer stay `fit`'s."""

import runpy
import sys
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import jax
import numpy as np
import scipy.sparse as sp

from tsallis_sparse import gcn
from tsallis_sparse._util.arrays import Array, PyTree
from tsallis_sparse.data.dataset import Dataset, Features
from tsallis_sparse.data.normalized import Normalized
from tsallis_sparse.engine import backends
from tsallis_sparse.engine.backends import dense
from tsallis_sparse.engine.backends.interface import Backend, PlainFormat
from tsallis_sparse.engine.operator import Operator
from tsallis_sparse.engine.plan import Plan, Plans, Sources, Use
from tsallis_sparse.engine.planner import ordered_targets
from tsallis_sparse.engine.step import Step
from tsallis_sparse.fitting import StoppingTrainer
from tsallis_sparse.settings import Settings

REFERENCE, DENSE = "jraph", "dense"


class Form(StrEnum):
    """Named by the engine's savings that a contender gets."""

    PAGE = "none"
    WHOLE = "Â X once"
    PLANNED = "all"


def forms_of(name: str) -> list[Form]:
    """It must be right in the first. It runs in the last in which it is right."""
    if name in backends.NAMES:
        return [Form.PLANNED]
    return {REFERENCE: [Form.PAGE], DENSE: [Form.WHOLE]}.get(name, [Form.WHOLE, Form.PLANNED])


def backend_of(name: str, platform: str) -> Backend:
    if name in backends.NAMES or name == REFERENCE:
        return backends.choose_backend("segment" if name == REFERENCE else name, platform)
    return Backend(name, PlainFormat(sp.csr_array.toarray if name == DENSE else _function(name)))


def nearest_backend(name: str) -> str:
    """The one of ours whose memory a contender's is estimated by."""
    return name if name in backends.NAMES else "segment"


def _function(name: str) -> Callable[[sp.csr_array], PyTree]:
    file, _, function = name.rpartition(":")
    sys.path.insert(0, str(Path(file).resolve().parent))  # As for a script.
    names = runpy.run_path(file)
    if not callable(names.get(function)):
        raise ValueError(f"{file} has no function {function}")
    return names[function]


class ContenderTrainer(StoppingTrainer):
    def __init__(self, backend: Backend, form: Form, data: Dataset, settings: Settings) -> None:
        super().__init__(data, settings)
        self._backend, self._form = backend, form
        self._step_type = {Form.PAGE: _PageStep, Form.WHOLE: _WholeStep}.get(form, Step)

    def _planner(self, features: Features, stage: Settings, spare_bytes: float) -> Plans:
        if self._form is Form.PLANNED:
            return super()._planner(features, stage, spare_bytes)
        x = features if isinstance(features, np.ndarray) else features.toarray()
        if self._form is Form.PAGE:
            return _Unplanned(self.graph, (gcn.graph(self._data.adjacency), x))
        a_hat, sparse_format = self.graph.explicit(self.graph.rows), self._backend.format
        a_hat.sort_indices()
        matrix = sparse_format.build(a_hat, a_hat.data, sparse_format.sizes(a_hat))
        return _Unplanned(self.graph, (Operator(matrix, transpose=None), self.graph.propagate(x)))


class _Unplanned:
    """Every plan reads the whole graph, and picks its targets' logits."""

    def __init__(self, graph: Normalized, graph_and_features: PyTree) -> None:
        self._graph = graph
        self._sources = Sources(jax.device_put(graph_and_features, may_alias=True), hops=())

    def plan(self, mask: np.ndarray, labels: np.ndarray, use: Use) -> list[Plan]:
        targets = ordered_targets(self._graph, mask, self._graph.rows)  # A loss may mind the order.
        scale = np.ones((len(targets), 1), np.float32)
        return [Plan(self._sources, scale, labels[targets].astype(np.int32), targets)]


@dataclass(frozen=True)
class _PageStep(Step):
    def _logits(
        self, params: PyTree, plan: PyTree, key: Array, first: Array | None = None
    ) -> tuple[Array, Array]:
        weights = [gcn.Layer(params.w1), gcn.Layer(params.w2)]
        return gcn.logits(weights, *plan.sources.inputs)[plan.nodes], plan.scale


@dataclass(frozen=True)
class _WholeStep(Step):
    def _logits(
        self, params: PyTree, plan: PyTree, key: Array, first: Array | None = None
    ) -> tuple[Array, Array]:
        a_hat, propagated = plan.sources.inputs
        z = a_hat @ dense.mlp(propagated, params.w1, params.w2, keep=None)
        return z[plan.nodes], plan.scale
