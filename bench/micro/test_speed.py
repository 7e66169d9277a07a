"""pytest-benchmark: the quick loop for one kernel or one step. See `make baseline`."""

import jax
import numpy as np
import pytest

import tsallis_sparse as ts
from bench import axes, workloads

NODES = 100_000


@pytest.fixture(autouse=True)
def device(benchmark):
    workloads.skip_unless_available("segment")
    benchmark.extra_info["device"] = workloads.device()
    with jax.default_device(jax.devices(workloads.device())[0]):
        yield


@pytest.fixture(params=axes.BACKENDS)
def backend(request):
    try:
        workloads.skip_unless_available(request.param)
    except NotImplementedError as reason:
        pytest.skip(str(reason))
    return request.param


def timed(benchmark, function, *arguments):
    jitted, arguments = jax.jit(function), jax.device_put(arguments)
    jax.block_until_ready(jitted(*arguments))
    return benchmark(lambda: jax.block_until_ready(jitted(*arguments)))


@pytest.mark.parametrize("nodes", [600, NODES])
def test_step(benchmark, nodes, backend):
    training = workloads.prepare(workloads.noisy_graph(nodes), backend)
    assert np.isfinite(benchmark(workloads.bare_step(training))[1].loss)


@pytest.mark.parametrize("width", [4, 32])
def test_product(benchmark, width, backend):
    a_hat = ts.propagator(workloads.noisy_graph(NODES).adjacency, backend)
    x = np.random.default_rng(0).standard_normal((NODES, width), np.float32)
    assert np.isfinite(timed(benchmark, lambda a_hat, x: a_hat @ x, a_hat, x)).all()


def test_loss(benchmark):
    data = workloads.noisy_graph(NODES)
    loss = jax.value_and_grad(ts.masked_tsallis_loss, argnums=(0, 3))
    assert timed(benchmark, loss, data.features, data.labels, data.train_mask, 0.5)[0] > 0
