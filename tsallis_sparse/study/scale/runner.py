"""One contender, in the process that `turns` starts for it."""

import time
from functools import partial
from operator import itemgetter
from statistics import fmean

import jax
import jax.numpy as jnp
import numpy as np
import optax
import scipy.sparse as sp

from tsallis_sparse._util import memory
from tsallis_sparse._util.arrays import Array
from tsallis_sparse.engine import adaptation
from tsallis_sparse.engine.backends import segment
from tsallis_sparse.engine.backends.interface import Matrix
from tsallis_sparse.engine.devices import find_devices
from tsallis_sparse.engine.loop import SHORT_SCAN
from tsallis_sparse.engine.operator import Operator
from tsallis_sparse.engine.padding import aligned_empty
from tsallis_sparse.engine.timing import looped, seconds_a_call
from tsallis_sparse.fitting import prepare_with
from tsallis_sparse.resolving import resolve
from tsallis_sparse.study import workloads
from tsallis_sparse.study.environment import describe_environment
from tsallis_sparse.study.floor import Work, device_rates, least_work
from tsallis_sparse.study.scale.forms import Form, architecture_of, backend_of, nearest_backend
from tsallis_sparse.study.scale.grid import Point
from tsallis_sparse.study.store import Record
from tsallis_sparse.study.sweep import sweep

_BURST_SECONDS = 0.025
_FEWEST_STEPS = 4  # A call's first step pays for its buffers, as in `fit`.
_LARGE_NODES = 2_000_000  # From here those cost so much that a call takes as many steps as `fit`'s.
_LONG_STEP = 0.1  # Seconds, for each million nodes. So slow a step is timed alone.
_READS = 2**20, 2**22  # By a probe, at least and at most.
_LARGEST_PROBE_BYTES = 2**31  # Far past any cache.
_STREAMED = 2**24  # Entries, whose stream is past any cache too.


def describe(device: str | None) -> Record:
    (found,) = find_devices(device)
    limit = (found.memory_stats() or {}).get("bytes_limit")
    return {"device": found.platform, "device_bytes": limit, **describe_environment(found.platform)}


def rates(device: str) -> Work:
    return device_rates(find_devices(device)[0])


def fits(folder: str, point: Point, settings: Record) -> list[Record]:
    """Whole runs on the fastest back end, saved as a sweep's."""
    task: Record = {"nodes": point.nodes, "eta": point.eta, "hidden": point.hidden}
    return sweep(folder, **task, **point.model, **settings)


