"""The one training step, which `fit`, the profiler and every benchmark run."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree
from jax.sharding import Mesh
from jax.tree_util import GetAttrKey

from tsallis_sparse._util.arrays import Array, Float, Int, PyTree, Scalar, UInt32
from tsallis_sparse._util.constants import LOWEST_LEARNED_Q
from tsallis_sparse.engine import adaptation
from tsallis_sparse.engine.architecture import Bound, dropout_masks
from tsallis_sparse.engine.backends.interface import Backend
from tsallis_sparse.engine.dropout import random_bits
from tsallis_sparse.engine.forward import Factors, Forward, LayeredForward, OnePassForward
from tsallis_sparse.engine.layers import first_layer, target_logits
from tsallis_sparse.engine.own_loss import OwnLoss
from tsallis_sparse.engine.plan import FirstLayer, Plan
from tsallis_sparse.engine.shards import AXIS, BY_SHARD, REPLICATED
from tsallis_sparse.settings import Settings

# Each compiled program holds up to some hundred memory mappings, of Linux's 65,530.
_KEPT_PROGRAMS = 64
LONGEST_SCAN = 1000  # Steps. A call's history has this length, however many it takes.
Output = TypeVar("Output")


class Params(NamedTuple):
    """What the optimizer moves."""

    weights: PyTree  # The model's.
    q_raw: Scalar | None = None  # Where q is learned.

    @property
    def w1(self) -> Float[Array, "features hidden"]:
        """The first of the weights. In a GCN with biases, its last row is the first bias."""
        return jax.tree.leaves(self.weights)[0]


class Best(NamedTuple):
    """The first step that got the most validation labels right."""

    params: Params
    correct: Int[Array, ""]
    step: Int[Array, ""]


class State(NamedTuple):
    params: Params
    optimizer: optax.OptState
    step: Int[Array, ""]
    best: Best | None
    q: Scalar | None = None  # Where held-out labels set it.


class Operands(NamedTuple):
    train: Plan
    val: Plan | None
    q: Scalar  # Unless it moves.
    dropout_key: UInt32[Array, "*models"]  # The weights of several models are stacked likewise.
    held_out: Plan | None = None  # The labels that set q.
    held_out_q: Scalar | None = None  # That of their own loss.
    weight_decay: Scalar | None = None  # An operand, so that tuning it compiles nothing.
    # With it, a step validates the weights that it starts from, and not those that it ends with.
    first_layer: FirstLayer | None = None
    # An architecture other than the fused GCN reads these two whole, for every plan.
    graph: Bound | None = None
    features: Float[Array, "nodes features"] | None = None


class StepInfo(NamedTuple):
    """The training loss and q, before the step's update."""

    loss: Scalar
    q: Scalar


