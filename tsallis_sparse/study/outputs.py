"""What a user gets back from a run."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tsallis_sparse._util.arrays import Float, Int
from tsallis_sparse._util.files import staged
from tsallis_sparse._util.spreadsheet import Columns, write_csv
from tsallis_sparse.data.dataset import Dataset
from tsallis_sparse.data.normalized import Normalized
from tsallis_sparse.data.scores import by_class
from tsallis_sparse.fitting import Result
from tsallis_sparse.study.store import Record

PREDICTIONS, SUSPECTS = "predictions.csv", "suspects.csv"
_ROUNDS, _NEIGHBOURS_WEIGHT = 5, 0.95  # Of the smoothing.


def rank_suspects(data: Dataset, result: Result) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Training nodes, the most suspect first, with their suspicion and their likeliest other class.

    A model that has memorised a wrong label is sure of it, but the node's neighbours are not.
    So the predictions are smoothed first. Suspicion runs from 0, where the given label has all
    of the smoothed score, to 1, where another class has; above 0.5 another class leads.
    """
    nodes = np.flatnonzero(data.train_mask)
    nodes = nodes if data.checks is None else np.setdiff1d(nodes, data.checks.nodes)
    graph = Normalized(data.adjacency)
    scores = graph.smooth(result.probabilities, _ROUNDS, _NEIGHBOURS_WEIGHT)[nodes]
    scores /= scores.sum(axis=1, keepdims=True)
    given = np.arange(len(nodes)), data.labels[nodes]
    support = scores[given]
    scores[given] = -1
    suspicion = (1 + scores.max(axis=1, initial=0) - support) / 2
    order = np.argsort(-suspicion, kind="stable")
    return nodes[order], suspicion[order], scores.argmax(axis=1)[order]


def write_outputs(folder: Path, data: Dataset, result: Result, record: Record) -> list[Path]:
    split = np.full(data.num_nodes, "", object)
    masks = {"train": data.train_mask, "val": data.val_mask, "test": data.test_mask}
    for name, mask in masks.items():
        if mask is not None:
            split[mask] = name
    nodes, suspicion, alternatives = rank_suspects(data, result)
    scores = {
        name: [None if np.isnan(value) else value for value in column.round(4).tolist()]
        for name, column in by_class(data, result.predictions).items()
    }
    tables: dict[str, Columns] = {
        PREDICTIONS: prediction_columns(data, data.class_names, result.probabilities)
        | {"label": named_classes(data.class_names, data.labels), "split": split},
        SUSPECTS: suspect_columns(data, nodes, alternatives) | {"suspicion": suspicion.round(4)},
        "classes.csv": {"class": data.class_names, **scores},
    }
    with staged(folder) as unfinished:
        write_tables(unfinished, tables)
        result.model.save(unfinished / "model.npz")
        (unfinished / "record.json").write_text(json.dumps(record, indent=1) + "\n")
    return [folder / name for name in (*tables, "model.npz", "record.json")]


def prediction_columns(
    data: Dataset, class_names: Sequence[str], probabilities: Float[np.ndarray, "nodes classes"]
) -> Columns:
    return {
        "id": data.node_ids,
        "predicted": named_classes(class_names, probabilities.argmax(axis=1)),
        "confidence": probabilities.max(axis=1).round(4),
    }


def suspect_columns(data: Dataset, nodes: np.ndarray, alternatives: np.ndarray) -> Columns:
    return {
        "rank": range(1, len(nodes) + 1),
        "id": data.node_ids[nodes],
        "label": named_classes(data.class_names, data.labels[nodes]),
        "alternative": named_classes(data.class_names, alternatives),
    }


def named_classes(class_names: Sequence[str], labels: Int[np.ndarray, " rows"]) -> np.ndarray:
    return np.array([*class_names, ""], object)[labels]  # Label -1 reads as empty.


def write_tables(folder: Path, tables: dict[str, Columns]) -> list[Path]:
    with staged(folder) as unfinished:
        for name, columns in tables.items():
            write_csv(unfinished / name, columns)
    return [folder / name for name in tables]
