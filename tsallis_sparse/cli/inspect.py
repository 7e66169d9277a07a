"""Runs `inspect`."""

from argparse import Namespace

import numpy as np
import scipy.sparse as sp

from tsallis_sparse.cli.display import print_result
from tsallis_sparse.cli.options import reading_options, sources
from tsallis_sparse.data.adjacency import Cleaning, clean_adjacency, weights_of
from tsallis_sparse.data.dataset import UNLABELLED, Dataset
from tsallis_sparse.data.readers import read_graph
from tsallis_sparse.data.readers.choices import Choices
from tsallis_sparse.data.readers.load import as_dataset, with_noisy_labels
from tsallis_sparse.data.sbm import generate
from tsallis_sparse.data.splits import loaded_split
from tsallis_sparse.study.sources import Generated


def execute(arguments: Namespace) -> int:
    facts = _facts(arguments)
    rows = ((name.replace("_", " "), _text(value)) for name, value in facts.items())
    print_result(arguments.json, facts, rows)
    return 0


def _facts(arguments: Namespace) -> dict[str, object]:
    if arguments.graph is None:
        source = sources(arguments)[0]
        assert isinstance(source, Generated)
        data = generate(source.model, arguments.seed)
    else:
        options = reading_options(arguments)
        noisy_labels = options.pop("noisy_labels", None)
        node_table = options.pop("node_table", None)
        chosen = Choices.of(options)
        parts = read_graph(arguments.graph[0], node_table, chosen)
        if "labels" not in parts:
            width = 0 if parts.get("features") is None else parts["features"].shape[1]
            structure = _structure(*clean_adjacency(parts["adjacency"]))
            return structure | {"features": width, "classes": 0}
        data = as_dataset(parts)
        if noisy_labels is not None:
            data = with_noisy_labels(data, noisy_labels, chosen.marks)
        data = loaded_split(data, None, arguments.seed)
    return _structure(data.adjacency, data.cleaning) | _labelling(data)


def _structure(adjacency: sp.csr_array, cleaning: Cleaning) -> dict[str, object]:
    degrees = np.diff(adjacency.indptr)
    return {
        "nodes": len(degrees),
        "edges": adjacency.nnz // 2,
        "weighted": weights_of(adjacency) is not None,
        "degree": {
            "min": int(degrees.min()),
            "median": float(np.median(degrees)),
            "mean": float(degrees.mean()),
            "max": int(degrees.max()),
        },
        "isolated_nodes": int(np.sum(degrees == 0)),
        **cleaning._asdict(),
    }


def _labelling(data: Dataset) -> dict[str, object]:
    labelled = data.labels != UNLABELLED
    own = np.repeat(data.labels, np.diff(data.adjacency.indptr))
    other = data.labels[data.adjacency.indices]
    alike = (own == other)[(own != UNLABELLED) & (other != UNLABELLED)]
    sizes = np.bincount(data.labels[labelled], minlength=data.num_classes)
    masks = {"train": data.train_mask, "val": data.val_mask, "test": data.test_mask}
    return {
        "features": data.features.shape[1] if data.has_features else 0,
        "classes": data.num_classes,
        "class_sizes": dict(zip(data.class_names, sizes.tolist(), strict=True)),
        "unlabelled_nodes": int(np.sum(~labelled)),
        "homophily": float(alike.mean()) if len(alike) else None,
        "split": {name: 0 if mask is None else int(mask.sum()) for name, mask in masks.items()},
    }


def _text(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name}: {_text(part)}" for name, part in value.items())
    if value is None or isinstance(value, bool):
        return {None: "none", True: "yes", False: "no"}[value]
    return f"{value:,}" if isinstance(value, int) else f"{value:.4g}"
