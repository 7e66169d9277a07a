"""Every back end against a dense array, through JAX's transformations, meshes and processes."""

import pickle
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse as sp
from jax import lax
from jax.experimental.ode import odeint
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import tsallis_sparse as ts
from tests.graphs import assert_close, dense_a_hat
from tsallis_sparse.engine.backends import choose_backend
from tsallis_sparse.engine.operator import Operator, with_weights

RANDOM = np.random.default_rng(0)
GRAPHS = [sp.csr_array(np.diag(RANDOM.uniform(0.5, 3, 7), k=1)) for _ in range(2)]
X, W = RANDOM.standard_normal((8, 4), np.float32), RANDOM.standard_normal((4, 4), np.float32)
XS = RANDOM.standard_normal((2, 8, 4), np.float32)
TIMES = np.array([0, 0.5], np.float32)


def layer(a, x):
    return jnp.tanh(a @ x)


def energy(a, x):
    return jnp.sum(layer(a, x) * X)


gradient = jax.grad(energy, 1)


def with_gradient(function, x=X):
    y, pullback = jax.vjp(function, x)
    return y, pullback(jnp.cos(y))


def scan(a, x):
    return lax.scan(lambda h, _: (layer(a, h), None), x, length=3)[0]


def while_loop(a, x):
    return lax.while_loop(lambda s: s[0] < 3, lambda s: (s[0] + 1, s[1], layer(*s[1:])), (0, a, x))[
        2
    ]


def solve(a, x):
    return jax.scipy.sparse.linalg.cg(lambda h: h - 0.5 * (a @ h), x, tol=1e-7)[0]


def root(a, x):
    def iterate(f, h):
        return lax.fori_loop(0, 30, lambda _, h: h - f(h), h)

    return lax.custom_root(
        lambda h: h - 0.5 * layer(lax.stop_gradient(a), h) - x,
        x,
        iterate,
        lambda f, y: jnp.linalg.solve(jax.jacfwd(f)(y), y),
    )


def flow(a, x):
    return odeint(lambda h, t: a @ h - h, x, TIMES, rtol=1e-6, atol=1e-6)[-1]


def mesh_of(*types):
    return jax.make_mesh((2, 2), ("i", "j"), types, devices=jax.devices("cpu")[:4])


def averaged(a, views, check_vma, types=(AxisType.Auto, AxisType.Auto), **options):
    """Data parallelism: the loss and the gradient of weights that the devices share."""

    def loss(w, a, x):
        logits = scan(a, (a @ x[0]) @ w) + a @ (X @ w)
        return lax.pmean(ts.masked_tsallis_loss(logits, np.arange(8) % 4, X[:, 0] > 0, 0.5), "i")

    specs = {"in_specs": (P(), P(), P("i")), "out_specs": P()}
    mapped = jax.shard_map(loss, mesh=mesh_of(*types), check_vma=check_vma, **specs, **options)
    return jax.value_and_grad(mapped)(W, a, views)


def by_columns(a, x):
    specs = {"in_specs": P(None, "j"), "out_specs": P(None, "j")}
    return jax.shard_map(lambda x: a @ x, mesh=mesh_of(AxisType.Auto, AxisType.Auto), **specs)(x)


def a_graph_a_device(stacked, x):
    def own(stacked, x):
        return layer(jax.tree.map(lambda leaf: leaf[0], stacked), x)[None]

    mesh = mesh_of(AxisType.Auto, AxisType.Auto)
    return jax.shard_map(own, mesh=mesh, in_specs=(P("i"), P()), out_specs=P("i"))(stacked, x)


