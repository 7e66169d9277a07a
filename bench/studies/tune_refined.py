"""Compare smoothing settings for `refined`, on seeds and graphs that no reported result uses."""

import argparse
import itertools
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import tsallis_sparse as ts
from tsallis_sparse.data.splits import loaded_split
from tsallis_sparse.methods.refined import refined

FIRST_SEED = 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds lastfm_asia")
    folder = parser.parse_args().data / "lastfm_asia"
    lastfm = ts.load(folder / "lastfm_asia_edges.csv", folder / "lastfm_asia_target.csv")
    blocks = [ts.sbm(600, seed=FIRST_SEED + i) for i in range(24)]
    splits = [loaded_split(lastfm, None, FIRST_SEED + i) for i in range(3)]
    sparse = [
        ts.sbm(
            2700,
            seed=FIRST_SEED + i,
            classes=7,
            degree=4,
            features=16,
            feature_noise=0.5,
            degree_exponent=2.8,
            train_count=140,
        )
        for i in range(8)
    ]
    tasks = [
        (blocks, 0.0, "resample"),
        (blocks, 0.4, "resample"),
        (sparse, 0.3, "pair"),
        (splits, 0.3, "pair"),
    ]
    print(
        "| Rounds | Weight | SBM, η = 0 | SBM, η = 0.4 | Sparse SBM | LastFM Asia |\n"
        + "|---" * 6
        + "|"
    )
    for rounds, weight in [(0, 0), *itertools.product((2, 5, 10), (0.8, 0.9, 0.95))]:
        method = replace(refined, run=partial(refined.run, rounds=rounds, weight=weight))
        means = [
            np.mean(
                [
                    ts.fit(
                        ts.corrupt(data, eta, kind, seed), method, seed=seed, preset="sbm"
                    ).test_accuracy
                    for seed, data in enumerate(graphs, FIRST_SEED)
                ]
            )
            for graphs, eta, kind in tasks
        ]
        print("|", rounds, "|", weight, "|", " | ".join(f"{mean:.3f}" for mean in means), "|")


if __name__ == "__main__":
    main()
