"""Runs `audit`."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tsallis_sparse._util.files import check_writable
from tsallis_sparse.cli.display import print_result, progress_bar
from tsallis_sparse.cli.options import noise_of, sources
from tsallis_sparse.data.dataset import UNLABELLED, Dataset, trusted
from tsallis_sparse.data.sbm import generate
from tsallis_sparse.methods.ensemble.trust import FEWEST_CHECKS
from tsallis_sparse.study import outputs
from tsallis_sparse.study.audit import CAVEAT, Audit, audit
from tsallis_sparse.study.audit.sample import TO_CHECK, check_replaceable
from tsallis_sparse.study.audit.trial import against_truth, corrupt_all
from tsallis_sparse.study.sources import Generated
from tsallis_sparse.study.store import Record

_SHOWN = 5  # Confusions, and suspects.
_CHOSEN = (
    "checks that you chose cannot give an honest interval, so they only improve the ranking; "
    "for an interval, add --check 200 --out DIR, and fill in that sample"
)
_DRAWN = "the interval takes every verified class to be right"


def execute(arguments: Namespace) -> int:
    if arguments.check is not None:
        if not arguments.out:
            raise ValueError(f"--check needs --out, the folder for {TO_CHECK}")
        check_replaceable(arguments.out / TO_CHECK)
    (source,) = sources(arguments)
    if arguments.out:
        check_writable(arguments.out)
    data = generate(source.model, arguments.seed) if isinstance(source, Generated) else source.data
    data = corrupt_all(data, arguments.eta, noise_of(arguments.noise), arguments.seed)
    with progress_bar() as show:
        result = audit(
            data,
            check=arguments.check,
            verified=arguments.verified,
            seed=arguments.seed,
            progress=lambda n, of: show(n / of, f"model {n} of {of}"),
        )
    findings = _findings(data, result)
    written = _write(arguments.out, data, result) if arguments.out else []
    if arguments.check:
        written.append(arguments.out / TO_CHECK)
        result.write_checks(written[-1])
        findings["to_check"] = len(result.to_check)
    print_result(arguments.json, findings, _summary(findings, data, result), written)
    return 0


def _findings(data: Dataset, result: Audit) -> Record:
    findings = {
        "nodes": data.num_nodes,
        "labels": len(result.suspects),
        "estimated_noise": result.estimated_noise,
        "likely_wrong": int(np.sum(result.suspicion > 0.5)),
        "disputed_share": result.disputed_share,
        "confusions": _confusions(data, result),
        **(against_truth(data, result.suspicion) if data.has_clean_labels else {}),
        "caveat": CAVEAT,
    }
    checked = result.verified != UNLABELLED
    if not checked.any():
        return findings
    if data.has_clean_labels:  # The ranking gets no credit for the labels that it was told.
        rest = trusted(data, labels=np.where(checked, UNLABELLED, data.labels))
        share = findings["wrong_share"]
        findings |= against_truth(rest, result.suspicion) | {"wrong_share": share}
    return findings | {
        "noise_low": result.noise_low,
        "noise_high": result.noise_high,
        "verified_labels": int(checked.sum()),
        "verified_wrong": int(np.sum(result.suspicion[checked] == 1)),
        "caveat": _CHOSEN if result.noise_low is None else _DRAWN,
    }


def _confusions(data: Dataset, result: Audit) -> list[Record]:
    """The pairs of a class and a label with the most wrong labels, then the most disputes."""
    nodes, names = result.suspects, data.class_names
    wrong, disputes = result.confusion.round(), np.zeros_like(result.confusion)
    np.add.at(disputes, (result.held_out[nodes].argmax(axis=1), data.labels[nodes]), 1)
    pairs = [(a, b) for a, b in np.argwhere(wrong + disputes) if a != b]
    pairs.sort(key=lambda pair: (wrong[pair], disputes[pair]), reverse=True)
    return [
        {
            "class": names[a],
            "label": names[b],
            "flips": int(wrong[a, b]),
            "disputed": int(disputes[a, b]),
        }
        for a, b in pairs[:_SHOWN]
    ]


def _summary(findings: Record, data: Dataset, result: Audit) -> Iterator[tuple[str, str]]:
    if result.noise_low is not None:
        share = "{estimated_noise:.1%} are wrong; 95% interval {noise_low:.1%} to {noise_high:.1%}"
    elif "verified_labels" in findings:
        share = "only a lower bound: {estimated_noise:.1%} look flipped, or were found wrong"
    else:
        share = "only a lower bound: {estimated_noise:.1%} of the labels look randomly flipped"
    lines = {
        "labels": "{labels:,} of {nodes:,} nodes, each judged by models that never saw it",
        "verified_labels": "{verified_labels:,}, of which {verified_wrong:,} differ from the label",
        "estimated_noise": share,
        "disputed_share": "{disputed_share:.1%}, which includes the models' own mistakes",
        "wrong_share": "{wrong_share:.1%}, by the clean labels, which the audit did not read",
        "auroc": "{auroc:.3f}; precision {precision:.1%} in as many ranks as labels are wrong",
        "caveat": "{caveat}",
        "to_check": "{to_check:,} rows: from the top, put each node's true class under verified, "
        "and then pass the file to --verified",
    }
    for name, text in lines.items():
        if findings.get(name) is not None:
            yield name, text.format(**findings)
    # Without checks the probabilities are of random flips, and a low one clears no label.
    wrong = "wrong" if findings.get("verified_labels", 0) >= FEWEST_CHECKS else "randomly flipped"
    confused = "class {class} labelled {label}: {disputed:,} disputed, about {flips:,} " + wrong
    for pair in findings["confusions"]:
        yield "confused", confused.format(**pair)
    names = data.class_names
    for node in result.suspects[result.verified[result.suspects] == UNLABELLED][:_SHOWN]:
        label, other = names[data.labels[node]], names[result.alternatives[node]]
        doubt = f"{wrong} with probability {result.suspicion[node]:.3f}"
        yield "suspect", f"node {data.node_ids[node]}: labelled {label}, else {other}; {doubt}"


def _write(folder: Path, data: Dataset, result: Audit) -> list[Path]:
    nodes = result.suspects
    suspects = outputs.suspect_columns(data, nodes, result.alternatives[nodes])
    suspects["suspicion"] = result.suspicion[nodes].round(6)
    suspects["support"] = result.held_out[nodes, data.labels[nodes]].round(4)
    if np.any(result.verified != UNLABELLED):
        suspects["verified"] = outputs.named_classes(data.class_names, result.verified[nodes])
    predictions = outputs.prediction_columns(data, data.class_names, result.probabilities)
    predictions["label"] = outputs.named_classes(data.class_names, data.labels)
    tables = {outputs.SUSPECTS: suspects, outputs.PREDICTIONS: predictions}
    return outputs.write_tables(folder, tables)
