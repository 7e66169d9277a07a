"""The flags that say how to read a graph's files."""

from argparse import ArgumentParser, Namespace
from typing import Any

_READING = {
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
    "edge_header": "yes or no: whether the edge list has a header, where that is unclear",
    "node_header": "yes or no: the same for the node table",
}
_CHOICES = {
    "edge_header": ("yes", "no"),
    "node_header": ("yes", "no"),
    "absent_nodes": ("drop", "add"),
}


def add_reading_arguments(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("reading a graph's files")
    for name, text in _READING.items():
        group.add_argument("--" + name.replace("_", "-"), help=text, choices=_CHOICES.get(name))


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
