"""Measures one version of the package from inside, through its public interface."""

import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import scipy.sparse as sp

import tsallis_sparse as ts
from bench import suite
from bench.suite import Record
from tsallis_sparse.measure import allocator
from tsallis_sparse.measure.runner import Runner
from tsallis_sparse.measure.timing import Burst, burst_of, repeated
from tsallis_sparse.measure.workloads import WORKLOADS, Workload

_SMALL, _BASE, _LARGE = (WORKLOADS[name] for name in ("sbm-600", "sbm-100k", "sbm-1m"))


class Probe(Runner):
    call: Callable[[], object] | None = None  # Work that is timed in the place of a step.

    def location(self) -> str:
        return str(Path(ts.__file__).parent.parent)

    def prepare_check(self, backend: str, work: Workload | str) -> Record:
        self.name, self.call = backend, None
        if backend == "layered":
            with mock.patch.dict(os.environ, TSALLIS_SPARSE_ONE_PASS="0"):
                return self.prepare_check("auto", work)
        if isinstance(work, Workload):
            return self.prepare(work)
        self.finish()
        train = [sys.executable, "-m", "tsallis_sparse", "train", "--method=learned-q", "--steps=1"]
        calls: dict[str, Callable[[], object]] = {
            "generation": partial(ts.sbm, _BASE.nodes),
            "preparation": partial(suite.prepare, _BASE, data=_BASE.data()),
            "start-up": partial(subprocess.check_call, [*train, f"--device={self.device}"]),
        }
        self.call = calls[work]
        return {}

    def time(self, count: int) -> Burst:
        return burst_of(partial(repeated, self.call, count)) if self.call else super().time(count)

    def memory(self) -> dict[str, int]:
        suite.fit(_LARGE, steps=2)
        found, steps = {"peak of a fit": allocator.peak_bytes()}, suite.looped(_LARGE)
        if sys.platform == "linux":  # Preparing has the higher peak, and would hide the kernels'.
            allocator.return_freed_memory()
            allocator.reset_peak()
            steps.take(2)
            found["peak in the step"] = allocator.peak_bytes()
        return found | {"temporaries": steps.temporary_bytes}

    def compilations(self) -> Record:
        events: list[str] = []
        jax.monitoring.register_event_duration_secs_listener(
            lambda event, *_, **__: events.append(event)
        )
        counts = {}
        for name, eta in (("first fit", 0.0), ("second fit", 0.4)):
            events.clear()
            result = suite.fit(_SMALL.varied(eta=eta))
            counts[name] = sum(event.endswith("backend_compile_duration") for event in events)
        if not counts["first fit"]:
            raise RuntimeError("this JAX reports no compilation, so they cannot be counted")
        return {"counts": counts, "backend": result.backend}

    def errors(self, eta: float, method: str, seeds: range) -> list[float]:
        runs = (_SMALL.varied(eta=eta, method=method, seed=seed) for seed in seeds)
        return [1 - suite.fit(run).test_accuracy for run in runs]

    def errors_of_auto(self, graph: str, seeds: range) -> list[float] | None:
        """None where it is absent. The graphs suit belief propagation, and propagated features."""
        data = ts.hold_out(ts.sbm(600), 0.4) if graph == "sbm" else clustered_graph()
        runs = (
            (Workload(method="auto", seed=s), ts.corrupt(data, 0.3, "uniform", s)) for s in seeds
        )
        try:
            return [1 - suite.fit(*run).test_accuracy for run in runs]
        except NotImplementedError:
            return None


def clustered_graph(nodes: int = 1000, classes: int = 5, words: int = 300) -> ts.Dataset:
    """Unlike a block model: nearest neighbours in a plane, with a few words each for features."""
    random = np.random.default_rng(0)
    labels = np.arange(nodes) % classes
    places = np.exp(2j * np.pi * labels / classes) + random.normal(0, 0.35, (nodes, 2)) @ [1, 1j]
    nearest = abs(places[:, None] - places).argsort(axis=1)[:, 1:4].ravel()
    edges = np.ones(len(nearest)), (np.arange(nodes).repeat(3), nearest)
    rates = np.where(np.arange(words) % classes == labels[:, None], 0.06, 0.03)
    features = (random.random((nodes, words)) < rates).astype(np.float32)
    train, val = np.arange(nodes) < 100, np.arange(nodes) // 200 == 1
    return ts.Dataset(sp.csr_array(edges, (nodes, nodes)), features, labels, train, val)
