"""What the Tsallis loss, the denoising, the relabelling and the self-training each add."""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

import tsallis_sparse as ts
from bench.worker import Record
from tsallis_sparse.methods.auto import auto

GRAPHS = {"planetoid/cora": None, "planetoid/citeseer": None, "npz/dblp.npz": "1%/15%"}
PARTS: dict[str, Record] = {  # By the names that results/graphs holds.
    "auto-views": {"relabelling": (), "self_training": 0},
    "auto-relabelled": {"self_training": 0},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a sweep's folder; run it in that of the graphs")
    out = parser.parse_args().out
    cut = [replace(auto, name=name, run=partial(auto.run, **cut)) for name, cut in PARTS.items()]
    for graph, split in GRAPHS.items():
        sweep = partial(ts.sweep, out, graph=graph, split=split, eta=0.3, noise="uniform", seeds=10)
        sweep(method=["shannon", "fixed-q", "denoised", *cut, "auto"], device="cpu")
        sweep(method="denoised", q=1, device="cpu")
        sweep(method=["fixed-q", "denoised"], warmup=0, device="cpu")


if __name__ == "__main__":
    main()