ON_ONE_GRAPH = {
    "jvp": lambda a: jax.jvp(lambda x: layer(a, x), (X,), (XS[0],)),
    "jacfwd": lambda a: jax.jacfwd(layer, 1)(a, X[:, 0]),
    "linearize": lambda a: jax.linearize(lambda x: layer(a, x), X)[1](XS[0]),
    "hessian": lambda a: jax.hessian(energy, 1)(a, X),
    "grad of jvp": lambda a: with_gradient(lambda x: jax.jvp(lambda x: a @ x, (x,), (x**2,))[1]),
    "linear_transpose": lambda a: jax.linear_transpose(lambda x: a @ x, X)(XS[0]),
    "vmap on any axis": lambda a: [
        with_gradient(jax.vmap(lambda x: a @ x, axis, -1), np.moveaxis(XS, 0, axis))
        for axis in range(3)
    ],
    "nested vmap": lambda a: with_gradient(jax.vmap(jax.vmap(lambda x: a @ x, 1)), XS),
    "vmap over something else": lambda a: jax.vmap(lambda scale: scale * (a @ X))(W[0]),
    "scan": lambda a: with_gradient(lambda x: scan(a, x)),
    "while": lambda a: jax.jvp(lambda x: while_loop(a, x), (X,), (XS[0],)),
    "cond": lambda a: with_gradient(
        jax.vmap(lambda x: lax.cond(x[0, 0] > XS[:, 0, 0].mean(), layer, lambda a, x: x, a, x)), XS
    ),
    "checkpoint": lambda a: with_gradient(lambda x: jax.checkpoint(scan)(a, x)),
    "cg": lambda a: with_gradient(lambda x: solve(a, x)),
    "custom_root": lambda a: with_gradient(lambda x: root(a, x), X[:, 0]),
    "complex": lambda a: with_gradient(lambda x: a @ x, X + 1j * XS[0])[1][0].imag,
    "shard_map": lambda a: averaged(a, XS, check_vma=True),
    "unchecked shard_map": lambda a: averaged(a, XS, check_vma=False),
    "shard_map over one axis": lambda a: averaged(a, XS, check_vma=True, axis_names={"i"}),
    "vmap of shard_map": lambda a: with_gradient(jax.vmap(lambda x: by_columns(a, x)), XS),
}
ON_STACKED_GRAPHS = {
    "vmap": lambda a: with_gradient(lambda x: jax.vmap(layer, (0, None))(a, x)),
    "vmap with x": lambda a: with_gradient(lambda x: jax.vmap(layer)(a, x), XS),
    "nested vmap": lambda a: jax.vmap(jax.vmap(gradient, (0, None)), (None, 0))(a, XS),
    "vmap on the last axis": lambda a: jax.vmap(gradient, (-1, None))(
        jax.tree.map(lambda leaf: jnp.moveaxis(leaf, 0, -1), a), X
    ),
    "scan": lambda a: with_gradient(lambda x: lax.scan(lambda h, a: (a @ h, None), x, a)[0]),
    "shard_map": lambda a: with_gradient(lambda x: a_graph_a_device(a, x)),
}


def assert_like_dense(function, backend, stacked=False):
    dense = [jnp.asarray(dense_a_hat(graph), jnp.float32) for graph in GRAPHS]
    sparse = [ts.propagator(graph, backend) for graph in GRAPHS]
    ours, theirs = (
        function(jax.tree.map(lambda *leaves: jnp.stack(leaves), *both) if stacked else both[0])
        for both in (sparse, dense)
    )
    jax.tree.map(lambda a, b: assert_close(a, np.asarray(b), 1e-4), ours, theirs)


@pytest.fixture(autouse=True)
def exact_dense_products():
    with jax.default_matmul_precision("float32"):
        yield


# Jitted once, so that the back ends share the dense array's compilation.
@pytest.mark.parametrize("function", map(jax.jit, ON_ONE_GRAPH.values()), ids=list(ON_ONE_GRAPH))
def test_as_an_argument_of_jit(backend, function):
    assert_like_dense(function, backend)


@pytest.mark.parametrize(
    "function", map(jax.jit, ON_STACKED_GRAPHS.values()), ids=list(ON_STACKED_GRAPHS)
)
def test_stacked_propagators(backend, function):
    assert_like_dense(function, backend, stacked=True)


def test_without_jit(backend):
    assert_like_dense(ON_ONE_GRAPH["jacfwd"], backend)
    assert_like_dense(lambda a: with_gradient(lambda x: by_columns(a, x)), backend)
    with jax.disable_jit():
        assert_like_dense(lambda a: gradient(a, X), backend)


def test_pmap(backend):
    assert_like_dense(lambda a: jax.pmap(gradient, in_axes=(None, 0))(a, XS), backend)


