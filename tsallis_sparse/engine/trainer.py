"""What a method is written against: it trains GCNs on one graph."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from operator import itemgetter
from types import MappingProxyType
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from tsallis_sparse._util import memory
from tsallis_sparse._util.arrays import Float
from tsallis_sparse._util.checks import check_count
from tsallis_sparse._util.constants import LOWEST_LEARNED_Q
from tsallis_sparse._util.messages import DivergedError
from tsallis_sparse._util.streams import Stream, random_stream
from tsallis_sparse.data.dataset import (
    Dataset,
    Features,
    checked_features,
    has_validation,
    read_only,
)
from tsallis_sparse.data.features import first_layer_input
from tsallis_sparse.data.normalized import Normalized
from tsallis_sparse.engine.backends import choose_backend
from tsallis_sparse.engine.devices import find_devices
from tsallis_sparse.engine.footprint import Workload
from tsallis_sparse.engine.layers import Params, initial_params
from tsallis_sparse.engine.own_loss import own_loss
from tsallis_sparse.engine.plan import Plan, Planner, Plans, Use
from tsallis_sparse.engine.shards import Shards
from tsallis_sparse.engine.step import Best, Operands, State, Step, StepInfo
from tsallis_sparse.saved.network import Network
from tsallis_sparse.saved.predictors import Average, Inputs, Predictor
from tsallis_sparse.settings import FIT_NAMES, Settings, refuse_others, usual_value

Progress = Callable[[int, int], None]
# Each scan maps its temporaries afresh, so it is as long as a progress bar and Ctrl-C allow.
_NODE_STEPS_A_SCAN = 2e8
_WORTH_RELEASING = 1e5  # Values. For fewer it would take longer than the steps.
_WHOLE_RUN = ("method", "preset", "standardize", "backend", "device", "shards")
_STAGE_NAMES = [name for name in FIT_NAMES if name not in _WHOLE_RUN]


class Fit(NamedTuple):
    """What `Trainer.train` returns, and what a method may return.

    Attributes:
        probabilities: [nodes, K], for every node.
        predictor: What a saved model keeps. Without one it keeps only the probabilities.
        details: More fields for the result and the record, such as `estimated_noise`.
        portable: False if the predictor reads features that only its method can make.

    >>> def neighbours(trainer, data):
    ...     votes = (data.labels[:, None] == np.arange(data.num_classes)).astype(np.float32)
    ...     return ts.Fit(trainer.graph.smooth(votes, 5, 0.9), details={"rounds": 5})
    >>> ts.fit(ts.sbm(600), neighbours).details
    {'rounds': 5}
    """

    probabilities: Float[np.ndarray, "nodes classes"]
    predictor: Predictor | None = None
    details: Mapping[str, Any] = MappingProxyType({})
    portable: bool = True


@dataclass
class TrainingLog:
    """What a trainer has run, over all stages."""

    history: list[StepInfo] = field(default_factory=list)
    steps: int = 0
    best_step: int | None = None
    kept_q: float | None = None
    step_bytes: int = 0
    step_seconds: float = 0.0
    compile_seconds: float = 0.0
    transfer_seconds: float = 0.0


class Trainer:
    """What `fit` hands to a method, with a Dataset that holds no test label and no clean one.

    `fit` makes it. Only `train` and these attributes are public.

    Attributes:
        settings: The run's, such as `settings.seed`.
        graph: Â on the host. For [nodes, width] arrays, `graph.propagate(x)` is Â x, and
            `graph.smooth(p, rounds, weight)` repeats S <- weight Â S + (1 - weight) p.

    >>> def twice(trainer: ts.Trainer, data: ts.Dataset) -> ts.Fit:
    ...     first = trainer.train(data.train_mask, data.labels, q=0.3)
    ...     return trainer.train(np.ones(data.num_nodes, bool), first.probabilities.argmax(axis=1))
    >>> len(ts.fit(ts.sbm(600), twice, steps=10).loss_history)
    20
    """

    def __init__(self, data: Dataset, settings: Settings, progress: Progress | None = None) -> None:
        self.settings, self.log = settings, TrainingLog()
        self.shards = Shards(find_devices(settings.device, settings.shards), data.num_nodes)
        self._data, self._progress, self._step_type = data, progress, Step
        self._backend = choose_backend(settings.backend, settings.device)
        targets = data.num_nodes if settings.method.every_node else int(data.train_mask.sum())
        self._features = self._first_layer_input(data.features, settings)
        self._require_memory(self._features, targets, settings)
        self.graph = Normalized(data.adjacency, self.shards.rows, self.shards.all_rows)
        self.graph.scale = read_only(self.graph.scale)

    def train(
        self,
        mask: ArrayLike,
        labels: ArrayLike,
        *,
        features: Features | None = None,
        models: int = 1,
        adapt_q_on: ArrayLike | None = None,
        **settings: object,
    ) -> Fit:
        """Train a fresh GCN on `labels[mask]`, and predict every node.

        Args:
            mask: [nodes] booleans.
            labels: [nodes] integers, each a class wherever the mask is set.
            features: [nodes, width], in place of the graph's own.
            models: How many to train side by side, from different weights. Their `loss` gets
                logits of [models, rows, K], and their predictions are averaged.
            adapt_q_on: [nodes] booleans, for labels outside `mask`. They then set q as in
                `adaptive-q`, from the stage's own, and the loss is balanced.
            settings: Replace the run's own for this stage, as in `q=0.3` or `loss=mine`.

        Returns:
            The [nodes, K] probabilities, and what a saved model needs to give them again.
        """
        stage = self._stage_settings(settings, adapts=adapt_q_on is not None)
        if features is not None:
            features = checked_features(features, self._data.num_nodes)
        params = self._run(
            stage.steps, *self.start(mask, labels, stage, features, models, adapt_q_on)
        )
        self._release_memory()
        predictor: Predictor
        if models == 1:
            predictor = Network.of(params, stage)
        else:
            stacked = params._replace(q_raw=None)
            members = (jax.tree.map(itemgetter(i), stacked) for i in range(models))
            predictor = Average(tuple(Network.of(member, stage) for member in members))
        inputs = self._inputs if features is None else self._inputs._replace(features=features)
        return Fit(predictor.probabilities(inputs), predictor, portable=features is None)

    def apply(self, predictor: Predictor, **details: object) -> Fit:
        """The answer that `predictor` will give again once it is saved and opened."""
        inputs = self._inputs._replace(known=np.arange(self._data.num_nodes, dtype=np.int32))
        return Fit(predictor.probabilities(inputs), predictor, details)

    def start(
        self,
        mask: ArrayLike,
        labels: ArrayLike,
        stage: Settings,
        features: Features | None,
        models: int,
        adapt_q_on: ArrayLike | None = None,
    ) -> tuple[Step, State, Operands]:
        """A stage's step, its first state and its operands, on the devices."""
        data = self._data
        mask, labels = _checked_targets(mask, labels, data)
        q_mask = None if adapt_q_on is None else _checked_targets(adapt_q_on, labels, data)[0]
        if q_mask is not None and (q_mask & mask).any():
            raise ValueError("the labels that set q must be held out of the stage's mask")
        check_count("models", models, 1)
        if models > 1 and stage.loss is None:
            raise ValueError("models that train side by side need a loss that joins them")
        if features is None and stage.for_step() == self.settings.for_step():
            features = self._features
        else:
            features = self._first_layer_input(
                data.features if features is None else features, stage
            )
        held_out = 0 if q_mask is None else int(q_mask.sum())
        workload = self._require_memory(features, int(mask.sum()), stage, models, held_out)
        stack = () if models == 1 else (models,)
        shape = (*stack, int(mask.sum()), data.num_classes)
        loss = None if stage.loss is None else own_loss(stage.loss, shape)
        decays = stage.weight_decay > 0 or usual_value("weight_decay", stage.preset) != 0
        step = self._step_type(
            settings=stage.for_step(),
            warmup_steps=stage.warmup * stage.steps,
            backend=self._backend,
            loss=loss,
            mesh=self.shards.mesh,
            balanced=stage.balanced,
            decays=decays,
        )
        planner = self._planner(features, stage, workload.spare_bytes(self.shards))
        plans = {"train": planner.plan(mask, labels, Use.TRAINING)}
        if q_mask is not None:
            plans["held out"] = planner.plan(q_mask, labels, Use.GRADIENT)
        val_mask, val_plan, shared = self._validation_mask(stage), "val", None
        if val_mask is not None:
            if val_mask is q_mask and labels is data.labels:
                val_plan = "held out"
            else:
                use = Use.SHARED_SCORES if workload.shares_first_layer else Use.SCORES
                plans["val"] = planner.plan(val_mask, data.labels, use)
            if workload.shares_first_layer:
                assert isinstance(planner, Planner)
                shared = planner.first_layer(plans["train"], plans[val_plan])
        state = self._first_state(step, stage, features.shape[1], models, val_mask is not None)
        first_q = np.array(stage.q, np.float32)
        if q_mask is not None:
            state = state._replace(q=first_q)
        keys = random_stream(stage.seed, Stream.DROPOUT).randint(2**32, size=stack, dtype=np.uint32)
        start = time.perf_counter()
        decay = np.array(stage.weight_decay, np.float32) if decays else None
        state, q, keys, decay = self.shards.replicate((state, first_q, keys, decay))
        placed = {name: self._place(by_shard) for name, by_shard in plans.items()}
        operands = Operands(
            train=placed["train"],
            val=placed.get(val_plan),
            q=q,
            dropout_key=keys,
            held_out=placed.get("held out"),
            weight_decay=decay,
            first_layer=None if shared is None else self.shards.place(shared),
        )
        jax.block_until_ready(operands)
        self.log.transfer_seconds += time.perf_counter() - start
        return step, state, operands

    def _planner(self, features: Features, stage: Settings, spare_bytes: float) -> Plans:
        classes = self._data.num_classes
        return Planner(
            self.graph, features, classes, stage, self._backend, self.shards, spare_bytes
        )

    def _place(self, plans: list[Plan]) -> Plan:
        """Each shard's sources on its device, and the rest on all of them."""
        plan = plans[0]
        scale, labels, nodes = self.shards.replicate((plan.scale, plan.labels, plan.nodes))
        sources = [each.sources._replace(nodes=None) for each in plans]
        return Plan(self.shards.place(sources), scale, labels, nodes)

    def _stage_settings(self, changes: dict[str, object], adapts: bool) -> Settings:
        refuse_others(changes, _STAGE_NAMES, "a stage")
        stage = self.settings.changed(**changes)
        q, balanced = 1.0 if stage.q is None else stage.q, adapts or stage.balanced
        if balanced and stage.loss is not None:
            raise ValueError("only the Tsallis loss can be balanced, or have its q adapted")
        is_constant = q == 1 and not stage.method.learns_q
        is_newly_balanced = changes.get("balanced") and "warmup" not in changes
        warmup = 0 if is_constant or adapts or is_newly_balanced else stage.warmup
        return replace(stage, q=q, balanced=balanced, warmup=warmup)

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
        if stage.method.learns_q and stage.q is not None:
            params = params._replace(q_raw=raw_q(stage.q))
        # Adam starts from zeros, and making them here saves compiling a program for each.
        shapes = step.optimizer_shapes(params)
        moments = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
        best = Best(params, correct=zero - 1, step=zero) if validates else None
        return State(params, optimizer=moments, step=zero, best=best)

    def _run(self, steps: int, step: Step, state: State, operands: Operands) -> Params:
        """Returns the weights to predict from."""
        log, length = self.log, scan_length(steps, self._data.num_nodes)
        start = time.perf_counter()
        scan = step.compiled(length, state, operands)
        log.compile_seconds += time.perf_counter() - start
        self._release_memory()
        if usage := scan.memory_analysis():
            log.step_bytes = usage.argument_size_in_bytes + usage.temp_size_in_bytes
        total = max(self.settings.steps * self.settings.method.stages, log.steps + steps)
        for _ in range(steps // length):
            start = time.perf_counter()
            state, info = scan(state, operands)
            info = jax.device_get(info)
            log.step_seconds += time.perf_counter() - start
            if not (finite := np.isfinite(info.loss)).all():
                at = log.steps + finite.argmin() + 1
                raise DivergedError(f"training diverged: the loss is not finite at step {at}")
            log.history.append(info)
            log.steps += length
            if self._progress is not None:
                self._progress(log.steps, total)
        log.best_step = None if state.best is None else int(state.best.step)
        stage_qs = np.concatenate([info.q for info in log.history[-(steps // length) :]])
        log.kept_q = float(str(stage_qs[(log.best_step or steps) - 1]))  # 0.3, and not 0.30000001.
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
        self, features: Features, targets: int, stage: Settings, models: int = 1, held_out: int = 0
    ) -> Workload:
        indptr, rows = self._data.adjacency.indptr, self.shards.rows
        val = self._validation_mask(stage)
        self._release_memory()
        workload = Workload(
            stage,
            nodes=self._data.num_nodes,
            entries=int(indptr[rows.stop] - indptr[rows.start]) * self.shards.processes,
            features=features.shape[1],
            classes=self._data.num_classes,
            targets=targets,
            validated=0 if val is None else int(val.sum()),
            sparse_entries=features.nnz if isinstance(features, sp.csr_array) else None,
            models=models,
            held_out=held_out,
        )
        workload.require(self.shards)
        return workload


def scan_length(steps: int, nodes: int) -> int:
    """A divisor of the steps, so that one compiled scan serves them all."""
    longest = min(steps, max(1, int(_NODE_STEPS_A_SCAN / nodes)))
    return next(length for length in range(longest, 0, -1) if steps % length == 0)


def raw_q(q: float) -> np.ndarray:
    share = q - LOWEST_LEARNED_Q
    return np.array(math.log(share / (1 - share)), np.float32)


def _checked_targets(
    mask: ArrayLike, labels: ArrayLike, data: Dataset
) -> tuple[np.ndarray, np.ndarray]:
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
