"""How well the ranking of suspect labels finds those that `uniform` 0.3 noise really flipped."""

import argparse

import numpy as np
from scipy.stats import mannwhitneyu

import tsallis_sparse as ts
from tsallis_sparse.study.outputs import rank_suspects


def ranking_quality(data: ts.Dataset, result: ts.Result) -> tuple[float, float]:
    """The AUROC, and the precision among as many top ranks as there are flipped labels."""
    nodes, suspicion, _ = rank_suspects(data, result)
    flipped = (data.labels != data.clean_labels)[nodes]
    wins = mannwhitneyu(suspicion[flipped], suspicion[~flipped]).statistic
    return wins / (flipped.sum() * (~flipped).sum()), flipped[: flipped.sum()].mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graph", nargs="?", default="cora")
    graph = parser.parse_args().graph
    noisy = [ts.corrupt(ts.load(graph, seed=seed), 0.3, "uniform", seed) for seed in range(10)]
    for method in ("shannon", "learned-q", "fixed-q", "refined"):
        qualities = [ranking_quality(d, ts.fit(d, method, seed=s)) for s, d in enumerate(noisy)]
        print("{}: AUROC {:.3f}, precision {:.3f}".format(method, *np.mean(qualities, axis=0)))


if __name__ == "__main__":
    main()
