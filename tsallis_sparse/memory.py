"""What a run will need, so that one that cannot fit is refused before it starts."""

import math
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from tsallis_sparse.ops.shards import Shards

_CGROUP_LIMIT = Path("/sys/fs/cgroup/memory.max")
_COMPILER_BYTES = 2e8  # XLA's own, at any size.


class TooLargeError(ValueError):
    """A graph or a run needs more memory than there is."""


def graph_bytes(nodes: int, entries: float, features: int) -> float:
    """A generated graph: its column ids, and a node's row start, features, labels and masks."""
    return 4 * entries + nodes * (4 * features + 14)


@dataclass(frozen=True)
class Workload:
    """The sizes that decide a run's memory, beyond the Dataset's own."""

    nodes: int
    entries: float
    features: int
    sparse_entries: int | None  # Of the features, where the step multiplies them as sparse.
    classes: int
    hidden: int
    layers: int
    targets: int  # The nodes in the loss.
    fused: bool  # Whether the hidden matrix and the messages are never stored.

    def step_bytes(self) -> float:
        """The step's operands and temporaries."""
        entries = self._step_entries
        sources = self.nodes * -math.expm1(-entries / self.nodes)
        stores_hidden = self.sparse_entries is not None or not self.fused
        a_source = self._row_floats + self.classes + 1 + 2.5 * self.hidden * stores_hidden
        an_entry = 2 if self.fused else 4 + self.classes
        a_target = 3 + 2 * self.classes
        weights = 8 * self.hidden * (self.features + self.classes)
        return 4 * (sources * a_source + entries * an_entry + self.targets * a_target + weights)

    def host_bytes(self, runs_on_host: bool, processes: int = 1) -> float:
        """The largest of preparing, stepping and predicting, which never overlap."""
        operands = replace(self, fused=True).step_bytes() / processes
        sliced = 6 * self._step_entries / processes  # SciPy's copy, while the operands are built.
        preparing = operands + sliced + 4 * self.nodes * (self._row_floats + 2)
        predicting = 4 * self.nodes * (self._row_floats + 2 * self.classes)
        stepping = runs_on_host * self.step_bytes() / processes
        return _COMPILER_BYTES + max(preparing, predicting, stepping)

    @property
    def _step_entries(self) -> float:
        return self.targets * (1 + self.entries / self.nodes)

    @property
    def _row_floats(self) -> float:
        if self.sparse_entries is None:
            return self.features
        # Both factors of Â X, each with values and with its transpose.
        return 4 * (self.sparse_entries + self.entries) / self.nodes + self.hidden


def available_bytes() -> float:
    """What this process may still take, of the machine or of its container."""
    available = psutil.virtual_memory().available
    if _CGROUP_LIMIT.exists() and (limit := _CGROUP_LIMIT.read_text().strip()).isdigit():
        return min(available, int(limit) - psutil.Process().memory_info().rss)
    return available


def require(what: str, needed: float, available: float | None = None) -> None:
    available = available_bytes() if available is None else available
    if needed > available:
        raise TooLargeError(
            f"{what} needs about {needed / 1e9:,.1f} GB of memory, "
            f"and {available / 1e9:,.1f} GB is available"
        )


def require_for_training(workload: Workload, shards: Shards, also: float = 0) -> None:
    """Refuse a run that cannot fit. `also` is what the host has yet to allocate for the data."""
    what, device = f"training on {workload.nodes:,} nodes", shards.devices[0]
    require(what, also + workload.host_bytes(device.platform == "cpu", shards.processes))
    if limit := (device.memory_stats() or {}).get("bytes_limit"):
        count = len(shards.devices) * shards.processes
        require(f"{what}, on each device,", workload.step_bytes() / count, limit)


def peak_host_bytes() -> int:
    """This process's largest resident size so far."""
    if sys.platform == "linux":
        # getrusage would include the peak of the parent process.
        return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
