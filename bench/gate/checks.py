"""Takes the samples from the two versions, and more of them where the verdict is unclear.

For time, one process for each version takes turns. A process keeps its luck with memory placement
for life, so a pair of processes is one sample: the median of its paired ratios.
"""

import itertools
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench import axes
from bench.gate import verdicts
from bench.gate.builds import Builder, GateError
from bench.gate.verdicts import Finding
from bench.releases import PRELUDE, ROOT
from tsallis_sparse.measure.contender import Contender, Stopped, compile_cache
from tsallis_sparse.measure.race import take_turns
from tsallis_sparse.measure.workloads import WORKLOADS, Workload

Call = tuple[str, *tuple[object, ...]]  # A method of the probe, and its arguments.
TIMES: dict[str, tuple[str, Workload | str]] = {  # A back end, and what it does.
    **{f"step/{size}": ("auto", WORKLOADS[f"sbm-{size}"]) for size in ("600", "100k", "1m")},
    "step/layered": ("layered", WORKLOADS["sbm-100k"]),  # `auto`, without the one-pass form.
    "step/segment": ("segment", Workload(10_000)),
    "step/wide": ("auto", WORKLOADS["wide-100k"]),
    # Its rows outgrow any last-level cache. Few edges make it quick to draw.
    "step/beyond-cache": ("layered", Workload(6_500_000, degree=1.5, train_count=6_500_000)),
    **{work: ("auto", work) for work in ("generation", "preparation", "start-up")},
}
NAMED = {f"step/{name}": ("auto", workload) for name, workload in WORKLOADS.items()}
ERRORS: dict[str, Call] = {
    **{f"error/{m}/{eta:g}": ("errors", eta, m) for m in axes.COMPARED for eta in (0, 0.4)},
    **{f"error/auto/{graph}": ("errors_of_auto", graph) for graph in ("sbm", "clustered")},
}
NAMES = ["backend", "compilations", "memory", *ERRORS, *TIMES]

_SESSION_SECONDS, _MIN_PAIRS = 1.2, 3  # The median of three pairs ignores one stray.
_SEED_BATCH, _MAX_SEEDS = 16, 128
_RESIDENT_TOLERANCE, _TEMPORARY_TOLERANCE = 0.10, 0.05
# The standard graph takes one pass, which would hide the kernels that most real graphs run.
_MEMORIES = {"memory": {}, "memory/layered": {"TSALLIS_SPARSE_ONE_PASS": "0"}}
_SIDES = "base", "head"


@dataclass
class Checks:
    builder: Builder
    packages: list[Path]
    deadline: float

    def run(self, names: list[str]) -> list[Finding]:
        findings: list[Finding] = []
        if "memory" in names:
            findings += self._memory()
        if set(names) - {"memory", *TIMES, *NAMED}:
            with self._probes() as probes:
                findings += self._compilations(probes, names)
                findings += [self._error(probes, name) for name in names if name in ERRORS]
        return findings + self._times([name for name in names if name in TIMES | NAMED])

    def _memory(self) -> Iterator[Finding]:
        print("measuring memory", file=sys.stderr)
        for check, variables in _MEMORIES.items():
            with self._probes(**variables) as probes:
                base, head = _both(probes, "memory")
            for name, amount in base.items():
                limit = _TEMPORARY_TOLERANCE if name == "temporaries" else _RESIDENT_TOLERANCE
                yield verdicts.judge_amount(f"{check}/{name}", "bytes", amount, head[name], limit)

    def _compilations(self, probes: list[Contender], names: list[str]) -> Iterator[Finding]:
        base, head = _both(probes, "compilations")
        if "backend" in names:
            yield verdicts.judge_backend("backend", base["backend"], head["backend"])
        if "compilations" in names:
            for fit, count in base["counts"].items():
                name = f"compilations/{fit}"
                yield verdicts.judge_amount(name, "count", count, head["counts"][fit], 0)

    def _error(self, probes: list[Contender], name: str) -> Finding:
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
            with self._probes(**compile_cache(ROOT / ".asv/compiled")) as probes:
                for name in unclear:
                    try:
                        sessions[name].append(_session(probes, name))
                        findings[name] = verdicts.judge_time(name, sessions[name])
                    except GateError:
                        if [p.timing.get("status") == "skipped" for p in probes] != [True, False]:
                            raise
                        findings[name] = verdicts.judge_presence(name, False, True)
            unclear = [name for name in unclear if findings[name].verdict == "inconclusive"]
            if 2 * time.monotonic() - start > self.deadline:  # Another round would end too late.
                break
        return list(findings.values())

    @contextmanager
    def _probes(self, **variables: str) -> Iterator[list[Contender]]:
        with ExitStack() as stack:
            probes = [stack.enter_context(self._probe(p, variables)) for p in self.packages]
            if _both(probes, "location") != list(map(str, self.packages)):
                raise GateError("a process imported another tsallis_sparse than the one built")
            yield probes

    def _probe(self, package: Path, variables: dict[str, str]) -> Contender:
        probe = Contender(
            "auto",
            self.builder.device,
            runner="bench.gate.probe:Probe",
            environment=self.builder.variables | variables | {"PYTHONPATH": str(package)},
            prelude=PRELUDE,
            folder=package,  # `python -m` would find the working tree's package in the clone.
            python=self.builder.python,
        )
        probe.start()
        return probe


def _session(probes: list[Contender], name: str) -> list[list[float]]:
    """The (base, head) seconds of each round."""
    prepared = _both(probes, "prepare_check", *(TIMES | NAMED)[name])
    for probe, details in zip(probes, prepared, strict=True):
        probe.begin(details)
    take_turns(probes, _MIN_PAIRS, _SESSION_SECONDS)
    for side, probe in zip(_SIDES, probes, strict=True):
        if not probe.is_running:
            raise GateError(f"the {side} version failed: {probe.timing['cause']}")
    return [
        list(pair) for pair in zip(*(probe.timing["samples"] for probe in probes), strict=False)
    ]


def _both(probes: list[Contender], method: str, *arguments: object) -> list[Any]:
    """Side by side, so never for a timing."""

    def ask(side: str, probe: Contender) -> Any:
        try:
            return probe.call(method, *arguments)
        except Stopped as stop:
            raise GateError(f"the {side} version failed: {stop}") from stop

    with ThreadPoolExecutor() as pool:
        return list(pool.map(ask, _SIDES, probes))
