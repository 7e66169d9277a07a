"""`model.npz`: a format number, a tree of dataclasses as JSON, and the arrays that it refers to."""

import json
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from tsallis_sparse._util import memory
from tsallis_sparse._util.files import replacing
from tsallis_sparse.data.readers.files import DAMAGED_ARCHIVE
from tsallis_sparse.engine.predictors import SAVED
from tsallis_sparse.methods import METHODS, find_method

FORMAT = 3  # Format 2 has only GCNs, and format 1 also no reading and no fingerprint.
_DAMAGE = (*DAMAGED_ARCHIVE, RecursionError, AttributeError, LookupError, TypeError, ValueError)
Root = TypeVar("Root")


def write_tree(path: Path, root: object) -> None:
    tags = {kind: tag for tag, kind in SAVED.items()}
    arrays: dict[str, Any] = {}

    def encode(value: Any) -> object:
        if isinstance(value, np.ndarray) and value.dtype.kind in "OUT":
            return {"texts": list(map(str, value.tolist()))}
        if isinstance(value, np.ndarray):
            name = f"array{len(arrays)}"
            arrays[name] = value
            return {"array": name}
        if isinstance(value, tuple):
            return list(map(encode, value))
        if type(value) in tags:
            parts = {name: encode(getattr(value, own)) for name, own in _names(value).items()}
            return {"kind": tags[type(value)], "fields": parts}
        return value.item() if isinstance(value, np.generic) else value

    tree = np.frombuffer(json.dumps(encode(root)).encode(), np.uint8)
    with replacing(path) as unfinished, unfinished.open("wb") as file:
        np.savez(file, format=FORMAT, tree=tree, **arrays)


def read_tree(path: Path, kind: type[Root], check: Callable[[Root], None]) -> Root:
    """`check` raises ValueError unless the root's parts fit together."""
    for name in METHODS:  # A method's file declares its predictors.
        find_method(name)
    try:
        with zipfile.ZipFile(path) as archive:
            memory.require(str(path), sum(member.file_size for member in archive.infolist()))
        with np.load(path, allow_pickle=False) as arrays:
            version = int(arrays["format"])
            tree = json.loads(arrays["tree"].tobytes()) if version <= FORMAT else None
            root = _decode(tree, arrays)
        if isinstance(root, kind):
            check(root)
    except memory.TooLargeError:
        raise
    except _DAMAGE as error:
        raise ValueError(f"{path} is not a saved model, or it is damaged ({error})") from error
    if version > FORMAT:
        raise ValueError(
            f"{path} has format {version}, and this version reads up to {FORMAT}; "
            "upgrade tsallis-sparse"
        )
    if not isinstance(root, kind):
        raise ValueError(f"{path} is not a saved model")
    return root


def _names(kind: Any) -> dict[str, str]:
    """Its fields that are saved, by their names in the file."""
    return {f.name.lstrip("_"): f.name for f in fields(kind) if f.metadata.get("saved", True)}


def _decode(value: object, arrays: Mapping[str, np.ndarray]) -> object:
    if isinstance(value, list):
        return tuple(_decode(part, arrays) for part in value)
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return arrays[value["array"]]
    if "texts" in value:
        return np.array(value["texts"], object)
    kind = SAVED[value["kind"]]
    names = _names(kind)
    return kind(**{names[name]: _decode(part, arrays) for name, part in value["fields"].items()})
