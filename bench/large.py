"""asv: large graphs, under names of their own. They run only where TSALLIS_BENCH_LARGE is set."""

import os
from statistics import median
from typing import ClassVar

from bench import axes, speed, suite
from tsallis_sparse.measure.workloads import Workload


class _Large(speed._Suite):
    timeout = 3600
    param_names: ClassVar = ["nodes"]

    def setup(self, nodes: int) -> None:
        if not os.environ.get("TSALLIS_BENCH_LARGE"):
            raise NotImplementedError("set TSALLIS_BENCH_LARGE=1 to run it")
        suite.skip_unless_available("native")

    @axes.unit("seconds", version=axes.STEP_VERSION)
    def track_step(self, nodes: int) -> float:
        suite.CLOCK.enter("native", Workload(nodes))
        return median(suite.CLOCK.sample() for _ in range(5))

    def peakmem_fit(self, nodes: int) -> None:
        suite.fit(Workload(nodes), steps=20)


class TenMillion(_Large):
    params: ClassVar = [[10_000_000]]


class HundredMillion(_Large):
    params: ClassVar = [[100_000_000]]
