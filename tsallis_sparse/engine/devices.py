"""Finds the devices that were asked for, and never others in their place."""

import contextlib
import os

import jax

from tsallis_sparse._util.checks import check_count, check_name
from tsallis_sparse._util.constants import DEVICE_NAMES, MAX_SHARDS
from tsallis_sparse.engine.cards import refuse_old_card, why_no_gpu
from tsallis_sparse.engine.jax_internals import has_started

_forked_from: set[int] = set()  # The process in which JAX ran, once it has forked.


def _note_fork() -> None:
    if not _forked_from and has_started():
        _forked_from.add(os.getpid())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_note_fork)


def refuse_after_fork() -> None:
    """A fork has none of JAX's threads, and would wait for them for ever."""
    if _forked_from - {os.getpid()}:
        raise RuntimeError(
            "this process was forked after JAX had started, so JAX would hang in it; start "
            'workers with spawn, as in multiprocessing.get_context("spawn").Pool()'
        )


def find_devices(device: str | None, count: int = 1) -> list[jax.Device]:
    """`count` devices, spread evenly over the processes. None is JAX's default kind."""
    refuse_after_fork()
    check_count("shards", count, 1, MAX_SHARDS)
    if device is not None:
        check_name("device", device, DEVICE_NAMES)
    if count > 1:
        make_host_devices(count)
    try:
        found = jax.devices(device)
    except (RuntimeError, AssertionError) as error:  # JAX_PLATFORMS=cuda gives the second.
        raise ValueError(_why_not_found(device, error)) from error
    if found[0].platform == "gpu":
        refuse_old_card(found[0].device_kind, found[0].compute_capability)
    if count == 1:
        return jax.local_devices(backend=device)[:1]
    processes = jax.process_count()
    each, remainder = divmod(count, processes)
    if remainder:
        raise ValueError(f"{count} shards do not divide among {processes} processes")
    if count > len(found):
        advice = "; set JAX_NUM_CPU_DEVICES before JAX starts" if found[0].platform == "cpu" else ""
        raise ValueError(f"{count} shards need as many devices, and JAX has {len(found)}{advice}")
    return [
        chosen
        for process in range(processes)
        for chosen in [d for d in found if d.process_index == process][:each]
    ]


def _why_not_found(device: str | None, error: Exception) -> str:
    platforms = jax.config.values["jax_platforms"]
    said = str(error).partition("\n")[0] or "it gives no reason"
    if device == "cpu":
        return f"JAX cannot start on the CPU ({said}): set JAX_PLATFORMS=cpu"
    return f"JAX finds no GPU: {'; '.join(why_no_gpu(platforms)) or said}"


def make_host_devices(count: int) -> None:
    """Give the CPU at least `count` devices, unless JAX has started or been told a number."""
    if jax.config.values["jax_num_cpu_devices"] < 0:
        with contextlib.suppress(RuntimeError):
            jax.config.update("jax_num_cpu_devices", count)
