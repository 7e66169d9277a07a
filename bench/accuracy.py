"""asv: test error and final q, as means over seeds. Error, because asv takes lower to be better."""

import itertools
import math
import pickle
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar

from bench import axes

_METHODS = [*axes.COMPARED, "belief"]  # The last shows how much the GCN leaves.


class Accuracy:
    version = axes.VERSION
    timeout = 1800
    params: ClassVar = [list(axes.SEEDS_BY_SIZE), list(axes.LABELS), axes.ETAS, _METHODS]
    param_names: ClassVar = ["nodes", "labels", "eta", "method"]

    def setup_cache(self) -> str:
        """asv gives each run a fresh folder, through which its processes share their fits."""
        return str(Path.cwd())

    def setup(self, folder: str, nodes: int, labels: str, eta: float, method: str) -> None:
        saved = Path(folder, f"{nodes}-{labels}-{method in axes.COMPARED}.pickle")
        if not saved.exists():
            from bench import workloads  # Only here, because most processes just look up.

            if nodes > 100_000:  # Without the kernels these fits would double the suite's time.
                workloads.skip_unless_available("native")
            fit_grid = workloads.fit_grid if method in axes.COMPARED else _belief_grid
            saved.write_bytes(pickle.dumps(fit_grid(nodes, labels)))
        self.errors, self.final_qs = zip(
            *pickle.loads(saved.read_bytes())[eta, method], strict=True
        )

    def track_test_error(self, *_: Any) -> float:
        return fmean(self.errors)

    def track_final_q(self, *_: Any) -> float:
        return fmean(self.final_qs)

    track_test_error.unit = "error rate"  # type: ignore[attr-defined]
    track_final_q.unit = "q"  # type: ignore[attr-defined]


def _belief_grid(nodes: int, labels: str) -> dict[tuple[float, str], list[tuple[float, float]]]:
    """Like `fit_grid`. It learns no q, and asv shows NaN as skipped."""
    from bench import workloads

    outcomes: dict[tuple[float, str], list[tuple[float, float]]] = {}
    for seed, eta in itertools.product(range(axes.BELIEF_SEEDS_BY_SIZE[nodes]), axes.ETAS):
        try:
            error, _ = workloads.fit_once(nodes, labels, eta, "belief", seed)
        except ValueError as refusal:
            if "unknown method" in str(refusal):  # A commit from before it.
                raise NotImplementedError(str(refusal)) from refusal
            raise
        outcomes.setdefault((eta, "belief"), []).append((error, math.nan))
    return outcomes
