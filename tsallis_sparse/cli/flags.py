"""The flags that commands share."""

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from tsallis_sparse._util.constants import SCALE_TIME_LIMIT, SbmDefaults
from tsallis_sparse.measure.workloads import AXES, WORKLOADS
from tsallis_sparse.resolving import help_text
from tsallis_sparse.settings import DECLARED, DEFAULTS

BLOCK_MODEL = {
    "classes": (int, "number of classes"),
    "degree": (float, "expected number of neighbours"),
    "homophily": (float, "expected share of neighbours in a node's own class"),
    "features": (int, "feature width"),
    "feature_noise": (float, "standard deviation of the features"),
    "degree_exponent": (float, "power-law degrees with this exponent, such as 2.5"),
}
READING = {
    "node_table": "an edge list's table of ids, labels, features and an optional split",
    "edge_columns": "the two endpoint columns, as A,B; a column is a name, or a number from 1",
    "weight_column": "the edge list's weights, or 'none'",
    "id_column": "the node table's ids (default: the column that the endpoints match)",
    "label_column": "its labels, or 'none' (default: told from the names and the values)",
    "feature_columns": "its features, as A,B,3-9,... or 'none'; text is one-hot encoded "
    "(default: the other numbers)",
    "split_column": "its train, val or test marks, or 'none' (default: where they are found)",
    "absent_nodes": "for endpoints that the node table lacks: drop their edges, or add the nodes",
    "unlabelled": "the marks in a label column that mean no label, as A,B",
    "keep_classes": "labels that are classes of their own just as they are spelled, as NA,Aa,AA",
    "edge_header": "yes or no: whether the edge list has a header, where that is unclear",
    "node_header": "yes or no: the same for the node table",
}
_YES_NO = "yes", "no"
_CHOICES = {"edge_header": _YES_NO, "node_header": _YES_NO, "absent_nodes": ("drop", "add")}
FLAGS = {name: each.kind for name, each in DECLARED.items() if each.kind and name != "seed"}
ONE_A_PROCESS = ("device", "shards")  # JAX is started with these, so they are never lists.
_NOT_FOR_SCALE = *AXES, *ONE_A_PROCESS, "noise", "architecture", "backend", "standardize"
SCALE_SETTINGS = [name for name in (*BLOCK_MODEL, *FLAGS) if name not in _NOT_FOR_SCALE]
_SCALE_HELP = {
    "eta": " for the step, and for the accuracy up to 0.9 under resample and 0.4 under pair",
    "method": "; FILE.py:FUNCTION is your own. The baseline, tuned shannon, always runs",
}
_WANTED = {int: "a whole number", float: "a number", bool: "yes or no"}


def flag_of(name: str) -> str:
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
    for name, (kind, text) in BLOCK_MODEL.items():
        default = getattr(SbmDefaults, name)
        text += "" if default is None else f" (default: {default:.4g})"
        group.add_argument(flag_of(name), type=kind, help=text)
    add_reading_arguments(parser)


