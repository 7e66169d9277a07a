"""Every contender by name, and the check that two of them do the same work."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec

import numpy as np

from bench.contenders.problem import Contender, FirstStep, Problem

OURS = ("native", "segment", "gather")
_BUILDERS = {
    **{backend: ("in_jax", "ours", backend) for backend in OURS},
    "jraph": ("in_jax", "graph_convolution"),
    "dense": ("in_jax", "dense"),
    "jax-by-hand": ("in_jax", "segment_sum"),
    "jax-cusparse": ("in_jax", "cusparse"),
    "torch-by-hand": ("in_torch", "by_hand", "eager"),
    "torch-compiled": ("in_torch", "by_hand", "compiled"),
    **{f"pyg-{variant}": ("in_torch", "pyg", variant) for variant in ("csr", "edges", "compiled")},
}
CONTENDERS = tuple(_BUILDERS)
BY_HAND = ("jax-by-hand", "jax-cusparse", "torch-by-hand", "torch-compiled")
TOLERANCE = 1e-3  # Some peers add a million float32 numbers one by one.


def uses_torch(name: str) -> bool:
    return _BUILDERS[name][0] == "in_torch"


def packages(name: str) -> list[str]:
    if uses_torch(name):
        return ["torch", "torch_geometric"] if name.startswith("pyg") else ["torch"]
    return ["jax", "jraph"] if name == "jraph" else ["jax"]


def builder(name: str) -> Callable[[Problem], Contender]:
    """Imports what the contender needs. NotImplementedError says why it cannot run."""
    module, function, *arguments = _BUILDERS[name]
    for package in packages(name):
        if find_spec(package) is None:
            raise NotImplementedError(f"{package} is not installed; it is in the peers extra")
        try:
            import_module(package)
        except Exception as error:  # PyG breaks in many ways on a PyTorch that is newer than it.
            raise NotImplementedError(f"{package} cannot be imported: {error!r}") from error
    return partial(getattr(import_module(f"bench.contenders.{module}"), function), *arguments)


def build(name: str, problem: Problem) -> Contender:
    return builder(name)(problem)


def disagreement(outcome: FirstStep, reference: FirstStep) -> float:
    """The largest relative error among the loss and the gradients. NaN stays NaN."""
    errors = [
        np.linalg.norm(np.subtract(outcome[name], value)) / np.linalg.norm(value)
        for name, value in reference.items()
    ]
    return float(np.max(errors))
