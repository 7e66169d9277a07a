"""The flags that commands share, and the settings that they stand for."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

from tsallis_sparse.cli.reading import add_reading_arguments, reading_options
from tsallis_sparse.cli.runtime import start_jax
from tsallis_sparse.data.load import load
from tsallis_sparse.data.noise import NOISE_KINDS
from tsallis_sparse.data.sbm import BlockModel
from tsallis_sparse.devices import find_devices
from tsallis_sparse.methods import METHODS
from tsallis_sparse.ops.backends import BACKEND_NAMES
from tsallis_sparse.presets import PRESETS
from tsallis_sparse.study.settings import Settings, Transitions
from tsallis_sparse.study.sources import Generated, Loaded, Source

_BLOCK_MODEL = {
    "classes": (int, "number of classes"),
    "degree": (float, "expected number of neighbours"),
    "homophily": (float, "expected share of neighbours in a node's own class"),
    "features": (int, "feature width"),
    "feature_noise": (float, "standard deviation of the features"),
    "degree_exponent": (float, "power-law degrees with this exponent, such as 2.5"),
}
# Each is a field of Settings, and a list in a sweep.
AXES = {
    "train_count": (int, "number of training labels (default: 25%% of an SBM, or a file's split)"),
    "val_share": (float, "share of training labels held out to choose the best step"),
    "noise": (str, f"{', '.join(NOISE_KINDS)}, or a CSV file with a transition matrix"),
    "eta": (float, "probability that a training label is corrupted"),
    "preset": (str, f"{', '.join(PRESETS)} (default: sbm, or noisygl with --graph)"),
    "steps": (int, "training steps (default: the preset's)"),
    "hidden": (int, "hidden width (default: the preset's)"),
    "method": (str, ", ".join(METHODS)),
    "q": (float, "the constant q, or where a learned q starts"),
    "backend": (str, ", ".join(BACKEND_NAMES)),
}
_DEFAULTS = {field.name: field.default for field in fields(Settings)}


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def add_graph_arguments(parser: ArgumentParser, *, lists: bool = False) -> None:
    group = parser.add_argument_group("graph")
    source = group.add_mutually_exclusive_group()
    source.add_argument("--nodes", type=_values(int, lists), help="size of an SBM (default: 600)")
    source.add_argument(
        "--graph",
        type=_values(str, lists),
        help="an .npz file, an edge list, a Planetoid folder, or cora, citeseer or pubmed",
    )
    group.add_argument(
        "--seed", type=int, default=0, help="for the graph, split, noise and weights"
    )
    group = parser.add_argument_group("with --nodes")
    for name, (kind, text) in _BLOCK_MODEL.items():
        default = getattr(BlockModel, name)
        text += "" if default is None else f" (default: {default:.4g})"
        group.add_argument(_flag(name), type=kind, help=text)
    add_reading_arguments(parser)


def add_run_arguments(parser: ArgumentParser, lists: dict[str, Any] | None = None) -> None:
    """With `lists`, which holds a sweep's own defaults, flags take comma-separated values."""
    add_graph_arguments(parser, lists=lists is not None)
    group = parser.add_argument_group("training")
    for name, (kind, text) in AXES.items():
        default = list((lists or {}).get(name, [_DEFAULTS[name]]))
        text += "" if default == [None] else f" (default: {','.join(map(str, default))})"
        parse = _values(kind, lists is not None, name)
        group.add_argument(_flag(name), type=parse, default=default, help=text)
    group.add_argument("--device", help="cpu or gpu (default: a GPU where JAX has one)")
    group.add_argument("--shards", type=int, default=1, help="devices to split the rows over")
    if lists is None:
        group = parser.add_argument_group("on several hosts")
        group.add_argument("--coordinator", metavar="HOST:PORT", help="the address of process 0")
        group.add_argument("--processes", type=int, help="how many there are")
        group.add_argument("--process-id", type=int, help="this one's number, from 0")


def add_device_check(parser: ArgumentParser) -> None:
    """For commands that work on the host, so that a script can pass one --device to all."""

    def present(name: str) -> str:
        try:
            return find_devices(name)[0].platform
        except ValueError as error:
            raise ArgumentTypeError(error) from None

    parser.add_argument("--device", type=present, help="cpu or gpu: only checks that it is there")


def _values(kind: type, many: bool, name: str = "") -> Callable[[str], list[Any]]:
    def one(text: str) -> Any:
        if text == "default" and name:
            return _DEFAULTS[name]
        try:
            return kind(text)
        except ValueError:
            wanted = "a whole number" if kind is int else "a number"
            raise ArgumentTypeError(f"{text!r} is not {wanted}") from None

    return lambda text: [one(part.strip()) for part in (text.split(",") if many else [text])]


def _given(arguments: Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def reading(arguments: Namespace) -> dict[str, Any]:
    """The arguments of `load`."""
    if model := _given(arguments, _BLOCK_MODEL):
        raise ValueError(f"{_flag(next(iter(model)))} is for generated graphs, not for --graph")
    return reading_options(arguments)


def sources(arguments: Namespace) -> list[Source]:
    if arguments.graph is not None:
        chosen = reading(arguments)
        return [
            Loaded(path, load(path, **chosen), tuple(chosen.items())) for path in arguments.graph
        ]
    if misplaced := reading_options(arguments):
        raise ValueError(f"{_flag(next(iter(misplaced)))} needs --graph")
    model = _given(arguments, _BLOCK_MODEL)
    return [Generated(BlockModel(nodes, **model)) for nodes in arguments.nodes or [600]]


def axes(arguments: Namespace) -> dict[str, list[Any]]:
    values = {name: getattr(arguments, name) for name in AXES}
    values["noise"] = [_noise(kind) for kind in values["noise"]]
    return values | {"device": [arguments.device], "shards": [arguments.shards]}


def one_run(arguments: Namespace) -> Settings:
    start_jax(arguments)
    chosen = {name: value for name, (value,) in axes(arguments).items()}
    return Settings(sources(arguments)[0], arguments.seed, **chosen).resolved()


def _noise(kind: str) -> str | Transitions:
    if kind in NOISE_KINDS or not (Path(kind).exists() or Path(kind).suffix):
        return kind
    from tsallis_sparse.data.readers.tables import read_matrix

    return tuple(map(tuple, read_matrix(Path(kind)).tolist()))
