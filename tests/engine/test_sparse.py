"""`ts.sparse` on every back end, against dense arrays in float64."""

import pickle

import jax
import jax.numpy as jnp
import jraph
import numpy as np
import pytest
import scipy.sparse as sp
from jax.experimental.sparse import BCOO
from jax.sharding import AxisType
from jax.sharding import PartitionSpec as P

import tsallis_sparse as ts
from tests.graphs import assert_close, dense_a_hat


def draw(seed, shape=None, count=60):
    """Entries in no order, with empty rows and columns, a hub each way, repeats and a zero."""
    random = np.random.default_rng(seed)
    shape = shape or tuple(random.integers(3, 30, 2))
    ends = np.stack([random.integers(1, size, count) for size in shape])
    ends[0, : count // 4], ends[1, -count // 4 :] = 1, 2
    ends[:, 1:2] = ends[:, :1]
    values = random.standard_normal(count, np.float32) * (np.arange(count) != 5)
    return sp.coo_array((values, tuple(random.permutation(ends, axis=1))), shape)


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def dense(a, values):
    return sp.coo_array((np.float64(values), a.coords), a.shape).toarray()


@jax.jit
def every_way(m, v, x, y):
    product, pullback = jax.vjp(lambda v, x: m.with_values(v) @ x, v, x)
    tangent = jax.jvp(lambda v, x: m.T.with_values(v).T @ x, (v, x), (m.values, x**2))[1]
    return m @ x, m.T @ y, jax.vjp(lambda x: m @ x, x)[1](y)[0], product, *pullback(y), tangent


@pytest.mark.parametrize(("width", "count"), [(1, 60), (7, 60), (8, 1), (37, 300), (3, 0)])
def test_products_and_both_derivatives(backend, width, count):
    a = draw(width, count=count)
    m, v, x, y = ts.sparse(a, backend), normal(count), *(normal(n, width) for n in a.shape[::-1])
    assert m.shape == a.shape == m.T.shape[::-1]
    np.testing.assert_array_equal([m.rows, m.columns, m.values], [*a.coords, a.data])
    given, other = dense(a, a.data), dense(a, v)
    expected = given @ x, given.T @ y, given.T @ y, other @ x, (np.float64(y) @ x.T)[a.coords]
    expected += other.T @ y, given @ x + other @ x**2
    for ours, theirs in zip(every_way(m, v, x, y), expected, strict=True):
        assert_close(ours, theirs)


@pytest.mark.parametrize("count", [200, 200_000])  # The second is shared among threads.
def test_the_kernel_for_the_values_gradient_at_every_width(native, count):
    a, widths = draw(0, count=count), [*range(1, 19), 31, 64, 133] if count == 200 else [9]
    pairs = [[normal(n, width) for n in a.shape] for width in widths]
    gradient = jax.grad(lambda v, m, y, x: jnp.vdot(y, m.with_values(v) @ x))
    found = jax.jit(lambda m, pairs: [gradient(m.values, m, *pair) for pair in pairs])
    for ours, (y, x) in zip(found(ts.sparse(a, "native"), pairs), pairs, strict=True):
        assert_close(ours, (np.float64(y) @ x.T)[a.coords])


A = draw(0, (6, 4), 12)
VS, XS = normal(2, 12), normal(2, 4, 2)


def energy(times, v, x):
    return jnp.sum(jnp.tanh(times(v, x)) ** 2)


def gradients(times):
    return jax.grad(lambda v, x: energy(times, v, x), (0, 1))


def averaged(times):
    mesh = jax.make_mesh((2,), ("i",), (AxisType.Auto,), devices=jax.devices("cpu")[:2])
    mean = jax.shard_map(
        lambda v, x: jax.lax.pmean(energy(times, v, x[0]), "i"),
        mesh=mesh,
        in_specs=(P(), P("i")),
        out_specs=P(),
    )
    return jax.grad(mean, (0, 1))(VS[0], XS)


TRANSFORMATIONS = {
    "vmap": lambda f: [
        jax.vmap(gradients(f), (1, None))(VS.T, XS[0]),
        jax.grad(lambda v: jnp.sum(jax.vmap(f, (None, 0))(v, XS) ** 2))(VS[0]),
    ],
    "forward over reverse": lambda f: jax.jacfwd(gradients(f), (0, 1))(VS[0], XS[0]),
    "reverse over reverse": lambda f: jax.jacrev(gradients(f), (0, 1))(VS[0], XS[0, :, 0]),
    "scan": lambda f: jax.grad(
        lambda v: jax.lax.scan(lambda x, _: (f(v, x)[:4], None), XS[0], length=3)[0].sum()
    )(VS[0]),
    "shard_map": averaged,
}


@pytest.mark.parametrize("name", TRANSFORMATIONS)
def test_transformations_in_the_values(backend, name):
    def dense_times(v, x):
        return jnp.dot(jnp.zeros(A.shape).at[A.coords].add(v), x, precision="highest")

    run = TRANSFORMATIONS[name]
    ours = jax.jit(lambda m: run(lambda v, x: m.with_values(v) @ x))(ts.sparse(A, backend))
    theirs = jax.jit(lambda: run(dense_times))()
    jax.tree.map(lambda a, b: assert_close(a, np.asarray(b), 1e-4), ours, theirs)


def test_an_explicit_mesh_an_export_a_pickle_and_float64(backend):
    m, x = pickle.loads(pickle.dumps(ts.sparse(A, backend))), XS[0]
    gradient = jax.jit(jax.grad(lambda v, x, m: jnp.sum((m.with_values(v) @ x) ** 2) / 2))
    expected = (dense(A, VS[0]) @ x @ x.T)[A.coords]
    exported = jax.export.export(gradient)(VS[0], x, m)
    assert "@tsallis_sparse" not in exported.mlir_module()
    assert_close(exported.call(VS[0], x, m), expected)
    with jax.enable_x64():
        assert_close(gradient(np.float64(VS[0]), x, m), expected, 1e-12)
        assert_close(ts.sparse(np.array([[0.1]]), backend) @ np.ones(1), [0.1], 1e-15)
    mesh = jax.make_mesh((2,), ("i",), (AxisType.Explicit,), devices=jax.devices("cpu")[:2])
    with jax.set_mesh(mesh):
        assert_close(gradient(VS[0], jax.device_put(x, P("i")), m), expected)


def test_a_value_reaches_only_its_own_row(backend):
    a = sp.csr_array(np.tri(6))  # Five entries in a row, which `gather` pads to six.
    y = ts.sparse(a, backend).with_values(np.r_[np.nan, np.ones(19), np.inf]) @ np.ones(6)
    np.testing.assert_array_equal(y, [np.nan, 2, 3, 4, 5, np.inf])


def test_every_form_is_read_as_given():
    a = np.array([[0, -2, 0], [1, 0, 3]])
    for given in (a, a.tolist(), sp.csc_matrix(a), BCOO.fromdense(jnp.asarray(a), nse=5)):
        assert_close(ts.sparse(given) @ np.eye(3), a)
    senders, receivers, weights = np.array([[0, 0, 2], [1, 1, 2], [2, 3, -1]])
    graph = jraph.GraphsTuple(None, weights, receivers, senders, None, np.array([3]), np.array([3]))
    assert_close(ts.sparse(graph) @ np.eye(3), [[0, 0, 0], [5, 0, 0], [0, 0, -1]])


def test_mistakes_are_named():
    m = ts.sparse(A)
    for mistake, message in [
        (lambda: m @ np.ones(6), r"\(6, 4\) by \(6,\)"),
        (lambda: m.with_values(VS.T), r"each entry, \(12,\), not \(12, 2\)"),
        (lambda: m.attend(np.ones((6, 2)), np.ones((4, 2)), np.ones((4, 3))), "multiple of heads"),
        (lambda: m.attend(np.ones(6), np.ones(4), np.ones((4, 3))), r"\[6, heads\]"),
        (lambda: ts.sparse(np.ones(3)), "must be a matrix"),
        (lambda: jax.jit(ts.sparse)(np.eye(2)), "with_values"),
        (lambda: jax.grad(lambda m: (m @ XS[0]).sum(), allow_int=True)(m), "with_values"),
    ]:
        with pytest.raises(ValueError, match=message):
            mistake()


def batch(seed):
    random = np.random.default_rng(seed)
    nodes, edges = random.integers(4, 12), random.integers(1, 30)
    ends = random.integers(nodes, size=(2, edges))
    graph = jraph.GraphsTuple(np.ones((nodes, 1)), None, *ends, None, nodes[None], edges[None])
    return jraph.pad_with_graphs(graph, 12, 30), sp.coo_array((np.ones(edges), ends), (12, 12))


def test_batches_that_are_padded_alike_compile_once(backend):
    traces, x, weights = [], normal(12, 2), [(np.eye(2, dtype=np.float32), None)]

    @jax.jit
    def products(m, a_hat, graph):
        traces.append(m)
        return m @ x, m.T.with_values(m.values).T @ x, a_hat @ x, ts.gcn.logits(weights, graph, x)

    for graph, a in map(batch, range(8)):
        found = products(
            ts.sparse(graph, backend), ts.propagator(graph, backend), ts.gcn.graph(graph)
        )
        a_hat, nodes = dense_a_hat(sp.csr_array(a.toarray() > 0)), graph.n_node[0]
        for ours, matrix in zip(found, [a, a, a_hat, a_hat], strict=True):
            assert_close(ours[:nodes], (matrix @ x)[:nodes])
    assert len(traces) == 1


def dense_attention(counts, a, b, x, slope):
    scores = jax.nn.leaky_relu(a[:, None] + b[None], slope) + jnp.log(counts)[..., None]
    shares = jax.nn.softmax(scores, axis=1, where=counts[..., None] > 0)
    heads = x.reshape(len(x), a.shape[1], -1)
    return jnp.einsum("ijh,jhw->ihw", shares, heads).reshape(len(a), -1)


def assert_attends(backend, a, heads, width, slope=0.2, size=1):
    def both_ways(attend, matrix, operands, cotangent):
        y, pullback = jax.vjp(lambda *operands: attend(matrix, *operands, slope), *operands)
        return y, *pullback(cotangent)

    rows, columns = a.shape
    operands = size * normal(rows, heads), size * normal(columns, heads)[::-1]
    arrays = (*operands, normal(columns, heads * width)), normal(rows, heads * width)[::-1]
    run = jax.jit(both_ways, static_argnums=0)
    found = run(ts.Sparse.attend, ts.sparse(a, backend), *arrays)
    with jax.enable_x64():
        wide = jax.tree.map(np.float64, arrays)
        expected = jax.device_get(run(dense_attention, dense(a, np.ones(a.nnz)), *wide))
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=3e-5 * max(size, abs(theirs).max()))


