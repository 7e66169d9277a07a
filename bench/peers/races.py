"""The workloads of the race."""

from pathlib import Path
from typing import NamedTuple

import tsallis_sparse as ts
from bench.axes import TIMED_ETA
from bench.contenders.problem import Problem
from bench.contenders.registry import TOLERANCE
from bench.worker import Record


class Race(NamedTuple):
    graph: str | Record  # A path in the folder of public graphs, or a block model.
    steps_a_scan: int  # Enough to hide a call, and few enough for the slowest contender.
    settings: Record = {}  # noqa: RUF012
    # The hand-written contenders' fastest first layer, found with --inputs.
    torch_inputs: str = "(AX)W"
    jax_inputs: str = "(AX)W"
    tolerance: float = TOLERANCE


_ARXIV = {"nodes": 169_343, "degree": 14, "features": 128, "classes": 40, "train_count": 91_445}
_SPARSE = "sparse-A(XW)"
RACES = {
    "sbm-1m": Race({"nodes": 1_000_000}, 2),
    # PyTorch's float32 sums over so many rows are off by 0.2%, and it should still be timed.
    "sbm-10m": Race({"nodes": 10_000_000}, 2, tolerance=0.005),
    "wide-100k": Race({"nodes": 100_000, "features": 64, "classes": 16}, 4, {"hidden": 128}),
    "deep-169k": Race(_ARXIV, 1, {"layers": 3, "hidden": 256, "dropout": 0.5}),
    "power-law-1m": Race({"nodes": 1_000_000, "degree_exponent": 2.5}, 2),
    "sbm-600": Race({"nodes": 600}, 100),
    "cora": Race("planetoid/cora", 20, torch_inputs=_SPARSE, jax_inputs=_SPARSE),
    "photo": Race("npz/amazon_photo.npz", 10),
    "blogcatalog": Race("npz/blogcatalog.npz", 10, torch_inputs=_SPARSE, jax_inputs=_SPARSE),
}


def source(workload: str, folder: Path | None, cora: str | None) -> str | None:
    """What `ts.load` reads for a real graph. NotImplementedError says why there is nothing."""
    graph = RACES[workload].graph
    if not isinstance(graph, str):
        return None
    if workload == "cora" and (cora or not folder):
        return str(Path(cora).resolve()) if cora and Path(cora).exists() else cora or "cora"
    if not folder or not (folder / graph).exists():
        raise NotImplementedError(
            f"it needs {graph} in the folder of --data or TSALLIS_SPARSE_DATA"
        )
    return str((folder / graph).resolve())


def problem(workload: str, path: str | None, inputs: str) -> Problem:
    race = RACES[workload]
    if isinstance(race.graph, str):
        data = ts.corrupt(ts.load(path), 0.3, "uniform")
    else:
        data = ts.corrupt(ts.sbm(**race.graph), TIMED_ETA)
    return Problem(data, data.preset, race.settings, inputs, race.steps_a_scan)
