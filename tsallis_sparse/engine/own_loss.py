"""A loss other than the Tsallis loss, known by what it computes."""

import hashlib
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import jax
import jax.numpy as jnp

from tsallis_sparse._util.arrays import Array

NodeLoss = Callable[..., jax.Array]


@dataclass(frozen=True)
class OwnLoss:
    """Two are equal if they compute the same, so a changed loss never runs an old program."""

    function: NodeLoss = field(compare=False)
    digest: str

    def mean(
        self, logits: Array, labels: Array, q: Array, nodes: Array | None, step: Array
    ) -> jax.Array:
        """Over the rows, and summed over the models where there are several."""
        losses = _with_requests(self.function, q, {"nodes": nodes, "step": step})(logits, labels)
        if jnp.shape(losses) != logits.shape[:-1]:
            raise ValueError(
                f"a loss must return one value a node, shape {logits.shape[:-1]}, "
                f"not {jnp.shape(losses)}"
            )
        return losses.mean(axis=-1).sum()


def row_wise(loss: NodeLoss) -> NodeLoss:
    """Marks a loss of logits and labels in which no row reads another, so shards need not join."""
    vars(loss)["is_row_wise"] = True
    return loss


def sees_every_row(loss: NodeLoss | None) -> bool:
    return loss is not None and not getattr(loss, "is_row_wise", False)


def own_loss(function: NodeLoss, logits_shape: tuple[int, ...]) -> OwnLoss:
    """Traces it afresh, at the real shape and with its gradient, since either may matter."""
    if isinstance(function, jax.stages.Wrapped):  # jit would keep the values that it first saw.
        function = getattr(function, "__wrapped__", function)
    shaped = jax.ShapeDtypeStruct
    rows, real = shaped(logits_shape[-2:-1], jnp.int32), shaped((), jnp.float32)

    def mean(logits: Array, q: Array, labels: Array, nodes: Array, step: Array) -> jax.Array:
        return OwnLoss(function, "").mean(logits, labels, q, nodes, step)

    examples = shaped(logits_shape, jnp.float32), real, rows, rows, shaped((), jnp.int32)
    program = jax.jit(jax.value_and_grad(mean, (0, 1))).lower(*examples).as_text()
    return OwnLoss(function, hashlib.sha256(program.encode()).hexdigest())


def _with_requests(function: NodeLoss, q: Array, offered: dict[str, Array | None]) -> NodeLoss:
    """A parameter with a default, other than q, is the loss's own business."""
    parameters = inspect.signature(function).parameters
    required = [
        p
        for p in parameters.values()
        if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    ][2:]
    asked = partial(function, **{p.name: offered[p.name] for p in required if p.name in offered})
    if "q" in parameters:
        return partial(asked, q=q)
    if [p for p in required if p.name not in offered]:  # A third argument is q, by any name.
        return lambda logits, labels: asked(logits, labels, q)
    return asked
