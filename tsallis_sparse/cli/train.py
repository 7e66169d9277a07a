"""Train once, and print a summary or a record."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

import jax

from tsallis_sparse.cli.display import duration, print_rows, progress_bar
from tsallis_sparse.cli.options import add_run_arguments, one_run
from tsallis_sparse.fitting import DivergedError
from tsallis_sparse.study.predictions import write_predictions
from tsallis_sparse.study.runs import failure_record, run
from tsallis_sparse.study.store import Record


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one record")
    parser.add_argument("--out", type=Path, help="folder for predictions and suspect labels")
    add_run_arguments(parser)


def execute(arguments: Namespace) -> int:
    settings = one_run(arguments)
    speaks = jax.process_index() == 0
    data = settings.noisy_data(settings.build_graph())
    if arguments.out and not data._holds_all_rows:
        raise ValueError("--out needs the whole graph in one process")
    if arguments.out:
        arguments.out.mkdir(parents=True, exist_ok=True)  # Fail before the training, not after.
    try:
        with progress_bar() as show:
            record, result = run(settings, data, lambda n, of: show(n / of, f"step {n} of {of}"))
    except DivergedError as error:
        if arguments.json and speaks:
            print(json.dumps(failure_record(settings, error)))
        raise
    if not speaks:
        return 0
    written = write_predictions(arguments.out, data, result, record) if arguments.out else []
    if arguments.json:
        print(json.dumps(record))
    else:
        print_rows([*_summary(record), *(("wrote", path) for path in written)])
    return 0


def _summary(record: Record) -> list[tuple[str, object]]:
    graph = "{graph}: {nodes:,} nodes, {edges:,} edges, {features:,} features, {classes} classes"
    labels = (
        "{train_labels:,} for training; {noise} noise at eta {eta:g} changed {changed_share:.1%}"
    )
    kept = f", kept step {record['best_step']}" if record["best_step"] else ""
    accuracy = record["test_accuracy"]
    return [
        ("graph", graph.format(**record)),
        ("labels", labels.format(**record)),
        ("method", "{method}, preset {preset}, {steps} steps".format(**record) + kept),
        ("back end", "{backend} on {device}".format(**record)),
        ("step time", duration(record["step_seconds"])),
        ("compile time", duration(record["compile_seconds"])),
        ("final loss", f"{record['final_loss']:.4f}"),
        ("final q", f"{record['final_q']:.3f}"),
        ("test accuracy", "no test nodes" if accuracy is None else f"{accuracy:.4f}"),
    ]
