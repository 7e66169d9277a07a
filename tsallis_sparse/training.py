"""Turns a Dataset and settings into what the step runs on."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.sparse as sp

from tsallis_sparse import memory
from tsallis_sparse.checks import check_count, check_name
from tsallis_sparse.data.dataset import Dataset
from tsallis_sparse.devices import find_devices
from tsallis_sparse.methods import raw_q, starting_q
from tsallis_sparse.model import initial_params
from tsallis_sparse.ops.backends import choose_backend
from tsallis_sparse.ops.normalized import Normalized
from tsallis_sparse.ops.shards import Shards
from tsallis_sparse.plan import Plan, Planner, model_features
from tsallis_sparse.presets import PRESETS, Preset
from tsallis_sparse.step import (
    Best,
    NodeLoss,
    Operands,
    Program,
    State,
    StepInfo,
    jitted_steps,
    optimizer,
)
from tsallis_sparse.streams import Stream, random_stream


class Training(NamedTuple):
    """What `fit` runs: `state, info = step(state, operands)`, with `info.loss` and `info.q`."""

    state: State
    operands: Operands
    step: Callable[[State, Operands], tuple[State, StepInfo]]
    backend: str


def prepare(
    data: Dataset,
    method: str = "learned-q",
    *,
    seed: int = 0,
    backend: str = "auto",
    q: float | None = None,
    preset: str | None = None,
    loss: NodeLoss | None = None,
    hidden: int | None = None,
    keep_best: bool | None = None,
    device: str | None = None,
    shards: int = 1,
) -> Training:
    """Set up the step that `fit` runs with these arguments. For "refined", its first stage."""
    setup = Setup.of(
        data, method, seed, backend, q, preset, loss, hidden, keep_best, device, shards
    )
    state, operands, _ = setup.operands(data.train_mask, data.labels)
    return Training(state, operands, jitted_steps(setup.program, None), setup.program.backend.name)


def choose_preset(name: str, hidden: int | None, keep_best: bool | None) -> Preset:
    check_name("preset", name, PRESETS)
    preset = PRESETS[name]
    if hidden is not None:
        check_count("hidden", hidden, 1)
        preset = replace(preset, hidden=hidden)
    return preset if keep_best is None else replace(preset, keep_best=keep_best)


@dataclass(frozen=True)
class Setup:
    """What the stages of a fit share."""

    data: Dataset
    planner: Planner
    program: Program
    q: float
    learns_q: bool
    seed: int

    @staticmethod
    def of(
        data: Dataset,
        method: str,
        seed: int,
        backend: str,
        q: float | None,
        preset: str | None,
        loss: NodeLoss | None,
        hidden: int | None,
        keep_best: bool | None,
        device: str | None,
        shards: int,
    ) -> "Setup":
        q = starting_q(method, q)
        chosen = choose_preset(data._preset if preset is None else preset, hidden, keep_best)
        if keep_best and not _has_validation(data):
            raise ValueError("keep_best needs validation labels; make some with ts.hold_out")
        split = Shards(find_devices(device, shards), data.num_nodes)
        kernels = choose_backend(backend, split.devices[0].platform)
        features = model_features(data.features, chosen)
        require_memory(
            memory.Workload(
                nodes=data.num_nodes,
                entries=data.adjacency.nnz * (1 if data._holds_all_rows else split.processes),
                features=data.features.shape[1],
                sparse_entries=features.nnz if isinstance(features, sp.csr_array) else None,
                classes=data.num_classes,
                hidden=chosen.hidden,
                targets=data.num_nodes if method == "refined" else int(data.train_mask.sum()),
                fused=kernels.name == "native",
            ),
            split,
        )
        graph = Normalized(data.adjacency, split.rows, split.all_rows)
        planner = Planner(graph, features, data.num_classes, chosen, kernels, split)
        program = Program(chosen, kernels, loss, split.mesh)
        return Setup(data, planner, program, q, method == "learned-q", seed)

    def operands(self, mask: np.ndarray, labels: np.ndarray) -> tuple[State, Operands, float]:
        """For training on `labels[mask]`. Also the seconds that moving them to devices took."""
        shards, val_mask = self.planner.shards, self.data.val_mask
        plans = [self.planner.plan(mask, labels, training=True)]
        if self.program.preset.keep_best and val_mask is not None and val_mask.any():
            plans.append(self.planner.plan(val_mask, self.data.labels, training=False))
        key = random_stream(self.seed, Stream.DROPOUT).randint(2**32, size=(), dtype=np.uint32)
        state = self._first_state(validates=len(plans) > 1)
        start = time.perf_counter()
        train, *val = (
            Plan(shards.place(plan.sources), *shards.replicate((plan.scale, plan.labels)))
            for plan in plans
        )
        state, q, key = shards.replicate((state, np.array(self.q, np.float32), key))
        operands = jax.block_until_ready(Operands(train, val[0] if val else None, q, key))
        return state, operands, time.perf_counter() - start

    def _first_state(self, validates: bool) -> State:
        preset, zero = self.program.preset, np.zeros((), np.int32)
        width = self.planner.features.shape[1]
        params = initial_params(width, self.data.num_classes, preset, self.seed)
        if self.learns_q:
            params = params._replace(q_raw=raw_q(self.q))
        # Adam starts from zeros, and making them here saves compiling a program for each.
        shapes: Any = jax.eval_shape(optimizer(preset).init, params)
        moments = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
        return State(params, moments, zero, Best(params, zero - 1, zero) if validates else None)


def require_memory(workload: memory.Workload, shards: Shards, also: float = 0) -> None:
    """Refuse a run that cannot fit. `also` is what the host has yet to allocate for the data."""
    what, device = f"training on {workload.nodes:,} nodes", shards.devices[0]
    on_host = device.platform == "cpu"
    memory.require(what, also + workload.host_bytes(on_host, shards.processes))
    if limit := (device.memory_stats() or {}).get("bytes_limit"):
        count = len(shards.devices) * shards.processes
        memory.require(f"{what}, on each device,", workload.step_bytes() / count, limit)


def _has_validation(data: Dataset) -> bool:
    return data.val_mask is not None and bool(data.val_mask.any())
