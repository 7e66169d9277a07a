"""What the GPU run's processes do."""

import gc
import io
import json
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from bench import axes, workloads
from bench.contenders import registry
from bench.contenders.problem import FirstStep, Problem
from bench.contenders.reference import reference_step
from bench.gpu.suite import benchmarks
from bench.worker import ROOT, Record
from tsallis_sparse import cli
from tsallis_sparse.engine.backends.native.library import why_unavailable
from tsallis_sparse.engine.devices import find_devices
from tsallis_sparse.engine.timing import alternate, seconds_a_call
from tsallis_sparse.study.environment import describe_environment
from tsallis_sparse.study.runs import is_out_of_memory

__all__ = ["benchmarks", "check", "describe", "micro", "profile", "timings", "why_no_kernels"]

Findings = Iterator[Record]
_CHECKED_MODELS: list[Record] = [{}, {"features": 5, "classes": 7, "degree_exponent": 2.2}]
_WORKLOADS: dict[str, tuple[Record, Record]] = {  # The block model, and the settings.
    "standard": ({}, {}),
    "wide": ({"features": 64, "classes": 16}, {"hidden": 128}),
    "three-layers": ({}, {"layers": 3}),
}
_ROUNDS, _BURST_SECONDS, _MAX_CHECKED_NODES = 7, 0.02, 100_000


def describe() -> Record:
    """From the device that JAX found, so that no other can be filed as a GPU."""
    platform = find_devices(workloads.device())[0].platform
    return {"device": platform, **describe_environment(platform)}


def why_no_kernels() -> str | None:
    return why_unavailable(workloads.device())


def check(nodes: int) -> Findings:
    """Every back end against SciPy in float64, and against itself for the same bits."""
    for model in _CHECKED_MODELS:
        problem = Problem(workloads.noisy_graph(nodes, **model))
        reference = reference_step(problem)
        for backend in registry.OURS:
            try:
                workloads.skip_unless_available(backend)
            except NotImplementedError as reason:
                yield {"backend": backend, "skipped": str(reason)}
                continue
            contender = registry.build(backend, problem)
            first, second = contender.first_step(), contender.first_step()
            error = registry.disagreement(first, reference)
            repeats = registry.disagreement(first, second) == 0
            wrong = {} if error < 1e-4 else {"failed": "it differs from the reference"}
            yield {"backend": backend, **model, "error": error, "same_bits": repeats, **wrong}


def timings(sizes: list[int], names: list[str], workload: str = "standard") -> Findings:
    """One contender after another, because at these sizes they do not fit side by side."""
    remaining, (model, settings) = list(names), _WORKLOADS[workload]
    for nodes in sizes:
        problem = Problem(workloads.noisy_graph(nodes, **model), settings=settings)
        reference = reference_step(problem) if nodes <= _MAX_CHECKED_NODES else None
        for name in list(remaining):
            try:
                finding = _time(name, problem, reference)
            except Exception as error:  # The other contenders still get their turn.
                finding = _excuse(error)
            if "median" not in finding:
                remaining.remove(name)
            yield {"contender": name, "nodes": nodes, **finding}
            gc.collect()


def _time(name: str, problem: Problem, reference: FirstStep | None) -> Record:
    contender, finding = registry.build(name, problem), {}
    if reference is not None:
        finding["error"] = registry.disagreement(contender.first_step(), reference)
        if not finding["error"] < registry.TOLERANCE:
            return {**finding, "failed": "it does other work than the reference"}
    rows = alternate([partial(seconds_a_call, contender, _BURST_SECONDS)], _ROUNDS)
    steps = np.divide(rows, contender.count)
    return finding | {"median": np.median(steps), "min": np.min(steps), "max": np.max(steps)}


def _excuse(error: Exception) -> Record:
    cause = str(error).partition("\n")[0]
    if is_out_of_memory(error) or "out of memory" in cause:
        return {"skipped": "out of memory"}
    if isinstance(error, NotImplementedError | ValueError):  # It is missing, or refuses the size.
        return {"skipped": cause}
    return {"failed": f"{type(error).__name__}: {cause}"}


def profile(nodes: int, out: str) -> Findings:
    """The command itself, as a user runs it."""
    flags = ["--nodes", str(nodes), "--eta", str(axes.TIMED_ETA), "--device", workloads.device()]
    with redirect_stdout(io.StringIO()) as printed:
        if status := cli.main(["profile", *flags, "--out", out, "--json"]):
            sys.exit(status)
    figures = json.loads(printed.getvalue())
    yield figures | ({} if any(figures["stage_seconds"].values()) else {"failed": "an empty trace"})


def micro(storage: str) -> Findings:
    """pytest-benchmark, saved as the baseline of `make compare`."""
    if find_spec("pytest_benchmark") is None:
        yield {"skipped": "pytest-benchmark is not installed"}
        return
    import pytest

    flags = [f"--benchmark-storage={storage}", "--benchmark-save=baseline"]
    if status := pytest.main([str(ROOT / "bench/micro"), *flags, "--benchmark-max-time=0.25"]):
        sys.exit(status)
    newest = max(Path(storage).glob("*/*.json"), key=lambda path: path.stat().st_mtime)
    for saved in json.loads(newest.read_bytes())["benchmarks"]:
        yield {"test": saved["name"], **{k: saved["stats"][k] for k in ("median", "min", "iqr")}}
