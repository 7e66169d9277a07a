"""Race the same training step against its peers on a CPU, in alternating rounds."""

import argparse
import json
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bench.peers.races import RACES
from bench.race import alternate
from bench.rivals import contenders
from bench.worker import Worker, WorkerError
from tsallis_sparse.cli.display import duration, size
from tsallis_sparse.study.environment import describe_environment

# glibc keeps freed memory, in huge pages. Without this, page faults double some peers' steps.
_ALLOCATOR = {"arena_max": 1, "mmap_max": 0, "trim_threshold": 2**40, "hugetlb": 1}
_ENVIRONMENT = {
    "JAX_PLATFORMS": "cpu",
    "TSALLIS_BENCH_DEVICE": "cpu",
    "GLIBC_TUNABLES": ":".join(f"glibc.malloc.{k}={v}" for k, v in _ALLOCATOR.items()),
}
_BURST_SECONDS = 0.25


def race(workload: str, names: list[str], rounds: int, cora: str) -> dict[str, dict[str, Any]]:
    results: dict[str, dict[str, Any]] = {}
    with ExitStack() as stack:
        workers, reference = {}, None
        for name in names:
            print(f"{workload}: starting {name}", file=sys.stderr)
            worker = stack.enter_context(Worker("bench.peers.entrant:Entrant", _ENVIRONMENT))
            try:
                started = worker.call("start", workload, name, cora)
            except (NotImplementedError, WorkerError) as reason:
                results[name] = {"skipped": str(reason)}
                worker.close()
                continue
            first_step = started.pop("first_step")
            reference = reference or first_step
            error = contenders.disagreement(first_step, reference)
            if not error < contenders.TOLERANCE:
                sys.exit(f"error: {name} differs in loss or gradients, by {error:.2g}")
            workers[name], results[name] = worker, started | {"error": error}
        bursts = [partial(worker.call, "burst", _BURST_SECONDS) for worker in workers.values()]
        columns = np.transpose(alternate(bursts, rounds)).tolist()
        for (name, worker), seconds in zip(workers.items(), columns, strict=True):
            results[name] |= {"step_seconds": seconds, "peak_bytes": worker.call("peak_bytes")}
    return results


def table(results: dict[str, dict[str, Any]]) -> str:
    timed = {name: result for name, result in results.items() if "skipped" not in result}
    lines = [f"{name} skipped: {results[name]['skipped']}" for name in results if name not in timed]
    if not timed:
        return "\n".join(lines)
    first = next(iter(timed))
    lines += [
        "",
        f"| Contender | Step | Ratio to {first} (range) | Peak memory | Set-up | Whole run |",
        "|---" * 6 + "|",
    ]
    for name, result in sorted(timed.items(), key=lambda item: np.median(item[1]["step_seconds"])):
        step = np.median(result["step_seconds"])
        ratios = np.divide(result["step_seconds"], timed[first]["step_seconds"])
        cells = [
            name,
            duration(step),
            f"{np.median(ratios):.1f} ({ratios.min():.1f} to {ratios.max():.1f})",
            size(result["peak_bytes"]),
            duration(result["setup_seconds"]),
            duration(result["setup_seconds"] + result["steps"] * step),
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.peers", description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=RACES, default=list(RACES))
    parser.add_argument(
        "--contenders", nargs="+", choices=contenders.CONTENDERS, default=contenders.CONTENDERS
    )
    parser.add_argument("--rounds", type=int, default=5, help="default: %(default)s")
    parser.add_argument("--cora", default="cora", help="its Planetoid folder (default: download)")
    parser.add_argument("--json", type=Path, help="also save every sample in this file")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    cora = str(Path(arguments.cora).resolve()) if Path(arguments.cora).exists() else arguments.cora
    races = {}
    for workload in arguments.workloads:
        races[workload] = race(workload, arguments.contenders, arguments.rounds, cora)
        print(f"\n## {workload}\n\n{table(races[workload])}", flush=True)
        if arguments.json:
            arguments.json.write_text(
                json.dumps(describe_environment("cpu") | {"races": races}) + "\n"
            )
    return (
        0 if any("skipped" not in r for results in races.values() for r in results.values()) else 2
    )


if __name__ == "__main__":
    sys.exit(main())
