"""Joins JAX's processes into one run."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import jax
from jax._src import distributed, xla_bridge  # Nothing public says where the collectives listen.
from jax._src.lib import _jax

from tsallis_sparse.engine.devices import make_host_devices

_HEARTBEAT_SECONDS = 60  # Longer than a supervisor waits, so that it names the cause first.
_FINISHING_SECONDS = 24 * 3600  # The first process may have much to write.


def join(
    coordinator: str, bind: str, own_address: str | None, processes: int, index: int, shards: int
) -> None:
    """`bind` is where process 0 listens, and `own_address` where the others reach this one."""
    make_host_devices(shards // processes)
    jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
    # Under Slurm or Open MPI, detection gives each process the one GPU of its local rank. That is
    # wrong where it needs more, or is shown only its own, as with Slurm's --gpus-per-task=1.
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    detects = shards == processes and (visible is None or "," in visible)
    jax.distributed.initialize(
        coordinator,
        processes,
        index,
        cluster_detection_method=None if detects else "deactivate",
        coordinator_bind_address=bind,
        heartbeat_timeout_seconds=_HEARTBEAT_SECONDS,
        shutdown_timeout_seconds=_FINISHING_SECONDS,
    )
    if own_address and jax.config.values["jax_cpu_collectives_implementation"] == "gloo":
        # Gloo would listen at the host's name, which often means loopback or another network.
        client = distributed.global_state.client
        with _polite_threads():
            gloo = _jax.make_gloo_tcp_collectives(client, hostname=own_address)
        factory = partial(xla_bridge.make_cpu_client, collectives=gloo)
        xla_bridge.register_backend_factory("cpu", factory, priority=0, fail_quietly=False)


@contextmanager
def _polite_threads() -> Iterator[None]:
    """Threads that start in here never take a core from another when they wake.

    Gloo's would, and then spin for a whole time slice on a lock that the other holds.
    """
    if sys.platform != "linux" or os.sched_getscheduler(0) != os.SCHED_OTHER:
        yield
        return
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    try:
        yield
    finally:
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
