"""One graph, drawn twice: as `shannon` and as `learned-q` classify it."""

from dataclasses import fields

import networkx as nx
import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from scipy.sparse.csgraph import breadth_first_order

from tsallis_sparse.data.dataset import Dataset
from tsallis_sparse.data.load import load
from tsallis_sparse.data.sbm import BlockModel
from tsallis_sparse.report import style
from tsallis_sparse.report.style import Plate
from tsallis_sparse.study.runs import run
from tsallis_sparse.study.settings import Settings
from tsallis_sparse.study.sources import Generated, Loaded, Source
from tsallis_sparse.study.store import Record

_ETA = 0.4
_MAX_TRAINED, _MAX_DRAWN = 100_000, 700
_COPIED = ("seed", "train_count", "val_share", "eta", "method", "q", "preset", "steps", "hidden")


def predictions(runs: pd.DataFrame, records: list[Record]) -> Plate:
    """Records hold no predictions, so the two runs are repeated here, on the CPU."""
    plate = Plate(
        "graph",
        "Predictions on one graph",
        f"It needs shannon and learned-q on one graph of at most {_MAX_TRAINED:,} nodes.",
    )
    usable = runs[~runs.failed & runs.loss.isna() & (runs.nodes <= _MAX_TRAINED)]
    usable = usable[usable.method.isin(["shannon", "learned-q"])].assign(
        distance=abs(runs.eta - _ETA)
    )
    for (*_, context), paired in usable.groupby(["distance", "nodes", "seed", "eta", "context"]):
        if len(pair := paired.drop_duplicates("method")) == 2:
            try:
                return _draw(plate, [records[index] for index in pair.index], context)
            except (ValueError, OSError) as error:
                return plate._replace(caption=f"The graph cannot be built again: {error}")
    return plate


def _source(record: Record) -> Source:
    if "graph_digest" not in record:
        return Generated(BlockModel(**{f.name: record[f.name] for f in fields(BlockModel)}))
    source = Loaded(record["graph"], load(record["graph"], **record["graph_options"]))
    if source.describe()["graph_digest"] != record["graph_digest"]:
        raise ValueError(f"{source.name} has changed since the sweep")
    return source


def _draw(plate: Plate, pair: list[Record], context: str) -> Plate:
    source, noise = _source(pair[0]), pair[0].get("transitions") or pair[0]["noise"]
    settings = [
        Settings(source, noise=noise, device="cpu", **{k: r[k] for k in _COPIED}).resolved()
        for r in pair
    ]
    data = settings[0].noisy_data(settings[0].build_graph())
    results = [run(each, data)[1] for each in settings]
    nodes = _drawn_nodes(data)
    graph = nx.from_scipy_sparse_array(data.adjacency[nodes][:, nodes])
    points = np.array(list(nx.spring_layout(graph, seed=0, weight=None, iterations=60).values()))
    titles = [
        f"{s.method}: {r.test_accuracy:.1%} right" for s, r in zip(settings, results, strict=True)
    ]
    figure, axes = style.panels(titles, 2)
    figure.set_size_inches(10, 5.6)
    for axis, result in zip(axes, results, strict=True):
        edges = points[np.array(graph.edges, int).reshape(-1, 2)]
        axis.add_collection(LineCollection(list(edges), colors="#dddddd", linewidths=0.3, zorder=0))
        for label in np.unique(result.predictions[nodes]):
            look = {
                "color": style.COLOURS[1 + label % 7],
                "marker": style.MARKERS[label % len(style.MARKERS)],
            }
            name = f"class {data.class_names[label]}"
            axis.scatter(*points[result.predictions[nodes] == label].T, s=14, label=name, **look)
        wrong = (data.test_mask & (result.predictions != data.labels))[nodes]
        axis.scatter(
            *points[wrong].T,
            s=65,
            facecolors="none",
            edgecolors="black",
            linewidths=0.8,
            label="misclassified test node",
        )
        axis.set_axis_off()
    style.add_legend(figure)
    caption = (
        f"{context}, η = {pair[0]['eta']:g}, the first seed ({pair[0]['seed']}). Colours are "
        f"predicted classes. {len(nodes):,} of {data.num_nodes:,} nodes are drawn."
    )
    return plate._replace(caption=caption, figure=figure)


def _drawn_nodes(data: Dataset) -> np.ndarray:
    """Those nearest to the largest hub. Other components would fly to the edge of the layout."""
    hub = np.diff(data.adjacency.indptr).argmax()
    return breadth_first_order(data.adjacency, hub, return_predecessors=False)[:_MAX_DRAWN]
