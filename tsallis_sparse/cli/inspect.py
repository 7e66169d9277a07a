"""Show a graph's counts, degrees, homophily and classes, and what was cleaned."""

import json
from argparse import ArgumentParser, Namespace
from typing import Any

import numpy as np
import scipy.sparse as sp

from tsallis_sparse.cli.display import print_rows
from tsallis_sparse.cli.options import add_device_check, add_graph_arguments, reading, sources
from tsallis_sparse.data.adjacency import Cleaning, clean_adjacency, weights_of
from tsallis_sparse.data.dataset import UNLABELLED, Dataset
from tsallis_sparse.data.load import as_dataset
from tsallis_sparse.data.readers import read_file
from tsallis_sparse.data.splits import loaded_split


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    add_device_check(parser)
    add_graph_arguments(parser)


def execute(arguments: Namespace) -> int:
    facts = _facts(arguments)
    if arguments.json:
        print(json.dumps(facts))
    else:
        print_rows((name.replace("_", " "), _text(value)) for name, value in facts.items())
    return 0


def _facts(arguments: Namespace) -> dict[str, Any]:
    if arguments.graph is None:
        data = sources(arguments)[0].build(arguments.seed)
    elif "labels" in (parts := read_file(arguments.graph[0], **reading(arguments))):
        data = loaded_split(as_dataset(parts), None, arguments.seed)
    else:
        return _structure(*clean_adjacency(parts["adjacency"])) | {"features": 0, "classes": 0}
    return _structure(data.adjacency, data._cleaning) | _labelling(data)


def _structure(adjacency: sp.csr_array, cleaning: Cleaning) -> dict[str, Any]:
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


def _labelling(data: Dataset) -> dict[str, Any]:
    labelled = data.labels != UNLABELLED
    own = np.repeat(data.labels, np.diff(data.adjacency.indptr))
    other = data.labels[data.adjacency.indices]
    alike = (own == other)[(own != UNLABELLED) & (other != UNLABELLED)]
    sizes = np.bincount(data.labels[labelled], minlength=data.num_classes)
    masks = {"train": data.train_mask, "val": data.val_mask, "test": data.test_mask}
    return {
        "features": data.features.shape[1] if data._has_features else 0,
        "classes": data.num_classes,
        "class_sizes": dict(zip(data.class_names, sizes.tolist(), strict=True)),
        "unlabelled_nodes": int(np.sum(~labelled)),
        "homophily": float(alike.mean()) if len(alike) else None,
        "split": {name: 0 if mask is None else int(mask.sum()) for name, mask in masks.items()},
    }


def _text(value: Any) -> str:
    if isinstance(value, dict):
        shown = {name if name.isprintable() else repr(name): part for name, part in value.items()}
        return ", ".join(f"{name}: {_text(part)}" for name, part in shown.items())
    if value is None or isinstance(value, bool):
        return {None: "none", True: "yes", False: "no"}[value]
    return f"{value:,}" if isinstance(value, int) else f"{value:.4g}"
