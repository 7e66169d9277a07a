"""asv: test error and final q, as means over seeds. Error, because asv takes lower to be better."""

import pickle
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar

from bench import axes


class Accuracy:
    version = axes.VERSION
    timeout = 1800
    params: ClassVar = [list(axes.SEEDS_BY_SIZE), list(axes.LABELS), axes.ETAS, axes.COMPARED]
    param_names: ClassVar = ["nodes", "labels", "eta", "method"]

    def setup_cache(self) -> str:
        """asv gives each run a fresh folder, through which its processes share their fits."""
        return str(Path.cwd())

    def setup(self, folder: str, nodes: int, labels: str, eta: float, method: str) -> None:
        saved = Path(folder, f"{nodes}-{labels}.pickle")
        if not saved.exists():
            from bench import workloads  # Only here, because most processes just look up.

            if nodes > 100_000:  # Without the kernels these fits would double the suite's time.
                workloads.skip_unless_available("native")
            saved.write_bytes(pickle.dumps(workloads.fit_grid(nodes, labels)))
        self.errors, self.final_qs = zip(
            *pickle.loads(saved.read_bytes())[eta, method], strict=True
        )

    def track_test_error(self, *_: Any) -> float:
        return fmean(self.errors)

    def track_final_q(self, *_: Any) -> float:
        return fmean(self.final_qs)

    track_test_error.unit = "error rate"  # type: ignore[attr-defined]
    track_final_q.unit = "q"  # type: ignore[attr-defined]
