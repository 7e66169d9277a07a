"""The Tsallis loss, -ln_q p = (1 - p^(1-q)) / (1 - q), computed from log p."""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from tsallis_sparse._util.arrays import Array, Float, Int, Scalar

# For q > 1, p^(1-q) overflows as p -> 0. Past e^30 the loss goes on along its tangent in log p,
# so that its gradient stays finite, and still points the right way.
MAX_EXPONENT = 30.0
# The derivative of (e^u - 1) / u cancels near 0. Within this radius its series is used.
SERIES_RADIUS = 0.5
_FARTHEST_GAP = 1e30  # In log p. An infinite one would make the gradient in q NaN.
_LARGEST = float(np.finfo(np.float32).max)
_UNDERFLOW_EXPONENT = 1000.0  # e^-1000 is 0 in every float.


def masked_tsallis_loss(
    logits: ArrayLike, labels: ArrayLike, mask: ArrayLike, q: ArrayLike, *, balanced: bool = False
) -> jax.Array:
    """The mean over the mask of -ln_q softmax(logits)[label]. At q = 1 it is cross-entropy.

    Nodes outside the mask or labelled -1 reach neither the value nor a gradient, whatever
    they hold, and an empty mask gives 0. An infinite logit gives the limit, where there is one.
    A label, mask or q of any other value than below is a ValueError, or NaN where JAX traces it.

    For q > 1, p^(1-q) overflows as p nears 0. Beyond e^30 the loss continues along its tangent in
    log p, so it stays finite and still pulls toward the label.

    Args:
        logits: [nodes, K]. They are summed in float32 or wider, and float16 gives a float32 loss.
        labels: [nodes] whole numbers from -1 to K - 1.
        mask: [nodes] booleans, or 0 and 1.
        q: A finite scalar. Generalized cross entropy (Zhang and Sabuncu 2018) calls 1 - q its "q".
        balanced: The gradient in the logits is that of cross-entropy, with each label weighted by
            p^(1-q). This divides each weight by the mean weight of the nodes with the same label,
            so that a low q starves no class. The value is then the function with that gradient:
            the mean over the nodes of -log(that mean weight) / (1 - q).

    Returns:
        A scalar, differentiable in the logits and in q.

    >>> logits, labels = np.log([[0.25, 0.75], [0.5, 0.5]]), np.array([0, 1])
    >>> print(f"{ts.masked_tsallis_loss(logits, labels, np.array([True, False]), q=0.5):.3f}")
    1.000
    """
    logits = jnp.asarray(logits)
    labels, mask, q = _real("labels", labels), _real("mask", mask), _real("q", q)
    is_valid = _check(logits, labels, mask, q)
    dtype = jnp.float64 if logits.dtype == jnp.float64 else jnp.float32
    counted, q = jnp.asarray((mask != 0) & (labels != -1)), jnp.asarray(q, dtype).reshape(())
    count = jnp.maximum(counted.sum(), 1).astype(dtype)
    log_p = _limit_of_log_probability(
        jnp.where(counted[..., None], logits.astype(dtype), 0),
        jnp.where(counted, labels, 0).astype(int),
    )
    log_p = _nan_unless(is_valid, log_p)
    if balanced:
        classes = jnp.where(counted, labels, -1).astype(int)
        mean = balanced_mean(log_p.ravel(), classes.ravel(), q, logits.shape[-1])
    else:
        if logits.dtype == jnp.float16:
            log_p = _with_gradient_in_float16(log_p, q, count)
        mean = jnp.where(counted, _limit_of_negative_q_log(log_p, q) / count, 0).sum()
    mean = _nan_unless(is_valid, mean)
    return mean.astype(jnp.bfloat16) if logits.dtype == jnp.bfloat16 else mean


def tsallis_loss(
    logits: Float[Array, "*rows classes"], labels: Int[Array, " rows"], q: ArrayLike
) -> Float[jax.Array, "*rows"]:
    log_p = label_log_probability(logits, labels)
    return _negative_q_log(log_p, jnp.asarray(q, log_p.dtype))


