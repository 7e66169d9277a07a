"""The one training step, which `fit`, the profiler and every benchmark run."""

from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.sharding import Mesh

from tsallis_sparse.constants import LOWEST_LEARNED_Q
from tsallis_sparse.gcn.dropout import random_bits
from tsallis_sparse.gcn.layers import Params, target_logits
from tsallis_sparse.gcn.own_loss import OwnLoss
from tsallis_sparse.gcn.plan import Plan
from tsallis_sparse.gcn.scan import scanned
from tsallis_sparse.ops.operator import Backend
from tsallis_sparse.ops.shards import BY_SHARD, REPLICATED
from tsallis_sparse.settings import Settings

# Each compiled program holds up to some hundred memory mappings, of Linux's 65,530.
_KEPT_PROGRAMS = 64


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
    dropout_key: Any  # For several models, one each; their weights are stacked likewise.


class StepInfo(NamedTuple):
    """The training loss and q, before the step's update."""

    loss: Any
    q: Any


@dataclass(frozen=True)
class Step:
    """`(state, operands) -> (state, info)`. Equal steps compile to the same program."""

    settings: Settings
    warmup_steps: float
    backend: Backend
    loss: OwnLoss | None
    mesh: Mesh | None

    def __call__(self, state: State, operands: Operands) -> tuple[State, StepInfo]:
        if self.mesh is None:
            return self._on_one_shard(state, operands)
        plan = Plan(BY_SHARD, REPLICATED, REPLICATED, REPLICATED)  # type: ignore[arg-type]
        specs = Operands(plan, None if operands.val is None else plan, REPLICATED, REPLICATED)
        return jax.shard_map(
            self._on_one_shard,
            mesh=self.mesh,
            in_specs=(REPLICATED, specs),
            out_specs=REPLICATED,
            check_vma=False,
        )(state, operands)

    def jitted(self) -> Any:
        # jit traces when it is called, by when a kept loss might have captured other values.
        return (_jitted if self.loss is None else _jitted.__wrapped__)(self)

    def compiled(self, count: int, state: State, operands: Operands) -> Any:
        """`count` steps under a scan, for arguments of these shapes."""
        leaves, tree = jax.tree.flatten((state, operands))
        shapes = tuple(jax.ShapeDtypeStruct(a.shape, a.dtype, sharding=a.sharding) for a in leaves)
        return _compiled(self, count, tree, shapes, jax.config.jax_enable_x64)  # type: ignore[attr-defined]

    def optimizer(self) -> optax.GradientTransformation:
        adam, later = optax.adam(self.settings.learning_rate), not self.settings.decay_first_only
        if not (rate := self.settings.weight_decay):
            return optax.chain(adam)
        return optax.chain(optax.add_decayed_weights(rate, Params(True, later, later, False)), adam)

    def optimizer_shapes(self, params: Params) -> Any:
        return _jitted_init(replace(self, loss=None)).eval_shape(params)

    def _on_one_shard(self, state: State, operands: Operands) -> tuple[State, StepInfo]:
        differentiate = jax.value_and_grad(self._objective, has_aux=True)
        (loss, q), gradients = differentiate(state.params, operands, state.step)
        with jax.named_scope("optimizer"):
            updates, moments = self.optimizer().update(gradients, state.optimizer, state.params)
            params: Any = optax.apply_updates(state.params, updates)
        best = state.best
        if best is not None and operands.val is not None:
            z, scale = self._logits(params, operands.val, operands.dropout_key)
            with jax.named_scope("validation"):
                scores = z if z.ndim == 2 else jax.nn.softmax(scale * z).sum(axis=0)
                correct = jnp.sum(scores.argmax(axis=1) == operands.val.labels, dtype=jnp.int32)
                choose = partial(jnp.where, correct > best.correct)
                best = jax.tree.map(choose, Best(params, correct, state.step + 1), best)
        return State(params, moments, state.step + 1, best), StepInfo(loss, q)

    def _objective(
        self, params: Params, operands: Operands, step: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """The training loss, and the q that it used."""
        plan = operands.train
        z, scale = self._logits(params, plan, random_bits(operands.dropout_key, step))
        with jax.named_scope("loss"):
            q = operands.q
            if params.q_raw is not None:
                q = LOWEST_LEARNED_Q + jax.nn.sigmoid(params.q_raw)
            if self.warmup_steps:
                # A low q weakens the pull of labels with a low p, and weight decay then starves
                # the small classes. So q stays near 1 until they have taken hold.
                # Clipped first, or XLA takes the power of the step itself, which overflows.
                done = jnp.minimum((step + 1).astype(q.dtype) / self.warmup_steps, 1)
                q += (1 - q) * (1 - done**8)
            if self.loss is None:
                return self.backend.mean_loss(z, scale, plan.labels, q), q
            return self.loss.mean(scale * z, plan.labels, q=q, nodes=plan.nodes, step=step), q

    def _logits(self, params: Params, plan: Plan, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        def of_one(params: Params, key: jax.Array) -> tuple[jax.Array, jax.Array]:
            rate, sharded = self.settings.dropout, self.mesh is not None
            return target_logits(params, plan, key, rate, self.backend, sharded)

        return (jax.vmap(of_one) if key.ndim else of_one)(params._replace(q_raw=None), key)


@lru_cache(maxsize=8)
def _jitted_init(step: Step) -> Any:
    return jax.jit(step.optimizer().init)  # Which keeps its trace for the next run.


@lru_cache(maxsize=8)
def _jitted(step: Step) -> Any:
    return jax.jit(partial(step))


@lru_cache(maxsize=_KEPT_PROGRAMS)
def _compiled(step: Step, count: int, tree: Any, shapes: tuple[Any, ...], x64: bool) -> Any:
    return scanned(step, count).lower(*jax.tree.unflatten(tree, shapes)).compile()
