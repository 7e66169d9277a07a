"""Chooses between the GCN's two forms: the layered one of `plan.py`, and that of `slices.py`."""

import os

from tsallis_sparse.engine.backends.interface import Backend, Sizes
from tsallis_sparse.settings import Settings

VARIABLE = "TSALLIS_SPARSE_ONE_PASS"


def has_one_pass(settings: Settings, backend: Backend, features: int, classes: int) -> bool:
    """`features` counts a bias as one more."""
    is_plain = settings.is_fused and settings.layers == 2 and not settings.dropout
    # The kernel gives no derivative in q of the balanced loss.
    has_loss = settings.loss is None and not (settings.balanced and settings.method.learns_q)
    kernels = backend.one_pass
    return is_plain and has_loss and kernels is not None and kernels.covers(features, classes)


def takes_one_pass(settings: Settings, backend: Backend, sizes: Sizes) -> bool:
    """Where it costs less, unless the variable asks for it wherever it can run, or nowhere."""
    if (asked := os.environ.get(VARIABLE)) not in (None, "0", "1"):
        raise ValueError(f"{VARIABLE} must be 0 or 1, not {asked!r}")
    if not has_one_pass(settings, backend, sizes.features, sizes.classes):
        return False
    assert backend.one_pass is not None
    return backend.one_pass.pays(sizes) if asked is None else asked == "1"
