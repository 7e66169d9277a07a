"""How the step's time follows the widths and the graph's size, in alternating rounds."""

import argparse
from functools import partial
from typing import Any

import numpy as np

from bench import workloads
from bench.race import alternate

_ROUNDS, _BURST_SECONDS = 15, 0.1
# Features, hidden units and classes. Each list is compared with its first entry.
_WIDTHS = [
    [(4, 32, 4), (5, 32, 4), (4, 48, 4), (4, 32, 7), (5, 48, 7), (6, 48, 7), (9, 50, 9)],
    [(64, 128, 16), (65, 128, 16), (64, 130, 16), (64, 128, 17)],
]


def compare(title: str, cases: dict[str, tuple[Any, float]]) -> None:
    """A case is its compiled steps, and the amount of work that its time should follow."""
    bursts = [partial(workloads.seconds_a_step, case[0], _BURST_SECONDS) for case in cases.values()]
    rounds = np.array(alternate(bursts, _ROUNDS))
    print(f"\n| {title} | Step (ms) | Time ratio | Work ratio |\n" + "|---" * 4 + "|")
    first_work = next(iter(cases.values()))[1]
    for (name, (_, work)), seconds in zip(cases.items(), rounds.T, strict=True):
        ratio = np.median(seconds / rounds[:, 0])
        print(
            f"| {name} | {1e3 * np.median(seconds):.3g} | {ratio:.2f} | {work / first_work:.2f} |"
        )


def compiled(data: Any, count: int, **settings: Any) -> workloads.Steps:
    return workloads.Steps(workloads.prepare(data, **settings), count)


def by_width(features: int, hidden: int, classes: int) -> tuple[Any, float]:
    data = workloads.noisy_graph(100_000, features=features, classes=classes)
    return compiled(data, 4, hidden=hidden), hidden * (features + classes)


def by_size(nodes: int) -> tuple[Any, float]:
    data = workloads.noisy_graph(nodes)
    return compiled(data, 4), data.adjacency.nnz


def with_150_labels(nodes: int) -> tuple[Any, float]:
    return compiled(workloads.noisy_graph(nodes, labels="150"), 400), 1


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    for widths in _WIDTHS:
        compare("Features, hidden, classes", {str(w)[1:-1]: by_width(*w) for w in widths})
    compare("Nodes, 25% labels", {f"{n:,}": by_size(n) for n in (10**6, 10**7)})
    compare("Nodes, 150 labels", {f"{n:,}": with_150_labels(n) for n in (10**4, 10**6)})


if __name__ == "__main__":
    main()
