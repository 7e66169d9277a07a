"""The product for graphs beyond the caches, on small graphs and pretended caches."""

import pickle
from operator import itemgetter

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse as sp

import tsallis_sparse as ts
from tests.engine.test_step import assert_matches_the_reference, make_data
from tests.graphs import KINDS, assert_close, dense_a_hat, make_graph
from tsallis_sparse._util import caches, memory
from tsallis_sparse.engine.backends.native.csr import CsrMatrix
from tsallis_sparse.engine.backends.native.tiled import TiledMatrix

VARIABLE = "TSALLIS_SPARSE_CACHE_BYTES"


@pytest.fixture(autouse=True)
def kernels_on_the_cpu(native):
    if jax.default_backend() != "cpu":
        pytest.skip("only a CPU has this form")


def random_matrix(seed):
    """With hubs, empty rows, a full band, and any shape."""
    random = np.random.default_rng(seed)
    height, width = random.integers(1, 3000, 2)
    rows, columns = (np.int32(size * random.random(4000) ** 3) for size in (height, width))
    band = np.arange(min(height, width), dtype=np.int32)
    ends = np.r_[rows, band], np.r_[columns, band]
    matrix = sp.csr_array((random.standard_normal(len(ends[0]), np.float32), ends), (height, width))
    return matrix if seed % 2 else matrix.astype(bool)


def gathered(matrix, x):
    weights = None if matrix.dtype == bool else matrix.data
    return CsrMatrix.build(matrix, weights, [matrix.nnz]).multiply(x)


@pytest.mark.parametrize("seed", range(16))
def test_the_kernel_gives_the_gathered_product_s_bits_both_ways(monkeypatch, seed):
    block, width = [1, 40, 700, 2**15][seed // 4], 1 + seed * 3 % 8
    monkeypatch.setenv(VARIABLE, str(256 * block))
    matrix = random_matrix(seed)[: 60 * block, : 60 * block]
    (pair,) = TiledMatrix.pairs([matrix], lambda sizes: [sizes[0][0], *np.add(sizes[0][1:], 7)])
    for tiled, plain in zip(pair, (matrix, matrix.T.tocsr()), strict=True):
        x = np.random.default_rng(seed).standard_normal((plain.shape[1], width), np.float32)
        assert np.array_equal(tiled.multiply(x), gathered(plain, x))
        assert_close(tiled.multiply(x), plain.astype(np.float64) @ x)
        assert_close(tiled.multiply(jnp.asarray(x), portable=True), plain.astype(np.float64) @ x)


def test_no_block_outgrows_16_bits_and_hubs_get_short_ones(monkeypatch):
    monkeypatch.setenv(VARIABLE, str(2**30))
    graph = ts.sbm(300_000, degree=3, degree_exponent=2.5).adjacency
    order = np.argsort(-np.diff(graph.indptr))
    matrix = graph[order].astype(bool)
    ((tiled, _),) = TiledMatrix.pairs([matrix], itemgetter(0))
    assert (
        max(np.diff(tiled.tiles.row_bounds).max(), np.diff(tiled.tiles.column_bounds).max())
        <= 2**16
    )
    entries, rows = np.diff(matrix.indptr[tiled.tiles.row_bounds]), np.diff(tiled.tiles.row_bounds)
    assert entries[rows > 1000].max() < matrix.nnz / 20 < matrix.indptr[2**16] / 10
    x = np.random.default_rng(0).standard_normal((300_000, 2), np.float32)
    assert np.array_equal(tiled.multiply(x), gathered(matrix, x))


def test_a_full_tile_skips_the_stream(monkeypatch):
    monkeypatch.setenv(VARIABLE, str(2**18))
    ((tiled, _),) = TiledMatrix.pairs([sp.eye_array(200_000, dtype=bool).tocsr()], itemgetter(0))
    assert tiled.streamed < 10_000


@pytest.fixture(autouse=True)
def layered(monkeypatch):
    monkeypatch.setenv("TSALLIS_SPARSE_ONE_PASS", "0")


def forms(training):
    products = [hop.to_next for hop in training.operands.train.sources.hops]
    return [type(getattr(product, "to_sums", product).matrix) for product in products]


@pytest.mark.parametrize(
    ("kind", "more", "expected"),
    [
        *((kind, {}, [TiledMatrix]) for kind in KINDS),
        ("weighted", {"layers": 3, "hidden": 7, "preset": "noisygl"}, [TiledMatrix] * 2),
        ("hub", {"layers": 3}, [CsrMatrix, TiledMatrix]),
        ("weighted", {"shards": 3, "device": "cpu"}, [TiledMatrix]),
    ],
)
def test_the_native_step_is_the_page_s(monkeypatch, kind, more, expected):
    monkeypatch.setenv(VARIABLE, "400")
    data = make_data(make_graph(kind), 4, 4)
    assert forms(ts.prepare(data, **more)) == expected
    assert_matches_the_reference(data, **more)


def test_a_native_fit_has_the_same_bits_in_either_form(monkeypatch):
    data = ts.hold_out(ts.sbm(20_000, degree_exponent=2.5), 0.2)
    usual = ts.fit(data, "adaptive-q", steps=8)
    assert forms(ts.prepare(data)) == [CsrMatrix]
    monkeypatch.setenv(VARIABLE, str(2**16))
    assert forms(ts.prepare(data)) == [TiledMatrix]
    assert np.array_equal(ts.fit(data, "adaptive-q", steps=8).probabilities, usual.probabilities)


def test_without_room_for_the_stream_the_rows_are_gathered(monkeypatch):
    monkeypatch.setenv(VARIABLE, str(2**16))
    data, available = ts.sbm(20_000), 4e8
    while True:
        monkeypatch.setattr(memory, "available_bytes", lambda available=available: available)
        if forms(ts.prepare(data, "learned-q")) == [
            CsrMatrix
        ]:  # Before it is refused, which would raise.
            break
        available *= 0.93
    assert available < 4e8


def test_a_native_propagator_chooses_by_width_under_every_transformation(monkeypatch):
    monkeypatch.setenv(VARIABLE, "600")
    graph = make_graph("weighted")
    a_hat, exact = pickle.loads(pickle.dumps(ts.propagator(graph))), dense_a_hat(graph)
    multiply = jax.jit(lambda a_hat, x: a_hat @ x)
    for width, is_tiled in ((1, False), (4, True), (7, True), (16, False)):
        x = np.random.default_rng(0).standard_normal((2, 150, width), np.float32)
        assert ("tiled_spmm" in multiply.lower(a_hat, x[0]).as_text()) == is_tiled
        assert_close(jax.vmap(multiply, (None, 0))(a_hat, x), exact @ x)
    x = x[0, :, :4]
    assert_close(jax.grad(lambda x: jnp.sum((a_hat @ x) ** 2) / 2)(x), exact @ exact @ x)
    assert_close(jax.export.export(multiply)(a_hat, x).call(a_hat, x), exact @ x)
    with jax.enable_x64():
        assert (a_hat @ x.astype(np.float64)).dtype == np.float64


def test_the_cache_sizes(monkeypatch):
    assert 2**16 <= caches.cache_bytes().second <= caches.cache_bytes().last <= 2**26
    monkeypatch.setenv(VARIABLE, "32MB")
    with pytest.raises(ValueError, match="whole number of bytes, not '32MB'"):
        caches.cache_bytes()
