"""asv: test error and final q, as means over seeds. Error, because asv takes lower to be better."""

import math
import pickle
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import ClassVar

from bench import axes, suite
from tsallis_sparse.measure.workloads import WEIGHT_DECAYS, Workload

_METHODS = [*axes.COMPARED, "belief", "adaptive-q"]  # belief shows how much the GCN leaves.


def _fit_grid(
    nodes: int, labels: str, methods: list[str], seeds: range
) -> dict[tuple[float, str], list[tuple[float, float]]]:
    """The test error and the final q of each η and method, over the seeds, each graph's at once."""
    outcomes: dict[tuple[float, str], list[tuple[float, float]]] = {}
    for seed, eta, method in product(seeds, axes.ETAS, methods):
        workload = Workload(
            nodes, eta=eta, method=method, seed=seed, train_count=axes.LABELS[labels]
        )
        result = suite.fit(workload)
        outcome = 1 - result.test_accuracy, float(result.q_history[-1])
        outcomes.setdefault((eta, method), []).append(outcome)
    return outcomes


class Accuracy:
    version = axes.VERSION
    timeout = 1800
    params: ClassVar = [list(axes.SEEDS_BY_SIZE), list(axes.LABELS), axes.ETAS, _METHODS]
    param_names: ClassVar = ["nodes", "labels", "eta", "method"]

    def setup_cache(self) -> str:
        """asv gives each run a fresh folder, through which its processes share their fits."""
        return str(Path.cwd())

    def setup(self, folder: str, nodes: int, labels: str, eta: float, method: str) -> None:
        if method == "belief":
            methods, seeds = [method], axes.seeds(axes.BELIEF_SEEDS_BY_SIZE, nodes)
        elif method == "adaptive-q":
            methods, seeds = [method], axes.seeds(axes.ADAPTIVE_SEEDS_BY_SIZE, nodes)
        else:
            methods, seeds = axes.COMPARED, axes.seeds(axes.SEEDS_BY_SIZE, nodes)
        saved = Path(folder, f"{nodes}-{labels}-{'-'.join(methods)}.pickle")
        if not saved.exists():
            if nodes > 100_000:  # Without the kernels these fits would double the suite's time.
                suite.skip_unless_available("native")
            saved.write_bytes(pickle.dumps(_fit_grid(nodes, labels, methods, seeds)))
        outcomes = pickle.loads(saved.read_bytes())[eta, method]
        self.errors, self.final_qs = zip(*outcomes, strict=True)

    @axes.unit("error rate")
    def track_test_error(self, *_: object) -> float:
        return fmean(self.errors)

    @axes.unit("q")
    def track_final_q(self, folder: str, nodes: int, labels: str, eta: float, method: str) -> float:
        """`belief` learns no q, and asv shows NaN as skipped."""
        return math.nan if method == "belief" else fmean(self.final_qs)


class PairNoise:
    """At η = 0.4, as in `scale`'s map: `shannon` stops early, and has its weight decay tuned."""

    version = axes.VERSION
    timeout = 600
    params: ClassVar = [list(axes.PAIR_SEEDS_BY_SIZE), ["shannon", "adaptive-q"]]
    param_names: ClassVar = ["nodes", "method"]

    @axes.unit("error rate")
    def track_pair_error(self, nodes: int, method: str) -> float:
        def error(seed: int) -> float:
            workload = Workload(nodes, noise="pair", method=method, seed=seed, val_share=0.2)
            decays = WEIGHT_DECAYS if method == "shannon" else [0.0]
            fits = [suite.fit(workload, weight_decay=decay) for decay in decays]
            return 1 - max(fits, key=lambda fit: fit.val_accuracy).test_accuracy

        try:
            return fmean(map(error, axes.seeds(axes.PAIR_SEEDS_BY_SIZE, nodes)))
        except NotImplementedError:  # asv takes a skip only from `setup`, or as NaN.
            return math.nan
