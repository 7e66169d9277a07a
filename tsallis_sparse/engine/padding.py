"""Sizes rounded up, so that graphs of about one size share one compilation."""

import numpy as np


def round_up(size: int) -> int:
    """Add at most a quarter, and little to a large size.

    From seed to seed a size varies by about its square root, so the step is a few times that.
    """
    bits = int(size).bit_length()
    step = 1 << max(0, min(bits - 3, bits // 2 + 3))
    return -(-int(size) // step) * step


def padded(values: np.ndarray, length: int, fill: int = 0) -> np.ndarray:
    """A copy with `length` rows."""
    result = aligned_empty((length, *values.shape[1:]), values.dtype)
    result[: len(values)] = values
    result[len(values) :] = fill
    return result


def aligned_empty(shape: tuple[int, ...], dtype: np.typing.DTypeLike) -> np.ndarray:
    """JAX on a CPU adopts a 64-byte aligned array, huge pages and all, where it copies others."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.empty(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)
