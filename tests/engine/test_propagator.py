"""The test matrix, for the product with Â."""

import jax
import jax.numpy as jnp
import jraph
import numpy as np
import pytest
import scipy.sparse as sp
from jax.experimental import sparse

import tsallis_sparse as ts
from tests.graphs import KINDS, assert_close, dense_a_hat, make_graph
from tsallis_sparse.engine.operator import with_weights


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@pytest.mark.parametrize("kind", KINDS)
def test_values_and_gradients_under_jit_and_vmap(backend, kind):
    graph, xs, cotangents = make_graph(kind), normal(3, 150, 5), normal(3, 150, 5)[::-1]

    def value_and_pullback(a_hat, x, cotangent):
        y, pullback = jax.vjp(lambda x: a_hat @ x, x)
        return y, pullback(cotangent)[0]

    batched = jax.jit(jax.vmap(value_and_pullback, (None, 0, 0)))
    ys, gradients = batched(ts.propagator(graph, backend), xs, cotangents)
    assert_close(ys, dense_a_hat(graph) @ xs)
    assert_close(gradients, dense_a_hat(graph).T @ cotangents)


def test_every_width(backend):
    graph = make_graph("weighted") if backend == "native" else sp.csr_array(np.eye(150, k=1))
    xs = [normal(150, width) for width in (1, 2, 3, 4, 7, 8, 9, 16, 17, 33, 48, 64, 65, 132)]
    ys = jax.jit(lambda a_hat, xs: [a_hat @ x for x in xs])(ts.propagator(graph, backend), xs)
    for x, y in zip(xs, ys, strict=True):
        assert_close(y, dense_a_hat(graph) @ x)


def test_a_graph_large_enough_for_threads_and_prefetching(backend):
    graph = ts.sbm(70_000, degree_exponent=2.2).adjacency
    looped, x = graph.astype(np.float64) + sp.eye_array(70_000), normal(70_000, 4)
    scale = looped.sum(axis=1)[:, None] ** -0.5
    product = jax.jit(lambda a_hat: a_hat @ x)(ts.propagator(graph, backend))
    assert_close(product, scale * (looped @ (scale * x)))


def test_without_jit_on_an_integer_vector_and_to_second_order(backend):
    graph = sp.csr_array(np.eye(9, k=1))
    a_hat, dense = ts.propagator(graph, backend), dense_a_hat(graph)
    assert_close(a_hat @ np.arange(9), dense @ np.arange(9))
    hessian = jax.jacrev(jax.grad(lambda x: jnp.sum((a_hat @ x) ** 2)))(normal(9))
    assert_close(hessian, 2 * dense @ dense)


def test_nan_reaches_only_neighbours(backend):
    x = np.ones((9, 2), np.float32)
    x[[0, 8]] = np.nan
    graph = np.eye(9, k=1)
    graph[4, [1, 2]] = 1  # Five entries, which `gather` pads to six.
    y = ts.propagator(sp.csr_array(graph), backend) @ x
    assert np.isnan(y).any(axis=1).tolist() == [True] * 2 + [False] * 5 + [True] * 2


def test_a_graphs_tuple_is_cleaned_like_scipy():
    senders, receivers, weights = np.array([[0, 0, 1, 2, 2], [1, 1, 0, 2, 1], [2, 3, 1, 9, 4]])
    graph = jraph.GraphsTuple(None, weights, receivers, senders, None, np.array([4]), np.array([5]))
    expected = dense_a_hat(sp.coo_array(([3, 4], ([0, 1], [1, 2])), shape=(4, 4)))
    assert_close(ts.propagator(graph) @ np.eye(4), expected)
    with pytest.raises(ValueError, match="node id 4 is out of range"):
        ts.propagator(graph._replace(senders=senders + 2))


@pytest.mark.parametrize(
    "convert",
    [
        lambda dense: dense.astype(jnp.bfloat16),
        lambda dense: sparse.BCOO.fromdense(dense, nse=9),
        lambda dense: sparse.BCOO.fromdense(dense.astype(jnp.float16), n_batch=1),
        lambda dense: sparse.BCOO.fromdense(dense, n_dense=1),
        lambda dense: sparse.BCSR.fromdense(dense, nse=9),
    ],
    ids=["dense", "padded BCOO", "batched BCOO", "BCOO of rows", "padded BCSR"],
)
def test_jax_s_own_arrays_are_read(convert):
    graph = np.diag(np.float32([2, 0, 0.5, 3]), k=1)
    given = convert(jnp.asarray(graph))
    assert_close(ts.propagator(given) @ np.eye(5), dense_a_hat(sp.csr_array(graph)))
    data = ts.Dataset(given, None, np.arange(5) % 2, np.arange(5) < 3)
    np.testing.assert_array_equal(data.adjacency.toarray(), graph + graph.T)


def test_what_is_no_adjacency_is_told_the_kinds_that_are():
    coo = sparse.COO.fromdense(jnp.eye(2))
    for given in ("edges.csv", None, {0: [1]}, [[0, 1], [1]], coo, ts.propagator(np.eye(2))):
        with pytest.raises(ValueError, match=r"SciPy sparse array.*BCOO"):
            ts.propagator(given)
    for given in (jnp.eye(2), sparse.BCOO.fromdense(jnp.eye(2))):
        with pytest.raises(ValueError, match="build the propagator outside jit"):
            jax.jit(ts.propagator)(given)


def test_a_wrong_shape_is_refused(backend):
    with pytest.raises(ValueError, match=r"\(150, 150\) by \(149, 2\)"):
        ts.propagator(make_graph("random"), backend) @ normal(149, 2)


def test_a_hub_does_not_blow_up_the_padding_of_gather():
    nodes = 50_000
    star = sp.coo_array((np.ones(nodes), (np.zeros(nodes, int), np.arange(nodes))), (nodes, nodes))
    groups = ts.propagator(star, "gather").matrix.columns
    assert len(groups) == 2
    assert sum(group.size for group in groups) < 1.5 * 3 * nodes


@pytest.mark.parametrize("dtype", [jnp.float16, jnp.bfloat16])
def test_a_propagator_cast_to_half_precision(backend, dtype):
    graph, x = make_graph("weighted"), np.arange(300, dtype=np.float32).reshape(150, 2)
    a_hat = ts.propagator(graph, backend)
    half = jax.tree.map(lambda a: a.astype(dtype) if a.dtype == np.float32 else a, a_hat)
    assert_close(half @ x, dense_a_hat(graph) @ x, 1e-2)


def test_float64_and_its_gradient(backend):
    graph, x = make_graph("weighted"), np.linspace(0, 1, 300).reshape(150, 2)
    with jax.enable_x64():
        a_hat = ts.propagator(graph, backend)
        value, gradient = jax.value_and_grad(lambda x: jnp.sum((a_hat @ x) ** 2) / 2)(x)
    assert value.dtype == gradient.dtype == np.float64
    assert_close(gradient, dense_a_hat(graph) @ dense_a_hat(graph) @ x)


def test_a_gradient_in_the_entries_is_refused_and_never_zero(backend):
    a_hat = ts.propagator(make_graph("random"), backend)
    with pytest.raises(ValueError, match="none in the entries"):
        jax.grad(lambda weights: jnp.sum(with_weights(a_hat, weights) @ np.ones(150, np.float32)))(
            a_hat.weights
        )
