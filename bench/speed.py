"""asv: the step's time and memory, and the costs around it."""

from ast import literal_eval
from collections.abc import Callable
from functools import cache
from typing import ClassVar

import tsallis_sparse as ts
from bench import axes, workloads


@cache  # asv calls setup() before every timed call.
def _step(nodes: int, backend: str, method: str) -> Callable[[], object]:
    workloads.skip_unless_available(backend)
    return workloads.bare_step(workloads.prepare(workloads.noisy_graph(nodes), backend, method))


@cache
def _adaptive_steps(nodes: int) -> Callable[[], object]:
    with workloads.skipping_before("adaptive-q"):
        training = workloads.prepare(workloads.noisy_graph(nodes), method="adaptive-q")
    return workloads.Steps(training, 4)


@cache
def _shaped_step(nodes: int, shape: str) -> Callable[[], object]:
    axis, value = shape.split("=")
    return workloads.bare_step(
        workloads.prepare(workloads.noisy_graph(nodes, **{axis: literal_eval(value)}))
    )


@cache
def _wide_step(nodes: int) -> Callable[[], object]:
    return workloads.bare_step(workloads.wide(nodes))


@cache
def _jraph_step(nodes: int) -> Callable[[], object]:
    try:
        from bench.contenders.in_jax import graph_convolution
        from bench.contenders.problem import Problem
    except ImportError as error:
        raise NotImplementedError(f"this commit lacks what the peer needs: {error}") from error
    return workloads.bare_step(graph_convolution(Problem(workloads.noisy_graph(nodes))).training)


class _Suite:
    version = axes.VERSION
    timeout = 600
    rounds = 1  # Each round would build the graph and compile again.
    repeat = (3, 15, 1.0)  # At least, at most, and seconds.
    warmup_time = 0


class Step(_Suite):
    """Forward, backward and Adam, with one Python call."""

    params: ClassVar = [axes.SIZES, axes.BACKENDS, axes.METHODS]
    param_names: ClassVar = ["nodes", "backend", "method"]

    def setup(self, nodes: int, backend: str, method: str) -> None:
        if nodes > 10_000 and backend != "native" and method != "learned-q":
            raise NotImplementedError("the slow back ends are timed with one method at this size")
        self.step = _step(nodes, backend, method)

    def time_step(self, *_: object) -> None:
        self.step()


class Shape(_Suite):
    """The `learned-q` step at the base size of `tsallis-sparse scale`, along one of its axes."""

    params: ClassVar = [[axes.BASE_NODES], axes.SHAPES]
    param_names: ClassVar = ["nodes", "shape"]

    def setup(self, nodes: int, shape: str) -> None:
        self.step = _shaped_step(nodes, shape)

    def time_step(self, *_: object) -> None:
        self.step()


class Adaptive(_Suite):
    """Four steps of `adaptive-q` in one call, of which one moves q."""

    params: ClassVar = [axes.SIZES]
    param_names: ClassVar = ["nodes"]

    def setup(self, nodes: int) -> None:
        self.steps = _adaptive_steps(nodes)

    def time_four_steps(self, nodes: int) -> None:
        self.steps()


class Wide(_Suite):
    """The `learned-q` step with 64 features, 128 hidden units and 16 classes."""

    params: ClassVar = [[100_000]]
    param_names: ClassVar = ["nodes"]

    def setup(self, nodes: int) -> None:
        self.step = _wide_step(nodes)

    def time_step(self, nodes: int) -> None:
        self.step()


class Jraph(_Suite):
    """The same `learned-q` step from two `jraph.GraphConvolution` layers."""

    params: ClassVar = [axes.SIZES]
    param_names: ClassVar = ["nodes"]

    def setup(self, nodes: int) -> None:
        self.step = _jraph_step(nodes)

    def time_step(self, nodes: int) -> None:
        self.step()


class Generation(_Suite):
    params: ClassVar = [axes.SIZES]
    param_names: ClassVar = ["nodes"]

    def time_generate(self, nodes: int) -> None:
        ts.sbm(nodes)


class Run(_Suite):
    params: ClassVar = [[600, 1_000_000], axes.BACKENDS]
    param_names: ClassVar = ["nodes", "backend"]

    def setup(self, nodes: int, backend: str) -> None:
        workloads.skip_unless_available(backend)
        self.data = workloads.noisy_graph(nodes)

    def time_prepare(self, nodes: int, backend: str) -> None:
        workloads.prepare(self.data, backend)

    @axes.unit("seconds")
    def track_compile(self, nodes: int, backend: str) -> float:
        training, count = workloads.prepare(self.data, backend), workloads.steps_a_scan(nodes)
        return workloads.seconds_a_call(lambda: workloads.Steps(training, count))

    @axes.unit("bytes")
    def track_temporary_memory(self, nodes: int, backend: str) -> int:
        training = workloads.prepare(self.data, backend)
        return workloads.Steps(training, workloads.steps_a_scan(nodes)).temporary_bytes

    def peakmem_fit(self, nodes: int, backend: str) -> None:
        """The whole process: imports, the graph, preparing, training and predicting."""
        ts.fit(self.data, backend=backend, steps=4, device=workloads.device())