@dataclass(frozen=True)
class Step:
    """`(state, operands) -> (state, info)`. Equal steps compile to the same program."""

    settings: Settings
    warmup_steps: float
    backend: Backend
    loss: OwnLoss | None
    mesh: Mesh | None
    balanced: bool
    decays: bool
    first_leaves: tuple[int, ...]  # Of the weights: the first layer's.

    def __call__(self, state: State, operands: Operands) -> tuple[State, StepInfo]:
        return self._on_each_shard(self._advance, state, operands)

    def first_state(
        self, weights: PyTree, settings: Settings, validates: bool, adapts_q: bool
    ) -> State:
        """On the host. `settings` are the stage's."""
        q, zero = settings.q, np.zeros((), np.int32)
        assert q is not None
        params = Params(weights, _raw_q(q) if settings.method.learns_q else None)
        # Adam starts from zeros, and making them here saves compiling a program for each.
        shapes = _jitted_init(replace(self, loss=None)).eval_shape(params)
        moments = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
        best = Best(params, correct=zero - 1, step=zero) if validates else None
        return State(params, moments, zero, best, np.array(q, np.float32) if adapts_q else None)

    def validated(self, state: State, operands: Operands) -> State:
        """With the last weights among those that `best` is chosen from."""
        if operands.first_layer is None:
            return state

        def validate(state: State, operands: Operands) -> State:
            _, first = self._first_layer(state, operands)
            return state._replace(best=self._best(state, operands, first))

        return self._on_each_shard(validate, state, operands)

    def jitted(self) -> jax.stages.Wrapped:
        # jit traces when it is called, by when a user's code might have captured other values.
        is_ours = self.loss is None and self.settings.architecture.digest is None
        return (_jitted if is_ours else _jitted.__wrapped__)(self)

    def compiled(self, state: State, operands: Operands) -> jax.stages.Compiled:
        """`(state, operands, count) -> (state, history)`, for any count up to `LONGEST_SCAN`."""
        leaves, tree = jax.tree.flatten((state, operands))
        shapes = tuple(jax.ShapeDtypeStruct(a.shape, a.dtype, sharding=a.sharding) for a in leaves)
        return _compiled(self, tree, shapes, jax.config.values["jax_enable_x64"])

    def optimizer(self, weight_decay: PyTree = 0.0) -> optax.GradientTransformation:
        adam = optax.adam(self.settings.learning_rate)
        if not self.decays:
            return optax.chain(adam)
        return optax.chain(optax.add_decayed_weights(weight_decay, self._decayed), adam)

    def _decayed(self, params: PyTree) -> PyTree:
        weights, tree = jax.tree.flatten(params.weights)
        mask = [
            i in self.first_leaves or not self.settings.decay_first_only
            for i in range(len(weights))
        ]
        return params._replace(weights=jax.tree.unflatten(tree, mask), q_raw=False)

    def _on_each_shard(
        self, function: Callable[[State, Operands], Output], state: State, operands: Operands
    ) -> Output:
        if self.mesh is None:
            return function(state, operands)
        by_shard = set(map(GetAttrKey, ("train", "val", "held_out", "first_layer")))
        specs = jax.tree.map_with_path(
            lambda path, _: (
                BY_SHARD if path[0] in by_shard and GetAttrKey("joint") not in path else REPLICATED
            ),
            operands,
        )
        return jax.shard_map(
            function,
            mesh=self.mesh,
            in_specs=(REPLICATED, specs),
            out_specs=REPLICATED,
            check_vma=False,
        )(state, operands)

    def _advance(self, state: State, operands: Operands) -> tuple[State, StepInfo]:
        plan, key = operands.train, random_bits(operands.dropout_key, state.step)
        first, validated_first = self._first_layer(state, operands)
        if first is not None:
            state = state._replace(best=self._best(state, operands, validated_first))
        forward = self._forward(operands, plan, key, first)
        # Where logits are stored, as for any loss of a user's, they are scale * z.
        z, backward, scale = jax.vjp(forward.loss_inputs, state.params.weights, has_aux=True)

        def objective(z: PyTree, q_raw: Scalar | None, q: Scalar) -> tuple[Scalar, Scalar]:
            with jax.named_scope("loss"):
                q = self._warmed(q if q_raw is None else learned_q(q_raw), state.step)
                if self.loss is None:
                    return forward.loss_share(z, scale, q, self.balanced), q
                return self._own_loss(self.loss, scale * z, plan, q, state.step), q

        differentiate = jax.value_and_grad(objective, (0, 1), has_aux=True)
        given_q = operands.q
        if state.q is not None:
            given_q = self._given_q(state.step, state.q, forward, z, scale)
        (loss, q), (z_gradient, q_gradient) = differentiate(z, state.params.q_raw, given_q)
        loss, gradients = self._total((loss, Params(backward(z_gradient)[0], q_gradient)))
        # optax mixes integers with floats, which JAX's strict promotion would refuse.
        with jax.named_scope("optimizer"), jax.numpy_dtype_promotion("standard"):
            optimizer = self.optimizer(operands.weight_decay)
            updates, moments = optimizer.update(gradients, state.optimizer, state.params)
            params: PyTree = optax.apply_updates(state.params, updates)

        def move_q(held_out: Plan, own_q: Scalar) -> Scalar:
            _, (at_lower_q, _) = differentiate(z, None, q - adaptation.DIFFERENCE)
            (h,) = backward(jax.tree.map(jnp.subtract, at_lower_q, z_gradient))
            v = jax.grad(self._held_out_loss)(state.params.weights, operands, held_out, key, own_q)
            h, v = self._total((h, v))
            with jax.named_scope("optimizer"):
                return adaptation.adapted(q, h, v, optax.tree_utils.tree_get(moments, "nu"))

        next_q = None
        if operands.held_out is not None:
            is_due = (state.step + 1) % adaptation.INTERVAL == 0
            next_q = jax.lax.cond(
                is_due, move_q, lambda *_: q, operands.held_out, operands.held_out_q
            )
        after = State(params, moments, state.step + 1, state.best, next_q)
        if first is None:
            after = after._replace(best=self._best(after, operands, None))
        return after, StepInfo(loss, q)

    def _first_layer(self, state: State, operands: Operands) -> tuple[Array | None, Array | None]:
        if operands.first_layer is None:
            return None, None
        return first_layer(state.params.w1, operands.first_layer, self.backend)

    def _given_q(self, step: Array, q: Scalar, forward: Forward, z: PyTree, scale: Array) -> Scalar:
        """The q that held-out labels have set. At the first step, the model's logits set it."""
        plan = forward.plan

        def first_q() -> Scalar:
            rows = adaptation.sample_of(len(plan.labels)) if plan.sample is None else plan.sample
            logits = forward.logits_at(rows, z, scale)
            if plan.sample is not None:
                logits = self._total(jnp.where(plan.sample[:, None] < 0, 0, logits))
            return adaptation.first_q(q, logits)

        return jax.lax.cond(step == 0, first_q, lambda: q)

    def _warmed(self, q: Scalar, step: Array) -> Scalar:
        """A low q weakens the pull of labels with a low p, and unless the loss is balanced, weight
        decay then starves the small classes. So q stays near 1 until they have taken hold."""
        if not self.warmup_steps:
            return q
        # Clipped first, or XLA takes the power of the step itself, which overflows.
        done = jnp.minimum((step + 1).astype(q.dtype) / self.warmup_steps, 1)
        return q + (1 - q) * (1 - done**8)

    def _held_out_loss(
        self, weights: PyTree, operands: Operands, plan: Plan, key: Array, q: Scalar
    ) -> Scalar:
        forward = self._forward(operands, plan, key)
        z, scale = forward.loss_inputs(weights)
        with jax.named_scope("validation"):
            return forward.loss_share(z, scale, q, balanced=False)

    def _total(self, shares: Output) -> Output:
        """A shard computes its share of the loss, and so of each gradient and count."""
        if self.mesh is None:
            return shares
        with jax.named_scope("exchange"):  # As one array, since each has its own round of messages.
            joined, split = ravel_pytree(shares)
            return split(jax.lax.psum(joined, AXIS))

    def _own_loss(self, loss: OwnLoss, logits: Array, plan: Plan, q: Scalar, step: Array) -> Scalar:
        if (joint := plan.joint) is None:
            return loss.mean(logits, plan.labels, q, plan.nodes, step)
        if joint.places is None:  # It is row-wise.
            losses = loss.function(logits, plan.labels.clip(min=0))
            return jnp.where(plan.labels < 0, 0, losses).sum() / joint.targets
        mean = loss.mean(joint.every_row(logits), jnp.asarray(joint.labels), q, joint.nodes, step)
        return mean / jax.lax.axis_size(AXIS)

    def _best(self, state: State, operands: Operands, first: Array | None) -> Best | None:
        if state.best is None or operands.val is None:
            return None
        forward = self._forward(operands, operands.val, operands.dropout_key, first)
        z, scale = forward.logits(state.params.weights)
        with jax.named_scope("validation"):
            scores = z if z.ndim == 2 else jax.nn.softmax(scale * z).sum(axis=0)
            correct = jnp.sum(scores.argmax(axis=1) == operands.val.labels, dtype=jnp.int32)
            correct = self._total(correct)
            choose = partial(jnp.where, (correct > state.best.correct) & (state.step > 0))
            return jax.tree.map(choose, Best(state.params, correct, state.step), state.best)

    def _forward(
        self, operands: Operands, plan: Plan, key: Array, first: Array | None = None
    ) -> Forward:
        if plan.slices is not None:
            assert self.backend.one_pass is not None
            return OnePassForward(plan, plan.slices, self.backend.one_pass)

        def logits(weights: PyTree, key: Array) -> Factors:
            if (graph := operands.graph) is not None and (x := operands.features) is not None:
                masks = dropout_masks(key, x, self.settings) if plan is operands.train else None
                with jax.named_scope("dense"):  # Sparse products name themselves.
                    return graph.logits(weights, x, masks)[plan.nodes], plan.scale
            return target_logits(weights, plan, key, self.settings.dropout, self.backend, first)

        of_every_model = jax.vmap(logits) if key.ndim else logits
        return LayeredForward(plan, self.backend, lambda weights: of_every_model(weights, key))


