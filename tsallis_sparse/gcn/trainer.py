"""What a method is written against: it trains GCNs on one graph, and keeps the books."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.sparse as sp

from tsallis_sparse import memory
from tsallis_sparse.checks import check_count
from tsallis_sparse.constants import LOWEST_LEARNED_Q
from tsallis_sparse.data.dataset import (
    Dataset,
    Features,
    checked_features,
    has_validation,
    read_only,
)
from tsallis_sparse.data.features import first_layer_input
from tsallis_sparse.devices import find_devices
from tsallis_sparse.gcn.footprint import Workload
from tsallis_sparse.gcn.layers import initial_params
from tsallis_sparse.gcn.network import DivergedError, Network
from tsallis_sparse.gcn.own_loss import own_loss
from tsallis_sparse.gcn.plan import Plan, Planner
from tsallis_sparse.gcn.step import Best, Operands, State, Step, StepInfo
from tsallis_sparse.ops.backends import choose_backend
from tsallis_sparse.ops.normalized import Normalized
from tsallis_sparse.ops.shards import Shards
from tsallis_sparse.predictors import Average, Inputs, Predictor
from tsallis_sparse.settings import FIT_NAMES, Settings, refuse_others
from tsallis_sparse.streams import Stream, random_stream

Progress = Callable[[int, int], None]
_NODE_STEPS_A_SCAN = 2e7  # Short enough for a progress bar, and for Ctrl-C.
_WORTH_RELEASING = 1e5  # Values. For fewer it would take longer than the steps.
_WHOLE_RUN = ("method", "preset", "standardize", "backend", "device", "shards")
_STAGE_NAMES = [name for name in FIT_NAMES if name not in _WHOLE_RUN]


class Fit(NamedTuple):
    """A stage's or a method's answer."""

    probabilities: np.ndarray  # [nodes, K]
    predictor: Predictor | None = None  # What a saved model keeps.
    details: Mapping[str, Any] = MappingProxyType({})  # For the record: `estimated_noise`, say.
    portable: bool = True  # Not if the predictor reads features that only its method can make.


@dataclass
class Books:
    """What a trainer has run, over all stages."""

    history: list[StepInfo] = field(default_factory=list)
    steps: int = 0
    best_step: int | None = None
    step_bytes: int = 0
    step_seconds: float = 0.0
    compile_seconds: float = 0.0
    transfer_seconds: float = 0.0


class Trainer:
    """`data` must hold no test labels or clean labels; see `as_observed`."""

    def __init__(self, data: Dataset, settings: Settings, progress: Progress | None = None) -> None:
        self.settings, self.books = settings, Books()
        self.shards = Shards(find_devices(settings.device, settings.shards), data.num_nodes)
        self._data, self._progress = data, progress
        self._backend = choose_backend(settings.backend, settings.device)
        targets = data.num_nodes if settings.method.every_node else int(data.train_mask.sum())
        self._features = self._first_layer_input(data.features, settings)
        self._require_memory(self._features, targets, settings)
        self.graph = Normalized(data.adjacency, self.shards.rows, self.shards.all_rows)
        self.graph.scale = read_only(self.graph.scale)

    def train(
        self, mask: Any, labels: Any, *, features: Any = None, models: int = 1, **settings: Any
    ) -> Fit:
        """Train a fresh GCN on `labels[mask]`, and predict every node.

        Args:
            features: In place of the graph's own.
            models: How many to train side by side, from different weights. Their `loss` gets
                logits of [models, rows, K], and their predictions are averaged.
            settings: Replace the run's own for this stage, as in `q=0.3` or `loss=mine`.
        """
        stage = self._stage_settings(settings)
        if features is not None:
            features = checked_features(features, self._data.num_nodes)
        params = self._run(stage.steps, *self.start(mask, labels, stage, features, models))
        self._release_memory()
        predictor: Predictor
        if models == 1:
            predictor = Network.of(params, stage)
        else:
            members = (jax.tree.map(lambda w, i=i: w[i], params[:3]) for i in range(models))
            predictor = Average(tuple(Network.of(type(params)(*m), stage) for m in members))
        inputs = self._inputs if features is None else self._inputs._replace(features=features)
        return Fit(predictor.probabilities(inputs), predictor, portable=features is None)

    def apply(self, predictor: Predictor, **details: Any) -> Fit:
        """The answer that `predictor` will give again once it is saved and opened."""
        inputs = self._inputs._replace(known=np.arange(self._data.num_nodes, dtype=np.int32))
        return Fit(predictor.probabilities(inputs), predictor, details)

    def start(
        self, mask: Any, labels: Any, stage: Settings, features: Features | None, models: int
    ) -> tuple[Step, State, Operands]:
        """A stage's step, its first state and its operands, on the devices."""
        data = self._data
        mask, labels = _checked_targets(mask, labels, data)
        check_count("models", models, 1)
        if models > 1 and stage.loss is None:
            raise ValueError("models that train side by side need a loss that joins them")
        if features is None and stage.for_step() == self.settings.for_step():
            features = self._features
        else:
            features = self._first_layer_input(
                data.features if features is None else features, stage
            )
        self._require_memory(features, int(mask.sum()), stage, models)
        shape = (*[models] * (models > 1), int(mask.sum()), data.num_classes)
        loss = None if stage.loss is None else own_loss(stage.loss, shape)
        step = Step(
            stage.for_step(), stage.warmup * stage.steps, self._backend, loss, self.shards.mesh
        )
        planner = Planner(self.graph, features, data.num_classes, stage, self._backend, self.shards)
        plans = [planner.plan(mask, labels, training=True)]
        if (val_mask := self._validation_mask(stage)) is not None:
            plans.append(planner.plan(val_mask, data.labels, training=False))
        state = self._first_state(step, stage, features.shape[1], models, len(plans) > 1)
        random = random_stream(stage.seed, Stream.DROPOUT)
        keys = random.randint(2**32, size=shape[:-2], dtype=np.uint32)
        start = time.perf_counter()
        train, *val = (
            Plan(self.shards.place(plan.sources), *self.shards.replicate(plan[1:]))
            for plan in plans
        )
        state, q, keys = self.shards.replicate((state, np.array(stage.q, np.float32), keys))
        operands = jax.block_until_ready(Operands(train, val[0] if val else None, q, keys))
        self.books.transfer_seconds += time.perf_counter() - start
        return step, state, operands

    def _stage_settings(self, changes: dict[str, Any]) -> Settings:
        refuse_others(changes, _STAGE_NAMES, "a stage")
        stage = self.settings.changed(**changes)
        q = 1.0 if stage.q is None else stage.q
        return replace(stage, q=q, warmup=stage.warmup if q != 1 or stage.method.learns_q else 0)

    def _validation_mask(self, stage: Settings) -> np.ndarray | None:
        wanted = stage.validates or bool(stage.val_share)
        wanted = wanted if stage.keep_best is None else stage.keep_best
        return self._data.val_mask if wanted and has_validation(self._data) else None

    def _first_state(
        self, step: Step, stage: Settings, features: int, models: int, validates: bool
    ) -> State:
        random, zero = random_stream(stage.seed, Stream.WEIGHTS), np.zeros((), np.int32)
        drawn = [
            initial_params(features, self._data.num_classes, stage, random) for _ in range(models)
        ]
        params = drawn[0] if models == 1 else jax.tree.map(lambda *w: np.stack(w), *drawn)
        if stage.method.learns_q:
            params = params._replace(q_raw=raw_q(stage.q))
        # Adam starts from zeros, and making them here saves compiling a program for each.
        shapes = step.optimizer_shapes(params)
        moments = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
        return State(params, moments, zero, Best(params, zero - 1, zero) if validates else None)

    def _run(self, steps: int, step: Step, state: State, operands: Operands) -> Any:
        """Returns the weights to predict from."""
        books, length = self.books, scan_length(steps, self._data.num_nodes)
        start = time.perf_counter()
        scan = step.compiled(length, state, operands)
        books.compile_seconds += time.perf_counter() - start
        self._release_memory()
        usage = scan.memory_analysis()
        books.step_bytes = usage.argument_size_in_bytes + usage.temp_size_in_bytes
        total = max(self.settings.steps * self.settings.method.stages, books.steps + steps)
        for _ in range(steps // length):
            start = time.perf_counter()
            state, info = scan(state, operands)
            info = jax.device_get(info)
            books.step_seconds += time.perf_counter() - start
            if not (finite := np.isfinite(info.loss)).all():
                at = books.steps + finite.argmin() + 1
                raise DivergedError(f"training diverged: the loss is not finite at step {at}")
            books.history.append(info)
            books.steps += length
            if self._progress is not None:
                self._progress(books.steps, total)
        books.best_step = None if state.best is None else int(state.best.step)
        return jax.device_get(state.params if state.best is None else state.best.params)

    @property
    def _inputs(self) -> Inputs:
        """A GCN does not ask which nodes it knows."""
        return Inputs(self.graph, self._data.features, np.empty(0, np.int32))

    def _first_layer_input(self, features: Features, stage: Settings) -> Features:
        width = stage.hidden if stage.layers > 1 else self._data.num_classes
        thinned = stage.input_dropout and stage.dropout > 0
        return first_layer_input(features, width, stage.normalize_features, sparse=thinned)

    def _release_memory(self) -> None:
        if self._data.adjacency.nnz + self._features.size > _WORTH_RELEASING:
            memory.release()

    def _require_memory(
        self, features: Features, targets: int, stage: Settings, models: int = 1
    ) -> None:
        indptr, rows = self._data.adjacency.indptr, self.shards.rows
        val = self._validation_mask(stage)
        self._release_memory()
        Workload(
            stage,
            nodes=self._data.num_nodes,
            entries=int(indptr[rows.stop] - indptr[rows.start]) * self.shards.processes,
            features=features.shape[1],
            classes=self._data.num_classes,
            targets=targets,
            validated=0 if val is None else int(val.sum()),
            sparse_entries=features.nnz if isinstance(features, sp.csr_array) else None,
            models=models,
        ).require(self.shards)


def scan_length(steps: int, nodes: int) -> int:
    """A divisor of the steps, so that one compiled scan serves them all."""
    longest = min(steps, max(1, int(_NODE_STEPS_A_SCAN / nodes)))
    return next(length for length in range(longest, 0, -1) if steps % length == 0)


def raw_q(q: Any) -> np.ndarray:
    share = q - LOWEST_LEARNED_Q
    return np.array(math.log(share / (1 - share)), np.float32)


def _checked_targets(mask: Any, labels: Any, data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """The kernels trust these, and a user's method may have made them."""
    mask, labels, shape = np.asarray(mask), np.asarray(labels), (data.num_nodes,)
    if not (
        mask.shape == labels.shape == shape and mask.dtype == bool and labels.dtype.kind in "iu"
    ):
        raise ValueError(f"a stage needs a boolean mask and integer labels, each of shape {shape}")
    if not mask.any():
        raise ValueError("a stage's mask holds no node")
    if (wrong := mask & ((labels < 0) | (labels >= data.num_classes))).any():
        raise ValueError(
            f"node {wrong.argmax()} is in a stage's mask, but its label, {labels[wrong][0]}, is no "
            "class; a method sees only training and validation labels"
        )
    return mask, labels
