"""asv: large graphs, under names of their own. They run only where TSALLIS_BENCH_LARGE is set."""

import os
from typing import ClassVar

import tsallis_sparse as ts
from bench import axes, speed, workloads


class _Large(speed._Suite):
    timeout = 3600
    param_names: ClassVar = ["nodes"]

    def setup(self, nodes: int) -> None:
        if not os.environ.get("TSALLIS_BENCH_LARGE"):
            raise NotImplementedError("set TSALLIS_BENCH_LARGE=1 to run it")
        workloads.skip_unless_available("native")

    @axes.unit("seconds")
    def track_step(self, nodes: int) -> float:
        return self._fit(nodes).step_seconds

    def peakmem_fit(self, nodes: int) -> None:
        self._fit(nodes)

    def _fit(self, nodes: int) -> ts.Result:
        return ts.fit(workloads.noisy_graph(nodes), steps=20, device=workloads.device())


class TenMillion(_Large):
    params: ClassVar = [[10_000_000]]


class HundredMillion(_Large):
    params: ClassVar = [[100_000_000]]
