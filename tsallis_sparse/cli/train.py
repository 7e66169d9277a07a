"""Runs `train`."""

import hashlib
import json
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np

from tsallis_sparse._util.constants import MAX_SHARDS
from tsallis_sparse._util.files import check_writable
from tsallis_sparse._util.messages import DivergedError, duration
from tsallis_sparse.cli.display import print_result, progress_bar
from tsallis_sparse.cli.options import one_run
from tsallis_sparse.data.dataset import Dataset
from tsallis_sparse.data.readers.trusting import trusting
from tsallis_sparse.engine.checkpoint import Checkpoint, find_checkpoint
from tsallis_sparse.methods import adapts_q
from tsallis_sparse.study.outputs import write_outputs
from tsallis_sparse.study.runs import Run
from tsallis_sparse.study.store import Record, kept_cross_entropy


def execute(arguments: Namespace) -> int:
    run, is_first = one_run(arguments), jax.process_index() == 0
    # The first process's --out decides. The others help to fill it, and never use their own.
    has_out = run.processes.gather(np.array([arguments.out is not None]))[0].item()
    out = (arguments.out or Path()) if has_out else None
    if out and is_first:
        check_writable(out)
    data, run = _verified_task(run, arguments.verified) if arguments.verified else run.own_task()
    checkpoint = _checkpoint(run, out) if out else None
    try:
        with progress_bar() as show:

            def progress(done: int, steps: int) -> None:
                show(done / steps, f"step {done} of {steps}")

            record, result = run.execute(data, progress, checkpoint)
    except DivergedError as error:
        if arguments.json and is_first:
            print(json.dumps(run.failure(error)))
        raise
    takes_part = is_first or data.partition is not None
    written = write_outputs(out, data, result, record) if out and takes_part else []
    if checkpoint is not None:
        checkpoint.finish()
    if is_first:
        print_result(arguments.json, record, _summary(record, data.has_clean_labels), written)
    return 0


def _verified_task(run: Run, files: list[Path]) -> tuple[Dataset, Run]:
    """The task with the checks trusted, and the run, whose record now names them."""
    if jax.process_count() > 1:
        raise ValueError("--verified runs in one process only")
    data = trusting(run.task(), files)
    assert data.checks is not None
    rows = [column.tolist() for column in data.checks[:3]]
    described = {
        "verified": list(map(str, files)),
        "verified_labels": len(data.checks.nodes),
        "verified_digest": hashlib.sha256(repr(rows).encode()).hexdigest()[:16],
    }
    return data, replace(run, described=run.described | described)


def _checkpoint(run: Run, out: Path) -> Checkpoint:
    """The state is the same on any number of shards, so a run resumes after losing a host."""
    if run.processes.index > 0:  # It reads no file, and has the name only for its messages.
        return Checkpoint(Path("the checkpoint in process 0's --out"), run.processes)
    twins = [run.described]
    if run.settings.method.adapts_q:  # Its first revision had no margin, and the same state.
        twins.append(run.described | {"method_revision": None, "keep_margin": None})
    counts = range(1, MAX_SHARDS + 1)
    keys = (replace(run, described=twin | {"shards": n}).key for twin in twins for n in counts)
    return Checkpoint(find_checkpoint(out, run.key, keys), run.processes)


def _summary(record: Record, has_clean_labels: bool) -> Iterator[tuple[str, str]]:
    graph = "{graph}: {nodes:,} nodes, {edges:,} edges, {features:,} features, {classes} classes"
    yield "graph", graph.format(**record)
    labels = "{train_labels:,} for training, {val_labels:,} for validation; "
    if not has_clean_labels:
        labels += "no clean labels say how many are wrong, but audit estimates it"
    elif record["eta"]:
        labels += "with {noise} noise at eta {eta:g}, {changed_share:.1%} of the first are wrong"
    else:
        labels += "{changed_share:.1%} of the first are wrong"
    if record.get("split_mended"):
        labels += "; the draw was mended to give more classes a training label"
    yield "labels", labels.format(**record)
    if "verified_labels" in record:
        yield "verified", "{verified_labels:,} of the training labels".format(**record)
    kept = f", kept step {record['best_step']}" if record["best_step"] else ""
    yield (
        "method",
        "{method}, {architecture}, preset {preset}, {steps} steps".format(**record) + kept,
    )
    yield "run time", f"{duration(record['run_seconds'])}, with every stage and compilation"
    if record["backend"]:
        yield "back end", "{backend} on {device}".format(**record)
        yield "step time", duration(record["step_seconds"])
        yield "compile time", duration(record["compile_seconds"])
    for name, title, text in (
        ("chose", "chose", "{}"),
        ("estimated_noise", "wrong labels", "{:.1%} of the training labels, by its estimate"),
        ("final_loss", "final loss", "{:.4f}"),
        ("final_q", "final q", "{:.3f}"),
        ("val_accuracy", "val accuracy", "{:.4f} against the given labels"),
    ):
        if record.get(name) is not None:
            yield title, text.format(record[name])
    if record["best_step"] or kept_cross_entropy(record):
        yield "kept q", _kept_q(record)
    given = "the given labels: there are no clean ones"
    truth = "clean labels" if record["clean_labels"] else given
    tested = "{test_accuracy:.4f} on {test_nodes:,} nodes, against " + truth
    yield "test accuracy", tested.format(**record) if record["test_nodes"] else "no test nodes"


def _kept_q(record: Record) -> str:
    text = f"{record['kept_q']:.3f}"
    if not kept_cross_entropy(record):
        return text
    if adapts_q(record["method"]):
        return f"{text}, so that step was cross-entropy: adaptive-q saw no use for a lower q"
    return f"{text}, so this was cross-entropy; --method adaptive-q lowers q where that helps"
