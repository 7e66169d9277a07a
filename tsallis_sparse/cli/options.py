"""The flags that commands share, and the runs that they stand for."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from tsallis_sparse.cli.reading import add_reading_arguments, reading_options
from tsallis_sparse.cli.runtime import start_jax
from tsallis_sparse.data.noise import NOISE_KINDS
from tsallis_sparse.data.sbm import BlockModel
from tsallis_sparse.devices import find_devices
from tsallis_sparse.settings import DECLARED, DEFAULTS, help_text
from tsallis_sparse.study.runs import Run
from tsallis_sparse.study.sources import Generated, Loaded, Source

_BLOCK_MODEL = {
    "classes": (int, "number of classes"),
    "degree": (float, "expected number of neighbours"),
    "homophily": (float, "expected share of neighbours in a node's own class"),
    "features": (int, "feature width"),
    "feature_noise": (float, "standard deviation of the features"),
    "degree_exponent": (float, "power-law degrees with this exponent, such as 2.5"),
}
_FLAGS = {name: each.kind for name, each in DECLARED.items() if each.kind and name != "seed"}
_ONE_A_PROCESS = ("device", "shards")  # JAX is started with these, so they are never lists.
_WANTED = {int: "a whole number", float: "a number", bool: "yes or no"}


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def add_graph_arguments(parser: ArgumentParser, *, lists: bool = False) -> None:
    group = parser.add_argument_group("graph")
    source = group.add_mutually_exclusive_group()
    source.add_argument("--nodes", type=_values(int, lists), help="size of an SBM (default: 600)")
    source.add_argument(
        "--graph",
        type=_values(str, lists),
        help="an .npz file, an edge list, a Planetoid or OGB folder, or cora, citeseer or pubmed",
    )
    group.add_argument(
        "--noisy-labels",
        metavar="FILE",
        help="a table of id and label to train on; the graph's own labels are then the clean ones",
    )
    group.add_argument("--seed", type=int, default=0, help=help_text("seed"))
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
    for name, kind in _FLAGS.items():
        default, text = list((lists or {}).get(name, [DEFAULTS[name]])), help_text(name)
        if default != [None] and kind is not bool:
            text += f" (default: {','.join(map(str, default))})"
        options: dict[str, Any] = {
            "type": _values(kind, lists is not None, name),
            "default": default,
        }
        if name in _ONE_A_PROCESS:
            options = {"type": kind, "default": DEFAULTS[name]}
        if kind is bool:
            options |= {"nargs": "?", "const": [True], "metavar": "yes|no"}
        group.add_argument(_flag(name), help=text.replace("%", "%%"), **options)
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
            return DEFAULTS[name]
        try:
            return {"yes": True, "no": False}[text] if kind is bool else kind(text)
        except (ValueError, KeyError):
            raise ArgumentTypeError(f"{text!r} is not {_WANTED[kind]}") from None

    return lambda text: [one(part.strip()) for part in (text.split(",") if many else [text])]


def _given(arguments: Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def reading(arguments: Namespace) -> dict[str, Any]:
    """The arguments of `load`."""
    if model := _given(arguments, _BLOCK_MODEL):
        raise ValueError(f"{_flag(next(iter(model)))} is for generated graphs, not for --graph")
    return reading_options(arguments) | _given(arguments, ["noisy_labels"])


def sources(arguments: Namespace) -> list[Source]:
    if arguments.graph is not None:
        return [Loaded.of(path, **reading(arguments)) for path in arguments.graph]
    if misplaced := reading_options(arguments) | _given(arguments, ["noisy_labels"]):
        raise ValueError(f"{_flag(next(iter(misplaced)))} needs --graph")
    model = _given(arguments, _BLOCK_MODEL)
    return [Generated(BlockModel(nodes, **model)) for nodes in arguments.nodes or [600]]


def axes(arguments: Namespace) -> dict[str, list[Any]]:
    values = {name: getattr(arguments, name) for name in _FLAGS}
    values["noise"] = [noise_of(kind) for kind in values["noise"]]
    return values | {name: [values[name]] for name in _ONE_A_PROCESS}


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
