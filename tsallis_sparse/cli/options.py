"""The graphs and runs that the flags stand for."""

import json
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from tsallis_sparse._util.constants import NOISE_KINDS
from tsallis_sparse._util.functions import load_function, names_function
from tsallis_sparse.cli.flags import BLOCK_MODEL, FLAGS, ONE_A_PROCESS, READING, flag_of
from tsallis_sparse.cli.runtime import start_jax
from tsallis_sparse.data.sbm import BlockModel
from tsallis_sparse.study.runs import Run
from tsallis_sparse.study.sources import Generated, Loaded, Source
from tsallis_sparse.study.store import Record
from tsallis_sparse.study.sweep import architectures_of

_FOR_LOAD = (*READING, "noisy_labels")
_OF_THIS_HOST = "graph", "graph_name", "graph_options"


def _given(arguments: Namespace, names: Iterable[str]) -> Record:
    return {name: value for name in names if (value := getattr(arguments, name, None)) is not None}


def reading_options(arguments: Namespace) -> Record:
    """The arguments of `load` that were given, in a form that a record can hold."""
    if model := _given(arguments, BLOCK_MODEL):
        raise ValueError(f"{flag_of(next(iter(model)))} is for generated graphs, not for --graph")
    chosen = _given(arguments, _FOR_LOAD)
    for name, value in chosen.items():
        if name.endswith("header"):
            chosen[name] = value == "yes"
        elif name in ("unlabelled", "keep_classes"):
            chosen[name] = value.split(",")
        elif name.endswith("columns"):
            chosen[name] = [] if value == "none" else value.split(",")
    return chosen


def sources(arguments: Namespace) -> list[Source]:
    if arguments.graph is not None:
        return [Loaded.of(path, **reading_options(arguments)) for path in arguments.graph]
    if misplaced := _given(arguments, _FOR_LOAD):
        raise ValueError(f"{flag_of(next(iter(misplaced)))} needs --graph")
    model = _given(arguments, BLOCK_MODEL)
    return [Generated(BlockModel(nodes, **model)) for nodes in arguments.nodes or [600]]


def axes(arguments: Namespace) -> dict[str, list[object]]:
    values = {name: getattr(arguments, name) for name in FLAGS}
    values["noise"] = [noise_of(kind) for kind in values["noise"]]
    values["architecture"] = architectures_of(values["architecture"])
    return values | {name: [values[name]] for name in ONE_A_PROCESS}


def one_run(arguments: Namespace) -> Run:
    start_jax(arguments)
    chosen = {name: value for name, (value,) in axes(arguments).items()}
    run = Run.of(sources(arguments)[0], chosen | {"seed": arguments.seed})
    if arguments.coordinator:
        _refuse_disagreement(run)
    return run


def _refuse_disagreement(run: Run) -> None:
    """Hosts may keep a graph at different paths, so its contents are compared."""
    from tsallis_sparse.cli.hosts import disagreement

    claims = {name: value for name, value in run.described.items() if name not in _OF_THIS_HOST}
    digests = [claims.pop(name) for name in ("graph_digest", "clean_digest") if name in claims]
    sent = json.dumps({"the graph's contents": "-".join(digests) or "generated"} | claims)
    received = run.processes.gather(np.frombuffer(sent.encode(), np.uint8))
    if fault := disagreement({i: json.loads(each.tobytes()) for i, each in enumerate(received)}):
        raise ValueError(fault)


def noise_of(kind: str) -> Any:
    """A kind's name, a user's function, or the matrix in that file."""
    if names_function(kind):
        return load_function(kind)
    if kind in NOISE_KINDS or not (Path(kind).exists() or Path(kind).suffix):
        return kind
    from tsallis_sparse.data.readers.tables import read_matrix

    return read_matrix(Path(kind))
