"""Joins JAX's processes into one run."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import jax

from tsallis_sparse.engine.devices import make_host_devices
from tsallis_sparse.engine.jax_internals import start_gloo

_HEARTBEAT_SECONDS = 60  # Longer than a supervisor waits, so that it names the cause first.
_FINISHING_SECONDS = 24 * 3600  # The first process may have much to write.


def join(
    coordinator: str,
    bind: str,
    own_address: str | None,
    processes: int,
    index: int,
    shards: int,
    local_rank: int = 0,
) -> None:
    """`bind` is where process 0 listens, and `own_address` where the others reach this one."""
    make_host_devices(shards // processes)
    jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
    os.environ["grpc_proxy"] = ""  # noqa: SIM112  Else gRPC would join through `http_proxy`.
    jax.config.update("jax_check_proxy_envs", False)
    jax.distributed.initialize(
        coordinator,
        processes,
        index,
        local_device_ids=_own_gpus(local_rank, shards // processes),
        cluster_detection_method="deactivate",
        coordinator_bind_address=bind,
        heartbeat_timeout_seconds=_HEARTBEAT_SECONDS,
        shutdown_timeout_seconds=_FINISHING_SECONDS,
    )
    if own_address and jax.config.values["jax_cpu_collectives_implementation"] == "gloo":
        with _polite_threads():
            start_gloo(own_address)  # The host's name often means loopback or another network.


def _own_gpus(local_rank: int, count: int) -> list[int] | None:
    """The processes that see the same GPUs take them in turn. None leaves it to JAX's variable."""
    if os.environ.get("JAX_LOCAL_DEVICE_IDS"):
        return None
    own = range(local_rank * count, (local_rank + 1) * count)
    if visible := os.environ.get("CUDA_VISIBLE_DEVICES"):
        # Where Slurm confines tasks to their own GPUs, each task's are numbered from 0.
        return sorted({number % len(visible.split(",")) for number in own})
    return list(own)


@contextmanager
def _polite_threads() -> Iterator[None]:
    """Threads that start in here never take a core from another when they wake.

    Gloo's would, and then spin for a whole time slice on a lock that the other holds.
    """
    if sys.platform != "linux" or os.sched_getscheduler(0) != os.SCHED_OTHER:
        yield
        return
    with suppress(OSError):  # A sandbox may refuse, which costs only speed.
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    try:
        yield
    finally:
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
