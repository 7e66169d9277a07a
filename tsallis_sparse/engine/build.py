"""`build_step`: a stage's step and its arguments, for `fit`, `prepare` and every benchmark."""

import time
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from types import MappingProxyType
from typing import NamedTuple

import jax
import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from tsallis_sparse._util import memory
from tsallis_sparse._util.arrays import PyTree
from tsallis_sparse._util.checks import check_count
from tsallis_sparse._util.streams import Stream, random_stream
from tsallis_sparse.data.dataset import (
    Dataset,
    Features,
    checked_features,
    has_validation,
    partition_of,
    read_only,
)
from tsallis_sparse.data.features import dense, first_layer_input
from tsallis_sparse.data.normalized import Normalized
from tsallis_sparse.engine.adaptation import held_out_q
from tsallis_sparse.engine.architecture import (
    Bound,
    first_layer_leaves,
    first_weights,
    whole_graph_planner,
)
from tsallis_sparse.engine.backends import choose_backend
from tsallis_sparse.engine.backends.interface import Backend
from tsallis_sparse.engine.devices import find_devices
from tsallis_sparse.engine.footprint import Footprint
from tsallis_sparse.engine.inference import Placement
from tsallis_sparse.engine.layers import initial_weights
from tsallis_sparse.engine.own_loss import own_loss
from tsallis_sparse.engine.plan import Plan, Use
from tsallis_sparse.engine.planner import Planner
from tsallis_sparse.engine.shards import Shards
from tsallis_sparse.engine.slices import Slicer
from tsallis_sparse.engine.step import Operands, State, Step
from tsallis_sparse.settings import FIT_NAMES, Settings, refuse_others, usual_value

_WORTH_RELEASING = 1e5  # Values. For fewer it would take longer than the steps.
_WHOLE_RUN = ("method", "preset", "standardize", "architecture", "backend", "device", "shards")
_STAGE_NAMES = [name for name in FIT_NAMES if name not in _WHOLE_RUN]


class Stage(NamedTuple):
    """What one model trains on. `Trainer.train` describes each field."""

    mask: ArrayLike
    labels: ArrayLike
    features: Features | None = None
    models: int = 1
    adapt_q_on: ArrayLike | None = None
    settings: Mapping[str, object] = MappingProxyType({})


class BuiltStep(NamedTuple):
    step: Step
    state: State
    operands: Operands
    settings: Settings  # The stage's.
    features: Features  # As the model is given them.
    devices: list[jax.Device]  # This process's.
    transfer_seconds: float  # Of the state and the operands, to the devices.


class Setup:
    """What the stages of a run share. It refuses a run that cannot fit in memory."""

    def __init__(self, data: Dataset, settings: Settings) -> None:
        self.data, self.settings, self.partition = data, settings, partition_of(data)
        nodes = self.partition.nodes
        self.shards = Shards(find_devices(settings.device, settings.shards), nodes)
        self.backend = choose_backend(settings.backend, settings.device)
        self.inputs = _inputs(data, data.features, settings)
        targets = nodes if settings.method.every_node else self.partition.count(data.train_mask)
        _require_memory(self, self.inputs, targets, settings)
        self.graph = Normalized(data.adjacency, self.partition)
        self.graph.scale = read_only(self.graph.scale)

    @cached_property
    def bound(self) -> Bound | None:
        """The architecture with its graph, or None for the fused GCN."""
        data, settings = self.data, self.settings
        if settings.is_fused:
            return None
        placement = Placement(self.backend, self.shards.devices)
        return Bound.of(settings.architecture, data.adjacency, data.num_classes, placement)

    def release_memory(self) -> None:
        if self.data.adjacency.nnz + self.inputs.size > _WORTH_RELEASING:
            memory.release()