def add_reading_arguments(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("reading a graph's files")
    for name, text in READING.items():
        group.add_argument(flag_of(name), help=text, choices=_CHOICES.get(name))


def add_run_arguments(
    parser: ArgumentParser, lists: Mapping[str, Sequence[object]] | None = None
) -> None:
    """With `lists`, which holds a sweep's own defaults, flags take comma-separated values."""
    add_graph_arguments(parser, lists=lists is not None)
    group = parser.add_argument_group("training")
    for name, kind in FLAGS.items():
        default, text = list((lists or {}).get(name, [DEFAULTS[name]])), help_text(name)
        if default != [None] and kind is not bool:
            text += f" (default: {','.join(map(str, default))})"
        add = partial(group.add_argument, flag_of(name), help=text.replace("%", "%%"))
        values = _values(kind, lists is not None, name)
        if name in ONE_A_PROCESS:
            add(type=kind, default=DEFAULTS[name])
        elif kind is bool:
            add(type=values, default=default, nargs="?", const=[True], metavar="yes|no")
        else:
            add(type=values, default=default)
    group.add_argument(
        "--no-standardize",
        dest="standardize",
        action="store_const",
        const=[False],
        help="leave the features in their own units",
    )
    if lists is None:
        group = parser.add_argument_group("on several hosts")
        group.add_argument("--coordinator", metavar="HOST:PORT", help="the address of process 0")
        group.add_argument("--processes", type=int, help="how many there are")
        group.add_argument("--process-id", type=int, help="this one's number, from 0")
        group.add_argument(
            "--join-timeout",
            type=float,
            default=300,
            metavar="SECONDS",
            help="how long to wait for the others to start (default: %(default)s)",
        )


def add_scale_arguments(parser: ArgumentParser) -> None:
    def exponents(text: str) -> list[object]:
        parts = (part.strip() for part in text.split(","))
        return [None if part in ("none", "default") else _value(float, part, "") for part in parts]

    add_workload(parser, "the default lists")
    for name, usual in AXES.items():
        parse = exponents if name == "degree_exponent" else _values(type(usual[0]), True)
        default = ",".join(str(value).lower() for value in usual)
        more = _SCALE_HELP.get(name, "")
        parser.add_argument(flag_of(name), type=parse, help=f"default: {default}{more}")
    add = parser.add_argument
    add(
        "--noise",
        type=_values(str, True),
        help=f"{help_text('noise')} (default: resample, and without --eta also pair)",
    )
    add(
        "--architecture",
        type=_values(str, True),
        help=f"{help_text('architecture')} (default: gcn)",
    )
    add("--loss", type=_values(str, True), metavar="FILE.py:FUNCTION", help="your own losses")
    add(
        "--target-accuracy",
        type=float,
        metavar="SHARE",
        help="such as 0.9: predict how many labels each method needs for it",
    )
    add(
        "--contender",
        type=_values(str, True),
        help="back ends, jraph, dense, or FILE.py:FUNCTION for a function from a SciPy CSR array "
        "to a pytree that has @ (default: all but your own)",
    )
    add("--predict", type=_values(int, True), default=[], metavar="NODES", help="sizes to predict")
    add(
        "--processes",
        type=_values(int, True),
        default=[],
        metavar="COUNTS",
        help="also time strong and weak scaling over so many processes, as in 1,2,4",
    )
    add("--seed", type=int, default=0, help="default: %(default)s")
    add(
        "--seeds",
        type=_values(int, True),
        help="how many the accuracy has, at all sizes or at each; 0 trains nothing (default: 16 up "
        "to 3,000 nodes, 6 up to 30,000, 3 up to 300,000, then 1)",
    )
    add("--device", help=help_text("device"))
    add(
        "--time-limit",
        type=float,
        default=SCALE_TIME_LIMIT,
        metavar="SECONDS",
        help="for a contender to answer, for each million nodes (default: %(default)g)",
    )
    group = parser.add_argument_group("one value each, for the graph and the training")
    for name in SCALE_SETTINGS:
        kind, text = BLOCK_MODEL.get(name) or (FLAGS[name], help_text(name))
        yes_alone: dict[str, Any] = {"nargs": "?", "const": True, "metavar": "yes|no"}
        parse_one = partial(_value, kind, name="")
        group.add_argument(
            flag_of(name),
            type=parse_one,
            help=text.replace("%", "%%"),
            **yes_alone if kind is bool else {},
        )


def add_workload(parser: ArgumentParser, replaced: str) -> None:
    text = f"{', '.join(WORKLOADS)}: its values replace {replaced}"
    parser.add_argument("--workload", choices=WORKLOADS, metavar="NAME", help=text)


def add_device_check(parser: ArgumentParser) -> None:
    """For commands that work on the host, so that a script can pass one --device to all."""

    def present(name: str) -> str:
        from tsallis_sparse.engine.devices import find_devices

        try:
            return find_devices(name)[0].platform
        except ValueError as error:
            raise ArgumentTypeError(error) from None

    parser.add_argument("--device", type=present, help="cpu or gpu: only checks that it is there")


def _values(kind: type, many: bool, name: str = "") -> Callable[[str], list[object]]:
    return lambda text: [
        _value(kind, p.strip(), name) for p in (text.split(",") if many else [text])
    ]


def _value(kind: type, text: str, name: str) -> object:
    if text == "default" and name:
        return DEFAULTS[name]
    try:
        return {"yes": True, "no": False}[text] if kind is bool else kind(text)
    except (ValueError, KeyError):
        raise ArgumentTypeError(f"{text!r} is not {_WANTED[kind]}") from None
