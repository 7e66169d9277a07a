"""One file an architecture, with the three functions of `gcn.py`, as a user would write it."""

from importlib import import_module
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from tsallis_sparse._util.constants import ARCHITECTURES
from tsallis_sparse._util.functions import blaming_code, load_module, name_of, source_digest
from tsallis_sparse.settings import Architecture

_FUNCTIONS = {
    "graph": "graph(adjacency)",
    "init": "init(key, widths, *, bias=False)",
    "logits": "logits(weights, graph, features, dropout=None)",
}
_MODULES = {name: f"{__name__}.{name}" for name in ARCHITECTURES} | {"gcn": "tsallis_sparse.gcn"}


def find_architecture(given: Any, name: str | None = None) -> Architecture:
    """By its name, from a user's file, or from any object that has the three functions."""
    if isinstance(given, Architecture):
        return given
    file = None
    if isinstance(given, str) and given in ARCHITECTURES:
        given = import_module(_MODULES[given])
    elif isinstance(given, str | PathLike):
        file, given = fspath(given), _loaded(fspath(given))
    own_name = Path(file).stem if file else name_of(given).rpartition(".")[2]
    for function, form in _FUNCTIONS.items():
        if not callable(getattr(given, function, None)):
            raise ValueError(f"architecture {file or own_name} has no function {form}")
    functions = given.graph, given.init, given.logits
    if name_of(given) in _MODULES.values():
        return Architecture(own_name, None, *functions)
    name = name or own_name
    name = f"own-{name}" if name in ARCHITECTURES else name
    return Architecture(name, source_digest(functions), *functions, file=file)


def _loaded(file: str) -> object:
    if not file.endswith(".py"):
        known = ", ".join(ARCHITECTURES)
        raise ValueError(f"unknown architecture {file!r}; choose from {known}, or FILE.py")
    if not Path(file).is_file():
        raise ValueError(f"there is no file {file}, for the architecture")
    with blaming_code(f"architecture {file}"):
        return load_module(file)