def build_step(setup: Setup, stage: Stage, backend: Backend | None = None) -> BuiltStep:
    """`backend` replaces the one that the settings name."""
    data, shards, backend = setup.data, setup.shards, backend or setup.backend
    settings = _stage_settings(setup.settings, stage)
    mask, labels, q_mask = _checked_targets(stage, data)
    features, inputs = data.features, setup.inputs
    if stage.features is not None:
        features = checked_features(stage.features, data.num_nodes)
    if stage.features is not None or settings.for_step() != setup.settings.for_step():
        inputs = _inputs(data, features, settings)
    targets, held_out = setup.partition.count(mask), setup.partition.count(q_mask)
    footprint = _require_memory(setup, inputs, targets, settings, stage.models, held_out)

    stack = () if stage.models == 1 else (stage.models,)
    shape = (*stack, targets, data.num_classes)
    drawn, first_leaves = _first_weights(setup, settings, inputs.shape[1], stage.models)
    step = Step(
        settings=settings.for_step(),
        warmup_steps=settings.warmup * settings.steps,
        backend=backend,
        loss=None if settings.loss is None else own_loss(settings.loss, shape),
        mesh=shards.mesh,
        balanced=settings.balanced,
        decays=settings.weight_decay > 0 or usual_value("weight_decay", settings.preset) != 0,
        first_leaves=first_leaves,
    )

    spare_bytes = footprint.spare_bytes(shards)
    planner = Planner(setup.graph, inputs, data.num_classes, settings, backend, shards, spare_bytes)
    slicer = Slicer(planner, spare_bytes + footprint.step_bytes() / shards.count)
    plan = slicer.plan if settings.is_fused else whole_graph_planner(setup.graph)
    plans = {"train": plan(mask, labels, Use.TRAINING)}
    if q_mask is not None:
        plans["held out"] = plan(q_mask, labels, Use.GRADIENT)
    val_mask, val_plan, shared = _validation_mask(data, settings), "val", None
    shares = footprint.shares_first_layer
    if val_mask is not None and val_mask is q_mask and labels is data.labels:
        val_plan = "held out"
    elif val_mask is not None:
        plans["val"] = plan(val_mask, data.labels, Use.SHARED_SCORES if shares else Use.SCORES)
    del slicer, plan  # They hold Â X.
    if shares:
        shared = planner.first_layer(plans["train"], plans[val_plan])

    weights = jax.tree.map(lambda *w: np.stack(w), *drawn) if stack else drawn[0]
    state = step.first_state(weights, settings, val_mask is not None, q_mask is not None)
    keys = random_stream(settings.seed, Stream.DROPOUT).randint(2**32, size=stack, dtype=np.uint32)
    decay = np.array(settings.weight_decay, np.float32) if step.decays else None
    q, keeps_best = (
        np.array(settings.q, np.float32),
        val_mask is not None and not settings.keep_margin,
    )
    own_q = None if q_mask is None else np.array(held_out_q(keeps_best), np.float32)

    start = time.perf_counter()
    state, q, own_q, keys, decay = shards.replicate((state, q, own_q, keys, decay))
    placed = {name: _placed(by_shard, shards) for name, by_shard in plans.items()}
    operands = Operands(
        train=placed["train"],
        val=placed.get(val_plan),
        q=q,
        dropout_key=keys,
        held_out=placed.get("held out"),
        held_out_q=own_q,
        weight_decay=decay,
        first_layer=None if shared is None else shards.place(shared),
        graph=setup.bound,
        features=None if settings.is_fused else shards.replicate(dense(inputs)),
    )
    jax.block_until_ready(operands)
    seconds = time.perf_counter() - start
    return BuiltStep(step, state, operands, settings, features, shards.devices, seconds)


def _first_weights(
    setup: Setup, settings: Settings, features: int, models: int
) -> tuple[list[PyTree], tuple[int, ...]]:
    """Each model's, and which of their leaves are the first layer's."""
    random, classes = random_stream(settings.seed, Stream.WEIGHTS), setup.data.num_classes
    if settings.is_fused:
        return [initial_weights(features, classes, settings, random) for _ in range(models)], (0,)
    sizes = settings.architecture, settings.widths(features, classes), settings.bias
    drawn = [first_weights(*sizes, seed) for seed in random.randint(2**31, size=models)]
    x = jax.ShapeDtypeStruct((setup.data.num_nodes, features), np.float32)
    jax.eval_shape(Bound.logits, setup.bound, drawn[0], x)  # So that `prepare` refuses too.
    return drawn, tuple(first_layer_leaves(*sizes)) if settings.decay_first_only else ()


