"""What the GPU run's processes do."""

import io
import json
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import tsallis_sparse as ts
from bench import suite
from bench.contenders.names import full_name
from bench.contenders.reference import reference_step
from bench.releases import ROOT
from bench.suite import Record
from tsallis_sparse import cli
from tsallis_sparse.engine.backends.native.library import why_unavailable
from tsallis_sparse.engine.devices import find_devices
from tsallis_sparse.measure.contender import Contender
from tsallis_sparse.measure.race import disagreement, race
from tsallis_sparse.measure.rivals import JRAPH, Task
from tsallis_sparse.measure.workloads import BACKENDS, Workload
from tsallis_sparse.study.environment import describe_environment
from tsallis_sparse.study.runs import is_out_of_memory

__all__ = ["check", "describe", "micro", "profile", "scale", "timings", "why_unavailable"]

Findings = Iterator[Record]
_CHECKED_MODELS: list[Record] = [{}, {"features": 5, "classes": 7, "degree_exponent": 2.2}]
_ROUNDS, _MAX_CHECKED_NODES = 7, 100_000


def describe() -> Record:
    """From the device that JAX found, so that no other can be filed as a GPU."""
    platform = find_devices(suite.device())[0].platform
    return {"device": platform, **describe_environment(platform)}


def check(nodes: int) -> Findings:
    """Every back end against SciPy in float64, and against itself for the same bits."""
    for model in _CHECKED_MODELS:
        workload = Workload(nodes, **model)
        reference = reference_step(Task.of(workload.data(), workload, suite.device()))
        for backend in BACKENDS:
            try:
                suite.skip_unless_available(backend)
            except NotImplementedError as reason:
                yield {"backend": backend, "skipped": str(reason)}
                continue
            steps = suite.looped(workload, backend)
            first, second = steps.first_step(), steps.first_step()
            error, repeats = disagreement(first, reference), disagreement(first, second) == 0
            wrong = {} if error < 1e-4 else {"failed": "it differs from the reference"}
            yield {"backend": backend, **model, "error": error, "same_bits": repeats, **wrong}


def timings(workloads: list[Workload], names: list[str]) -> Findings:
    """One contender after another, because at these sizes they do not fit side by side."""
    contender_of = partial(Contender, device=suite.device(), in_process=True)
    remaining = {name: contender_of(full_name(name)) for name in names}
    reference = contender_of(JRAPH)
    for workload in workloads:
        is_checked = workload.nodes <= _MAX_CHECKED_NODES
        for name, contender in list(remaining.items()):
            (timing,) = race([contender], workload, _ROUNDS, reference if is_checked else None)
            if timing["status"] != "ok":
                del remaining[name]
                timing = _cause(timing["status"], timing["cause"])
            yield {"contender": name, "nodes": workload.nodes, **timing}


def _cause(status: str, cause: str) -> Record:
    """A peer that is not installed, or that outgrows the card, is no fault of the run."""
    is_absent = cause.startswith("ModuleNotFoundError") or is_out_of_memory(Exception(cause))
    return {"skipped" if status == "skipped" or is_absent else "failed": cause}


def scale(out: str, options: Record) -> Findings:
    """It keeps its own samples, and goes on from them."""
    found = ts.scale(out, device=suite.device(), report=False, **options)
    for row in found["points"]:
        if row["cause"]:
            yield {"contender": row["contender"], **_cause(row["status"], row["cause"])}


def profile(nodes: int, out: str) -> Findings:
    """The command itself, as a user runs it."""
    flags = [f"--nodes={nodes}", "--eta=0.4", "--method=learned-q", f"--device={suite.device()}"]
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
