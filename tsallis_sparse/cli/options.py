"""The graphs and runs that the flags stand for."""

from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tsallis_sparse._util.constants import NOISE_KINDS
from tsallis_sparse.cli.flags import BLOCK_MODEL, FLAGS, ONE_A_PROCESS, flag_of
from tsallis_sparse.cli.reading import reading_options
from tsallis_sparse.cli.runtime import start_jax
from tsallis_sparse.data.sbm import BlockModel
from tsallis_sparse.study.runs import Run
from tsallis_sparse.study.sources import Generated, Loaded, Source


def _given(arguments: Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def reading(arguments: Namespace) -> dict[str, Any]:
    """The arguments of `load`."""
    if model := _given(arguments, BLOCK_MODEL):
        raise ValueError(f"{flag_of(next(iter(model)))} is for generated graphs, not for --graph")
    return reading_options(arguments) | _given(arguments, ["noisy_labels"])


def sources(arguments: Namespace) -> list[Source]:
    if arguments.graph is not None:
        return [Loaded.of(path, **reading(arguments)) for path in arguments.graph]
    if misplaced := reading_options(arguments) | _given(arguments, ["noisy_labels"]):
        raise ValueError(f"{flag_of(next(iter(misplaced)))} needs --graph")
    model = _given(arguments, BLOCK_MODEL)
    return [Generated(BlockModel(nodes, **model)) for nodes in arguments.nodes or [600]]


def axes(arguments: Namespace) -> dict[str, list[Any]]:
    values = {name: getattr(arguments, name) for name in FLAGS}
    values["noise"] = [noise_of(kind) for kind in values["noise"]]
    return values | {name: [values[name]] for name in ONE_A_PROCESS}


def one_run(arguments: Namespace) -> Run:
    start_jax(arguments)
    chosen = {name: value for name, (value,) in axes(arguments).items()}
    return Run.of(sources(arguments)[0], chosen | {"seed": arguments.seed})


def noise_of(kind: str) -> Any:
    """A kind's name, or the matrix in that file."""
    if kind in NOISE_KINDS or not (Path(kind).exists() or Path(kind).suffix):
        return kind
    from tsallis_sparse.data.readers.tables import read_matrix

    return read_matrix(Path(kind))
