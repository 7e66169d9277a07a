"""What a method is written against: it trains GCNs on one graph."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from operator import itemgetter
from typing import TypeVar

import jax
import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from tsallis_sparse._util import memory
from tsallis_sparse._util.checks import check_count
from tsallis_sparse._util.constants import LOWEST_LEARNED_Q
from tsallis_sparse._util.streams import Stream, random_stream
from tsallis_sparse.data.dataset import (
    Dataset,
    Features,
    checked_features,
    has_validation,
    partition_of,
    read_only,
)
from tsallis_sparse.data.features import first_layer_input
from tsallis_sparse.data.normalized import Normalized
from tsallis_sparse.engine.backends import choose_backend
from tsallis_sparse.engine.checkpoint import Checkpoint
from tsallis_sparse.engine.devices import find_devices
from tsallis_sparse.engine.fit import Fit
from tsallis_sparse.engine.footprint import Workload
from tsallis_sparse.engine.layers import Params, initial_params
from tsallis_sparse.engine.loop import Loop, Progress, scan_length
from tsallis_sparse.engine.own_loss import own_loss
from tsallis_sparse.engine.plan import Plan, Plans, Use
from tsallis_sparse.engine.planner import Planner
from tsallis_sparse.engine.shards import Shards
from tsallis_sparse.engine.step import Best, Operands, State, Step
from tsallis_sparse.saved.network import Network
from tsallis_sparse.saved.predictors import Average, Inputs, Predictor
from tsallis_sparse.settings import FIT_NAMES, Settings, refuse_others, usual_value

Found = TypeVar("Found")
_WORTH_RELEASING = 1e5  # Values. For fewer it would take longer than the steps.
_WHOLE_RUN = ("method", "preset", "standardize", "backend", "device", "shards")
_STAGE_NAMES = [name for name in FIT_NAMES if name not in _WHOLE_RUN]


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

    def __init__(
        self,
        data: Dataset,
        settings: Settings,
        progress: Progress | None = None,
        checkpoint: Checkpoint | None = None,
    ) -> None:
        self.settings, self._data, self._partition = settings, data, partition_of(data)
        nodes, method = self._partition.nodes, settings.method
        self.shards = Shards(find_devices(settings.device, settings.shards), nodes)
        self._loop = Loop(self.shards, settings.steps * method.stages, progress, checkpoint)
        self.log, self._step_type = self._loop.log, Step
        self._backend = choose_backend(settings.backend, settings.device)
        targets = nodes if method.every_node else self._partition.count(data.train_mask)
        self._features = self._first_layer_input(data.features, settings)
        self._require_memory(self._features, targets, settings)
        self.graph = Normalized(data.adjacency, self._partition)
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

    def if_it_fits(self, name: str, attempt: Callable[[], Found]) -> Found | None:
        """None where the memory is too small. A resumed run keeps the answer that it had."""
        checkpoint = self._loop.checkpoint
        fitted = None if checkpoint is None else checkpoint.choice(name)
        if fitted is False:
            return None
        try:
            if checkpoint is not None:
                checkpoint.choose(name, True)
            return attempt()
        except memory.TooLargeError:
            if fitted:
                raise
            if checkpoint is not None:
                checkpoint.choose(name, False)
            return None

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
        targets, held_out = self._partition.count(mask), self._partition.count(q_mask)
        workload = self._require_memory(features, targets, stage, models, held_out)
        stack = () if models == 1 else (models,)
        shape = (*stack, targets, data.num_classes)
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
        """Each shard's on its device, and what they have in common on all of them."""
        own = [p._replace(sources=p.sources._replace(nodes=None), joint=None) for p in plans]
        return self.shards.place(own)._replace(joint=self.shards.replicate(plans[0].joint))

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
        self._release_memory()  # What planning dropped would add to the compiler's peak.
        start = time.perf_counter()
        length = scan_length(steps, self._partition.nodes / self.shards.count)
        scan = step.compiled(length, state, operands)
        self.log.compile_seconds += time.perf_counter() - start
        self._release_memory()
        if usage := scan.memory_analysis():
            self.log.step_bytes = usage.argument_size_in_bytes + usage.temp_size_in_bytes
        return self._loop.run(steps, scan, state, operands)

    @property
    def _inputs(self) -> Inputs:
        """A GCN does not ask which nodes it knows."""
        return Inputs(self.graph, self._data.features, np.empty(0, np.int32))

    def _first_layer_input(self, features: Features, stage: Settings) -> Features:
        width = stage.hidden if stage.layers > 1 else self._data.num_classes
        thinned = stage.input_dropout and stage.dropout > 0
        return first_layer_input(
            features, width, stage.normalize_features, self._partition, thinned
        )

    def _release_memory(self) -> None:
        if self._data.adjacency.nnz + self._features.size > _WORTH_RELEASING:
            memory.release()

    def _require_memory(
        self, features: Features, targets: int, stage: Settings, models: int = 1, held_out: int = 0
    ) -> Workload:
        part, is_sparse = self._partition, isinstance(features, sp.csr_array)
        self._release_memory()
        workload = Workload(
            stage,
            nodes=part.nodes,
            entries=int(part.total(self._data.adjacency.nnz)),
            features=features.shape[1],
            classes=self._data.num_classes,
            targets=targets,
            validated=part.count(self._validation_mask(stage)),
            sparse_entries=int(part.total(features.size)) if is_sparse else None,
            models=models,
            held_out=held_out,
            holders=part.processes.count,
        )
        workload.require(self.shards)
        return workload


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
    if not partition_of(data).count(mask):
        raise ValueError("a stage's mask holds no node")
    if (wrong := mask & ((labels < 0) | (labels >= data.num_classes))).any():
        raise ValueError(
            f"node {wrong.argmax()} is in a stage's mask, but its label, {labels[wrong][0]}, is no "
            "class; a method sees only training and validation labels"
        )
    return mask, labels
