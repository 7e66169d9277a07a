"""The memory estimate behind a refusal, against the measured peak of generating and fitting."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import psutil

from tsallis_sparse import memory
from tsallis_sparse.data.sbm import BlockModel
from tsallis_sparse.study.runs import Run
from tsallis_sparse.study.sources import Generated

Case = tuple[BlockModel, dict[str, Any]]
CASES: dict[str, Case] = {
    "10M": (BlockModel(10**7), {}),
    "10M, 150 labels": (BlockModel(10**7), {"train_count": 150}),
    "4M, `refined`": (BlockModel(4 * 10**6), {"method": "refined"}),
    "4M, `segment`": (BlockModel(4 * 10**6), {"backend": "segment"}),
    "4M, `gather`": (BlockModel(4 * 10**6), {"backend": "gather"}),
    "4M, `kipf`": (BlockModel(4 * 10**6), {"preset": "kipf"}),
    "2M, 64 features, 16 classes": (BlockModel(2 * 10**6, features=64, classes=16), {}),
}


def measure(case: Case) -> list[str]:
    model, chosen = case
    source = Generated(model)
    run = Run.of(source, {"eta": 0.4, "steps": 4, "device": "cpu"} | chosen)
    at_start = psutil.Process().memory_info().rss
    run.execute(run.task())
    peak = memory.peak_host_bytes()
    estimate = memory.graph_bytes(model.nodes, model.entries, model.features)
    estimate += source.workload(run.settings).host_bytes(runs_on_host=True)
    sizes = [f"{size / 1e9:.2f}" for size in (peak, peak - at_start, estimate)]
    return [*sizes, f"{estimate / (peak - at_start) - 1:+.0%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, help="only the standard run, at this size")
    nodes = parser.parse_args().nodes
    cases = {f"{nodes / 1e6:g}M": (BlockModel(nodes), {})} if nodes else CASES
    print("| Run | Peak (GB) | Less imports | Estimate | Error |\n" + "|---" * 5 + "|")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        for name, cells in zip(cases, fresh.map(measure, cases.values()), strict=True):
            print("|", " | ".join([name, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
