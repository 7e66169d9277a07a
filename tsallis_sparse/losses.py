"""The Tsallis loss, -ln_q p = (1 - p^(1-q)) / (1 - q), computed from log p."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

# For q > 1, p^(1-q) overflows as p -> 0. Past e^30 the loss goes on along its tangent in log p,
# so that its gradient stays finite, and still points the right way.
MAX_EXPONENT = 30.0
# The derivative of (e^u - 1) / u cancels near 0. Within this radius its series is used.
SERIES_RADIUS = 0.5


def masked_tsallis_loss(
    logits: ArrayLike, labels: ArrayLike, mask: ArrayLike, q: ArrayLike
) -> jax.Array:
    """The mean over the mask of -ln_q softmax(logits)[label]. At q = 1 it is cross-entropy.

    Nodes outside the mask or labelled -1 reach neither the value nor a gradient, whatever
    they hold, and an empty mask gives 0. A label out of range is a ValueError, or NaN under jit.

    Args:
        logits: [nodes, K].
        labels: [nodes] integers.
        mask: [nodes] booleans.
        q: A scalar. Generalized cross entropy (Zhang and Sabuncu 2018) calls 1 - q its "q".
    """
    logits = jnp.asarray(logits)
    _check_labels(logits.shape, labels, mask)
    labels = jnp.asarray(labels).astype(int)
    counted = jnp.asarray(mask, bool) & (labels != -1)
    losses = tsallis_loss(
        jnp.where(counted[..., None], logits, 0), jnp.where(counted, labels, 0), q
    )
    return jnp.where(counted, losses, 0).sum() / jnp.maximum(counted.sum(), 1)


def tsallis_loss(logits: jax.Array, labels: jax.Array, q: ArrayLike) -> jax.Array:
    """One loss a node."""
    log_p = label_log_probability(logits, labels)
    return _negative_q_log(log_p, jnp.asarray(q, log_p.dtype))


def label_log_probability(logits: jax.Array, labels: jax.Array) -> jax.Array:
    """NaN for a label out of range."""
    classes = logits.shape[-1]
    # A select, where indexing would put a scatter into the backward pass.
    is_label = labels[..., None] == jnp.arange(classes)
    log_p = jnp.where(is_label, jax.nn.log_softmax(logits), 0).sum(axis=-1)
    return jnp.where((labels >= 0) & (labels < classes), log_p, jnp.nan)


@jax.custom_jvp
def _negative_q_log(log_p: jax.Array, q: jax.Array) -> jax.Array:
    return -log_p * _exprel((1 - q) * log_p)[1]


@_negative_q_log.defjvp
def _negative_q_log_jvp(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    (log_p, q), (log_p_dot, q_dot) = primals, tangents
    power, ratio, slope = _exprel((1 - q) * log_p)
    return -log_p * ratio, -power * log_p_dot + log_p**2 * slope * q_dot


def _exprel(u: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """e^u, (e^u - 1) / u, and the derivative of that ratio."""
    capped = jnp.minimum(u, MAX_EXPONENT)
    power = jnp.exp(capped)
    small = jnp.abs(u) < SERIES_RADIUS
    near, far = jnp.where(small, u, 0), jnp.where(small, 1, u)
    slope_series: Any = 0.0
    for k in reversed(range(14 if u.dtype == jnp.float64 else 8)):
        slope_series = slope_series * near + (k + 1) / math.factorial(k + 2)
    ratio = jnp.where(small, power - near * slope_series, (power * (1 + u - capped) - 1) / far)
    return power, ratio, jnp.where(small, slope_series, (power - ratio) / far)


def _check_labels(logits_shape: tuple[int, ...], labels: Any, mask: Any) -> None:
    if not np.shape(labels) == np.shape(mask) == logits_shape[:-1]:
        raise ValueError(
            f"logits of shape {logits_shape} need one label and one mask value a row, "
            f"not {np.shape(labels)} and {np.shape(mask)}"
        )
    if not any(isinstance(given, jax.core.Tracer) for given in (labels, mask)):
        counted = np.asarray(labels)[np.asarray(mask, bool)]
        if (wrong := (counted < -1) | (counted >= logits_shape[-1])).any():
            raise ValueError(
                f"label {counted[wrong][0]} is out of range for {logits_shape[-1]} classes"
            )
