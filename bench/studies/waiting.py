"""What a user waits for: whole commands, taken in turn, on a warm compile cache."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from bench.race import alternate
from tsallis_sparse.study.environment import describe_environment
from tsallis_sparse.study.store import RECORDS, read_records

GRID = ["sweep", "--seeds=32", "--no-report", "--out"]
GRAPHS = {
    "Cora": ["planetoid/cora"],
    "Citeseer": ["planetoid/citeseer"],
    "DBLP": ["npz/dblp.npz", "--split=1%/15%"],
    "Amazon Photo": ["npz/amazon_photo.npz", "--split=20-per-class/500"],
    "BlogCatalog": ["npz/blogcatalog.npz", "--split=5%/15%"],
}


def command(*arguments: Any, **options: Any) -> dict[str, float]:
    start = time.perf_counter()
    line = [sys.executable, "-m", "tsallis_sparse", *arguments]
    with subprocess.Popen(line, stdout=subprocess.DEVNULL, **options) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"error: {arguments} failed")
    return {"seconds": time.perf_counter() - start, "peak_bytes": 1024 * usage.ru_maxrss}


def grid(folder: Path, one_core: bool) -> dict[str, float]:
    """On one core the runs come one by one, so that their steps' own time shows."""
    (folder / RECORDS).unlink(missing_ok=True)
    pin = partial(os.sched_setaffinity, 0, [min(os.sched_getaffinity(0))]) if one_core else None
    sample = command(*GRID, folder, preexec_fn=pin)
    return sample | {"steps": sum(r["steps"] * r["step_seconds"] for r in read_records(folder))}


def race(calls: dict[str, Any], rounds: int, warm_up: bool = True) -> dict[str, Any]:
    rows: Any = alternate(list(calls.values()), rounds, warm_up=warm_up)
    samples = dict(zip(calls, zip(*rows, strict=True), strict=True))
    for name, own in samples.items():
        print(name, {key: round(median(s[key] for s in own), 2) for key in own[0]}, flush=True)
    return samples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public graphs")
    parser.add_argument("--out", type=Path, default=Path("results/waiting.json"))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        small = {
            "help": partial(command, "--help"),
            "one step": partial(command, "train", "--nodes=600", "--steps=1"),
            "grid on one core": partial(grid, Path(scratch, "alone"), True),
            "grid": partial(grid, Path(scratch), False),
            "report": partial(command, "report", scratch),
        }
        for call in small.values():  # In this order, because the report needs the grid.
            call()
        samples = race(small, 3, warm_up=False)
    for name, (path, *flags) in GRAPHS.items():
        train = partial(command, "train", f"--graph={arguments.data / path}", *flags, "--eta=0.3")
        methods = {f"{name}, {m}": partial(train, f"--method={m}") for m in ("shannon", "auto")}
        samples |= race(methods, 1)
    train = partial(command, "train", "--nodes=1000000", "--eta=0.4")
    methods = {f"1m, {m}": partial(train, f"--method={m}") for m in ("learned-q", "belief", "auto")}
    samples |= race(methods, 1, warm_up=False)
    arguments.out.write_text(json.dumps(describe_environment("cpu") | {"samples": samples}) + "\n")


if __name__ == "__main__":
    main()
