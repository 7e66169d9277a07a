"""What the GPU run's processes do. By hand: `python -m bench.gpu.stages timings SIZES NAMES`."""

import gc
import io
import json
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jax
import numpy as np

from bench import axes, workloads
from bench.contenders import registry
from bench.contenders.problem import Problem
from bench.contenders.reference import reference_step
from bench.gpu.suite import benchmarks
from bench.race import alternate
from bench.worker import ROOT
from tsallis_sparse import cli
from tsallis_sparse.engine.backends.native.library import why_unavailable
from tsallis_sparse.engine.devices import find_devices
from tsallis_sparse.study.environment import describe_environment
from tsallis_sparse.study.runs import is_out_of_memory

__all__ = ["benchmarks", "check", "describe", "micro", "profile", "timings", "why_no_kernels"]

Findings = Iterator[dict[str, Any]]
_CHECKED_MODELS: list[dict[str, Any]] = [{}, {"features": 5, "classes": 7, "degree_exponent": 2.2}]
_WORKLOADS: dict[str, dict[str, Any]] = {
    "standard": {},
    "wide": {"features": 64, "classes": 16, "hidden": 128},
    "three-layers": {"layers": 3},
}
_ROUNDS, _BURST_SECONDS, _MAX_CHECKED_NODES = 7, 0.02, 100_000


def describe() -> dict[str, Any]:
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


def timings(sizes: str, names: str, workload: str = "standard") -> Findings:
    """One contender after another, because at these sizes they do not fit side by side."""
    remaining, model = names.split(","), dict(_WORKLOADS[workload])
    shape: dict[str, Any] = {
        name: model.pop(name) for name in ("hidden", "layers") if name in model
    }
    for nodes in map(int, sizes.split(",")):
        problem = Problem(workloads.noisy_graph(nodes, **model), settings=shape)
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


def _time(name: str, problem: Problem, reference: dict[str, Any] | None) -> dict[str, Any]:
    contender, finding = registry.build(name, problem), {}
    if reference is not None:
        finding["error"] = registry.disagreement(contender.first_step(), reference)
        if not finding["error"] < registry.TOLERANCE:
            return {**finding, "failed": "it does other work than the reference"}
    rows = alternate([partial(workloads.seconds_a_step, contender, _BURST_SECONDS)], _ROUNDS)
    return finding | {"median": np.median(rows), "min": np.min(rows), "max": np.max(rows)}


def _excuse(error: Exception) -> dict[str, Any]:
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


if __name__ == "__main__":
    if workloads.device() == "cpu":
        jax.config.update("jax_platforms", "cpu")
    for finding in {"timings": timings}[sys.argv[1]](*sys.argv[2:]):
        print(json.dumps(finding), flush=True)
