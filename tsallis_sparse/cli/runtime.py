"""The process-wide JAX settings that a command may make, and a library may not."""

import os
import re
import warnings
from argparse import Namespace
from pathlib import Path
from typing import Any

import jax

from tsallis_sparse.data.readers.planetoid import cache_folder

_UNREADABLE = re.compile(r"Error reading persistent compilation cache entry for '([\w.-]+)'")


def start_jax(arguments: Namespace) -> None:
    if arguments.device == "cpu":
        jax.config.update("jax_platforms", "cpu")  # Starting a GPU would reserve its memory.
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        _keep_compilations()
    elif not os.environ["JAX_COMPILATION_CACHE_DIR"]:
        # For XLA's own caches, JAX would take the empty name for the working folder.
        jax.config.update("jax_enable_compilation_cache", False)
    if getattr(arguments, "coordinator", None):
        from tsallis_sparse.engine.joining import join

        own_address, local_rank = arguments.place  # The supervisor adds this, and `bind`.
        addresses = arguments.coordinator, arguments.bind, own_address
        join(*addresses, arguments.processes, arguments.process_id, arguments.shards, local_rank)
    elif any(getattr(arguments, name, None) is not None for name in ("processes", "process_id")):
        raise ValueError("--processes and --process-id need --coordinator")


def _keep_compilations() -> None:
    """Most of a short command's time would go to compiling."""
    folder = cache_folder() / "compiled"
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    _replace_unreadable_entries(folder)


def _replace_unreadable_entries(folder: Path) -> None:
    """JAX warns of a damaged entry and compiles again, but writes only where there is no file."""
    show = warnings.showwarning

    def remove_or_show(message: Warning | str, *place: Any, **more: Any) -> None:
        if (found := _UNREADABLE.match(str(message))) and os.access(folder, os.W_OK):
            for entry in folder.glob(f"{found[1]}-*"):  # The warning names only the program.
                entry.unlink(missing_ok=True)
        else:
            show(message, *place, **more)

    warnings.showwarning = remove_or_show
    warnings.filterwarnings("always", _UNREADABLE.pattern)
