"""What `scale` asks of its workers, beside their steps."""

import os
import sys
from contextlib import suppress
from operator import itemgetter
from pathlib import Path
from statistics import fmean
from typing import Any

import jax
import numpy as np
import psutil
import scipy.sparse as sp

from tsallis_sparse._util import memory
from tsallis_sparse.engine.backends import segment
from tsallis_sparse.engine.backends.interface import Matrix
from tsallis_sparse.engine.devices import find_devices
from tsallis_sparse.engine.operator import Operator
from tsallis_sparse.engine.padding import aligned_empty
from tsallis_sparse.measure import allocator
from tsallis_sparse.measure.floor import Work, device_rates, least_work
from tsallis_sparse.measure.rivals import Savings, backend_of
from tsallis_sparse.measure.runner import Runner
from tsallis_sparse.measure.steps import Looped
from tsallis_sparse.measure.timing import seconds_a_call
from tsallis_sparse.measure.workloads import Workload, forget_graph
from tsallis_sparse.study.environment import describe_environment
from tsallis_sparse.study.store import Record

_READS = 2**20, 2**22  # By a probe, at least and at most.
_LARGEST_PROBE_BYTES = 2**31  # Far past any cache.
_STREAMED = 2**24  # Entries, whose stream is past any cache too.


def describe(device: str | None) -> Record:
    (found,) = find_devices(device)
    limit = (found.memory_stats() or {}).get("bytes_limit")
    return {"device": found.platform, "device_bytes": limit, **describe_environment(found.platform)}


def rates(device: str) -> Work:
    return device_rates(find_devices(device)[0])


class Probe(Runner):
    def load(self, name: str, device: str) -> None:
        super().load(name, device)
        self._usual_files = _files_in_use()

    def prepare(self, workload: Workload, savings: str | None = None) -> dict[str, Any]:
        found = super().prepare(workload, savings)
        if isinstance(self.steps, Looped) and found["savings"] == Savings.ALL:
            found["work"] = least_work(*self.steps.training[:2], workload.dropout or 0)
        if ":" in self.name:  # All that a user's contender has loaded, beside its own file.
            home = Path(self.name.rpartition(":")[0]).parent
            found["files"] = [os.path.relpath(f, home) for f in _files_in_use() - self._usual_files]
        return found

    def seconds_a_streamed_entry(self, width: int) -> float:
        """In the back end's format for large matrices, whose cost does not depend on their size."""
        large_format = backend_of(self.name, self.device).large_format
        assert large_format is not None
        shape, random = (_STREAMED // 3, _STREAMED // 12), np.random.default_rng(0)
        columns = np.sort(random.integers(shape[1], size=(shape[0], 3), dtype=np.int32)).ravel()
        starts = np.arange(0, len(columns) + 1, 3, dtype=np.int32)
        matrix = sp.csr_array((np.ones(len(columns), bool), columns, starts), shape)
        (pair,) = large_format.pairs([matrix], itemgetter(0))
        return fmean(self._seconds_a_product(each, width) for each in pair) / matrix.nnz

    def seconds_a_read(self, savings: str, rows: int, width: int, exponent: float | None) -> float:
        """Of one row of a [rows, width] array, by the contender's product.

        Rows are drawn at random: with a degree `exponent`, each as often as its degree has it.
        """
        forget_graph()
        room = min(_LARGEST_PROBE_BYTES, memory.available_bytes() / 4)
        rows = max(1, min(rows, int(room / 4 / width)))
        reads = int(np.clip(2 * rows, *_READS)) // 8 * 8
        power = 1 if exponent is None else (exponent - 1) / (exponent - 2)
        places = np.random.default_rng(0).random((reads // 8, 8)) ** power
        columns = np.sort((rows * places).astype(np.int32))
        parts = np.ones(reads, np.float32), columns.ravel(), np.arange(0, reads + 1, 8, dtype="i4")
        scattered = sp.csr_array(parts, (reads // 8, rows))
        backend = backend_of(self.name, self.device) if savings == Savings.ALL else segment.BACKEND
        matrix = backend.format.build(scattered, None, backend.format.sizes(scattered))
        return self._seconds_a_product(matrix, width) / reads

    def _seconds_a_product(self, matrix: Matrix, width: int) -> float:
        x = aligned_empty((matrix.shape[1], width), np.float32)
        x[:] = 1
        placed = jax.device_put((Operator(matrix, None), x), may_alias=True)
        product = jax.jit(Operator.__matmul__)
        allocator.keep_freed_memory()
        return seconds_a_call(lambda: product(*placed).block_until_ready())


def _files_in_use() -> set[str]:
    """Modules, and where the system tells, compiled libraries."""
    files = {vars(module).get("__file__") for module in list(sys.modules.values()) if module}
    with suppress(AttributeError):
        files |= {each.path for each in psutil.Process().memory_maps()}
    return {file for file in files if file and Path(file).is_file()}
