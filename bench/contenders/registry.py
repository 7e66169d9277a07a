"""Every contender by name, and the check that two of them do the same work."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from bench.contenders.problem import Contender, Problem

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
TOLERANCE = 1e-3  # Some rivals add a million float32 numbers one by one.


def uses_torch(name: str) -> bool:
    return _BUILDERS[name][0] == "in_torch"


def packages(name: str) -> list[str]:
    if uses_torch(name):
        return ["torch"] + ["torch_geometric"] * name.startswith("pyg")
    return ["jax"] + ["jraph"] * (name == "jraph")


def builder(name: str) -> Any:
    """Imports what the contender needs. NotImplementedError says why it cannot run."""
    module, function, *arguments = _BUILDERS[name]
    for package in packages(name):
        if find_spec(package) is None:
            raise NotImplementedError(f"{package} is not installed; it is in the peers extra")
        try:
            import_module(package)
        except Exception as error:  # PyG breaks in many ways on a PyTorch that is newer than it.
            raise NotImplementedError(f"{package} cannot be imported: {error!r}") from error
    build = getattr(import_module(f"bench.contenders.{module}"), function)
    return lambda problem: build(*arguments, problem)


def build(name: str, problem: Problem) -> Contender:
    return builder(name)(problem)


def disagreement(outcome: dict[str, Any], reference: dict[str, Any]) -> float:
    """The largest relative error among the loss and the gradients. NaN stays NaN."""
    errors = [
        np.linalg.norm(np.subtract(outcome[name], value)) / np.linalg.norm(value)
        for name, value in reference.items()
    ]
    return float(np.max(errors))
