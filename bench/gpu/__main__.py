"""Get everything from a GPU in one run: checks, races, a profile, `scale` and a page.

It needs no git, network, build or asv, and saves each finding as it comes.
"""

import argparse
import json
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from bench.gpu.schedule import Job, schedule
from bench.releases import ROOT
from bench.suite import Record
from tsallis_sparse._util.messages import duration
from tsallis_sparse.measure.contender import environment
from tsallis_sparse.measure.worker import Worker, WorkerError
from tsallis_sparse.report.page import write_report
from tsallis_sparse.study.scale.saved import SCALING

_REHEARSED_NODES = 100_000
_RESULTS = ROOT / "results"


@dataclass
class Folders:
    findings: Path
    micro: Path
    page: Path

    @staticmethod
    def of(device: str, out: Path | None) -> "Folders":
        if device == "gpu" and out is None:
            micro, page = ROOT / ".benchmarks/gpu", ROOT / "runs/bench-gpu"
            return Folders(_RESULTS / "gpu", micro, page)
        out = (out or ROOT / "runs/rehearsal").resolve()
        if device == "cpu" and out.is_relative_to(_RESULTS):
            raise ValueError("a rehearsal is no result: choose an --out that is not in results")
        return Folders(out, out / "micro", out / "page")


class Run:
    def __init__(self, device: str, folders: Folders, needs_kernels: bool) -> None:
        self.device, self.folders, self.needs_kernels = device, folders, needs_kernels
        self.failed, self.unfinished = list[str](), list[str]()  # The names of stages.
        with self._worker(None) as worker:
            self.machine = worker.call("describe")
            reason = worker.call("why_unavailable", device)
        if reason and needs_kernels:
            raise ValueError(f"{reason}. To measure the rest, pass --without-kernels")
        self.machine["kernels"] = reason is None

    def stage(self, name: str, jobs: list[Job], seconds: float) -> None:
        """A job's fresh process has the whole device to itself, and its crash loses nothing."""
        if seconds <= 0:  # What an earlier run saved stays.
            return self.unfinished.append(name)
        print(f"== {name}, for at most {duration(seconds)}", file=sys.stderr, flush=True)
        deadline = time.monotonic() + seconds
        self.folders.findings.mkdir(parents=True, exist_ok=True)
        (self.folders.findings / f"{name}.jsonl").write_text(json.dumps(self.machine) + "\n")
        for job in jobs:
            try:
                with self._worker(deadline) as worker:
                    for finding in worker.stream(*job):
                        self._save(name, finding)
            except WorkerError as error:
                print(*error.__notes__, file=sys.stderr)
                self._save(name, {"failed": str(error)})
            except TimeoutError:
                self._save(name, {"stopped": "out of time"})
                return self.unfinished.append(name)

    def _worker(self, deadline: float | None) -> Worker:
        variables = environment(self.device) | {"TSALLIS_BENCH_DEVICE": self.device}
        return Worker("bench.gpu.stages", variables, deadline=deadline)

    def _save(self, name: str, finding: Record) -> None:
        if self.needs_kernels and "the native back end" in finding.get("skipped", ""):
            finding["failed"] = finding.pop("skipped")  # Each process loads the kernels anew.
        with (self.folders.findings / f"{name}.jsonl").open("a") as file:
            print(json.dumps(finding), file=file)
        if "failed" in finding and name not in self.failed:
            self.failed.append(name)
        shown = (f"{k}={v:.4g}" if isinstance(v, float) else f"{k}={v}" for k, v in finding.items())
        print(*shown, flush=True)


def main(argv: list[str] | None = None) -> int:
    names = list(schedule(1, Path(), Path(), Path()))
    parser = argparse.ArgumentParser(prog="python -m bench.gpu", description=__doc__)
    parser.add_argument("--device", choices=("gpu", "cpu"), default="gpu", help="cpu rehearses")
    parser.add_argument("--out", type=Path, help="save everything there (see docs/gpu.md)")
    parser.add_argument("--seconds", type=float, default=470, help="default: %(default)s")
    parser.add_argument("--only", nargs="+", choices=names, default=names, help="these stages")
    parser.add_argument("--max-nodes", type=int, help=f"in a rehearsal, {_REHEARSED_NODES:,}")
    parser.add_argument("--without-kernels", action="store_true", help="let native be skipped")
    arguments = parser.parse_args(argv)
    end = time.monotonic() + arguments.seconds
    try:
        folders = Folders.of(arguments.device, arguments.out)
        run = Run(arguments.device, folders, needs_kernels=not arguments.without_kernels)
    except (ValueError, WorkerError) as error:
        print(f"error: {str(error).removeprefix('ValueError: ')}", file=sys.stderr)
        return 2
    max_nodes = arguments.max_nodes or (_REHEARSED_NODES if run.device == "cpu" else sys.maxsize)
    at_most = arguments.seconds / min(3, len(arguments.only))  # A hang must not take it all.
    stages = schedule(max_nodes, folders.micro, folders.page / "profile", folders.findings)
    for name, jobs in stages.items():
        if name in arguments.only and "check" not in run.failed:
            run.stage(name, jobs, min(at_most, end - time.monotonic()))
    _conclude(run)
    return 1 if run.failed or "check" in run.unfinished else 0


def _conclude(run: Run) -> None:
    print(f"saved in {run.folders.findings}")
    if (run.folders.findings / SCALING).exists():
        results = [f for f in (_RESULTS / "scale", run.folders.findings) if f.exists()]
        write_report(results, run.folders.page)
        print(f"page: {run.folders.page / 'report.html'}")
    if run.unfinished:
        print("out of time; for the rest, run it again with --only", *run.unfinished)
    if run.failed:
        print("error: a part failed in:", *run.failed, file=sys.stderr)


if __name__ == "__main__":
    sys.exit(main())
