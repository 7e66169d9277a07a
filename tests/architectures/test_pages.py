"""Each architecture against its formula, on a dense adjacency in float64."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tsallis_sparse as ts
from tests.graphs import assert_close, dense_a_hat, make_graph
from tsallis_sparse.architectures import appnp, gat, sage

NODES = 40


def dense_sage(layer, a, h):
    mean = a / np.maximum(a.sum(axis=1, keepdims=True), 1e-300)
    return h @ layer.own + mean @ h @ layer.neighbours


def dense_gat(layer, a, h):
    z = (h @ layer.matrix).reshape(NODES, *layer.sender.shape)
    scores = (z * layer.receiver).sum(-1)[:, None] + (z * layer.sender).sum(-1)[None]
    scores = jnp.where(scores > 0, scores, 0.2 * scores)
    attention = jax.nn.softmax(scores, axis=1, where=(a + np.eye(NODES) > 0)[..., None])
    return jnp.einsum("ijh,jhw->ihw", attention, z).reshape(NODES, -1)


def dense_logits(page, weights, adjacency, h, masks):
    linear = {sage: dense_sage, gat: dense_gat, appnp: lambda layer, a, h: h @ layer.matrix}[page]
    for layer, mask in zip(weights, masks, strict=True):
        z = linear(layer, adjacency.toarray().astype(np.float64), h if mask is None else h * mask)
        z = z if layer.bias is None else z + layer.bias
        h = jnp.where(z > 0, z, jnp.expm1(jnp.minimum(z, 0)) if page is gat else 0)
    if page is not appnp:
        return z
    powers = [np.linalg.matrix_power(0.9 * dense_a_hat(adjacency), k) for k in range(11)]
    return (0.1 * sum(powers[:10]) + powers[10]) @ z


def cleaned(kind):
    return ts.Dataset(
        make_graph(kind, NODES), None, np.arange(NODES) % 2, np.arange(NODES) < 9
    ).adjacency


def with_gradients(logits):
    def run(weights, x, cotangent):
        z, pullback = jax.vjp(logits, weights, x)
        return z, pullback(cotangent)

    return jax.jit(run)


@pytest.mark.parametrize("page", [sage, appnp, gat], ids=["sage", "appnp", "gat"])
@pytest.mark.parametrize(
    ("kind", "widths", "extras"),
    [("isolated", [5, 8, 3], False), ("weighted", [9, 4, 12, 3], True), ("no edges", [3, 2], True)],
)
def test_values_and_gradients(page, kind, widths, extras):
    random, adjacency = np.random.default_rng(0), cleaned(kind)
    shapes = jax.eval_shape(lambda: page.init(jax.random.key(0), widths, bias=extras))
    weights = jax.tree.map(lambda leaf: random.normal(0, 0.5, leaf.shape), shapes)
    x, cotangent = random.normal(size=(NODES, widths[0])), random.normal(size=(NODES, widths[-1]))
    masks = [2.0 * (random.random((NODES, w)) < 0.5) if extras else None for w in widths[:-1]]
    graph, dropout = page.graph(adjacency), masks if extras else None

    found = with_gradients(lambda w, x: page.logits(w, graph, x, dropout))(weights, x, cotangent)
    with jax.enable_x64():
        dense = with_gradients(lambda w, x: dense_logits(page, w, adjacency, x, masks))
        expected = jax.device_get(dense(weights, x, cotangent))
    assert all((layer.bias is not None) == extras for layer in weights)
    for ours, theirs in zip(*map(jax.tree.leaves, (found, expected)), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-5 * max(1, abs(theirs).max()))


def test_gat_has_four_heads_and_then_one():
    weights = gat.init(jax.random.key(0), [5, 8, 3])
    assert [layer.sender.shape for layer in weights] == [(4, 2), (1, 3)]
    with pytest.raises(ValueError, match="4 heads"):
        gat.init(jax.random.key(0), [5, 6, 3])


def test_gat_does_not_overflow_on_large_scores():
    adjacency, weights = cleaned("hub"), gat.init(jax.random.key(0), [3, 2])
    x = np.random.default_rng(0).normal(0, 300, (NODES, 3))
    with jax.enable_x64():
        expected = np.asarray(jax.jit(lambda: dense_logits(gat, weights, adjacency, x, [None]))())
    assert_close(jax.jit(gat.logits)(weights, gat.graph(adjacency), x), expected, 1e-4)
