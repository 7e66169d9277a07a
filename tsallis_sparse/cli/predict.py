"""Runs `predict`."""

from argparse import Namespace

from tsallis_sparse.cli.display import print_rows
from tsallis_sparse.cli.options import reading_options
from tsallis_sparse.saved.model import load_model
from tsallis_sparse.study.outputs import PREDICTIONS, prediction_columns, write_tables


def execute(arguments: Namespace) -> int:
    path = arguments.model
    model = load_model(path / "model.npz" if path.is_dir() else path)
    data = model.read(arguments.graph, **reading_options(arguments))
    probabilities = model.predict(
        data, new_nodes=arguments.new_nodes, architecture=arguments.architecture
    )
    columns = prediction_columns(data, model.class_names, probabilities)
    (written,) = write_tables(arguments.out, {PREDICTIONS: columns})
    trained = f"{model.method}, {model.architecture}, trained on {model.num_nodes:,} nodes"
    graph = f"{arguments.graph}: {data.num_nodes:,} nodes"
    print_rows([("model", trained), ("graph", graph), ("wrote", str(written))])
    return 0
