"""Each command's flags, apart from the module of its name that runs it and is slow to import."""

import re
from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path

from tsallis_sparse._util.constants import DEFAULT_SEEDS, ORIGINAL_ETAS, ORIGINAL_METHODS
from tsallis_sparse.cli import flags
from tsallis_sparse.resolving import help_text
from tsallis_sparse.settings import DEFAULTS, TUNABLE


def train(parser: ArgumentParser) -> None:
    """Train once, and print a summary or a record."""
    parser.add_argument("--json", action="store_true", help="print one record")
    parser.add_argument(
        "--out", type=Path, help="folder for the model, predictions and results by class"
    )
    _add_verified(parser, "train on them, and never test on them")
    flags.add_run_arguments(parser)


def predict(parser: ArgumentParser) -> None:
    """Apply a saved model to its graph, to one that has grown, or to another of its kind."""
    parser.add_argument("model", type=Path, metavar="MODEL", help="a model.npz from train --out")
    parser.add_argument("--graph", required=True, help="as for train; it needs no labels")
    parser.add_argument("--out", type=Path, default="runs/predict", help="default: %(default)s")
    parser.add_argument(
        "--new-nodes",
        action="store_true",
        help="treat all nodes as new, for another graph whose ids happen to be the same",
    )
    parser.add_argument(
        "--architecture", metavar="FILE.py", help="your own, if the model was trained with one"
    )
    flags.add_device_check(parser)
    flags.add_reading_arguments(parser)


def audit(parser: ArgumentParser) -> None:
    """Estimate how many labels are wrong, and rank them all, by models that never saw them."""
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")
    parser.add_argument("--out", type=Path, help="folder for the ranked labels and the predictions")
    parser.add_argument(
        "--check",
        type=int,
        metavar="N",
        help="draw N labels to check, such as 200, and write them to to_check.csv in --out",
    )
    _add_verified(parser, "measure the share of wrong labels, and rank the others anew")
    flags.add_device_check(parser)
    flags.add_graph_arguments(parser)
    group = parser.add_argument_group("for a trial")
    group.add_argument(
        "--eta", type=float, default=0, help="first corrupt this share of all labels"
    )
    group.add_argument("--noise", default=DEFAULTS["noise"], help=help_text("noise"))


def sweep(parser: ArgumentParser) -> None:
    """Run a grid of comma-separated settings, resume it if it was stopped, and write its report."""
    parser.epilog = "In a list, 'default' stands for a flag's default: --train-count 150,default"
    parser.add_argument("--out", type=Path, default="runs/sweep", help="default: %(default)s")
    parser.add_argument(
        "--seeds", type=int, default=DEFAULT_SEEDS, help="how many, from --seed up (default: 10)"
    )
    parser.add_argument("--part", type=_part, metavar="I/N", help="run part I of N, from 1")
    parser.add_argument("--no-report", action="store_true", help="only save the records")
    _add_tuning(parser)
    flags.add_run_arguments(parser, lists={"eta": ORIGINAL_ETAS, "method": ORIGINAL_METHODS})


def report(parser: ArgumentParser) -> None:
    """Write a page, a CSV and figures from the results of sweep, scale and asv."""
    parser.add_argument(
        "folders",
        nargs="+",
        type=Path,
        metavar="DIR",
        help="a folder of sweep or scale, or asv's results",
    )
    parser.add_argument("--out", type=Path, help="where to write (default: the first DIR)")
    _add_tuning(parser)
    flags.add_device_check(parser)


def scale(parser: ArgumentParser) -> None:
    """Map where a loss pays, by size and noise, and how step time and memory grow."""
    parser.epilog = (
        "Nodes, eta, noise, method and architecture are crossed. The other lists vary one at a "
        "time around the base graph, and one that is given a single value sets the base graph."
    )
    parser.add_argument("--out", type=Path, default="runs/scale", help="default: %(default)s")
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")
    flags.add_scale_arguments(parser)


def profile(parser: ArgumentParser) -> None:
    """Time each stage of a run, and write a trace of its step."""
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    parser.add_argument("--out", type=Path, default="runs/profile", help="default: %(default)s")
    flags.add_workload(parser, "the graph, the noise, the method and the model")
    flags.add_run_arguments(parser)


def inspect(parser: ArgumentParser) -> None:
    """Show a graph's counts, degrees, homophily and classes, and what was cleaned."""
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    flags.add_device_check(parser)
    flags.add_graph_arguments(parser)


def _add_verified(parser: ArgumentParser, use: str) -> None:
    parser.add_argument(
        "--verified",
        type=Path,
        action="append",
        metavar="FILE",
        help=f"checked labels, in audit's to_check.csv or a table of id and label: {use}",
    )


def _add_tuning(parser: ArgumentParser) -> None:
    def names(text: str) -> list[str]:
        given = [name.strip().replace("-", "_") for name in text.split(",")]
        if unknown := [name for name in given if name not in TUNABLE]:
            known = ", ".join(TUNABLE).replace("_", "-")
            raise ArgumentTypeError(f"cannot tune {unknown[0]!r}; choose from {known}")
        return given

    parser.add_argument(
        "--tune",
        type=names,
        default=[],
        metavar="SETTING,...",
        help="such as weight-decay: in the report, let each seed's validation accuracy choose "
        "among its values, and show one row a method",
    )


def _part(text: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"(\d+)/(\d+)", text)):
        raise ArgumentTypeError(f"{text!r} is not I/N, such as 2/8")
    return int(found[1]), int(found[2])


COMMANDS = (train, predict, audit, sweep, scale, report, profile, inspect)
