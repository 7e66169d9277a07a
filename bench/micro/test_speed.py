"""pytest-benchmark: the quick loop for one kernel or one step. See `make baseline`."""

import jax
import numpy as np
import pytest

import tsallis_sparse as ts
from bench import suite
from tsallis_sparse.measure.workloads import BACKENDS, WORKLOADS

BASE = WORKLOADS["sbm-100k"]
QUICK = [name for name, each in WORKLOADS.items() if 0 < each.nodes <= BASE.nodes]


@pytest.fixture(autouse=True)
def device(benchmark):
    benchmark.extra_info["device"] = suite.device()
    with jax.default_device(jax.devices(suite.device())[0]):
        yield


@pytest.fixture(params=BACKENDS)
def backend(request):
    try:
        suite.skip_unless_available(request.param)
    except NotImplementedError as reason:
        pytest.skip(str(reason))
    return request.param


def timed(benchmark, function, *arguments):
    jitted, arguments = jax.jit(function), jax.device_put(arguments)
    jax.block_until_ready(jitted(*arguments))
    return benchmark(lambda: jax.block_until_ready(jitted(*arguments)))


@pytest.mark.benchmark(timer=suite.CLOCK.read)
@pytest.mark.parametrize("workload", QUICK)
def test_step(benchmark, workload, backend):
    suite.CLOCK.enter(backend, WORKLOADS[workload])
    assert benchmark.pedantic(suite.CLOCK.sample, rounds=9) > 0


@pytest.mark.parametrize("width", [4, 32])
def test_product(benchmark, width, backend):
    a_hat = ts.propagator(BASE.data().adjacency, backend)
    x = np.random.default_rng(0).standard_normal((BASE.nodes, width), np.float32)
    assert np.isfinite(timed(benchmark, lambda a_hat, x: a_hat @ x, a_hat, x)).all()


def test_loss(benchmark):
    data = BASE.data()
    loss = jax.value_and_grad(ts.masked_tsallis_loss, argnums=(0, 3))
    assert timed(benchmark, loss, data.features, data.labels, data.train_mask, 0.5)[0] > 0