def test_attention(backend):
    assert_attends(backend, draw(1), heads=2, width=3)
    assert_attends(backend, draw(1), heads=2, width=3, size=100)
    assert_attends(backend, draw(1, count=0), heads=2, width=3)


@pytest.mark.parametrize(
    ("heads", "width", "slope", "count"),
    [(1, 31, 0.2, 60), (4, 8, 0.2, 60_000), (8, 35, 0, 60), (3, 1, -1.5, 60)],
)
def test_the_attention_kernel(native, heads, width, slope, count):
    assert_attends(
        "native", draw(0, (300, 200) if count > 60 else None, count), heads, width, slope
    )


def test_attention_under_vmap(backend):
    m, a, b = ts.sparse(A, backend), normal(6, 1), normal(4, 1)
    gradient = jax.grad(lambda x: jnp.sum(m.attend(a, b, x) ** 2))
    assert_close(jax.jit(jax.vmap(gradient))(XS), np.stack(list(map(jax.jit(gradient), XS))))


@pytest.mark.parametrize("shape", [(1, 1, 1), (70, 5, 19)])
def test_the_dense_product_and_its_gradients(backend, shape):
    random, m = np.random.default_rng(0), ts.sparse(A, backend)
    (nodes, inputs, outputs) = shape
    x, w, g = (
        random.normal(size=s) for s in ((nodes, inputs), (inputs, outputs), (nodes, outputs))
    )
    product, backward = jax.vjp(m.linear, np.float32(x), np.float32(w))
    for ours, theirs in zip(
        (product, *backward(np.float32(g))), (x @ w, g @ w.T, x.T @ g), strict=True
    ):
        assert_close(ours, theirs)
    with pytest.raises(ValueError, match="linear takes"):
        m.linear(x, w[0])
