"""A contender's own process."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

import tsallis_sparse as ts
from tsallis_sparse.measure import allocator
from tsallis_sparse.measure.steps import Looped, Steps
from tsallis_sparse.measure.timing import Burst, burst_of, timed
from tsallis_sparse.measure.workloads import BACKENDS, Workload


class Runner:
    steps: Steps | None = None
    _peak_of_drawing = _peak = 0

    def load(self, name: str, device: str) -> None:
        """Like the imports, starting JAX and its compiler is charged to no workload."""
        self.name, self.device, self._edges = name, device, None
        jax.jit(jax.numpy.exp)(jax.device_put(np.float32(0), jax.devices(device)[0]))

    def prepare(self, workload: Workload, savings: str | None = None) -> dict[str, Any]:
        """Set-up runs from a graph in memory to a step, less the compiling where that is known."""
        if self.steps is not None:
            self.finish()
        allocator.reset_peak()
        try:
            data = workload.data()
        except ValueError as refusal:  # It does not fit.
            raise NotImplementedError(str(refusal)) from None
        if (edges := data.adjacency.nnz // 2) != self._edges:
            self._edges, self._peak_of_drawing = edges, allocator.peak_bytes()
        build, device = self._builder(data, workload, savings), jax.devices(self.device)[0]
        with jax.default_device(device), jax.default_matmul_precision("float32"):  # For all alike.
            self.steps, seconds = timed(build)
        allocator.return_freed_memory()
        details: dict[str, Any] = dict.fromkeys(("compile_seconds", "step_bytes", "savings"))
        details |= getattr(self.steps, "details", {})
        return {
            "edges": edges,
            "setup_seconds": seconds - (details["compile_seconds"] or 0),
            **details,
        }

    def first_step(self) -> dict[str, Any]:
        assert self.steps is not None
        return self.steps.first_step()

    def time(self, count: int) -> Burst:
        assert self.steps is not None
        allocator.keep_freed_memory()
        burst = burst_of(partial(self.steps.take, count))
        self._peak = self._peak or allocator.peak_bytes()  # Later, it would count what is kept.
        return burst

    def finish(self) -> int:
        """Lets go of the steps. Returns the peak, from drawing the graph to the first steps."""
        self.steps, peak, self._peak = None, self._peak, 0
        allocator.return_freed_memory()
        return max(peak, self._peak_of_drawing)

    def _builder(
        self, data: "ts.Dataset", workload: Workload, savings: str | None
    ) -> Callable[[], Steps]:
        if self.name not in ("auto", *BACKENDS):
            from tsallis_sparse.measure import rivals  # It needs the engine of its own commit.

            return rivals.builder(self.name, self.device, data, workload, savings)

        def build() -> Steps:
            try:
                training = ts.prepare(
                    data, backend=self.name, device=self.device, **workload.settings
                )
            except ValueError as refusal:  # It is not built, does not fit, or lacks the method.
                raise NotImplementedError(str(refusal)) from None
            return Looped(training)

        return build
