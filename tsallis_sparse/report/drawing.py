"""One graph, drawn twice: as `shannon` and as `learned-q` classify it."""

import textwrap

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import breadth_first_order

from tsallis_sparse._util.constants import ARCHITECTURES, ORIGINAL_METHODS
from tsallis_sparse.data.scores import scored_labels
from tsallis_sparse.report import style
from tsallis_sparse.report.names import block_model, completed
from tsallis_sparse.report.style import Chart
from tsallis_sparse.settings import DECLARED
from tsallis_sparse.study.runs import Run
from tsallis_sparse.study.sources import Generated, Loaded, Source
from tsallis_sparse.study.store import Record

_ETA = 0.4
_MAX_TRAINED, _MAX_DRAWN = 100_000, 700
_MAX_NAMED_CLASSES = 20  # A longer legend would leave the graph no room.


def predictions(runs: pd.DataFrame, records: list[Record]) -> Chart:
    """Records hold no predictions, so the two runs are repeated here, on the CPU."""
    chart = Chart(
        "graph",
        "Predictions on one graph",
        f"It needs shannon and learned-q on one graph of at most {_MAX_TRAINED:,} nodes, "
        "with a built-in architecture.",
    )
    usable = runs[~runs.failed & runs.loss.isna() & (runs.nodes <= _MAX_TRAINED)]
    usable = usable[~usable.outdated & usable.architecture.isin(ARCHITECTURES)]  # No user's code.
    usable = usable[usable.method.isin(ORIGINAL_METHODS)].assign(distance=abs(runs.eta - _ETA))
    for (*_, context), paired in usable.groupby(["distance", "nodes", "seed", "eta", "context"]):
        if len(pair := paired.drop_duplicates("method")) == 2:
            try:
                return _draw(chart, [records[index] for index in pair.index], context)
            except (ValueError, OSError) as error:
                return chart._replace(caption=f"The graph cannot be built again: {error}")
    return chart


def _source(record: Record) -> Source:
    if "graph_digest" not in record:
        return Generated(block_model(record))
    if record["graph_options"] is None or record["graph"] == "dataset":
        raise ValueError("it was a Dataset in memory, and not a file")
    return Loaded.of(record["graph"], **record["graph_options"])


def _run_again(record: Record, source: Source) -> Run:
    given = {name: value for name, value in completed(record).items() if name in DECLARED}
    given |= {"noise": record.get("transitions") or record["noise"]}
    run = Run.of(source, given | {"device": "cpu", "backend": None, "shards": None})
    if run.described.get("graph_digest") != record.get("graph_digest"):
        raise ValueError(f"{record['graph']} has changed since the sweep")
    return run


def _draw(chart: Chart, pair: list[Record], context: str) -> Chart:
    source = _source(pair[0])
    runs = [_run_again(record, source) for record in pair]
    data = runs[0].task()
    results = [run.execute(data)[1] for run in runs]
    # Those nearest to the largest hub. Other components would fly to the edge of the layout.
    hub = np.diff(data.adjacency.indptr).argmax()
    nodes = breadth_first_order(data.adjacency, hub, return_predecessors=False)[:_MAX_DRAWN]
    linked = data.adjacency[nodes][:, nodes].toarray() > 0
    points = _spring_layout(linked)
    edges = points[np.argwhere(np.triu(linked))]
    ends = np.pad(edges, ((0, 0), (0, 1), (0, 0)), constant_values=np.nan).reshape(-1, 2)
    truth, tested, _ = scored_labels(data)
    titles = [
        f"{record['method']}: {result.test_accuracy:.1%} right"
        for record, result in zip(pair, results, strict=True)
    ]
    figure, axes = style.panels(titles, 2)
    figure.set_size_inches(10, 5.6)
    for axis, result in zip(axes, results, strict=True):
        axis.plot(*ends.T, color="#dddddd", linewidth=0.3, zorder=0)  # One line, with gaps.
        predicted = result.predictions[nodes]
        for label in np.unique(predicted):
            colour, marker = style.COLOURS[1 + label % 7], style.MARKERS[label % len(style.MARKERS)]
            name = f"class {textwrap.shorten(data.class_names[label], 40, placeholder='…')}"
            name = name if style.is_drawable(name) else f"class number {label + 1}"
            name = name if data.num_classes <= _MAX_NAMED_CLASSES else "_"
            x, y = points[predicted == label].T
            axis.scatter(x, y, s=14, label=name, color=colour, marker=marker)
        x, y = points[tested[nodes] & (predicted != truth[nodes])].T
        name = "misclassified test node"
        axis.scatter(x, y, s=65, facecolors="none", edgecolors="black", linewidths=0.8, label=name)
        axis.set_axis_off()
    style.add_legend(figure)
    caption = (
        f"{context}, η = {pair[0]['eta']:g}, the first seed ({pair[0]['seed']}). Colours are "
        f"predicted classes. {len(nodes):,} of {data.num_nodes:,} nodes are drawn."
    )
    if data.split_mended and not pair[0].get("split_mended"):
        caption += " The recorded runs left a class without a training label, which has one here."
    if data.num_classes > _MAX_NAMED_CLASSES:
        caption += f" Its {data.num_classes} classes are too many to name, and share colours."
    elif numbered := [
        f"number {label + 1} is {name}"
        for label, name in enumerate(data.class_names)
        if not style.is_drawable(name)
    ]:
        caption += f" Class {', '.join(numbered)}."
    return chart._replace(caption=caption, figure=figure)


def _spring_layout(linked: np.ndarray) -> np.ndarray:
    """Fruchterman and Reingold's (1991). At this size a dense one is ten times networkx's speed."""
    points = np.random.RandomState(0).rand(len(linked), 2).astype(np.float32)
    pull, push = linked * np.float32(len(linked) ** 0.5), np.float32(1 / len(linked))
    for stride in np.linspace(0.1, 0.002, 60, dtype=np.float32):
        squares = np.maximum(sum((along - along[:, None]) ** 2 for along in points.T.copy()), 1e-4)
        weights = push / squares - pull * np.sqrt(squares)
        forces = weights.sum(axis=1)[:, None] * points - weights @ points
        points += stride * forces / np.maximum(np.linalg.norm(forces, axis=1), 0.01)[:, None]
    return points
