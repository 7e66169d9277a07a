"""Which measure of unchanged code holds still from one process to the next, on a busy machine."""

import argparse
import json
import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from bench import counted
from bench.race import alternate
from bench.worker import ROOT, Worker

WORK = ["step", "generation"]


def timed() -> dict[str, float]:
    """The ratio is at its steadiest on one core, in CPU time, and against work of a like kind."""
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    import jax
    import numpy as np

    random = np.random.RandomState(0)
    x, w = random.rand(100_000, 4), random.rand(4, 32)
    operands = jax.device_put((x, w, random.randint(len(x), size=(25_000, 10))))
    layer = jax.jit(lambda x, w, ids: jax.nn.relu(x[ids].sum(axis=1) @ w) @ w.T)
    references = [lambda: layer(*operands).block_until_ready(), lambda: np.sort(x, axis=None)]
    samples = {}
    for name, reference in zip(WORK, references, strict=True):
        work = counted.work(name)
        wall = alternate([partial(_seconds, time.perf_counter, work)], 5, 0.5)
        cpu = alternate(
            [partial(_seconds, time.process_time, f) for f in (work, reference)], 5, 0.5
        )
        samples[f"{name}, time"] = median(row[0] for row in wall)
        samples[f"{name}, ratio to a reference"] = median(own / fixed for own, fixed in cpu)
    return samples


def _seconds(clock: Callable[[], float], call: Callable[[], Any]) -> float:
    start = clock()
    call()
    return clock() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "results/steadiness.json")
    out = parser.parse_args().out
    samples: dict[str, list[float]] = {}
    for number in range(12):
        with Worker("bench.studies.steadiness") as worker:
            sample = worker.call("timed")
        if number % 4 == 0:
            sample |= {f"{name}, instructions": n for name, n in counted.count(WORK).items()}
        for name, value in sample.items():
            samples.setdefault(name, []).append(value)
    for name, values in sorted(samples.items()):
        print(f"{name}: the largest is {max(values) / min(values) - 1:.2%} above the smallest")
    out.write_text(json.dumps(samples) + "\n")


if __name__ == "__main__":
    main()
