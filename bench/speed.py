"""asv: the step's time and memory, and the costs around it."""

from ast import literal_eval
from typing import ClassVar

import tsallis_sparse as ts
from bench import axes, releases, suite
from bench.suite import CLOCK
from tsallis_sparse.measure.workloads import BACKENDS, BASE_NODES, WORKLOADS, Workload


class _Suite:
    version = axes.VERSION
    timeout = 600
    rounds = 1  # Each round would build the graph and compile again.
    repeat: int | tuple[int, int, float] = (3, 15, 1.0)  # At least, at most, and seconds.
    warmup_time = 0


class _Stepped(_Suite):
    """Forward, backward and Adam, timed as by every other command. `setup` says of what."""

    version = axes.STEP_VERSION
    number, repeat = 1, 5
    timer = CLOCK.read

    def time_step(self, *_: object) -> None:
        CLOCK.sample()


class Step(_Stepped):
    params: ClassVar = [axes.SIZES, list(BACKENDS), axes.METHODS]
    param_names: ClassVar = ["nodes", "backend", "method"]

    def setup(self, nodes: int, backend: str, method: str) -> None:
        if nodes > 10_000 and backend != "native" and method != "learned-q":
            raise NotImplementedError("the slow back ends are timed with one method at this size")
        CLOCK.enter(backend, Workload(nodes, method=method))


class Shape(_Stepped):
    """At the base size of `tsallis-sparse scale`, along one of its axes."""

    params: ClassVar = [[BASE_NODES], axes.SHAPES]
    param_names: ClassVar = ["nodes", "shape"]

    def setup(self, nodes: int, shape: str) -> None:
        axis, value = shape.split("=")
        CLOCK.enter("auto", Workload(nodes).varied(**{axis: literal_eval(value)}))


class Adaptive(_Stepped):
    """The mean step of `adaptive-q`, which moves q in every fourth."""

    params: ClassVar = [axes.SIZES]
    param_names: ClassVar = ["nodes"]

    def setup(self, nodes: int) -> None:
        CLOCK.enter("auto", Workload(nodes, method="adaptive-q"))


class Wide(_Stepped):
    params: ClassVar = [[100_000]]
    param_names: ClassVar = ["nodes"]

    def setup(self, nodes: int) -> None:
        CLOCK.enter("auto", WORKLOADS["wide-100k"].varied(nodes=nodes))


class Named(_Stepped):
    """Every named block model that is not for `large.py`."""

    params: ClassVar = [
        [name for name, each in WORKLOADS.items() if 0 < each.nodes <= axes.SIZES[-1]]
    ]
    param_names: ClassVar = ["workload"]

    def setup(self, workload: str) -> None:
        CLOCK.enter("auto", WORKLOADS[workload])


class Jraph(_Stepped):
    params: ClassVar = [axes.SIZES]
    param_names: ClassVar = ["nodes"]

    def setup(self, nodes: int) -> None:
        releases.skip_without_rivals()
        CLOCK.enter("jraph", Workload(nodes))


class Generation(_Suite):
    params: ClassVar = [axes.SIZES]
    param_names: ClassVar = ["nodes"]

    def setup(self, nodes: int) -> None:
        self.generate = ts.sbm  # This imports it.

    def time_generate(self, nodes: int) -> None:
        self.generate(nodes)


class Run(_Suite):
    params: ClassVar = [[600, 1_000_000], list(BACKENDS)]
    param_names: ClassVar = ["nodes", "backend"]

    def setup(self, nodes: int, backend: str) -> None:
        suite.skip_unless_available(backend)
        self.workload = Workload(nodes)
        self.data = self.workload.data()

    def time_prepare(self, nodes: int, backend: str) -> None:
        suite.prepare(self.workload, backend, self.data)

    @axes.unit("seconds", version=axes.STEP_VERSION)
    def track_compile(self, nodes: int, backend: str) -> float:
        return suite.looped(self.workload, backend).details["compile_seconds"]

    @axes.unit("bytes")
    def track_temporary_memory(self, nodes: int, backend: str) -> int:
        return suite.looped(self.workload, backend).temporary_bytes

    def peakmem_fit(self, nodes: int, backend: str) -> None:
        """The whole process: imports, the graph, preparing, training and predicting."""
        suite.fit(self.workload, self.data, backend=backend, steps=4)
