"""What a user gets back from a run, and which files in a folder a command may replace."""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tsallis_sparse._util.files import staged
from tsallis_sparse._util.spreadsheet import write_csv
from tsallis_sparse.data.dataset import Dataset
from tsallis_sparse.data.normalized import Normalized
from tsallis_sparse.data.scores import by_class
from tsallis_sparse.fitting import Result
from tsallis_sparse.study.store import RECORDS, Record
from tsallis_sparse.study.traces import PROGRAM, TRACE

PREDICTIONS, SUSPECTS = "predictions.csv", "suspects.csv"
_REPORT = "report.html", "summary.csv", "benchmarks.csv", "changes.csv", "table.tex"
WRITES = {  # Without a report's figures, which never come alone.
    "train": (PREDICTIONS, SUSPECTS, "classes.csv", "model.npz", "record.json"),
    "audit": (PREDICTIONS, SUSPECTS),
    "predict": (PREDICTIONS,),
    "sweep": (RECORDS, *_REPORT),
    "report": _REPORT,
    "profile": (TRACE, PROGRAM),
}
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


def check_nothing_lost(command: str, files: Iterable[Path], inputs: Sequence[Path]) -> None:
    """Refuses if writing `files` would replace an input, a folder or another command's result."""
    for file in filter(Path.exists, files):
        if file.is_dir():
            raise ValueError(f"{file} is a folder, where a file is to be written")
        if any(each.exists() and each.samefile(file) for each in inputs):
            raise ValueError(f"{file} is an input, and would be replaced; name another --out")
        if (writer := _writer_of(file)) not in (None, command):
            raise ValueError(
                f"{file.parent} holds the results of {writer}, whose {file.name} would be lost; "
                "name another --out"
            )


def _writer_of(file: Path) -> str | None:
    """For the names that commands share. The files tell, so folders of any version are known."""
    if file.name == "report.html":
        return "sweep" if file.with_name(RECORDS).exists() else "report"
    if file.name not in (PREDICTIONS, SUSPECTS):
        return None
    with file.open(encoding="utf-8", errors="replace") as text:
        columns = set(re.findall(r"\w+", text.readline()))  # A spreadsheet may have saved it.
    if {"rank", "suspicion"} <= columns:
        return "audit" if "support" in columns else "train"
    if {"predicted", "confidence", "label"} <= columns:
        return "train" if "split" in columns else "audit"
    return "predict" if {"predicted", "confidence"} <= columns else None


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
        SUSPECTS: {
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
