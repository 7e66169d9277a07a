"""The hand-written contenders' algebra: the savings and the node order of our own back ends."""

from typing import NamedTuple, TypeAlias

import numpy as np
import scipy.sparse as sp

from bench.contenders.problem import Problem

# The first layer: which product comes first, and whether the features are stored as sparse.
INPUTS = ("(AX)W", "A(XW)", "sparse-(AX)W", "sparse-A(XW)")
Factor: TypeAlias = sp.csr_array | np.ndarray


class Layer(NamedTuple):
    """scale * (factors @ H W) + bias_scale * b. None is 1, and so is the first layer's H."""

    factors: list[Factor]  # A contender replaces a sparse one by its own, and its transpose.
    scale: np.ndarray | None
    bias_scale: np.ndarray | None
    nodes: np.ndarray  # Of its rows.


def sliced(problem: Problem, mask: np.ndarray, weighted: bool) -> list[Layer]:
    """The layers, cut down to what the logits of `mask` need.

    Unless `weighted`, the later layers' matrices hold only ones, and D^-1/2 is in the scales.
    """
    scale, rows = problem.scale, np.flatnonzero(mask)
    rows = rows[np.argsort(scale[rows], kind="stable")]
    layers: list[Layer] = []
    carried = None  # The next product's D^-1/2, which passes through the relu.
    for _ in problem.widths[1:]:
        by_source = (problem.a_hat if weighted else problem.looped)[rows].T.tocsr()
        counts = np.diff(by_source.indptr)
        sources = np.flatnonzero(counts)
        first_target = by_source.indices[by_source.indptr[sources]]
        sources = sources[np.lexsort((first_target, -counts[sources]))]
        after = None if weighted else scale[rows, None] * (1 if carried is None else carried)
        layers.append(Layer([by_source[sources].T.tocsr()], after, carried, rows))
        rows, carried = sources, None if weighted else scale[sources, None]
    return [Layer(_inputs(problem, rows, carried), None, carried, rows), *reversed(layers)]


def shared_first_layer(
    problem: Problem, cuts: list[list[Layer]]
) -> tuple[list[Factor], list[np.ndarray]]:
    """The first layer's factors for the rows of every cut, and where each cut's rows are in them.

    Validation and the next step then take that layer from one product.
    """
    rows = np.unique(np.concatenate([cut[0].nodes for cut in cuts]))
    is_scaled = cuts[0][0].bias_scale is not None
    factors = _inputs(problem, rows, problem.scale[rows, None] if is_scaled else None)
    return factors, [np.searchsorted(rows, cut[0].nodes) for cut in cuts]


def _inputs(problem: Problem, rows: np.ndarray, scale: np.ndarray | None) -> list[Factor]:
    sparse = problem.inputs.startswith("sparse")
    features = sp.csr_array(problem.data.features) if sparse else problem.dense_features
    spread = problem.a_hat[rows]
    if scale is not None:
        spread.data *= np.repeat(scale, np.diff(spread.indptr))
    if problem.inputs.endswith("(AX)W"):
        return [spread @ features]
    neighbours = np.flatnonzero(np.bincount(spread.indices))
    return [spread[:, neighbours], features[neighbours]]
