"""The one training step, which `fit`, the profiler and every benchmark run."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.sharding import Mesh

from tsallis_sparse.model import Params, random_bits, target_logits
from tsallis_sparse.ops.operator import Backend
from tsallis_sparse.ops.shards import BY_SHARD, REPLICATED
from tsallis_sparse.plan import Plan
from tsallis_sparse.presets import Preset

LOWEST_LEARNED_Q = 0.3  # A learned q is this plus sigmoid(q_raw).
NodeLoss = Callable[..., jax.Array]


class Best(NamedTuple):
    """The first step that got the most validation labels right."""

    params: Params
    correct: Any
    step: Any


class State(NamedTuple):
    params: Params
    optimizer: Any
    step: Any
    best: Best | None


class Operands(NamedTuple):
    train: Plan
    val: Plan | None
    q: Any  # Unless it is learned.
    dropout_key: Any


class StepInfo(NamedTuple):
    """The training loss and q, before the step's update."""

    loss: Any
    q: Any


@dataclass(frozen=True)
class Program:
    """All that a step is compiled for, besides the shapes of its arguments."""

    preset: Preset
    backend: Backend
    loss: NodeLoss | None
    mesh: Mesh | None


def optimizer(preset: Preset) -> optax.GradientTransformation:
    def decay(rate: float, mask: Params) -> list[optax.GradientTransformation]:
        return [optax.add_decayed_weights(rate, mask)] if rate else []

    return optax.chain(
        *decay(preset.first_decay, Params(True, False, False, False)),
        *decay(preset.second_decay, Params(False, True, True, False)),
        optax.adam(preset.learning_rate),
    )


def objective(
    program: Program, params: Params, operands: Operands, step: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The training loss, and the q that it used."""
    key = random_bits(operands.dropout_key, step)
    z, scale = target_logits(params, operands.train, key, program.backend, program.mesh is not None)
    with jax.named_scope("loss"):
        q = operands.q if params.q_raw is None else LOWEST_LEARNED_Q + jax.nn.sigmoid(params.q_raw)
        if program.loss is None:
            return program.backend.mean_loss(z, scale, operands.train.labels, q), q
        return own_losses(program.loss, scale * z, operands.train.labels, q).mean(), q


def own_losses(loss: NodeLoss, logits: jax.Array, labels: jax.Array, q: jax.Array) -> jax.Array:
    parameters = inspect.signature(loss).parameters
    required = [
        p for p in parameters.values() if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD
    ]
    if "q" in parameters:
        losses = loss(logits, labels, q=q)
    else:
        losses = loss(logits, labels, q) if len(required) == 3 else loss(logits, labels)
    if jnp.shape(losses) != labels.shape:
        raise ValueError(
            f"a loss must return one value a node, shape {labels.shape}, not {jnp.shape(losses)}"
        )
    return losses


def _step(program: Program, state: State, operands: Operands) -> tuple[State, StepInfo]:
    differentiate = jax.value_and_grad(partial(objective, program), has_aux=True)
    (loss, q), gradients = differentiate(state.params, operands, state.step)
    with jax.named_scope("optimizer"):
        updates, moments = optimizer(program.preset).update(
            gradients, state.optimizer, state.params
        )
        params = optax.apply_updates(state.params, updates)
    best = state.best
    if best is not None and operands.val is not None:
        sharded = program.mesh is not None
        z, _ = target_logits(params, operands.val, operands.dropout_key, program.backend, sharded)
        with jax.named_scope("validation"):
            correct = jnp.sum(z.argmax(axis=1) == operands.val.labels, dtype=jnp.int32)
            choose = partial(jnp.where, correct > best.correct)
            best = jax.tree.map(choose, Best(params, correct, state.step + 1), best)
    return State(params, moments, state.step + 1, best), StepInfo(loss, q)


@lru_cache(maxsize=64)
def jitted_steps(program: Program, count: int | None) -> Any:
    """`(state, operands) -> (state, info)` for `count` steps under a scan, or for a bare one."""

    def steps(state: State, operands: Operands) -> tuple[State, StepInfo]:
        if count is None:
            return _step(program, state, operands)
        return jax.lax.scan(lambda now, _: _step(program, now, operands), state, length=count)

    def sharded_steps(state: State, operands: Operands) -> tuple[State, StepInfo]:
        plan = Plan(BY_SHARD, REPLICATED, REPLICATED)  # type: ignore[arg-type]
        specs = Operands(plan, None if operands.val is None else plan, REPLICATED, REPLICATED)
        return jax.shard_map(
            steps,
            mesh=program.mesh,
            in_specs=(REPLICATED, specs),
            out_specs=REPLICATED,
            check_vma=False,
        )(state, operands)

    return jax.jit(steps if program.mesh is None else sharded_steps)
