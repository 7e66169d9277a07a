"""The stages of the GPU run. Each is a process, which prints a JSON line for each finding."""

import gc
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from bench import axes, workloads
from bench.rivals import contenders
from bench.rivals.problem import Problem
from bench.rivals.reference import reference_step
from tsallis_sparse.data.sbm import BlockModel
from tsallis_sparse.devices import find_devices
from tsallis_sparse.study.environment import describe_environment
from tsallis_sparse.study.profiling import profile as profile_run
from tsallis_sparse.study.runs import Run, is_out_of_memory
from tsallis_sparse.study.sources import Generated

Findings = Iterator[dict[str, Any]]
_CHECKED_MODELS: list[dict[str, Any]] = [{}, {"features": 5, "classes": 7, "degree_exponent": 2.2}]
_ROUNDS = 7


def check() -> Findings:
    """Every back end against SciPy in float64, and against itself for the same bits."""
    yield describe_environment(find_devices(workloads.device())[0].platform)
    for model in _CHECKED_MODELS:
        problem = Problem(workloads.noisy_graph(20_000, **model))
        reference = reference_step(problem)
        for backend in contenders.OURS:
            try:
                workloads.skip_unless_available(backend)
            except NotImplementedError as reason:
                yield {"backend": backend, "skipped": str(reason)}
                continue
            contender = contenders.build(backend, problem)
            first, second = contender.first_step(), contender.first_step()
            error = contenders.disagreement(first, reference)
            repeats = contenders.disagreement(first, second) == 0
            yield {"backend": backend, **model, "error": error, "same_bits": repeats}
            if not error < 1e-4:
                sys.exit(f"back end {backend} is wrong: its relative error is {error:.2g}")


def timings(sizes: str, names: str) -> Findings:
    """One contender after another, because at these sizes they do not fit side by side."""
    remaining = names.split(",")
    for nodes in map(int, sizes.split(",")):
        problem = Problem(workloads.noisy_graph(nodes))
        reference = reference_step(problem) if nodes <= 100_000 else None
        for name in list(remaining):
            try:
                finding = _time(name, problem, reference)
            except (NotImplementedError, ValueError, MemoryError, RuntimeError) as error:
                cause = (
                    "out of memory" if is_out_of_memory(error) else str(error).partition("\n")[0]
                )
                finding = {"skipped": cause}
                remaining.remove(name)
            yield {"contender": name, "nodes": nodes, **finding}
            gc.collect()


def _time(name: str, problem: Problem, reference: dict[str, Any] | None) -> dict[str, Any]:
    contender, finding = contenders.build(name, problem), {}
    if reference is not None:
        finding["error"] = contenders.disagreement(contender.first_step(), reference)
        if not finding["error"] < contenders.TOLERANCE:
            sys.exit(f"{name} does other work: its relative error is {finding['error']:.2g}")
    contender()
    seconds = np.array([workloads.seconds_a_step(contender, 0.02) for _ in range(_ROUNDS)])
    return finding | {"median": np.median(seconds), "min": seconds.min(), "max": seconds.max()}


def errors(sizes: str) -> Findings:
    for nodes in map(int, sizes.split(",")):
        for labels in axes.LABELS:
            for (eta, method), outcomes in workloads.fit_grid(nodes, labels).items():
                test_error, final_q = np.mean(outcomes, axis=0)
                setting = {"nodes": nodes, "labels": labels, "eta": eta, "method": method}
                yield setting | {
                    "seeds": len(outcomes),
                    "test_error": test_error,
                    "final_q": final_q,
                }


def profile(nodes: str, backend: str) -> Findings:
    source, device = Generated(BlockModel(int(nodes))), workloads.device()
    run = Run.of(source, {"eta": axes.TIMED_ETA, "backend": backend, "device": device})
    with tempfile.TemporaryDirectory() as traces:
        yield profile_run(run, Path(traces))


if __name__ == "__main__":
    if workloads.device() == "cpu":
        jax.config.update("jax_platforms", "cpu")
    stage: Any = {f.__name__: f for f in (check, timings, errors, profile)}[sys.argv[1]]
    try:
        for finding in stage(*sys.argv[2:]):
            print(json.dumps(finding), flush=True)
    except ValueError as error:
        sys.exit(f"error: {error}")
