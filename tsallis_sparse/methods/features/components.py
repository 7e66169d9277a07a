"""Principal components, which every low-rank form of the features here is made of."""

import numpy as np

from tsallis_sparse._util.arrays import Float
from tsallis_sparse.data.dataset import Features

_SPARE_DIRECTIONS = 16
_POWER_ITERATIONS = 3


def principal_axes(
    covariance: Float[np.ndarray, "width width"],
) -> tuple[Float[np.ndarray, " width"], Float[np.ndarray, "width width"]]:
    """The variances, the largest first, and a column for each one's direction."""
    variances, axes = np.linalg.eigh(covariance)
    return variances[::-1], axes[:, ::-1]


def leading_directions(rows: Features, rank: int) -> Float[np.ndarray, "width rank"]:
    """For rows too wide for their covariance, by subspace iteration (Halko et al. 2011)."""
    from scipy.linalg import qr  # Slow to import. NumPy's would work in float64.

    random = np.random.RandomState(0)  # The same for every seed: nothing here is to be averaged.
    basis = random.standard_normal((rows.shape[1], rank + _SPARE_DIRECTIONS)).astype(np.float32)
    for _ in range(_POWER_ITERATIONS):
        basis = qr(rows.T @ (rows @ basis), mode="economic", overwrite_a=True)[0]
    projected = rows @ basis
    return basis @ principal_axes(projected.T @ projected)[1][:, :rank]