@pytest.mark.parametrize("spec", [P("i"), P(None, "j"), P("i", "j")], ids=str)
@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit], ids=str)
def test_sharded_rows_and_columns(backend, kind, spec):
    a_hat, dense, mesh = (
        ts.propagator(GRAPHS[0], backend),
        dense_a_hat(GRAPHS[0]),
        mesh_of(kind, kind),
    )
    x = jax.device_put(X, NamedSharding(mesh, spec))
    assert_close(a_hat @ x, dense @ X)
    with jax.set_mesh(mesh):
        slope = jax.jit(jax.grad(lambda x, a: jnp.sum((a @ x) ** 2) / 2))(x, a_hat)
    assert_close(slope, dense @ dense @ X)


def test_vmap_and_shard_map_on_an_explicit_mesh(backend):
    types = AxisType.Explicit, AxisType.Explicit
    a_hat, dense = ts.propagator(GRAPHS[0], backend), dense_a_hat(GRAPHS[0])
    with jax.set_mesh(mesh_of(*types)):
        views = jax.device_put(XS, P("i", None, "j"))
        assert_close(jax.jit(jax.vmap(layer, (None, 0)))(a_hat, views), np.tanh(dense @ XS))
        partly = jax.shard_map(
            lambda x: (a_hat @ x[0])[None], in_specs=P("i"), out_specs=P("i"), axis_names={"i"}
        )
        slope = jax.jit(jax.grad(lambda x: jnp.sum(partly(x) ** 2) / 2))(views)
    assert_close(slope, dense @ dense @ XS)


def test_a_matrix_that_is_not_square_uses_its_transpose(backend):
    matrix = sp.random_array((5, 8), density=0.4, format="csr", dtype=np.float32, random_state=0)
    layout = choose_backend(backend, jax.default_backend()).format
    operator = Operator(
        *(layout.build(m, m.data, layout.sizes(m)) for m in (matrix, matrix.T.tocsr()))
    )
    hessian = jax.jit(jax.hessian(lambda x, a: jnp.sum((a @ x) ** 2) / 2))(X[:, 0], operator)
    assert_close(hessian, (matrix.T @ matrix).toarray())


def test_odeint_takes_a_closure_and_says_so(backend):
    a_hat = ts.propagator(GRAPHS[0], backend)
    slope = jax.jit(jax.grad(lambda x: jnp.sum(flow(a_hat, x) * XS[0])))(X)
    assert_close(slope, sp.linalg.expm((dense_a_hat(GRAPHS[0]) - np.eye(8)) / 2) @ XS[0], 1e-4)
    with pytest.raises(ValueError, match="Under odeint, keep a_hat in a closure"):
        jax.jit(jax.grad(lambda x, a: flow(a, x).sum()))(X, a_hat)


@pytest.mark.parametrize("differentiate", [jax.jacfwd, jax.jacrev])
def test_no_mode_gives_a_gradient_in_the_entries(backend, differentiate):
    a_hat = ts.propagator(GRAPHS[0], backend)
    with pytest.raises(ValueError, match="stop_gradient"):
        differentiate(lambda weights: scan(with_weights(a_hat, weights), X))(a_hat.weights)


def test_an_exported_program_calls_no_kernel_of_ours(backend):
    a_hat, dense = ts.propagator(GRAPHS[0], backend), dense_a_hat(GRAPHS[0])
    any_width = jax.ShapeDtypeStruct(jax.export.symbolic_shape("8, width"), np.float32)
    exported = jax.export.export(jax.jit(lambda a, x: a @ x))(a_hat, any_width)
    assert "@tsallis_sparse" not in exported.mlir_module()
    assert_close(exported.call(a_hat, X), dense @ X)


IN_A_NEW_PROCESS = """
import pickle, sys
import jax
jax.config.update("jax_compilation_cache_dir", sys.argv[1])
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
a_hat, x = pickle.load(sys.stdin.buffer)
slope = jax.jit(jax.grad(lambda x, a: ((a @ x) ** 2).sum() / 2))(x, a_hat)
pickle.dump(slope.tolist(), sys.stdout.buffer)
"""


def test_a_pickled_propagator_in_a_new_process_with_a_cold_and_a_warm_cache(backend, tmp_path):
    dense, given = dense_a_hat(GRAPHS[0]), pickle.dumps((ts.propagator(GRAPHS[0], backend), X))
    for _ in range(2 if backend == "native" else 1):
        command = [sys.executable, "-c", IN_A_NEW_PROCESS, tmp_path]
        assert_close(pickle.loads(subprocess.check_output(command, input=given)), dense @ dense @ X)
        assert any(tmp_path.iterdir())