def learned_q(q_raw: Scalar) -> Scalar:
    return LOWEST_LEARNED_Q + jax.nn.sigmoid(q_raw)


def _raw_q(q: float) -> np.ndarray:
    share = q - LOWEST_LEARNED_Q
    return np.array(math.log(share / (1 - share)), np.float32)


@lru_cache(maxsize=8)
def _jitted_init(step: Step) -> Any:
    return jax.jit(step.optimizer().init)  # Which keeps its trace for the next run.


@lru_cache(maxsize=8)
def _jitted(step: Step) -> jax.stages.Wrapped:
    return jax.jit(partial(step))


@lru_cache(maxsize=_KEPT_PROGRAMS)
def _compiled(
    step: Step,
    tree: jax.tree_util.PyTreeDef,
    shapes: tuple[jax.ShapeDtypeStruct, ...],
    x64: bool,
) -> jax.stages.Compiled:
    def steps(state: State, operands: Operands, count: Array) -> tuple[State, StepInfo]:
        def advance(i: Array, carried: tuple[State, StepInfo]) -> tuple[State, StepInfo]:
            state, info = step(carried[0], operands)
            return state, jax.tree.map(lambda past, new: past.at[i].set(new), carried[1], info)

        unset = jnp.zeros(LONGEST_SCAN, jnp.float32)
        state, history = jax.lax.fori_loop(0, count, advance, (state, StepInfo(unset, unset)))
        return step.validated(state, operands), history

    return jax.jit(steps).lower(*jax.tree.unflatten(tree, shapes), np.int32(0)).compile()
