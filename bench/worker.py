"""The package's worker, from the working tree: the commit under test may not have it."""

import runpy
from pathlib import Path
from typing import TYPE_CHECKING, Any

ROOT = Path(__file__).resolve().parent.parent
Record = dict[str, Any]  # A JSON object.


def shared(path: str) -> dict[str, Any]:
    """The names in a file that the benchmarks share with `tsallis-sparse scale`."""
    return runpy.run_path(str(ROOT / "tsallis_sparse" / path))


def compile_cache(folder: Path = ROOT / ".asv/compiled") -> dict[str, str]:
    """The environment in which JAX keeps every program that it compiles."""
    return {
        "JAX_COMPILATION_CACHE_DIR": str(folder),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }


if TYPE_CHECKING:
    from tsallis_sparse._util.worker import Worker as Worker
    from tsallis_sparse._util.worker import WorkerError as WorkerError
else:
    _names = shared("_util/worker.py")
    Worker, WorkerError = _names["Worker"], _names["WorkerError"]