class Runner:
    def load(self, name: str, device: str, seed: int) -> None:
        jax.config.update("jax_default_device", find_devices(device)[0])
        jax.config.update("jax_default_matmul_precision", "float32")  # The same work for all.
        try:
            self._backend = backend_of(name, device)
        except ValueError as error:
            if name == "native":  # It was not built.
                raise NotImplementedError(str(error)) from None
            raise
        self._device, self._seed = device, seed
        self._graph: object = None
        self._loops: dict[tuple[Form, str, int], tuple[jax.stages.Compiled, float]] = {}

    def warm_up(self) -> None:
        """So that the first point is not charged for starting the compiler."""
        jax.jit(jnp.exp)(0.0)

    def prepare(self, point: Point, form: Form) -> Record:
        is_new = point.graph != self._graph
        if is_new:
            workloads.forget_graph()
            self._graph, self._loops = point.graph, {}
            jax.clear_caches()
        memory.release()
        memory.reset_peak()
        try:
            data = workloads.noisy_graph(point.nodes, point.eta, self._seed, **point.model)
            if is_new:
                self._peak_of_drawing = memory.peak_host_bytes()
            backend = nearest_backend(self._backend.name)
            given = {"method": point.method, "hidden": point.hidden, "seed": self._seed}
            settings = resolve(given | {"device": self._device, "backend": backend})
            start = time.perf_counter()
            architecture = architecture_of(form, self._backend)
            built = prepare_with(data, settings, self._backend, architecture)
            step, self._state, self._operands = built.step, built.state, built.operands
        except memory.TooLargeError as error:
            raise NotImplementedError(str(error)) from None
        prepared = time.perf_counter()
        memory.release()
        program = form, point.method, point.hidden  # η changes no shape.
        if program not in self._loops:
            loop = looped(step).lower(self._state, self._operands, 1).compile()
            self._loops[program] = loop, time.perf_counter() - prepared
        self._loop, compile_seconds = self._loops[program]
        self._long_step = _LONG_STEP * max(1, point.nodes / 1e6)
        self._fewest_steps = SHORT_SCAN if point.nodes >= _LARGE_NODES else _FEWEST_STEPS
        self._count, usage = 0, self._loop.memory_analysis()
        return {
            "edges": data.adjacency.nnz // 2,
            "setup_seconds": prepared - start,
            "compile_seconds": compile_seconds,
            "step_bytes": usage and usage.argument_size_in_bytes + usage.temp_size_in_bytes,
            "work": least_work(self._state, self._operands) if form is Form.PLANNED else None,
        }

    def first_step(self) -> list[np.ndarray]:
        """The loss, and the gradients as Adam received them. It also warms the step up."""
        start = time.perf_counter()
        state, loss = jax.block_until_ready(self._loop(self._state, self._operands, 1))
        self._seconds = time.perf_counter() - start
        moments = optax.tree_utils.tree_get(state.optimizer, "mu")
        return [np.asarray(leaf) for leaf in jax.tree.leaves((loss, moments))]

    def burst(self) -> float:
        """The seconds that a step takes."""
        if not self._count and self._seconds < _BURST_SECONDS:  # The first call was mostly a call.
            self._seconds = self._time(_FEWEST_STEPS)
        fewest = 1 if self._seconds > self._long_step else self._fewest_steps
        period = 1 if self._operands.held_out is None else adaptation.INTERVAL
        self._count = -(-max(fewest, round(_BURST_SECONDS / self._seconds)) // period) * period
        self._seconds = self._time(self._count)
        return self._seconds

    def _time(self, count: int) -> float:
        return seconds_a_call(lambda: self._loop(self._state, self._operands, count)) / count

    def finish(self) -> int:
        """The process's peak, from drawing the graph to the last step."""
        peak = max(self._peak_of_drawing, memory.peak_host_bytes())
        del self._state, self._operands
        memory.release()
        return peak

    def seconds_a_streamed_entry(self, width: int) -> float:
        """In the back end's format for large matrices, whose cost does not depend on their size."""
        assert self._backend.large_format is not None
        shape, random = (_STREAMED // 3, _STREAMED // 12), np.random.default_rng(0)
        columns = np.sort(random.integers(shape[1], size=(shape[0], 3), dtype=np.int32)).ravel()
        starts = np.arange(0, len(columns) + 1, 3, dtype=np.int32)
        matrix = sp.csr_array((np.ones(len(columns), bool), columns, starts), shape)
        (pair,) = self._backend.large_format.pairs([matrix], itemgetter(0))
        return fmean(_seconds_in_a_scan(each, width) for each in pair) / matrix.nnz

    def seconds_a_read(self, form: Form, rows: int, width: int, exponent: float | None) -> float:
        """Of one row of a [rows, width] array, by the contender's product.

        Rows are drawn at random: with a degree `exponent`, each as often as its degree has it.
        """
        workloads.forget_graph()
        self._graph = None
        room = min(_LARGEST_PROBE_BYTES, memory.available_bytes() / 4)
        rows = max(1, min(rows, int(room / 4 / width)))
        reads = int(np.clip(2 * rows, *_READS)) // 8 * 8
        power = 1 if exponent is None else (exponent - 1) / (exponent - 2)
        places = np.random.default_rng(0).random((reads // 8, 8)) ** power
        columns = np.sort((rows * places).astype(np.int32))
        parts = np.ones(reads, np.float32), columns.ravel(), np.arange(0, reads + 1, 8, dtype="i4")
        scattered = sp.csr_array(parts, (reads // 8, rows))
        sparse_format = (self._backend if form is Form.PLANNED else segment.BACKEND).format
        matrix = sparse_format.build(scattered, None, sparse_format.sizes(scattered))
        return self._seconds_a_product(matrix, width) / reads

    def _seconds_a_product(self, matrix: Matrix, width: int) -> float:
        shape = matrix.shape[1], width
        if self._backend.name == "native":  # Its arrays lie in huge pages, as NumPy's do.
            x: Array = aligned_empty(shape, np.float32)
            np.asarray(x)[:] = 1
        else:
            x = jnp.ones(shape)
        placed = jax.device_put((Operator(matrix, None), x), may_alias=True)
        product = partial(jax.jit(Operator.__matmul__), *placed)
        return float(np.median([seconds_a_call(product) for _ in range(8)][1:]))


def _seconds_in_a_scan(matrix: Matrix, width: int) -> float:
    """Of one product among a scan's, which share their buffers."""

    @jax.jit
    def products(matrix: Matrix, x: jax.Array) -> jax.Array:
        # Each reads the one before, so that none can be left out.
        return jax.lax.fori_loop(0, SHORT_SCAN, lambda _, x: x.at[0].set(matrix.multiply(x)[0]), x)

    scan = partial(products, jax.device_put(matrix), jnp.ones((matrix.shape[1], width)))
    return min(seconds_a_call(scan) for _ in range(3)) / SHORT_SCAN
