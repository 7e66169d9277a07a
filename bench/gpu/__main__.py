"""Get everything from a GPU in one run: checks, step times, test errors and a profile.

It needs no git, network or build, and saves each finding as it comes.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any

JAX_CONTENDERS = "native,gather,segment,jax-by-hand,jax-cusparse,jraph"
TORCH_CONTENDERS = "torch-by-hand,pyg-csr,pyg-edges,pyg-compiled"
# Sizes for the race and the test errors, then for both again in what time is left.
SIZES = {
    "gpu": ("100000,1000000,10000000", "600,6000,60000", "300000", "100000000"),
    "cpu": ("100000", "6000", "60000", "300000"),
}


class Run:
    def __init__(self, out: Path, device: str, seconds: float) -> None:
        self.out, self.device, self.deadline = out, device, time.monotonic() + seconds
        self.failed = False
        self.saved: dict[str, list[dict[str, Any]]] = {}

    def stage(self, name: str, *arguments: str, at_most: float = math.inf) -> None:
        """A fresh process has the whole device to itself, and its crash loses nothing."""
        left = min(at_most, self.deadline - time.monotonic())
        end = time.monotonic() + left
        if left <= 0:
            return
        print(f"== {name} {' '.join(arguments)} ({left:.0f} s left)", file=sys.stderr, flush=True)
        environment = os.environ | {"TSALLIS_BENCH_DEVICE": self.device}
        if TORCH_CONTENDERS in arguments:  # Their process imports JAX too.
            environment["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        command = [sys.executable, "-m", "bench.gpu.stages", name, *arguments]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, text=True, env=environment
        ) as process:
            alarm = threading.Timer(left, process.kill)
            alarm.start()
            try:
                for line in process.stdout or ():
                    self.save(name, json.loads(line))
            finally:
                alarm.cancel()
        if process.returncode:
            out_of_time = time.monotonic() >= end
            self.failed |= not out_of_time or name == "check"
            if name in self.saved:
                self.save(name, {"stopped": "out of time" if out_of_time else "failed"})

    def save(self, name: str, finding: dict[str, Any]) -> None:
        self.out.mkdir(parents=True, exist_ok=True)
        with (self.out / f"{name}.jsonl").open("a" if name in self.saved else "w") as file:
            print(json.dumps(finding), file=file)
        self.saved.setdefault(name, []).append(finding)
        shown = (f"{k}={v:.4g}" if isinstance(v, float) else f"{k}={v}" for k, v in finding.items())
        print(*shown, flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu", description=__doc__)
    parser.add_argument("--device", choices=SIZES, default="gpu", help="cpu rehearses the run")
    parser.add_argument("--out", type=Path, help="default: results/gpu, or runs/rehearsal")
    parser.add_argument("--seconds", type=float, default=470, help="default: %(default)s")
    arguments = parser.parse_args()
    default_out = Path("results/gpu" if arguments.device == "gpu" else "runs/rehearsal")
    run = Run(arguments.out or default_out, arguments.device, arguments.seconds)
    raced, trained, trained_last, largest = SIZES[arguments.device]
    run.stage("check")
    if run.failed:
        return 1 if run.saved else 2
    run.stage("timings", raced, JAX_CONTENDERS, at_most=arguments.seconds / 3)
    run.stage("timings", raced, TORCH_CONTENDERS, at_most=arguments.seconds / 3)
    timed = [finding for finding in run.saved.get("timings", []) if "median" in finding]
    ours = [f for f in timed if f["contender"] in ("native", "gather", "segment")]
    if not ours:
        return 1
    fastest = min(ours, key=lambda finding: (-finding["nodes"], finding["median"]))
    run.stage("errors", trained)
    run.stage("profile", str(fastest["nodes"]), fastest["contender"], at_most=arguments.seconds / 6)
    run.stage("errors", trained_last)
    run.stage("timings", largest, JAX_CONTENDERS)
    print(f"saved in {run.out}")
    return int(run.failed)


if __name__ == "__main__":
    sys.exit(main())
