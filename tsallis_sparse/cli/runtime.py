"""The process-wide JAX settings that a command may make, and a library may not."""

import os
import sys
from argparse import Namespace

import jax

from tsallis_sparse.checks import check_count
from tsallis_sparse.data.readers.planetoid import cache_folder
from tsallis_sparse.devices import make_host_devices

_PEER_TIMEOUT_SECONDS = 20


def start_jax(arguments: Namespace) -> None:
    if arguments.device == "cpu":
        jax.config.update("jax_platforms", "cpu")  # Starting a GPU would reserve its memory.
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        _keep_compilations()
    if getattr(arguments, "coordinator", None):
        _join(arguments)
    elif any(getattr(arguments, name, None) is not None for name in ("processes", "process_id")):
        raise ValueError("--processes and --process-id need --coordinator")


def _keep_compilations() -> None:
    """Most of a short command's time would go to compiling."""
    jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "compiled"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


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
    # The CPU's collectives report to standard output, which belongs to the results.
    sys.stdout = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    jax.distributed.initialize(
        address,
        processes,
        arguments.process_id,
        coordinator_bind_address=address,
        heartbeat_timeout_seconds=_PEER_TIMEOUT_SECONDS,
        shutdown_timeout_seconds=3 * _PEER_TIMEOUT_SECONDS,
    )
