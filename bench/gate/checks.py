"""Takes the samples from the two versions, and more of them where the verdict is unclear."""

import itertools
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from bench import axes
from bench.gate import verdicts
from bench.gate.builds import Builder, GateError
from bench.gate.verdicts import Finding
from bench.worker import ROOT, Worker, WorkerError, compile_cache
from tsallis_sparse.engine.timing import alternate

Call = tuple[str, *tuple[object, ...]]  # A method of the probe, and its arguments.
TIMES: dict[str, Call] = {
    "step/600": ("load_step", 600, "auto"),
    "step/100k": ("load_step", 100_000, "auto"),
    "step/1m": ("load_step", 1_000_000, "auto"),
    "step/segment": ("load_step", 10_000, "segment"),
    "step/wide": ("load_wide_step", 50_000),
    "step/beyond-cache": ("load_large_step",),
    "generation": ("load_generation", 100_000),
    "preparation": ("load_preparation", 100_000),
    "start-up": ("load_start_up",),
}
ERRORS: dict[str, Call] = {
    **{f"error/{m}/{eta:g}": ("errors", eta, m) for m in axes.COMPARED for eta in (0, 0.4)},
    **{f"error/auto/{graph}": ("errors_of_auto", graph) for graph in ("sbm", "clustered")},
}
NAMES = ["backend", "compilations", "memory", *ERRORS, *TIMES]

_SESSION_SECONDS, _MIN_PAIRS = 1.2, 2
_SEED_BATCH, _MAX_SEEDS = 16, 128
_RESIDENT_TOLERANCE, _TEMPORARY_TOLERANCE = 0.10, 0.05
_PROBE = "bench.gate.probe:Probe"


@dataclass
class Checks:
    builder: Builder
    packages: list[Path]
    deadline: float

    def run(self, names: list[str]) -> list[Finding]:
        findings: list[Finding] = []
        if "memory" in names:
            findings += self._memory()
        if set(names) - {"memory", *TIMES}:
            with self._probes() as probes:
                findings += self._compilations(probes, names)
                findings += [self._error(probes, name) for name in names if name in ERRORS]
        return findings + self._times([name for name in names if name in TIMES])

    def _memory(self) -> Iterator[Finding]:
        print("measuring memory", file=sys.stderr)
        with self._probes() as probes:
            base, head = _both(probes, "memory")
        for name in base:
            limit = _TEMPORARY_TOLERANCE if name == "temporaries" else _RESIDENT_TOLERANCE
            yield verdicts.judge_amount(f"memory/{name}", "bytes", base[name], head[name], limit)

    def _compilations(self, probes: list[Worker], names: list[str]) -> Iterator[Finding]:
        base, head = _both(probes, "compilations")
        if "backend" in names:
            yield verdicts.judge_backend("backend", base["backend"], head["backend"])
        if "compilations" in names:
            for fit, count in base["counts"].items():
                name = f"compilations/{fit}"
                yield verdicts.judge_amount(name, "count", count, head["counts"][fit], 0)

    def _error(self, probes: list[Worker], name: str) -> Finding:
        print(f"measuring {name}", file=sys.stderr)
        pairs: list[tuple[float, float]] = []
        for first in range(0, _MAX_SEEDS, _SEED_BATCH):
            seeds = range(first, first + _SEED_BATCH)
            base, head = _both(probes, *ERRORS[name], seeds)
            if base is None or head is None:
                return verdicts.judge_presence(name, base is not None, head is not None)
            pairs += zip(base, head, strict=True)
            finding = verdicts.judge_error(name, pairs)
            if finding.verdict != "inconclusive" or time.monotonic() > self.deadline:
                break
        return finding

    def _times(self, unclear: list[str]) -> list[Finding]:
        sessions: dict[str, list[list[list[float]]]] = {name: [] for name in unclear}
        findings: dict[str, Finding] = {}
        for number in itertools.count(1):
            if not unclear:
                break
            print(f"round {number}: timing {', '.join(unclear)}", file=sys.stderr)
            start = time.monotonic()
            with self._probes(**compile_cache()) as probes:
                for name in unclear:
                    _both(probes, *TIMES[name])
                    bursts = [partial(probe.call, "burst") for probe in probes]
                    pairs = alternate(bursts, _MIN_PAIRS, _SESSION_SECONDS, warm_up=False)
                    sessions[name].append(pairs)
                    findings[name] = verdicts.judge_time(name, sessions[name])
            unclear = [name for name in unclear if findings[name].verdict == "inconclusive"]
            if 2 * time.monotonic() - start > self.deadline:  # Another round would end too late.
                break
        return list(findings.values())

    def _probes(self, **variables: str) -> AbstractContextManager[list[Worker]]:
        return probes_of(self.builder, self.packages, **variables)


@contextmanager
def probes_of(builder: Builder, packages: list[Path], **variables: str) -> Iterator[list[Worker]]:
    with ExitStack() as stack:
        # The workloads come from the working tree, and its package must stay off the path.
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (scratch / "bench").symlink_to(ROOT / "bench")
        probes = []
        for package in packages:
            environment = builder.variables | variables | {"PYTHONPATH": str(package)}
            probes.append(stack.enter_context(Worker(_PROBE, environment, scratch, builder.python)))
        if _both(probes, "location") != list(map(str, packages)):
            raise GateError("a process imported another tsallis_sparse than the one built")
        yield probes


def _both(probes: list[Worker], method: str, *arguments: object) -> list[Any]:
    """Side by side, so never for a timing."""
    answers = []
    for probe in probes:
        probe.send(method, *arguments)
    for side, probe in zip(("base", "head"), probes, strict=True):
        try:
            answers.append(probe.receive())
        except (WorkerError, NotImplementedError) as error:
            raise GateError(f"the {side} version failed: {error}") from error
    return answers
