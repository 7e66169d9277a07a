"""What a user gets back from a run: the model, its predictions, and how they fare by class."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tsallis_sparse.data.dataset import Dataset
from tsallis_sparse.files import check_writable, staged
from tsallis_sparse.fitting import Result
from tsallis_sparse.ops.normalized import Normalized
from tsallis_sparse.scores import by_class
from tsallis_sparse.spreadsheet import write_csv
from tsallis_sparse.study.store import Record

PREDICTIONS = "predictions.csv"
_SMOOTHING = 5, 0.95  # Rounds, and the weight of the neighbours.


def rank_suspects(data: Dataset, result: Result) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Training nodes, the most suspect first, with their suspicion and their likeliest other class.

    A model that has memorised a wrong label is sure of it, but the node's neighbours are not.
    So the predictions are smoothed first. Suspicion runs from 0, where the given label has all
    of the smoothed score, to 1, where another class has; above 0.5 another class leads.
    """
    nodes = np.flatnonzero(data.train_mask)
    scores = Normalized(data.adjacency).smooth(result.probabilities, *_SMOOTHING)[nodes]
    scores /= scores.sum(axis=1, keepdims=True)
    given = np.arange(len(nodes)), data.labels[nodes]
    support = scores[given]
    scores[given] = -1
    suspicion = (1 + scores.max(axis=1, initial=0) - support) / 2
    order = np.argsort(-suspicion, kind="stable")
    return nodes[order], suspicion[order], scores.argmax(axis=1)[order]


def check_other_than_training(folder: Path) -> None:
    """For the other commands, whose files have the same names."""
    if (folder / "record.json").exists():
        raise ValueError(f"{folder} holds the results of train, which would be lost; name another")
    check_writable(folder)


def write_outputs(folder: Path, data: Dataset, result: Result, record: Record) -> list[Path]:
    names = np.array([*data.class_names, ""], object)  # Label -1 reads as empty.
    masks = {"train": data.train_mask, "val": data.val_mask, "test": data.test_mask}
    split = np.full(data.num_nodes, "", object)
    for name, mask in masks.items():
        if mask is not None:
            split[mask] = name
    nodes, suspicion, others = rank_suspects(data, result)
    tables: dict[str, dict[str, Any]] = {
        PREDICTIONS: prediction_columns(data, data.class_names, result.probabilities)
        | {"label": names[data.labels], "split": split},
        "suspects.csv": {
            "rank": np.arange(len(nodes)) + 1,
            "id": data.node_ids[nodes],
            "label": names[data.labels[nodes]],
            "alternative": names[others],
            "suspicion": suspicion.round(4),
        },
        "classes.csv": {"class": data.class_names}
        | {
            name: np.where(np.isnan(column), None, column.round(4))  # type: ignore[call-overload]
            for name, column in by_class(data, result.predictions).items()
        },
    }
    with staged(folder) as unfinished:
        for name, columns in tables.items():
            write_columns(unfinished / name, columns)
        result.model.save(unfinished / "model.npz")
        (unfinished / "record.json").write_text(json.dumps(record, indent=1) + "\n")
    return [folder / name for name in (*tables, "model.npz", "record.json")]


def prediction_columns(
    data: Dataset, class_names: Sequence[str], probabilities: np.ndarray
) -> dict[str, Any]:
    return {
        "id": data.node_ids,
        "predicted": np.array(class_names, object)[probabilities.argmax(axis=1)],
        "confidence": probabilities.max(axis=1).round(4),
    }


def write_columns(path: Path, columns: dict[str, Any]) -> None:
    write_csv(path, list(columns), zip(*columns.values(), strict=True))