def balanced_mean(
    log_p: Float[Array, " rows"],
    labels: Int[Array, " rows"],
    q: Scalar,
    classes: int,
    axis: str | tuple[()] = (),
    counts: Float[Array, " rows"] | None = None,
) -> Float[jax.Array, ""]:
    """Of each label's loss, -log(mean p^(1-q)) / (1 - q), by its rows. Label -1 is left out.

    With the name of a mapped `axis`, the rows of all its devices count. With `counts`, each row
    stands for so many.
    """
    has_label = jax.nn.one_hot(labels, classes, dtype=bool)
    members = has_label if counts is None else jnp.where(has_label, counts[:, None], 0)
    sizes = jax.lax.psum(members.sum(axis=0), axis).astype(log_p.dtype)

    def by_label(values: jax.Array) -> jax.Array:
        values = values if counts is None else values * counts
        sums = jnp.where(has_label, values[:, None], 0).sum(axis=0)
        return jax.lax.psum(sums, axis) / jnp.maximum(sizes, 1)

    # p is taken relative to the heaviest row of its label, so that no mean weight underflows.
    sign = jnp.where(q > 1, -1, 1)
    signed = jnp.where(has_label, sign * jax.lax.stop_gradient(log_p)[:, None], -jnp.inf)
    largest = jax.lax.pmax(signed.max(axis=0, initial=-jnp.inf), axis)
    heaviest = jnp.where(sizes > 0, sign * largest, 0)
    own = jnp.where(has_label, heaviest[None], 0).sum(axis=1)
    gaps = _with_gradient_of(log_p, jnp.where((labels < 0) | (log_p == own), 0, log_p - own))
    weights = jnp.exp((1 - q) * gaps.clip(-_FARTHEST_GAP, _FARTHEST_GAP))
    mean_weight = jnp.where(sizes > 0, by_label(weights), 1)
    # Near a mean weight of 1 the logarithm cancels. There it is the plain loss times a series.
    is_near, shortfall = mean_weight > 0.9, 1 - mean_weight
    series = jnp.polyval(1 / jnp.arange(16, 0, -1, dtype=log_p.dtype), shortfall)
    near = by_label(_limit_of_negative_q_log(gaps, q)) * series
    losses = jnp.where(is_near, near, -jnp.log(mean_weight) / jnp.where(is_near, 1, 1 - q))
    return jnp.sum(sizes / jnp.maximum(sizes.sum(), 1) * (losses - heaviest))


def label_log_probability(
    logits: Float[Array, "*rows classes"], labels: Int[Array, " rows"]
) -> Float[jax.Array, "*rows"]:
    """NaN for a label out of range."""
    classes = logits.shape[-1]
    # A select, where indexing would put a scatter into the backward pass.
    labels = jnp.broadcast_to(labels, logits.shape[:-1])
    is_label = jax.nn.one_hot(labels, classes, dtype=bool)
    log_p = jnp.where(is_label, jax.nn.log_softmax(logits), 0).sum(axis=-1)
    return jnp.where((labels >= 0) & (labels < classes), log_p, jnp.nan)


@jax.custom_jvp
def _negative_q_log(log_p: jax.Array, q: jax.Array) -> jax.Array:
    return -log_p * _exprel((1 - q) * log_p)[1]


@_negative_q_log.defjvp
def _negative_q_log_jvp(
    primals: Sequence[jax.Array], tangents: Sequence[jax.Array]
) -> tuple[jax.Array, jax.Array]:
    (log_p, q), (log_p_dot, q_dot) = primals, tangents
    power, ratio, slope = _exprel((1 - q) * log_p)
    return -log_p * ratio, -power * log_p_dot + log_p**2 * slope * q_dot


