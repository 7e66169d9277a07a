"""asv: the timed work again, in instructions. These compare across hours, and times do not.

jraph and compiling are not counted, since that time is JAX's, whose version is pinned.
"""

import gc
import os
from collections import ChainMap
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import ClassVar
from unittest import mock

import tsallis_sparse as ts
from bench import axes, instructions, releases, suite
from tsallis_sparse.measure.contender import compile_cache
from tsallis_sparse.measure.workloads import WORKLOADS, Workload

_ENVIRONMENT = {
    "JAX_CPU_ENABLE_ASYNC_DISPATCH": "0",
    **compile_cache(releases.ROOT / ".asv/compiled"),
}
_SMALL, _LARGER = Workload(10_000), Workload(50_000)
_LAYERED = {"TSALLIS_SPARSE_ONE_PASS": "0"}
_FORMS = {  # What brings each about on a small graph, and a kernel that only it calls.
    "one-pass step": ({"TSALLIS_SPARSE_ONE_PASS": "1"}, "sliced_loss"),
    "layered step": (_LAYERED, "mlp_gradient"),
    "tiled step": (_LAYERED | {"TSALLIS_SPARSE_CACHE_BYTES": str(2**15)}, "tiled_spmm"),
}


def work(name: str) -> Callable[[], object]:
    """Small graphs, because Valgrind takes a thousand times as long over a fused multiply-add."""
    gc.disable()  # A collection would be charged to whichever call it fell in.
    if name == "generation":
        return partial(ts.sbm, _LARGER.nodes)
    if name == "preparation":
        return partial(suite.prepare, _LARGER, data=_LARGER.data())
    if name == "wide step":
        steps = suite.looped(WORKLOADS["wide-100k"].varied(nodes=1_000))
    elif name in _FORMS:
        variables, kernel = _FORMS[name]
        with mock.patch.dict(os.environ, variables):
            steps = suite.looped(_SMALL)
        releases.skip_unless_it_calls(kernel, steps.compiled)
    else:
        steps = suite.looped(_SMALL, "auto" if name == "step" else name.removesuffix(" step"))
    return partial(steps.take, 2)


def count(*groups: list[str]) -> dict[str, int]:
    """Each group on a core of its own, side by side, since no other work moves a count."""
    if suite.device() != "cpu":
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
        """asv runs it once for all classes."""
        return count(
            Defaults.params[0] + Forms.params[0], OtherBackEnds.params[0] + Streamed.params[0]
        )

    def setup(self, counts: dict[str, int], work: str) -> None:
        if work not in counts:
            raise NotImplementedError("it needs a CPU, valgrind, and a commit that has this work")

    @axes.unit("instructions")
    def track_instructions(self, counts: dict[str, int], work: str) -> int:
        return counts[work]


class Defaults(_Counted):
    params: ClassVar = [["step", "wide step", "generation", "preparation"]]


class Streamed(_Counted):
    params: ClassVar = [["tiled step"]]


class Forms(_Counted):
    params: ClassVar = [["one-pass step", "layered step"]]


class OtherBackEnds(_Counted):
    params: ClassVar = [["segment step", "gather step"]]
