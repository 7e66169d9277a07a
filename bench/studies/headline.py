"""The README's figure, from the records in results/graphs."""

import argparse
from pathlib import Path

import matplotlib
import pandas as pd

from tsallis_sparse.report import style
from tsallis_sparse.study.store import read_records

GRAPHS = {
    "npz/blogcatalog.npz": "BlogCatalog",
    "lastfm_asia/lastfm_asia_edges.csv": "LastFM Asia",
    "planetoid/cora": "Cora",
    "planetoid/citeseer": "Citeseer",
    "npz/dblp.npz": "DBLP",
    "npz/texas.npz": "Texas",
    "npz/amazon_photo.npz": "Amazon Photo",
    "npz/tolokers.npz": "Tolokers",
    "npz/chameleon_filtered.npz": "Chameleon",
}
METHODS = {"shannon": "GCN with cross-entropy", "auto": "--method auto"}


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    runs = pd.DataFrame(read_records(Path("results/graphs")))
    runs = runs[(runs.noise == "uniform") & runs.method.isin(METHODS)]
    means = 100 * runs.pivot_table("test_accuracy", "graph", "method").loc[list(GRAPHS)[::-1]]
    names = [GRAPHS[graph] for graph in means.index]
    with matplotlib.rc_context(style.SETTINGS):
        figure, (axis,) = style.panels(["Test accuracy with 30% of the labels wrong"], 1)
        figure.set_size_inches(7, 3.6)
        axis.hlines(names, means.shannon, means.auto, color="#bbbbbb", zorder=1)
        for (method, label), look in zip(METHODS.items(), ("ok", "D"), strict=True):
            axis.plot(means[method], names, look, markersize=7, label=label)
        for name, row in zip(names, means.itertuples(), strict=True):
            axis.text(
                max(row.auto, row.shannon) + 1.5, names.index(name), f"{row.auto:.0f}%", va="center"
            )
        axis.set(xlim=(30, 100))
        axis.grid(axis="y")
        style.add_legend(figure)
        figure.savefig("results/graphs/headline.png", dpi=110)


if __name__ == "__main__":
    main()
