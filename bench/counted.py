"""asv: the timed work again, in instructions. These compare across hours, and times do not."""

import gc
import os
from collections import ChainMap
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import ClassVar
from unittest import mock

from bench import axes, instructions
from bench.worker import compile_cache

_ENVIRONMENT = {"JAX_CPU_ENABLE_ASYNC_DISPATCH": "0", **compile_cache()}


def work(name: str) -> Callable[[], object]:
    """Small graphs, because Valgrind takes a thousand times as long over a fused multiply-add."""
    import tsallis_sparse as ts
    from bench import workloads

    gc.disable()  # A collection would be charged to whichever call it fell in.
    if name == "generation":
        return lambda: ts.sbm(50_000)
    if name == "preparation":
        data = workloads.noisy_graph(50_000)
        return lambda: workloads.prepare(data)
    if name == "wide step":
        return workloads.Steps(workloads.wide(1_000), 2)
    if name == "tiled step":
        return _tiled_step()
    backend = "auto" if name == "step" else name.removesuffix(" step")
    return workloads.Steps(workloads.prepare(workloads.noisy_graph(10_000), backend), 2)


def _tiled_step() -> Callable[[], object]:
    """The form for graphs beyond the caches, on a graph that outgrows a pretended one."""
    from bench import workloads

    with mock.patch.dict(os.environ, TSALLIS_SPARSE_CACHE_BYTES=str(2**15)):
        return workloads.Steps(workloads.prepare(workloads.noisy_graph(10_000)), 2)


def count(*groups: list[str]) -> dict[str, int]:
    """Each group on a core of its own, side by side, since no other work moves a count."""
    if os.environ.get("TSALLIS_BENCH_DEVICE", "cpu") != "cpu":
        return {}

    def of_group(core: int, names: list[str]) -> dict[str, int]:
        return instructions.count(f"{__name__}:work", names, _ENVIRONMENT, core)

    with ThreadPoolExecutor() as pool:
        return dict(ChainMap(*pool.map(of_group, range(len(groups)), groups)))


class _Counted:
    version = axes.VERSION
    timeout = 900
    param_names: ClassVar = ["work"]

    def setup_cache(self) -> dict[str, int]:
        """asv runs it once for both classes."""
        return count(Defaults.params[0], OtherBackEnds.params[0])

    def setup(self, counts: dict[str, int], work: str) -> None:
        if work not in counts:
            raise NotImplementedError("it needs a CPU, and valgrind")

    @axes.unit("instructions")
    def track_instructions(self, counts: dict[str, int], work: str) -> int:
        return counts[work]


class Defaults(_Counted):
    params: ClassVar = [["step", "wide step", "generation", "preparation", "tiled step"]]


class OtherBackEnds(_Counted):
    params: ClassVar = [["segment step", "gather step"]]
