"""The memory estimate behind a refusal, against the measured peak of generating and fitting."""

import argparse
import json
import math
import random
import statistics
import warnings
from dataclasses import replace
from pathlib import Path

import psutil

from bench.worker import Record, Worker
from tsallis_sparse._util import memory
from tsallis_sparse._util.messages import size
from tsallis_sparse.data.sbm import BlockModel
from tsallis_sparse.study.environment import describe_environment
from tsallis_sparse.study.runs import Run
from tsallis_sparse.study.sources import Generated

NAMED: list[Record] = [  # A case holds flags of `train`.
    {"nodes": 70_000, "hidden": 4096, "train_count": 100},
    {"nodes": 1500, "degree": 600},
    {"nodes": 4500, "features": 5000, "hidden": 1024},
    {"nodes": 10**7},
]
_GRAPH = ("nodes", "degree", "features", "classes")
_METHODS = ("learned-q", "learned-q", "refined", "co-teaching", "forward", "sce")


def source_of(case: Record) -> Generated:
    return Generated(BlockModel(**{name: case[name] for name in _GRAPH if name in case}))


def run_of(case: Record) -> Run:
    settings = {name: value for name, value in case.items() if name not in _GRAPH}
    return Run.of(source_of(case), {"eta": 0.4, "steps": 2, "device": "cpu"} | settings)


def estimate(case: Record) -> float:
    """The most that any of the run's checks asks for, plus the graph."""
    source, run = source_of(case), run_of(case)
    models = 2 if case.get("method") == "co-teaching" else 1
    training = replace(source.workload(run.settings), models=models).host_bytes()
    return source.model.graph_bytes() + max(source.model.drawing_bytes(), training)


def draw_case(draws: random.Random) -> Record:
    """A random shape, with as many nodes as fit in a random size and in a few seconds."""

    def between(low: float, high: float) -> float:
        return math.exp(draws.uniform(math.log(low), math.log(high)))

    case: Record = {
        "degree": round(between(2, 300)),
        "features": round(between(2, 1000)),
        "classes": round(between(2, 100)),
        "hidden": round(between(8, 1000)),
        "layers": draws.choice((1, 2, 2, 2, 3, 4)),
        "preset": draws.choice(("sbm", "noisygl", "kipf")),
        "backend": draws.choice(("native", "native", "segment", "gather")),
        "method": draws.choice(_METHODS),
    }
    share, most_bytes = between(0.002, 0.9), between(0.4e9, 1.5e9)
    widths = [case["features"], *[case["hidden"]] * (case["layers"] - 1), case["classes"]]
    multiplications = sum(widths[1:]) * (max(widths) + 4 * case["degree"])
    nodes = min(6e6 / case["degree"], 3e7 / case["features"], 1e10 / multiplications, 1e6)
    while True:
        case |= {"nodes": round(nodes), "train_count": math.ceil(share * nodes)}
        if estimate(case) < most_bytes:
            return case
        nodes *= 0.8


def measure(case: Record) -> Record:
    warnings.simplefilter("ignore")  # Two steps learn nothing, and the run says so.
    imports = psutil.Process().memory_info().rss
    run = run_of(case)
    run.execute(run.task())
    peak = memory.peak_host_bytes()
    return {"case": case, "peak": peak, "imports": imports, "estimate": round(estimate(case))}


def error_of(sample: Record) -> float:
    return sample["estimate"] / (sample["peak"] - sample["imports"]) - 1


def measure_all(cases: list[Record]) -> list[Record]:
    samples = []
    for case in cases:
        with Worker("bench.studies.footprint") as fresh:
            sample = fresh.call("measure", case)
        flags = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in case.items())
        sizes = sample["peak"], sample["peak"] - sample["imports"], sample["estimate"]
        cells = f"`{flags}`", *map(size, sizes), f"{error_of(sample):+.0%}"
        print("|", " | ".join(cells), "|", flush=True)
        samples.append(sample)
    return samples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, help="only print the standard run, at this size")
    parser.add_argument("--seed", type=int, default=0, help="of the spread of shapes")
    parser.add_argument("--count", type=int, default=24, help="shapes in the spread")
    parser.add_argument("--out", type=Path, default=Path("results/footprint.json"))
    arguments = parser.parse_args()
    print("| Run | Peak | Less imports | Estimate | Error |\n" + "|---" * 5 + "|")
    if arguments.nodes:
        measure_all([{"nodes": arguments.nodes}])
        return
    draws = random.Random(arguments.seed)
    cases = [draw_case(draws) for _ in range(arguments.count)]
    named, spread = measure_all(NAMED), measure_all(cases)
    saved = {"seed": arguments.seed, **describe_environment("cpu")}
    saved |= {"named": named, "spread": spread}
    arguments.out.write_text(json.dumps(saved, indent=1) + "\n")
    errors = list(map(error_of, spread))
    print(
        f"\n{sum(abs(error) <= 0.3 for error in errors)} of {len(errors)} shapes within 30%; "
        f"from {min(errors):+.0%} to {max(errors):+.0%}, median {statistics.median(errors):+.0%}"
    )


if __name__ == "__main__":
    main()
