"""The flags that say how to read a graph's files."""

from argparse import ArgumentParser, Namespace
from typing import Any

_READING = {
    "node_table": "an edge list's table of ids, labels, features and an optional split",
    "edge_columns": "the two endpoint columns, as A,B; a column is a name, or a number from 1",
    "weight_column": "the edge list's weights, or 'none'",
    "id_column": "the node table's ids (default: its first column)",
    "label_column": "its labels (default: its second column)",
    "feature_columns": "its features, as A,B,... or 'none' (default: all the others)",
    "split_column": "its train, val or test marks (default: the column named split)",
    "unlabelled": "the marks in a label column that mean no label, as A,B",
    "edge_header": "yes or no: whether the edge list has a header, where that is unclear",
    "node_header": "yes or no: the same for the node table",
}


def add_reading_arguments(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("with an edge list")
    for name, text in _READING.items():
        choices = ("yes", "no") if name.endswith("header") else None
        group.add_argument("--" + name.replace("_", "-"), help=text, choices=choices)


def reading_options(arguments: Namespace) -> dict[str, Any]:
    """Those that were given, as arguments of `load` that a JSON record can hold."""
    chosen = {name: value for name in _READING if (value := getattr(arguments, name)) is not None}
    for name, value in chosen.items():
        if name.endswith("header"):
            chosen[name] = value == "yes"
        elif name == "unlabelled":
            chosen[name] = value.split(",")
        elif name.endswith("columns"):
            chosen[name] = [] if value == "none" else value.split(",")
    return chosen
