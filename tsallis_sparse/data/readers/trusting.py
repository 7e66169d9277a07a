"""A Dataset that trusts the labels that somebody has checked."""

import numpy as np

from tsallis_sparse.data.dataset import UNLABELLED, Dataset, detached
from tsallis_sparse.data.verified import Checks, Verified


def checks_of(data: Dataset, verified: Verified) -> Checks:
    from tsallis_sparse.data.readers.verified import read_checks  # pandas imports slowly.

    return read_checks(data, verified)


def trusting(data: Dataset, verified: Verified) -> Dataset:
    """A copy whose verified nodes hold their verified classes, and all train."""
    checks, exposed = checks_of(data, verified), data.exposed_mask
    # Planted noise spares the test labels, which would make the others look trustworthy.
    typical = data.labels if exposed is None else np.where(exposed, data.labels, UNLABELLED)
    checks = checks.rows(checks.filled).or_given(typical)
    labels, mask = data.labels.copy(), np.zeros(data.num_nodes, bool)
    labels[checks.nodes], mask[checks.nodes] = checks.classes, True
    return detached(
        data,
        checks=checks,
        labels=labels,
        train_mask=data.train_mask | mask,
        val_mask=None if data.val_mask is None else data.val_mask & ~mask,
        test_mask=data.test_mask & ~mask,
        exposed_mask=None if exposed is None else exposed | mask,
    )