def _placed(plans: list[Plan], shards: Shards) -> Plan:
    """Each shard's on its device, and what they have in common on all of them."""
    own = [p._replace(sources=p.sources._replace(nodes=None), joint=None) for p in plans]
    return shards.place(own)._replace(joint=shards.replicate(plans[0].joint))


def _stage_settings(run: Settings, stage: Stage) -> Settings:
    changes, adapts = stage.settings, stage.adapt_q_on is not None
    refuse_others(changes, _STAGE_NAMES, "a stage")
    settings = run.changed(**changes)
    check_count("models", stage.models, 1)
    if stage.models > 1 and settings.loss is None:
        raise ValueError("models that train side by side need a loss that joins them")
    q, balanced = 1.0 if settings.q is None else settings.q, adapts or settings.balanced
    if balanced and settings.loss is not None:
        raise ValueError("only the Tsallis loss can be balanced, or have its q adapted")
    is_constant = q == 1 and not settings.method.learns_q
    is_newly_balanced = changes.get("balanced") and "warmup" not in changes
    warmup = 0 if is_constant or adapts or is_newly_balanced else settings.warmup
    margin = settings.method.keep_margin if settings.keep_margin is None else settings.keep_margin
    return replace(settings, q=q, balanced=balanced, warmup=warmup, keep_margin=margin)


def _checked_targets(
    stage: Stage, data: Dataset
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """The kernels trust these, and a user's method may have made them."""
    labels, shape = np.asarray(stage.labels), (data.num_nodes,)

    def checked(given: ArrayLike) -> np.ndarray:
        mask = np.asarray(given)
        has_types = mask.dtype == bool and labels.dtype.kind in "iu"
        if not (has_types and mask.shape == labels.shape == shape):
            raise ValueError(
                f"a stage needs a boolean mask and integer labels, each of shape {shape}"
            )
        if not partition_of(data).count(mask):
            raise ValueError("a stage's mask holds no node")
        if (wrong := mask & ((labels < 0) | (labels >= data.num_classes))).any():
            raise ValueError(
                f"node {wrong.argmax()} is in a stage's mask, but its label, {labels[wrong][0]}, "
                "is no class; a method sees only training and validation labels"
            )
        return mask

    mask = checked(stage.mask)
    q_mask = None if stage.adapt_q_on is None else checked(stage.adapt_q_on)
    if q_mask is not None and (q_mask & mask).any():
        raise ValueError("the labels that set q must be held out of the stage's mask")
    return mask, labels, q_mask


def _validation_mask(data: Dataset, settings: Settings) -> np.ndarray | None:
    wanted = settings.validates or bool(settings.val_share)
    wanted = wanted if settings.keep_best is None else settings.keep_best
    return data.val_mask if wanted and has_validation(data) else None


def _inputs(data: Dataset, features: Features, settings: Settings) -> Features:
    width = settings.hidden if settings.layers > 1 else data.num_classes
    thinned = settings.is_fused and settings.input_dropout and settings.dropout > 0
    normalize = settings.normalize_features
    return first_layer_input(features, width, normalize, partition_of(data), thinned)


def _require_memory(
    setup: Setup,
    inputs: Features,
    targets: int,
    settings: Settings,
    models: int = 1,
    held_out: int = 0,
) -> Footprint:
    data, part = setup.data, setup.partition
    setup.release_memory()
    footprint = Footprint(
        settings,
        nodes=part.nodes,
        entries=int(part.total(data.adjacency.nnz)),
        features=inputs.shape[1],
        classes=data.num_classes,
        targets=targets,
        validated=part.count(_validation_mask(data, settings)),
        sparse_entries=int(part.total(inputs.size)) if sp.issparse(inputs) else None,
        models=models,
        held_out=held_out,
        holders=part.processes.count,
    )
    footprint.require(setup.shards)
    return footprint
