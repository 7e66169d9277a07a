"""The graphs that `scale`, asv, pytest-benchmark and the GPU run all time.

The benchmarks load this file alone, to measure older commits, so it uses only the public interface.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import tsallis_sparse as ts

BASE_NODES = 100_000  # The size at which the other axes vary.
AXES: dict[
    str, Sequence[object]
] = {  # Those of `scale`. asv takes its degrees and skews from here.
    "nodes": [1_000, 10_000, 100_000, 1_000_000],
    "eta": [0.0, 0.4],
    "method": ["shannon", "adaptive-q"],
    "degree": [10.05, 20.0],
    "degree_exponent": [None, 3.0, 2.2],
    "features": [4, 32],
    "hidden": [32, 64],
}


@lru_cache(maxsize=1)
def _clean_graph(nodes: int, **arguments: Any) -> "ts.Dataset":
    return ts.sbm(nodes, **arguments)


def noisy_graph(nodes: int, eta: float, seed: int = 0, **model: float | None) -> "ts.Dataset":
    """The standard block model, but for `model`. The last graph is kept for the next η."""
    return ts.corrupt(_clean_graph(nodes, seed=seed, **model), eta, seed=seed)


forget_graph = _clean_graph.cache_clear
