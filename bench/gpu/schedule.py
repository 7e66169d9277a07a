"""The stages of the GPU run, the most wanted first. A job is one process."""

from pathlib import Path
from typing import Any

from tsallis_sparse.measure.workloads import AXES, WORKLOADS, Workload

_OURS = ["native", "gather", "segment"]
_JAX = [*_OURS, "jax-by-hand", "jax-cusparse", "jraph"]
_TORCH = ["torch-by-hand", "pyg-csr", "pyg-edges"]
_STANDARD, _WIDE = WORKLOADS["sbm-1m"], WORKLOADS["wide-100k"]
Job = tuple[Any, ...]  # The name of a function in stages.py, and its arguments.


def schedule(max_nodes: int, micro: Path, profile: Path, scale: Path) -> dict[str, list[Job]]:
    def race(names: list[str], *sizes: int, workload: Workload = _STANDARD) -> Job:
        listed = sorted({min(size, max_nodes) for size in sizes})
        return "timings", [workload.varied(nodes=size) for size in listed], names

    grid = {"nodes": sorted({min(size, max_nodes) for size in AXES["nodes"]})}
    return {
        "check": [("check", min(20_000, max_nodes))],
        "jax": [race(_JAX, 10**5, 10**6, 10**7)],
        "torch": [race(_TORCH, 10**5, 10**6, 10**7)],
        "profile": [("profile", min(10**7, max_nodes), str(profile))],
        "steps": [("scale", str(scale), grid | {"seeds": 0})],
        "micro": [("micro", str(micro))],
        "wide": [race(names, 10**5, workload=_WIDE) for names in (_JAX, _TORCH)],
        "three-layers": [race(_OURS, 10**5, 10**7, workload=_STANDARD.varied(layers=3))],
        "largest": [race(_JAX, 10**8)],
        "torch-compiled": [race(["pyg-compiled"], 10**5, 10**7)],
        "accuracy": [("scale", str(scale), grid)],
    }