def _exprel(u: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """e^u, (e^u - 1) / u, and the derivative of that ratio."""
    capped = jnp.minimum(u, MAX_EXPONENT)
    power = jnp.exp(capped)
    small = jnp.abs(u) < SERIES_RADIUS
    near, far = jnp.where(small, u, 0), jnp.where(small, 1, u)
    slope_series = jnp.zeros_like(near)
    for k in reversed(range(14 if u.dtype == jnp.float64 else 8)):
        slope_series = slope_series * near + (k + 1) / math.factorial(k + 2)
    ratio = jnp.where(small, power - near * slope_series, (power * (1 + u - capped) - 1) / far)
    return power, ratio, jnp.where(small, slope_series, (power - ratio) / far)


def _limit_of_log_probability(logits: jax.Array, labels: jax.Array) -> jax.Array:
    """NaN where the label ties with another class for an infinite maximum, which has no limit."""
    top = logits.max(axis=-1, keepdims=True)
    shifted = _with_gradient_of(logits, jnp.where(logits == top, 0, logits - top))
    log_p = label_log_probability(shifted, labels)
    return _nan_unless(jnp.isfinite(top[..., 0]) | (log_p == 0) | jnp.isinf(log_p), log_p)


def _limit_of_negative_q_log(log_p: jax.Array, q: Array) -> jax.Array:
    """Far enough out the loss is a line in log p, which is flat for q < 1."""
    reach = jnp.where(q > 1, MAX_EXPONENT, _UNDERFLOW_EXPONENT) / jnp.abs(1 - q)
    start = -jax.lax.stop_gradient(jnp.minimum(reach, math.sqrt(jnp.finfo(q.dtype).max) / 2))
    on_line = log_p < start
    beyond = jnp.where(on_line & (q >= 1), start - log_p, 0)
    rise = jnp.where(q > 1, math.exp(MAX_EXPONENT), 1) * beyond
    return _negative_q_log(jnp.where(on_line, start, log_p), q) + rise


def _with_gradient_in_float16(log_p: jax.Array, q: jax.Array, count: jax.Array) -> jax.Array:
    """For q > 1 the gradient, p^(1-q) / count, is held to what float16 can store."""
    power = jnp.exp(jnp.minimum(jnp.where(q > 1, (1 - q) * log_p, 0), MAX_EXPONENT))
    damping = jnp.minimum(float(jnp.finfo(jnp.float16).max) * count / power, 1)
    return _with_gradient_of(jax.lax.stop_gradient(damping) * log_p, log_p)


@jax.custom_jvp
def _with_gradient_of(source: Array, value: jax.Array) -> jax.Array:
    """The usual sum with `stop_gradient` would subtract infinities."""
    return value


_with_gradient_of.defjvp(lambda primals, tangents: (_with_gradient_of(*primals), tangents[0]))


def _nan_unless(condition: ArrayLike, value: jax.Array) -> jax.Array:
    """A product, so that the gradient is NaN too."""
    return value * jnp.where(condition, 1, jnp.nan)


def _real(name: str, given: ArrayLike) -> jax.Array | np.ndarray:
    """As floats, so that no value wraps around, and on the host unless it is traced."""
    array = given if isinstance(given, jax.core.Tracer) else np.asarray(given)
    if np.ma.is_masked(given):
        raise ValueError(f"{name} must have no masked entries; fill them, labels with -1")
    if not any(jnp.issubdtype(array.dtype, kind) for kind in (bool, jnp.integer, jnp.floating)):
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}")
    return array.astype(float)


def _check(logits: jax.Array, labels: Array, mask: Array, q: Array) -> jax.Array:
    """Refuses what is known to be wrong, and returns whether the traced values are right."""
    if logits.shape[-1:] in ((), (0,)) or jnp.iscomplexobj(logits):
        raise ValueError(f"logits must be real and [nodes, K], not {logits.dtype} {logits.shape}")
    if not labels.shape == mask.shape == logits.shape[:-1]:
        raise ValueError(
            f"logits of shape {logits.shape} need one label and one mask value a row, "
            f"not {labels.shape} and {mask.shape}"
        )
    if q.size != 1:
        raise ValueError(f"q must be a scalar, not of shape {q.shape}; for several, use jax.vmap")
    classes, is_valid = logits.shape[-1], jnp.asarray(True)
    ignored, in_range = mask == 0, (labels >= -1) & (labels < classes)
    for values, right, message in (
        (q, (q >= -_LARGEST) & (q <= _LARGEST), "q must be finite, not {:g}"),
        (mask, ignored | (mask == 1), "the mask must hold 0 and 1, not {:g}; it takes no weights"),
        (
            labels,
            ignored | (labels == labels.round()),
            "label {:.9g} is not a whole number; give each node's class, or -1 for none",
        ),
        (labels, ignored | in_range, f"label {{:.0f}} is out of range for {classes} classes"),
    ):
        if isinstance(right, jax.core.Tracer):
            is_valid &= right.all()
        elif not right.all():
            raise ValueError(message.format(values[~right][0]))
    return is_valid
