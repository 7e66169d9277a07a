"""Takes the samples from the two versions, and more of them where the verdict is unclear."""

import itertools
import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from bench import axes
from bench.gate import verdicts
from bench.gate.builds import Builder, GateError
from bench.gate.verdicts import Finding
from bench.race import alternate
from bench.worker import ROOT, Worker, WorkerError

TIMES: dict[str, Any] = {  # A method of the probe, and its arguments.
    "step/600": ("load_step", 600, "auto"),
    "step/100k": ("load_step", 100_000, "auto"),
    "step/1m": ("load_step", 1_000_000, "auto"),
    "step/segment": ("load_step", 10_000, "segment"),
    "step/wide": ("load_wide_step", 50_000),
    "generation": ("load_generation", 100_000),
    "preparation": ("load_preparation", 100_000),
    "start-up": ("load_start_up",),
}
ERRORS: dict[str, Any] = {
    **{f"error/{m}/{eta:g}": ("errors", eta, m) for m in axes.COMPARED for eta in (0, 0.4)},
    **{f"error/auto/{graph}": ("errors_of_auto", graph) for graph in ("sbm", "clustered")},
}
NAMES = ["backend", "compilations", "memory", *ERRORS, *TIMES]

_SESSION_SECONDS, _MIN_PAIRS = 1.2, 2
_SEED_BATCH, _MAX_SEEDS = 16, 128
_RESIDENT_TOLERANCE, _TEMPORARY_TOLERANCE = 0.10, 0.05
_SIDES = ("base", "head")


@dataclass
class Checks:
    builder: Builder
    packages: list[Path]
    scratch: Path
    deadline: float

    def __post_init__(self) -> None:
        # The workloads come from the working tree, and its package must stay off the path.
        (self.scratch / "bench").symlink_to(ROOT / "bench")

    def run(self, names: list[str]) -> list[Finding]:
        findings = []
        if "memory" in names:
            findings += self._memory()
        if set(names) - {"memory", *TIMES}:
            with self._probes() as probes:
                findings += self._compilations(probes, names)
                findings += [self._error(probes, name) for name in names if name in ERRORS]
        return findings + self._times([name for name in names if name in TIMES])

    def _memory(self) -> list[Finding]:
        print("measuring memory", file=sys.stderr)
        with self._probes() as probes:
            base, head = _both(probes, "memory")
        return [
            verdicts.judge_amount(
                f"memory/{name}",
                "bytes",
                base[name],
                head[name],
                _TEMPORARY_TOLERANCE if name == "temporaries" else _RESIDENT_TOLERANCE,
            )
            for name in base
        ]

    def _compilations(self, probes: list[Worker], names: list[str]) -> Iterator[Finding]:
        base, head = _both(probes, "compilations")
        if "backend" in names:
            yield verdicts.judge_backend("backend", base["backend"], head["backend"])
        for fit, count in base["counts"].items() if "compilations" in names else ():
            yield verdicts.judge_amount(
                f"compilations/{fit}", "count", count, head["counts"][fit], 0
            )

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
        sessions: dict[str, list[Any]] = {name: [] for name in unclear}
        findings: dict[str, Finding] = {}
        for number in itertools.count(1):
            if not unclear:
                break
            print(f"round {number}: timing {', '.join(unclear)}", file=sys.stderr)
            start = time.monotonic()
            with self._probes(
                JAX_COMPILATION_CACHE_DIR=str(ROOT / ".asv/compiled"),
                JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0",
            ) as probes:
                for name in unclear:
                    _both(probes, *TIMES[name])
                    bursts = [partial(probe.call, "burst") for probe in probes]
                    pairs = alternate(bursts, _MIN_PAIRS, _SESSION_SECONDS, warm_up=False)
                    sessions[name].append(pairs)
                    findings[name] = verdicts.judge_time(name, sessions[name])
            unclear = [name for name in unclear if findings[name].verdict == "inconclusive"]
            if 2 * time.monotonic() - start > self.deadline:
                break
        return list(findings.values())

    @contextmanager
    def _probes(self, **variables: str) -> Iterator[list[Worker]]:
        shared = self.builder.variables | variables
        with ExitStack() as stack:
            probes = [
                stack.enter_context(
                    Worker(
                        "bench.gate.probe:Probe",
                        shared | {"PYTHONPATH": os.fspath(package)},
                        self.scratch,
                        self.builder.python,
                    )
                )
                for package in self.packages
            ]
            if _both(probes, "location") != list(map(os.fspath, self.packages)):
                raise GateError("a process imported another tsallis_sparse than the one built")
            yield probes


def _both(probes: list[Worker], method: str, *arguments: Any) -> list[Any]:
    """Side by side, so never for a timing."""
    answers = []
    for probe in probes:
        probe.send(method, *arguments)
    for side, probe in zip(_SIDES, probes, strict=True):
        try:
            answers.append(probe.receive())
        except (WorkerError, NotImplementedError) as error:
            raise GateError(f"the {side} version failed: {error}") from error
    return answers
