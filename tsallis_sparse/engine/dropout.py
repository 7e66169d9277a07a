"""Dropout as a hash of the step, the node and the unit, so that every layout drops alike."""

import jax
import jax.numpy as jnp
import numpy as np

from tsallis_sparse._util.arrays import Array, Int, UInt32

_GOLDEN = np.uint32(0x9E3779B9)
_DIGITS = 16  # A rate is rounded to this many binary digits.


def kept_share(rate: float) -> float:
    return float(np.clip(round((1 - rate) * 2**_DIGITS), 1, 2**_DIGITS - 1)) / 2**_DIGITS


def keep_bits(key: Array, ids: Array, rate: float) -> jax.Array:
    """32 bits for each id, each set with probability `kept_share(rate)`.

    Going up the share's binary digits, OR with fair bits takes p to (1 + p) / 2, and AND to p / 2.
    So a rate of a half needs one hash for 32 units.
    """
    digits = f"{int(kept_share(rate) * 2**_DIGITS):0{_DIGITS}b}".rstrip("0")
    bits = random_bits(key, ids)
    for place, digit in enumerate(reversed(digits[:-1])):
        fair = random_bits(random_bits(key, place), ids)
        bits = bits | fair if digit == "1" else bits & fair
    return bits


def unit_bits(
    key: Array, layer: int, nodes: Int[Array, " nodes"], width: int, rate: float
) -> UInt32[jax.Array, "words nodes"]:
    """A bit for each unit, as `dense.layer` reads them. Hidden layers count from 0."""
    words = -(-width // 32)
    keys = random_bits(key, jnp.arange(words) + 1 + layer * words)  # 0 is the features'.
    return keep_bits(keys[:, None], nodes[None], rate)


def random_bits(key: Array, ids: Array | int) -> jax.Array:
    """32 bits that depend on the key and the id alone, at a fraction of `jax.random`'s cost."""

    def scramble(bits: jax.Array) -> jax.Array:  # The constants are MurmurHash3's.
        bits = (bits ^ bits >> 16) * np.uint32(0x85EBCA6B)
        bits = (bits ^ bits >> 13) * np.uint32(0xC2B2AE35)
        return bits ^ bits >> 16

    return scramble(jnp.add(key, scramble(jnp.asarray(ids).astype(jnp.uint32) + _GOLDEN)))
