"""The workloads of asv, pytest-benchmark, the gate, the peers' race and the GPU run.

They use the public interface alone, because they run against older commits too.
"""

import itertools
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache

import jax
import numpy as np
import scipy.sparse as sp

import tsallis_sparse as ts
from bench.axes import COMPARED, ETAS, LABELS, TIMED_ETA
from bench.worker import shared

# By path, from the working tree: the commit under test may not have the file.
_timing, _graphs = shared("engine/timing.py"), shared("study/workloads.py")
seconds_a_call: Callable[..., float] = _timing["seconds_a_call"]


def device() -> str:
    """Named by the asv config or the command, so that no run is filed under another device."""
    return os.environ.get("TSALLIS_BENCH_DEVICE", "cpu")


def skip_unless_available(backend: str) -> None:
    """Raises asv's signal to skip. A missing device is an error, and never a skip."""
    tiny = ts.sbm(16)
    prepare(tiny, "segment")
    try:
        prepare(tiny, backend)
    except ValueError as error:
        raise NotImplementedError(str(error)) from error


def noisy_graph(
    nodes: int, eta: float = TIMED_ETA, labels: str = "25%", seed: int = 0, **model: float | None
) -> ts.Dataset:
    return _graphs["noisy_graph"](nodes, eta, seed, train_count=LABELS[labels], **model)


@lru_cache(maxsize=1)
def clustered_graph(nodes: int = 1000, classes: int = 5, words: int = 300) -> ts.Dataset:
    """Unlike a block model: nearest neighbours in a plane, with a few words each for features."""
    random = np.random.default_rng(0)
    labels = np.arange(nodes) % classes
    places = np.exp(2j * np.pi * labels / classes) + random.normal(0, 0.35, (nodes, 2)) @ [1, 1j]
    nearest = abs(places[:, None] - places).argsort(axis=1)[:, 1:4].ravel()
    edges = np.ones(len(nearest)), (np.arange(nodes).repeat(3), nearest)
    rates = np.where(np.arange(words) % classes == labels[:, None], 0.06, 0.03)
    features = (random.random((nodes, words)) < rates).astype(np.float32)
    train, val = np.arange(nodes) < 100, np.arange(nodes) // 200 == 1
    return ts.Dataset(sp.csr_array(edges, (nodes, nodes)), features, labels, train, val)


def steps_a_scan(nodes: int) -> int:
    """Enough to hide the cost of the call."""
    work = 10_000_000 if device() == "gpu" else 1_000_000
    return int(np.clip(4 * work // nodes, 2, 100))


class Steps:
    """A compiled scan of a step, which is how `fit` runs it. Calling it waits for the result."""

    def __init__(self, training: ts.Training, count: int) -> None:
        self.training, self.count = training, count
        scan = _timing["scanned"](training.step, count)
        self.compiled = scan.lower(training.state, training.operands).compile()

    def __call__(self) -> None:
        jax.block_until_ready(self.compiled(self.training.state, self.training.operands))

    @property
    def temporary_bytes(self) -> int:
        return self.compiled.memory_analysis().temp_size_in_bytes


def prepare(
    data: ts.Dataset, backend: str = "auto", method: str = "learned-q", **more: object
) -> ts.Training:
    return ts.prepare(data, method=method, backend=backend, device=device(), **more)


def wide(nodes: int) -> ts.Training:
    return prepare(noisy_graph(nodes, features=64, classes=16), hidden=128)


def bare_step(training: ts.Training) -> Callable[[], object]:
    """One compiled and warmed-up step a call, which waits for the result."""

    def step() -> object:
        return jax.block_until_ready(training.step(training.state, training.operands))

    step()
    return step


@contextmanager
def skipping_before(method: str) -> Iterator[None]:
    """Raises asv's signal to skip, on a commit from before the method."""
    try:
        yield
    except ValueError as refusal:
        if "unknown method" in str(refusal) and method not in COMPARED:
            raise NotImplementedError(str(refusal)) from refusal
        raise


def fit_once(data: ts.Dataset, method: str, seed: int) -> tuple[float, float]:
    """The test error and the final q."""
    with skipping_before(method):
        result = ts.fit(data, method, seed=seed, device=device())
    return 1 - result.test_accuracy, float(result.q_history[-1])


def fit_grid(
    nodes: int, labels: str, methods: list[str], seeds: int
) -> dict[tuple[float, str], list[tuple[float, float]]]:
    """`fit_once` for each η and method, over the seeds, building each graph once."""
    outcomes: dict[tuple[float, str], list[tuple[float, float]]] = {}
    for seed, eta, method in itertools.product(range(seeds), ETAS, methods):
        data = noisy_graph(nodes, eta, labels, seed)
        outcomes.setdefault((eta, method), []).append(fit_once(data, method, seed))
    return outcomes
