"""Runs `audit`."""

import json
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from tsallis_sparse._util.files import check_writable, staged
from tsallis_sparse._util.messages import printable
from tsallis_sparse.cli.display import print_rows, progress_bar
from tsallis_sparse.cli.options import noise_of, sources
from tsallis_sparse.data.dataset import Dataset
from tsallis_sparse.data.sbm import generate
from tsallis_sparse.study.audit import CAVEAT, Audit, audit
from tsallis_sparse.study.audit.trial import against_truth, corrupt_all
from tsallis_sparse.study.outputs import (
    PREDICTIONS,
    SUSPECTS,
    prediction_columns,
    write_columns,
)
from tsallis_sparse.study.sources import Generated

_SHOWN = 5  # Confusions, and suspects.


def execute(arguments: Namespace) -> int:
    (source,) = sources(arguments)
    if arguments.out:
        check_writable(arguments.out)
    data = generate(source.model, arguments.seed) if isinstance(source, Generated) else source.data
    data = corrupt_all(data, arguments.eta, noise_of(arguments.noise), arguments.seed)
    with progress_bar() as show:
        result = audit(data, progress=lambda n, of: show(n / of, f"model {n} of {of}"))
    findings = _findings(data, result)
    written = _write(arguments.out, data, result) if arguments.out else []
    if arguments.json:
        print(json.dumps(findings))
    else:
        print_rows([*_summary(findings, data, result), *(("wrote", path) for path in written)])
    return 0


def _findings(data: Dataset, result: Audit) -> dict[str, Any]:
    return {
        "nodes": data.num_nodes,
        "labels": len(result.suspects),
        "estimated_noise": result.estimated_noise,
        "likely_wrong": int(np.sum(result.suspicion > 0.5)),
        "disputed_share": result.disputed_share,
        "confusions": _confusions(data, result),
        **(against_truth(data, result.suspicion) if data.has_clean_labels else {}),
        "caveat": CAVEAT,
    }


def _confusions(data: Dataset, result: Audit) -> list[dict[str, Any]]:
    """The pairs of a class and a label with the most flips, then with the most disputes."""
    nodes, names = result.suspects, data.class_names
    flips, disputes = result.confusion.round(), np.zeros_like(result.confusion)
    np.add.at(disputes, (result.held_out[nodes].argmax(axis=1), data.labels[nodes]), 1)
    pairs = [(a, b) for a, b in np.argwhere(flips + disputes) if a != b]
    pairs.sort(key=lambda pair: (flips[pair], disputes[pair]), reverse=True)
    return [
        {
            "class": names[a],
            "label": names[b],
            "flips": int(flips[a, b]),
            "disputed": int(disputes[a, b]),
        }
        for a, b in pairs[:_SHOWN]
    ]


def _summary(findings: dict[str, Any], data: Dataset, result: Audit) -> list[tuple[str, str]]:
    lines = {
        "labels": "{labels:,} of {nodes:,} nodes, each judged by models that never saw it",
        "estimated_noise": "{estimated_noise:.1%}; {likely_wrong:,} are likelier wrong than right",
        "disputed_share": "{disputed_share:.1%}, which includes the models' own mistakes",
        "wrong_share": "{wrong_share:.1%}, by the clean labels, which the audit did not read",
        "auroc": "{auroc:.3f}; precision {precision:.1%} in as many ranks as labels are wrong",
        "caveat": "{caveat}",
    }
    rows = [
        (n, text.format(**findings)) for n, text in lines.items() if findings.get(n) is not None
    ]
    confused = "class {class} labelled {label}: about {flips:,} flips, {disputed:,} disputed"
    rows += [("confused", confused.format(**pair)) for pair in findings["confusions"]]
    names = data.class_names
    for node in result.suspects[:_SHOWN]:
        label, other = names[data.labels[node]], names[result.alternatives[node]]
        text = (
            f"labelled {label}, else {other}; wrong with probability {result.suspicion[node]:.3f}"
        )
        rows.append(("suspect", f"node {data.node_ids[node]}: {text}"))
    return [(name, printable(text)) for name, text in rows]


def _write(folder: Path, data: Dataset, result: Audit) -> list[Path]:
    names = np.array([*data.class_names, ""], object)  # Label -1 reads as empty.
    nodes = result.suspects
    tables = {
        SUSPECTS: {
            "rank": np.arange(len(nodes)) + 1,
            "id": data.node_ids[nodes],
            "label": names[data.labels[nodes]],
            "alternative": names[result.alternatives[nodes]],
            "suspicion": result.suspicion[nodes].round(6),
            "support": result.held_out[nodes, data.labels[nodes]].round(4),
        },
        PREDICTIONS: prediction_columns(data, data.class_names, result.probabilities)
        | {"label": names[data.labels]},
    }
    with staged(folder) as unfinished:
        for name, columns in tables.items():
            write_columns(unfinished / name, columns)
    return [folder / name for name in tables]
