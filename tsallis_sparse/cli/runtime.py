"""The process-wide JAX settings that a command may make, and a library may not."""

import ipaddress
import os
import re
import sys
import warnings
from argparse import Namespace
from pathlib import Path
from typing import Any

import jax

from tsallis_sparse._util.checks import check_count
from tsallis_sparse.data.readers.planetoid import cache_folder
from tsallis_sparse.engine.devices import make_host_devices

_PEER_TIMEOUT_SECONDS = 20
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
        _join(arguments)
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


def _join(arguments: Namespace) -> None:
    processes, address = arguments.processes, arguments.coordinator
    if processes is None or arguments.process_id is None:
        raise ValueError("--coordinator needs --processes and --process-id")
    if not address.rpartition(":")[2].isdigit():
        raise ValueError(f"--coordinator must be HOST:PORT, not {address!r}")
    check_count("--processes", processes, 1)
    check_count("--process-id", arguments.process_id, 0, processes - 1)
    if arguments.shards % processes:
        raise ValueError(f"--shards must be a multiple of the {processes} processes")
    make_host_devices(arguments.shards // processes)
    _keep_output_for_results()
    jax.distributed.initialize(
        address,
        processes,
        arguments.process_id,
        # Under Slurm or Open MPI, detection leaves each process a single GPU.
        cluster_detection_method=None if arguments.shards == processes else "deactivate",
        coordinator_bind_address=_bind_address(address),
        heartbeat_timeout_seconds=_PEER_TIMEOUT_SECONDS,
        shutdown_timeout_seconds=3 * _PEER_TIMEOUT_SECONDS,
    )


def _keep_output_for_results() -> None:
    """The CPU's collectives report to standard output."""
    sys.stdout = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)


def _bind_address(address: str) -> str | None:
    """None leaves it to JAX: JAX_COORDINATOR_BIND_ADDRESS, or else every interface."""
    if "JAX_COORDINATOR_BIND_ADDRESS" in os.environ:
        return None
    host = address.rpartition(":")[0]
    try:
        ipaddress.ip_address(host.strip("[]"))
    except ValueError:  # On the host itself its name may mean loopback, as it does on Debian.
        return address if host == "localhost" else None
    return address
