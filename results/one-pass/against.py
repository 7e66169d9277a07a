"""Large steps and whole runs, in turns with an earlier commit.

The gate would draw each graph again for every sample, which takes too long at these sizes.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import median

from bench.gate.builds import Builder, commit_of
from bench.releases import PRELUDE
from tsallis_sparse.measure.contender import Contender
from tsallis_sparse.measure.race import take_turns
from tsallis_sparse.measure.timing import timed
from tsallis_sparse.measure.workloads import Workload
from tsallis_sparse.study.environment import describe_environment

STEPS = [
    (10**6, "learned-q"),
    (10**7, "learned-q"),
    (10**7, "adaptive-q"),
    (4 * 10**7, "learned-q"),
]
TRAIN = "train --nodes 10000000 --method learned-q --steps 10 --device cpu --json"
builder, commits = Builder("cpu"), [commit_of(sys.argv[1]), commit_of("HEAD")]
packages = [builder.package(commit) for commit in commits]
found = {"commits": commits, **describe_environment("cpu"), "train": TRAIN, "runs": [], "steps": []}


def variables(package: Path) -> dict[str, str]:
    return builder.variables | {"PYTHONPATH": str(package)}


def train(package: Path) -> dict[str, float]:
    command = [builder.python, "-m", "tsallis_sparse", *TRAIN.split()]
    run = subprocess.Popen(
        command, cwd=package, env=os.environ | variables(package), stdout=subprocess.PIPE
    )
    (_, _, usage), seconds = timed(lambda: os.wait4(run.pid, 0))
    record = json.load(run.stdout)
    return {
        "all_but_steps_seconds": seconds - record["steps"] * record["step_seconds"],
        "peak_bytes": 1024 * usage.ru_maxrss,
        "final_loss": record["final_loss"],
    }


for order in 1, -1:
    found["runs"].append([train(package) for package in packages[::order]][::order])
    print(found["runs"][-1], flush=True)

options = {"prelude": PRELUDE, "python": builder.python}
base, head = (Contender("native", environment=variables(p), folder=p, **options) for p in packages)
with base, head:
    for nodes, method in STEPS:
        for side in base, head:
            side.enter(Workload(nodes, method=method))
        take_turns([base, head], rounds=9, seconds=6)
        samples = [side.timing["samples"] for side in (base, head)]
        ratios = [a / b for a, b in zip(*samples, strict=True)]
        found["steps"].append({"nodes": nodes, "method": method, "samples": samples})
        print(nodes, method, *map(median, (*samples, ratios)), min(ratios), max(ratios), flush=True)
Path(sys.argv[2]).write_text(json.dumps(found) + "\n")
